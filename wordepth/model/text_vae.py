"""From CLIP's feature of a caption to a prior over scenes."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from wordepth.config import ModelConfig
from wordepth.model.latent import Prior


def perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU())]
    return nn.Sequential(*layers[:-1])


class TextVae(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        widths = (config.text.feature_size, *config.text.hidden, config.latent_size)
        self.mean = perceptron(*widths)
        self.log_variance = perceptron(*widths)

    def forward(self, features: Tensor) -> Prior:
        return Prior(self.mean(features), torch.exp(self.log_variance(features) / 2))


class StandardPrior(nn.Module):
    """The baseline without language: the same prior for every caption."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.latent_size = config.latent_size

    def forward(self, features: Tensor) -> Prior:
        zeros = features.new_zeros(features.shape[0], self.latent_size)
        return Prior(zeros, zeros + 1)
