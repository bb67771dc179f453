"""The heads that a robot's model has besides depth."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wordepth.model.text_vae import perceptron
from wordepth_runtime.no_reading import DOUBTS

# Until they are trained, the heads see no floor, doubt nothing and expect errors of a tenth.
_NO, _LOG_ERROR = -5.0, -2.3
# The bound's multiples of the two errors, and what a strange camera adds to the scale's. Fitted on validation frames.
_OWN, _SCALE, _STRANGENESS = 1.5, 4.5, 0.15


class Maps(NamedTuple):
    """[N, 1, h, w] each, but for `log_scale_error`, which is [N, 1, 1, 1].

    The errors are the scales of Laplace distributions of log depth: a pixel's own, and that of the whole frame.
    """

    log_error: Tensor
    floor_logit: Tensor
    void_logit: Tensor
    log_scale_error: Tensor


class Said(NamedTuple):
    """What a caption says of the scale, [N, 1] each."""

    log_height: Tensor
    height_logit: Tensor
    log_size: Tensor


def error_bound(maps: Maps, settled: Tensor) -> Tensor:
    """The 90% bound of log depth. `settled` is the share of the scale that levelling has fixed."""
    own, scale = maps.log_error.clamp(max=0).exp() * _OWN, maps.log_scale_error.clamp(max=0).exp() * _SCALE
    return (own * own + (scale * scale + _STRANGENESS**2) * (1 - settled)).sqrt()


def starting_at(layer: nn.Module, biases: list[float]) -> None:
    with torch.no_grad():
        layer.get_parameter("weight").zero_()
        layer.get_parameter("bias").copy_(torch.tensor(biases))


class MapHeads(nn.Module):
    def __init__(self, fine: int, summary: int) -> None:
        super().__init__()
        self.pixels, self.frame = nn.Conv2d(fine, 12, 3, padding=1), perceptron(summary, 64, 1)
        starting_at(self.pixels, [_LOG_ERROR] * 4 + [_NO] * 8)
        starting_at(self.frame[-1], [_LOG_ERROR])

    def forward(self, fine: Tensor, summary: Tensor) -> Maps:
        maps = functional.pixel_shuffle(self.pixels(fine), 2).float()
        return Maps(maps[:, :1], maps[:, 1:2], maps[:, 2:], self.frame(summary).float()[..., None, None])


class CaptionHead(nn.Linear):
    """The short path from a caption's prior to the scale."""

    def __init__(self, latent_size: int) -> None:
        super().__init__(latent_size, 3)
        starting_at(self, [0, -2, 0])

    def read(self, mu: Tensor) -> Said:
        said = self(mu).float()
        return Said(said[:, :1], said[:, 1:2], said[:, 2:])


class DoubtHead(nn.Module):
    """A score for each of `DOUBTS`, from `gist`. Above 0 it applies."""

    def __init__(self, token: int) -> None:
        super().__init__()
        # One for each, so that fitting one doubt cannot wear another away.
        self.judges = nn.ModuleList(perceptron(4 * token, 24, 1) for _ in DOUBTS)
        for judge in self.judges:
            starting_at(judge.get_submodule("2"), [-1])

    @staticmethod
    def gist(deepest: Tensor, middle: Tensor) -> Tensor:
        """Two class tokens, and the means of the upper and the lower patches, which tell what is up."""
        half = deepest.shape[1] // 2 + 1
        return torch.cat([deepest[:, 0], middle[:, 0], deepest[:, 1:half].mean(1), deepest[:, half:].mean(1)], 1)

    def forward(self, gist: Tensor) -> Tensor:
        return torch.cat([judge(gist) for judge in self.judges], 1)
