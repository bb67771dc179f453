"""The checkpoint in torch, to compare with. Like `predict`, each row takes a host frame and gives host metres."""

import inspect
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wordepth.config import Grid
from wordepth.model import WorDepth
from wordepth.model.checkpoint import identity, load_checkpoint, named_checkpoint
from wordepth.model.graphs import frame_graphs
from wordepth.model.paper import PaperDecoder
from wordepth.model.predictor import frame_inputs
from wordepth.model.swin import Block, Merge
from wordepth_export.rewrite import rewritten
from wordepth_runtime import Latent, WordepthError
from wordepth_runtime.bundle import Manifest, Tensors

Row = Callable[[], NDArray[np.float32]]
EAGER, GRAPHED = "torch, eager FP32", "torch, compiled, FP16 CUDA graph"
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
    rows = {EAGER: _eager(model, grid, inputs, device)}
    if device == "cuda":
        fast = _frame_to_depth(_compiled(_in_fp16(rewritten(model, grid))), grid, inputs, device)
        rows[GRAPHED] = _in_cuda_graph(fast, torch.tensor(inputs["frame"]))
    return rows


def _eager(model: WorDepth, grid: Grid, inputs: Tensors, device: str) -> Row:
    pixels, run = torch.tensor(inputs["frame"]), _frame_to_depth(model, grid, inputs, device)
    return lambda: run(pixels.to(device))[0].cpu().numpy()


def _frame_to_depth(model: WorDepth, grid: Grid, inputs: Tensors, device: str) -> Callable[[Tensor], Tensor]:
    graphs = [graph.to(device) for graph in frame_graphs(model, grid).values()]
    constants = {name: torch.tensor(array, device=device) for name, array in inputs.items()}
    constants["points"] = constants["points"][:, :0]  # As in `predict`, there is nothing to fit.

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
    in_blocks = {part for block in model.modules() if isinstance(block, Block) for part in block.modules()}
    for part in model.half().modules():
        if isinstance(part, nn.Conv2d):
            part.to(memory_format=torch.channels_last)
        if isinstance(part, nn.Conv2d | nn.Linear) and part not in in_blocks:
            part.register_forward_pre_hook(_halved)
    return model


def _halved(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].half()


def _compiled(model: WorDepth) -> WorDepth:
    """Part by part: Swin's 24 blocks are of eight kinds, and each kind is then compiled once."""
    for part in model.modules():
        if isinstance(part, Block | Merge | PaperDecoder) or part is getattr(model.sampler, "up", None):
            part.compile(dynamic=False)
    return model


def _in_cuda_graph(run: Callable[[Tensor], Tensor], pixels: Tensor) -> Row:
    frame_in, frame = pixels.pin_memory(), pixels.cuda()
    for _ in range(_WARM_UPS):
        depth_out = run(frame).cpu().pin_memory()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        depth_out.copy_(run(frame.copy_(frame_in, non_blocking=True)), non_blocking=True)

    def replay(_kept_alive: object = (run, frame)) -> NDArray[np.float32]:
        np.copyto(frame_in.numpy(), pixels.numpy())
        graph.replay()
        torch.cuda.synchronize()
        return depth_out[0].numpy().copy()

    return replay
