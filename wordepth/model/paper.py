"""The paper's sampler and decoder, around a Swin backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wordepth.config import Grid, ModelConfig, SwinConfig
from wordepth.model.latent import Prior, Skips
from wordepth.model.swin import Swin
from wordepth.model.text_vae import perceptron

_LATENT_STRIDE = 16
GROUPS = 4


def _convolution(inputs: int, outputs: int, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, groups=groups)


def _refiner(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_convolution(inputs, inputs), nn.LeakyReLU(), _convolution(inputs, outputs))


def enlarged(features: Tensor, factor: int) -> Tensor:
    size = [side * factor for side in features.shape[2:]]
    return functional.interpolate(features, size, mode="bilinear", align_corners=True)


def shuffled(features: Tensor) -> Tensor:
    return features.unflatten(1, (GROUPS, -1)).transpose(1, 2).flatten(1, 2)


def activated(features: Tensor) -> Tensor:
    return functional.leaky_relu(functional.instance_norm(features))


class Up(nn.Module):
    """Doubles the size of `low` and joins a skip to it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shortcut = _convolution(inputs, outputs)
        self.grouped, self.mix = _convolution(inputs, inputs, GROUPS), _convolution(inputs, outputs)

    def forward(self, low: Tensor, skip: Tensor) -> Tensor:
        joined = torch.cat([skip, enlarged(low, 2)], 1)
        return self.shortcut(joined) + activated(self.mix(activated(self.grouped(shuffled(joined)))))


class Output(nn.Conv2d):
    """Sums the depth features at the grid's size, and makes one channel of them."""

    FACTORS = (16, 8, 4)

    def forward(self, *maps: Tensor) -> Tensor:
        coarse, middle, fine = map(enlarged, maps, self.FACTORS, strict=True)
        return super().forward(coarse + middle + fine)


class PaperSampler(nn.Module):
    def __init__(self, config: ModelConfig, network: SwinConfig) -> None:
        super().__init__()
        self.backbone = Swin(network)
        coarse = network.widths[0]
        self.up = Up(sum(self.backbone.widths[2:]), coarse)
        self.epsilon = nn.Sequential(
            nn.Conv2d(coarse + 2 * config.latent_size, coarse, 1), _convolution(coarse, config.latent_size)
        )

    def forward(self, pixels: Tensor, prior: Prior) -> tuple[Tensor, Skips]:
        fine, middle, third, deepest = self.backbone(pixels)
        coarse = self.up(deepest, third)
        return self.epsilon(prior.joined_to(coarse)), Skips(coarse, middle, fine, deepest.amax((2, 3)))


class PaperDecoder(nn.Module):
    def __init__(self, config: ModelConfig, network: SwinConfig) -> None:
        super().__init__()
        (coarse, middle, fine), depth = network.widths, network.depth_width
        self.uses_skips, self.log_depth_prior = network.skips, config.log_depth_prior
        self.skip_widths = coarse, 2 * network.width, network.width
        self.coarse_features = _refiner(coarse + config.latent_size, coarse)
        self.coarse_depth = _refiner(coarse + config.latent_size, depth)
        self.up_middle = Up(coarse + 2 * network.width, middle)
        self.middle_features, self.middle_depth = _refiner(middle + depth, middle), _refiner(middle + depth, depth)
        self.up_fine = Up(middle + network.width, fine)
        self.fine_depth = _refiner(fine + depth, depth)
        self.output = Output(depth, 1, 3, padding=1)
        self.scale_and_shift = perceptron(8 * network.width, 2 * network.width, 2)

    def latent_shape(self, grid: Grid) -> tuple[int, int]:
        return grid.height // _LATENT_STRIDE, grid.width // _LATENT_STRIDE

    def forward(self, z: Tensor, skips: Skips | None) -> Tensor:
        coarse, middle, fine = skips[:3] if skips and self.uses_skips else self._zero_skips(z)
        joined = torch.cat([coarse, z], 1)
        coarse_depth = self.coarse_depth(joined)
        joined = torch.cat([self.up_middle(self.coarse_features(joined), middle), enlarged(coarse_depth, 2)], 1)
        middle_depth = self.middle_depth(joined)
        joined = torch.cat([self.up_fine(self.middle_features(joined), fine), enlarged(middle_depth, 2)], 1)
        log_depth = self.output(coarse_depth, middle_depth, self.fine_depth(joined)).float() + self.log_depth_prior
        if skips is None:
            return log_depth
        scale, shift = self.scale_and_shift(skips.summary).float()[:, :, None, None].chunk(2, 1)
        return torch.log(scale.sigmoid() * (log_depth.exp() + shift.exp()))

    def _zero_skips(self, z: Tensor) -> list[Tensor]:
        batch, _, rows, columns = z.shape
        return [z.new_zeros(batch, width, rows * 2**at, columns * 2**at) for at, width in enumerate(self.skip_widths)]
