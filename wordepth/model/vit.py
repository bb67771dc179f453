"""The small network: a frozen ViT with low-rank updates as the sampler, and a light decoder."""

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from wordepth.config import Grid, ModelConfig, VitConfig
from wordepth.model.latent import Prior, Skips
from wordepth.model.lora import add_lora
from wordepth.model.pretrained import load_timm
from wordepth.model.robot import DoubtHead, MapHeads, Maps
from wordepth.model.sight import HINT_COUNT, Sight
from wordepth.model.text_vae import perceptron
from wordepth_runtime.errors import WordepthError

_CELLS_A_PATCH = (1, 2, 4)


class Vit(nn.Module):
    """Gives the tokens after each tapped block, with the class token first."""

    def __init__(self, network: VitConfig) -> None:
        super().__init__()
        source = load_timm(network.timm_name)
        if getattr(source, "num_prefix_tokens", 0) != 1 or source.patch_embed.patch_size != (network.patch,) * 2:
            raise WordepthError(f"{network.timm_name} is not a ViT with a class token and {network.patch}-px patches")
        if max(network.taps) > len(source.blocks):
            raise WordepthError(f"{network.timm_name} has {len(source.blocks)} blocks, too few for {network.taps}")
        self.taps, self.width = network.taps, source.embed_dim
        self.embed = source.patch_embed.proj
        self.class_token, self.positions = source.cls_token, source.pos_embed
        self.positions_shape = tuple(source.patch_embed.grid_size)
        self.blocks = source.blocks[: max(network.taps)]
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.ndim == 1)
        add_lora(self.blocks, network.lora_rank)
        # Training may leave the first blocks as they are, which spares their backward pass.
        self.frozen_blocks = 0

    def positions_for(self, rows: int, columns: int) -> Tensor:
        if (rows, columns) == self.positions_shape:
            return self.positions
        return resample_abs_pos_embed(self.positions, [rows, columns], list(self.positions_shape))

    def forward(self, pixels: Tensor, hints: Tensor | None = None) -> list[Tensor]:
        """`hints` are added to the tokens after the first tap."""
        patches = self.embed(pixels)
        tokens = torch.cat([self.class_token.expand(pixels.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], 1)
        after_block = [tokens + self.positions_for(*patches.shape[2:])]
        for done, block in enumerate(self.blocks):
            # With so few tokens, plain matrix products train faster on a CPU than torch's fused kernel.
            block.attn.fused_attn = pixels.is_cuda
            tokens = block(after_block[-1] + hints if hints is not None and done == self.taps[0] else after_block[-1])
            after_block.append(tokens.detach() if done < self.frozen_blocks else tokens)
        return [after_block[tap] for tap in self.taps]


class VitSampler(nn.Module):
    def __init__(self, config: ModelConfig, network: VitConfig) -> None:
        super().__init__()
        self.patch = network.patch
        self.backbone = Vit(network)
        token, coarse = self.backbone.width, network.widths[0]
        self.norms = nn.ModuleList(nn.LayerNorm(token) for _ in _CELLS_A_PATCH)
        self.projections = nn.ModuleList(
            nn.Linear(token, width * cells**2) for width, cells in zip(network.widths, _CELLS_A_PATCH, strict=True)
        )
        for projection in self.projections[1:]:
            start_at_zero(projection)
        self.edges = nn.Conv2d(3, network.widths[2], 4, stride=2, padding=1) if network.pixel_skip else None
        if self.edges:
            start_at_zero(self.edges)
        self.summarise = nn.Linear(2 * token, coarse)
        self.epsilon = nn.Sequential(
            nn.Conv2d(coarse + 2 * config.latent_size, coarse, 1), nn.ReLU(), nn.Conv2d(coarse, config.latent_size, 1)
        )
        if config.robot:
            # They go to the backbone's tokens, and straight to the coarse skip.
            self.hints = perceptron(HINT_COUNT, 96, token + coarse)
            start_at_zero(self.hints[-1])

    def forward(self, pixels: Tensor, prior: Prior) -> tuple[Tensor, Skips]:
        return self.sample(pixels, prior, None)[:2]

    def sample(self, pixels: Tensor, prior: Prior, sight: Sight | None) -> tuple[Tensor, Skips, Tensor]:
        """Epsilon, the skips, and the gist that doubts are judged by."""
        shape, width = [side // self.patch for side in pixels.shape[2:]], self.backbone.width
        hints = self.hints(sight.hints(*shape)) if sight else None
        tapped = self.backbone(pixels, None if hints is None else functional.pad(hints[..., :width], (0, 0, 1, 0)))
        deepest_first = [norm(tokens) for norm, tokens in zip(self.norms, tapped[::-1], strict=True)]
        coarse, middle, fine = (
            _spread(project(tokens[:, 1:]).transpose(1, 2).unflatten(2, shape), cells)
            for project, tokens, cells in zip(self.projections, deepest_first, _CELLS_A_PATCH, strict=True)
        )
        if hints is not None:
            coarse = coarse + hints[..., width:].transpose(1, 2).unflatten(2, shape)
        if self.edges:
            fine = fine + self.edges(functional.interpolate(pixels, [8 * side for side in shape], mode="bilinear"))
        summary = self.summarise(torch.cat([deepest_first[0][:, 0], deepest_first[0][:, 1:].mean(1)], 1))
        skips = Skips(coarse, middle, fine, summary)
        return self.epsilon(prior.joined_to(coarse)), skips, DoubtHead.gist(*deepest_first[:2])


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        start_at_zero(self.second)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features.relu()).relu())


