"""The values that pass between the three parts of the model."""

from typing import NamedTuple

import torch
from torch import Tensor


class Prior(NamedTuple):
    """A caption's Gaussian over scenes: two [N, latent] tensors."""

    mu: Tensor
    sigma: Tensor

    def pick(self, epsilon: Tensor) -> Tensor:
        """The latent map z that the standardised map epsilon, [N, latent, h, w], stands for."""
        return self.mu[:, :, None, None] + self.sigma[:, :, None, None] * epsilon

    def joined_to(self, features: Tensor) -> Tensor:
        """A feature map with mu and sigma added as channels of every cell."""
        spread = torch.cat(self, 1)[:, :, None, None].expand(-1, -1, *features.shape[2:])
        return torch.cat([features, spread], 1)


class Skips(NamedTuple):
    """What the decoder sees of the image besides z: three maps, from z's size upwards, and one vector."""

    coarse: Tensor
    middle: Tensor
    fine: Tensor
    summary: Tensor
