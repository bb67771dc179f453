"""A plain `torch.onnx.export` of the per-frame network, for `wordepth-bench --vs` to measure export's gain against.

python -m wordepth_export.plain CHECKPOINT OUT.onnx [--skips | --no-skips]
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

from wordepth.commands.common import add_skips
from wordepth.model import WorDepth
from wordepth.model.checkpoint import load_checkpoint, named_checkpoint
from wordepth.model.latent import Prior


class _PerFrame(nn.Module):
    def __init__(self, model: WorDepth) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return self.model(pixels, Prior(mu, sigma))[0].exp()


def export_plainly(model: WorDepth, out: Path) -> None:
    config = model.config
    pixels = torch.rand(1, 3, *config.network.grid(config.camera.width / config.camera.height, "medium"))
    mu, sigma = torch.rand(2, 1, config.latent_size)
    network = _PerFrame(model).eval().requires_grad_(False)
    torch.onnx.export(network, (pixels, mu, sigma), out, external_data=False, verbose=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path)
    add_skips(parser)
    options = parser.parse_args()
    export_plainly(load_checkpoint(named_checkpoint(options.checkpoint), options.skips), options.out)
