"""The checkpoint in torch, to compare with. Like `predict`, each row takes a host frame and gives host metres."""

import inspect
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
from wordepth.model.graphs import frame_graphs
from wordepth.model.predictor import frame_inputs
from wordepth_export.rewrite import rewritten
from wordepth_runtime import Latent, WordepthError
from wordepth_runtime.bundle import Manifest, Tensors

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
    inputs = frame_inputs(model.config, frame, manifest.camera.intrinsics_for(*frame.shape[1::-1]))
    inputs |= {"mu": latent.mu[None], "sigma": latent.sigma[None], "scale": np.array([manifest.scale], np.float32)}
    return rows_for(model, Grid(manifest.grid.height, manifest.grid.width), inputs)


def rows_for(model: WorDepth, grid: Grid, inputs: Tensors) -> dict[str, Row]:
    """The eager row runs on a GPU if torch has one, and only then is there the FP16 row."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    pixels = torch.tensor(inputs["frame"])
    plain = _frame_to_depth(model, grid, inputs, device)
    rows: dict[str, Row] = {EAGER: lambda: plain(pixels.to(device))[0].cpu().numpy()}
    if device == "cuda":
        fast = _frame_to_depth(_in_fp16(rewritten(model, grid)), grid, inputs, device)
        rows[GRAPHED] = _in_cuda_graph(fast, pixels)
    return rows


def _frame_to_depth(model: WorDepth, grid: Grid, inputs: Tensors, device: str) -> Callable[[Tensor], Tensor]:
    graphs = [graph.to(device) for graph in frame_graphs(model, grid).values()]
    constants = {name: torch.tensor(array, device=device) for name, array in inputs.items()}

    @torch.no_grad()
    def run(frame: Tensor) -> Tensor:
        tensors = constants | {"frame": frame, "size": torch.empty(frame.shape[1:3], device="meta")}
        for graph in graphs:
            outputs = graph(*(tensors[name] for name in inspect.signature(graph.forward).parameters))
            tensors |= dict(zip(graph.outputs, outputs, strict=True))
        return tensors["depth"]

    return run


def _in_fp16(model: WorDepth) -> WorDepth:
    """As in an FP16 bundle, the framing, the fits and the metres stay FP32."""

    def halve_inputs(_: nn.Module, inputs: tuple[Any, ...]) -> Any:
        return tree_map_only(Tensor, lambda tensor: tensor.half() if tensor.is_floating_point() else tensor, inputs)

    for part in model.half().modules():
        part.register_forward_pre_hook(halve_inputs)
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
