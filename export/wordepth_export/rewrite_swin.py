"""Swin's attention for one grid: padding is projected once, and one gather does the pad, roll and partition."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wordepth.model.swin import PATCH, Swin, WindowAttention, roll_mask_for, to_windows


class FixedWindowAttention(nn.Module):
    into_windows: Tensor
    out_of_windows: Tensor
    bias: Tensor

    def __init__(self, source: WindowAttention, height: int, width: int) -> None:
        super().__init__()
        self.heads, self.cells, self.qkv, self.proj = source.heads, source.window**2, source.qkv, source.proj
        self.head_width, device = source.proj.in_features // source.heads, source.offsets.device
        queries = slice(source.proj.in_features)
        self.qkv.weight[queries] *= self.head_width**-0.5
        self.qkv.bias[queries] *= self.head_width**-0.5

        # One token of zeros, number height * width, stands for all the padding.
        tokens, window = torch.arange(height * width, device=device).view(1, height, width, 1), source.window
        tokens = functional.pad(tokens, (0, 0, 0, -width % window, 0, -height % window), value=height * width)
        windows = to_windows(tokens.roll((-source.roll, -source.roll), (1, 2)), window)[..., 0]
        # The projections are rows of one head's width: [token, part, head]. They go to [part, window, head, cell].
        part, head = torch.arange(3, device=device).view(3, 1, 1, 1), torch.arange(self.heads, device=device)[:, None]
        self.register_buffer("into_windows", ((windows[:, None] * 3 + part) * self.heads + head).flatten(1))
        place = windows.flatten().argsort()[: height * width]
        rows = (place // self.cells * self.heads + head) * self.cells + place % self.cells
        self.register_buffer("out_of_windows", rows.T.flatten())

        bias = source.relative_position_bias_table[source.offsets].permute(2, 0, 1)[None]
        if source.roll:  # Each window then has its own, so windows and heads share an axis.
            # The exponential of the mask's own -100 is a denormal number, which an Intel CPU is very slow to multiply.
            bias = (bias + 2 * roll_mask_for(height, width, window, device)).flatten(0, 1)[None]
        self.register_buffer("bias", bias.contiguous())

    def forward(self, tokens: Tensor, roll_mask: Tensor) -> Tensor:
        batch = tokens.shape[0]
        padded = torch.cat([tokens.flatten(1, 2), tokens.new_zeros(batch, 1, tokens.shape[3])], 1)
        rows = self.qkv(padded).reshape(batch, -1, self.head_width)
        shape = -1, self.bias.shape[1], self.cells, self.head_width
        query, key, value = (rows.index_select(1, part).reshape(shape) for part in self.into_windows)
        attended = functional.scaled_dot_product_attention(query, key, value, self.bias, scale=1)
        merged = attended.reshape(batch, -1, self.head_width).index_select(1, self.out_of_windows)
        return self.proj(merged.reshape(tokens.shape))


def rewrite_swin(swin: Swin) -> None:
    for stage, blocks in enumerate(swin.stages):
        width, height = (side // (PATCH * 2**stage) for side in swin.network.size)
        for block in blocks.children():
            attention = block.get_submodule("attn")
            assert isinstance(attention, WindowAttention)
            block.set_submodule("attn", FixedWindowAttention(attention, height, width))
            block.set_submodule("drop_path", nn.Identity())  # Its rate would make each block one of a kind.
