"""The three graphs of a bundle as torch modules. Their argument names become the ONNX input names."""

from typing import ClassVar

from torch import Tensor, nn

from wordepth.config import Grid
from wordepth.model import WorDepth
from wordepth.model.framing import Framing
from wordepth.model.latent import Prior, Skips
from wordepth.model.text import TextTower


class Graph(nn.Module):
    """`size` is a tensor whose *shape* is the frame's height and width, because torch traces shapes and not values."""

    outputs: ClassVar[tuple[str, ...]]


class TextGraph(Graph):
    outputs = Prior._fields

    def __init__(self, model: WorDepth) -> None:
        super().__init__()
        self.tower, self.text_vae = TextTower(model.config.text), model.text_vae

    def forward(self, tokens: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.text_vae(self.tower(tokens)))


class SamplerGraph(Graph):
    outputs = ("z", *Skips._fields)

    def __init__(self, model: WorDepth, grid: Grid) -> None:
        super().__init__()
        self.framing, self.sampler = Framing(model.config, grid), model.sampler

    def forward(self, frame: Tensor, colour: Tensor, size: Tensor, mu: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
        prior = Prior(mu, sigma)
        epsilon, skips = self.sampler(self.framing.to_grid(frame, colour, *size.shape), prior)
        return prior.pick(epsilon), *skips


class DecoderGraph(Graph):
    outputs = ("depth", "mean_log_depth")

    def __init__(self, model: WorDepth, grid: Grid) -> None:
        super().__init__()
        self.framing, self.decoder = Framing(model.config, grid), model.decoder

    def forward(
        self,
        z: Tensor,
        coarse: Tensor,
        middle: Tensor,
        fine: Tensor,
        summary: Tensor,
        focal: Tensor,
        scale: Tensor,
        size: Tensor,
    ) -> tuple[Tensor, ...]:
        log_depth = self.decoder(z, Skips(coarse, middle, fine, summary))
        log_depth = log_depth + (self.framing.log_zoom(focal, *size.shape) + scale.log()).view(-1, 1, 1, 1)
        return self.framing.to_frame(log_depth, *size.shape), log_depth.mean((1, 2, 3))


def split(model: WorDepth, grid: Grid) -> dict[str, Graph]:
    """In the order in which they run."""
    graphs = {"text_vae": TextGraph(model), "sampler": SamplerGraph(model, grid), "decoder": DecoderGraph(model, grid)}
    return {name: graph.eval() for name, graph in graphs.items()}
