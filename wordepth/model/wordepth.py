"""The one model class: a caption sets a prior over scenes, and the image picks from it."""

import torch
from torch import Tensor, nn

from wordepth.config import Grid, ModelConfig, VitConfig
from wordepth.model.latent import Prior, Skips
from wordepth.model.paper import PaperDecoder, PaperSampler
from wordepth.model.robot import CaptionHead, DoubtHead, Maps
from wordepth.model.sight import Sight
from wordepth.model.text_vae import StandardPrior, TextVae
from wordepth.model.vit import VitDecoder, VitSampler


class WorDepth(nn.Module):
    """Depth is a logarithm on the working grid, as seen by the training camera; `Framing` makes metres of it."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.text_vae = TextVae(config) if config.language else StandardPrior(config)
        self.sampler: VitSampler | PaperSampler
        self.decoder: VitDecoder | PaperDecoder
        if isinstance(network := config.network, VitConfig):
            self.sampler, self.decoder = VitSampler(config, network), VitDecoder(config, network)
        else:
            self.sampler, self.decoder = PaperSampler(config, network), PaperDecoder(config, network)
        if config.robot:
            assert isinstance(self.sampler, VitSampler)
            self.caption_head, self.doubt_head = CaptionHead(config.latent_size), DoubtHead(self.sampler.backbone.width)

    @classmethod
    def untrained(cls, config: ModelConfig) -> WorDepth:
        """Where training starts. A frozen ViT always loads its weights, but a Swin needs ImageNet's only here."""
        model = cls(config)
        if isinstance(model.sampler, PaperSampler):
            model.sampler.backbone.load_imagenet_weights()
        return model

    def forward(self, pixels: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
        """The image branch: log depth, and the epsilon that the sampler chose for each patch."""
        epsilon, skips = self.sampler(pixels, prior)
        return self.decoder(prior.pick(epsilon), skips), epsilon

    def robot_sample(self, pixels: Tensor, prior: Prior, sight: Sight) -> tuple[Tensor, Skips, Tensor]:
        assert isinstance(self.sampler, VitSampler)
        return self.sampler.sample(pixels, prior, sight)

    def robot_decode(self, z: Tensor, skips: Skips, mu: Tensor, sight: Sight) -> tuple[Tensor, Maps]:
        assert isinstance(self.decoder, VitDecoder)
        log_depth, maps = self.decoder.with_maps(z, skips)
        return log_depth + (sight.log_scale + self.caption_head.read(mu).log_size[..., None, None]), maps

    def grown(self, config: ModelConfig) -> WorDepth:
        """A model of that config with these weights. What it has besides starts untrained."""
        model = WorDepth(config)
        model.load_state_dict(self.state_dict(), strict=False)
        return model

    def noise_shape(self, grid: Grid) -> tuple[int, ...]:
        cells = self.decoder.latent_shape(grid) if self.config.text_noise == "per_patch" else (1, 1)
        return self.config.latent_size, *cells

    def generate(self, prior: Prior, noise: Tensor, grid: Grid) -> Tensor:
        """The text branch: log depth from a caption alone, with Gaussian noise in the place of epsilon."""
        return self.decoder(prior.pick(noise.expand(-1, -1, *self.decoder.latent_shape(grid))), None)

    def learned(self) -> dict[str, torch.nn.Parameter]:
        """What training changes and a checkpoint stores. The rest is loaded by name."""
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}
