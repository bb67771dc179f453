"""The checkpoint in torch, to compare with. Like `predict`, each row takes a host frame and gives host metres."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from wordepth.config import Grid
from wordepth.model import WorDepth
from wordepth.model.checkpoint import identity, load_checkpoint, named_checkpoint
from wordepth.model.graphs import DecoderGraph, SamplerGraph
from wordepth_export.rewrite import rewritten
from wordepth_runtime import Latent, WordepthError
from wordepth_runtime.bundle import Manifest
from wordepth_runtime.frames import COLOUR_MATRICES

Row = Callable[[], NDArray[np.float32]]
EAGER, GRAPHED = "torch, eager FP32", "torch, rewritten, FP16 CUDA graph"
_WARM_UPS = 3


def device_name() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"


def torch_rows(
    checkpoint: Path,
    skips: bool | None,
    manifest: Manifest,
    frame: NDArray[np.uint8],
    latent: Latent,
    threads: int | None,
) -> dict[str, Row]:
    model = load_checkpoint(named_checkpoint(checkpoint), skips)
    if identity(model) != manifest.checkpoint_id:
        raise WordepthError(f"the bundle is not from {checkpoint}; give --torch its checkpoint")
    if threads:
        torch.set_num_threads(threads)
    height, width = frame.shape[:2]
    inputs = {
        "colour": COLOUR_MATRICES["rgb8"],
        "mu": latent.mu[None],
        "sigma": latent.sigma[None],
        "focal": np.array([manifest.camera.focal_for(width, height) / max(width, height)], np.float32),
        "scale": np.array([manifest.scale], np.float32),
    }
    return rows_for(model, Grid(manifest.grid.height, manifest.grid.width), frame, inputs)


def rows_for(model: WorDepth, grid: Grid, frame: NDArray[np.uint8], inputs: dict[str, Any]) -> dict[str, Row]:
    """The eager row runs on a GPU if torch has one, and only then is there the FP16 row."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    pixels = torch.tensor(frame[None])
    plain = _frame_to_depth(model, grid, inputs, device)
    rows: dict[str, Row] = {EAGER: lambda: plain(pixels.to(device))[0].cpu().numpy()}
    if device == "cuda":
        fast = _frame_to_depth(_in_fp16(rewritten(model, grid)), grid, inputs, device)
        rows[GRAPHED] = _in_cuda_graph(fast, pixels)
    return rows


def _frame_to_depth(model: WorDepth, grid: Grid, inputs: dict[str, Any], device: str) -> Callable[[Tensor], Tensor]:
    sampler, decoder = SamplerGraph(model, grid).to(device), DecoderGraph(model, grid).to(device)
    colour, mu, sigma, focal, scale = (
        torch.tensor(inputs[name], device=device) for name in ("colour", "mu", "sigma", "focal", "scale")
    )

    @torch.no_grad()
    def run(frame: Tensor) -> Tensor:
        size = torch.empty(frame.shape[1:3], device="meta")
        return decoder(*sampler(frame, colour, size, mu, sigma), focal, scale, size)[0]

    return run


def _in_fp16(model: WorDepth) -> WorDepth:
    """As in an FP16 bundle, the framing and the metres stay FP32."""

    def halve_inputs(_: nn.Module, inputs: tuple[Any, ...]) -> Any:
        return tree_map_only(Tensor, Tensor.half, inputs)

    for part in (model.sampler, model.decoder):
        part.half().register_forward_pre_hook(halve_inputs)
    return model


def _in_cuda_graph(run: Callable[[Tensor], Tensor], pixels: Tensor) -> Row:
    frame_in, frame = pixels.pin_memory(), pixels.cuda()
    for _ in range(_WARM_UPS):
        depth_out = run(frame).cpu().pin_memory()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        depth_out.copy_(run(frame.copy_(frame_in, non_blocking=True)), non_blocking=True)

    def replay(_kept_alive: object = (run, frame)) -> NDArray[np.float32]:
        frame_in.copy_(pixels)
        graph.replay()
        torch.cuda.synchronize()
        return depth_out[0].numpy().copy()

    return replay
