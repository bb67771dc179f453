"""The three graphs of a bundle as torch modules."""

from torch import Tensor

from wordepth.config import Grid
from wordepth.model import WorDepth
from wordepth.model.graphs import Graph, frame_graphs
from wordepth.model.latent import Prior
from wordepth.model.text import TextTower


class TextGraph(Graph):
    outputs = Prior._fields

    def __init__(self, model: WorDepth) -> None:
        super().__init__()
        self.tower, self.text_vae = TextTower(model.config.text), model.text_vae

    def forward(self, tokens: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.text_vae(self.tower(tokens)))


def split(model: WorDepth, grid: Grid) -> dict[str, Graph]:
    """In the order in which they run."""
    return {name: graph.eval() for name, graph in {"text_vae": TextGraph(model), **frame_graphs(model, grid)}.items()}