class VitDecoder(nn.Module):
    """Each skip is added to the features, so leaving one out is the paper's skip of zeros."""

    def __init__(self, config: ModelConfig, network: VitConfig) -> None:
        super().__init__()
        coarse, middle, fine = network.widths
        self.patch, self.log_depth_prior = network.patch, config.log_depth_prior
        self.enter = nn.Conv2d(config.latent_size, coarse, 1)
        # From a caption alone z is the same in every cell, so the decoder has to be told which way is up.
        self.place = nn.Conv2d(2, coarse, 1, bias=False)
        self.refine_coarse = nn.Sequential(Residual(coarse), Residual(coarse), nn.Conv2d(coarse, middle, 1))
        self.refine_middle = nn.Sequential(Residual(middle), Residual(middle), nn.Conv2d(middle, fine, 1))
        self.refine_fine = nn.Sequential(Residual(fine), nn.Conv2d(fine, 4, 3, padding=1))
        start_at_zero(self.refine_fine[-1])
        if config.robot:
            self.heads = MapHeads(fine, coarse)

    def latent_shape(self, grid: Grid) -> tuple[int, int]:
        return grid.height // self.patch, grid.width // self.patch

    def forward(self, z: Tensor, skips: Skips | None) -> Tensor:
        size = [side * self.patch for side in z.shape[2:]]
        return functional.interpolate(self._log_depth(self._features(z, skips)), size, mode="bilinear")

    def with_maps(self, z: Tensor, skips: Skips) -> tuple[Tensor, Maps]:
        """Log depth and a robot's maps, at eight cells a patch."""
        features = self._features(z, skips)
        return self._log_depth(features), self.heads(features, skips.summary)

    def _log_depth(self, features: Tensor) -> Tensor:
        return _spread(self.refine_fine[1](features), 2).float() + self.log_depth_prior

    def _features(self, z: Tensor, skips: Skips | None) -> Tensor:
        rows, columns = z.shape[2:]
        axes = [torch.arange(count, device=z.device) * (2 / count) + (1 / count - 1) for count in (rows, columns)]
        features = self.enter(z) + self.place(torch.stack(torch.meshgrid(axes, indexing="ij"))[None].to(z.dtype))
        if skips:
            features = features + skips.coarse + skips.summary[:, :, None, None]
        features = _doubled(self.refine_coarse(features))
        features = _doubled(self.refine_middle(features + skips.middle if skips else features))
        return self.refine_fine[0](features + skips.fine if skips else features)


def start_at_zero(layer: nn.Module) -> None:
    """A random start paints a chequerboard, and the gradient loss's quickest cure for that is to kill every unit."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def _spread(features: Tensor, cells: int) -> Tensor:
    return functional.pixel_shuffle(features, cells) if cells > 1 else features


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")
