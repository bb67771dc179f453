"""The whole path of a frame, as the two modules that export traces. Their argument names become the inputs' names."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from wordepth.config import Grid
from wordepth.model.framing import Framing, if_any
from wordepth.model.latent import Prior, Skips
from wordepth.model.levelling import levelled
from wordepth.model.ranges import fit_to_points
from wordepth.model.robot import error_bound
from wordepth.model.sight import Sight
from wordepth.model.upright import Turn
from wordepth.model.wordepth import WorDepth


class Graph(nn.Module):
    """`size` is a tensor whose *shape* is the frame's height and width, because torch traces shapes and not values."""

    outputs: ClassVar[tuple[str, ...]]

    def arguments(self, tensors: Mapping[str, Any], device: torch.device | None = None) -> dict[str, Tensor]:
        """Those of these arrays that it takes."""
        return {
            name: torch.empty(tensors[name].tolist()) if name == "size" else torch.tensor(tensors[name], device=device)
            for name in inspect.signature(self.forward).parameters
        }


class FrameGraph(Graph):
    def __init__(self, model: WorDepth, grid: Grid) -> None:
        super().__init__()
        self.framing, self.model = Framing(model.config, grid), model

    def _upright(self, lens: Tensor, mount: Tensor, size: Tensor) -> tuple[Turn, Sight]:
        turn = Turn.of(mount, self.framing.grid, *self.framing.window(*size.shape)[2:])
        return turn, turn.sight(self.framing.sight(lens, mount, *size.shape))

    def _log_scale(self, focal: Tensor, scale: Tensor, size: Tensor) -> Tensor:
        return (self.framing.log_zoom(focal, *size.shape) + scale.log()).view(-1, 1, 1, 1)


class SamplerGraph(FrameGraph):
    outputs = ("z", *Skips._fields)

    def forward(self, frame: Tensor, colour: Tensor, size: Tensor, mu: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
        prior = Prior(mu, sigma)
        epsilon, skips = self.model.sampler(self.framing.to_grid(frame, colour, *size.shape), prior)
        return prior.pick(epsilon), *skips


class DecoderGraph(FrameGraph):
    outputs = ("depth", "mean_log_depth")

    def forward(
        self,
        z: Tensor,
        coarse: Tensor,
        middle: Tensor,
        fine: Tensor,
        summary: Tensor,
        focal: Tensor,
        lens: Tensor,
        scale: Tensor,
        points: Tensor,
        size: Tensor,
    ) -> tuple[Tensor, ...]:
        log_depth = self.model.decoder(z, Skips(coarse, middle, fine, summary)) + self._log_scale(focal, scale, size)
        log_depth, _ = _fitted(log_depth, None, self.framing.sight(lens, lens, *size.shape), points)
        return *self.framing.to_frame(log_depth.exp(), *size.shape), log_depth.mean((1, 2, 3))


class RobotSamplerGraph(FrameGraph):
    outputs = (*SamplerGraph.outputs, "doubt")

    def forward(
        self, frame: Tensor, colour: Tensor, size: Tensor, mu: Tensor, sigma: Tensor, lens: Tensor, mount: Tensor
    ) -> tuple[Tensor, ...]:
        prior, (turn, sight) = Prior(mu, sigma), self._upright(lens, mount, size)
        pixels = turn.upright(self.framing.to_grid(frame, colour, *size.shape))
        epsilon, skips, gist = self.model.robot_sample(pixels, prior, sight)
        return prior.pick(epsilon), *skips, self.model.doubt_head(gist)


class RobotDecoderGraph(FrameGraph):
    outputs = (*DecoderGraph.outputs, "error")

    def forward(
        self,
        z: Tensor,
        coarse: Tensor,
        middle: Tensor,
        fine: Tensor,
        summary: Tensor,
        mu: Tensor,
        focal: Tensor,
        lens: Tensor,
        mount: Tensor,
        scale: Tensor,
        points: Tensor,
        size: Tensor,
    ) -> tuple[Tensor, ...]:
        turn, sight = self._upright(lens, mount, size)
        log_depth, maps = self.model.robot_decode(z, Skips(coarse, middle, fine, summary), mu, sight)
        log_depth = log_depth + self._log_scale(focal * turn.zoom[:, 0], scale, size)
        log_depth, settled = levelled(log_depth, maps, self.model.caption_head.read(mu), sight)
        log_depth, bound = _fitted(log_depth, error_bound(maps, settled), sight, turn.vectors(points))
        assert bound is not None
        metres = torch.where(maps.void_logit > 0, math.nan, log_depth.exp())
        depth, error = self.framing.to_frame(turn.back(torch.cat([metres, bound.exp() - 1], 1)), *size.shape)
        return depth, log_depth.mean((1, 2, 3)), error


def _fitted(log_depth: Tensor, bound: Tensor | None, sight: Sight, points: Tensor) -> tuple[Tensor, Tensor | None]:
    if not points.shape[1]:
        return log_depth, bound
    across, down = sight.rays(*log_depth.shape[2:])
    fitted, narrowed = fit_to_points(log_depth, bound, across.flatten(1), down.flatten(1), points)
    if bound is None or narrowed is None:
        return if_any(points, fitted, log_depth), None
    return if_any(points, fitted, log_depth), if_any(points, narrowed, bound)


def frame_graphs(model: WorDepth, grid: Grid) -> dict[str, Graph]:
    sampler, decoder = (RobotSamplerGraph, RobotDecoderGraph) if model.config.robot else (SamplerGraph, DecoderGraph)
    return {"sampler": sampler(model, grid), "decoder": decoder(model, grid)}


@torch.no_grad()
def run_in_torch(graphs: Mapping[str, Graph], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs, together with every graph's outputs, as NumPy arrays."""
    tensors = dict(inputs)
    for graph in graphs.values():
        outputs = graph(**graph.arguments(tensors, next(graph.parameters()).device))
        tensors |= {
            name: out.float().contiguous().cpu().numpy() for name, out in zip(graph.outputs, outputs, strict=True)
        }
    return tensors
