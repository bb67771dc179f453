"""Low-rank updates to frozen linear layers. They keep a checkpoint small, and cost nothing once merged."""

import torch
from torch import Tensor, nn


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        return torch.addmm(self.base(rows), self.down(rows), self.up.weight.T).unflatten(0, inputs.shape[:-1])


def add_lora(module: nn.Module, rank: int) -> None:
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, LoraLinear(layer, rank))


@torch.no_grad()
def merge_lora(module: nn.Module) -> None:
    for name, layer in list(module.named_modules()):
        if isinstance(layer, LoraLinear):
            layer.base.weight += layer.up.weight @ layer.down.weight
            module.set_submodule(name, layer.base)
