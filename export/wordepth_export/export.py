"""From a model to a verified bundle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from wordepth.config import Detail
from wordepth.model import WorDepth
from wordepth.model.checkpoint import identity
from wordepth.model.text import TextTower, clip_vocabulary
from wordepth_export.graph_rewrite import (
    cast_the_frame_first,
    fold_constants,
    resize_before_transposing,
    state_the_grid,
)
from wordepth_export.precision import to_fp16
from wordepth_export.quantise import to_int8
from wordepth_export.reference import other_views, reference_inputs, run_in_torch
from wordepth_export.rewrite import rewritten
from wordepth_export.split import split
from wordepth_export.tracing import to_onnx
from wordepth_export.verify import Peak, check_fp16_range, check_parity, probe_inputs
from wordepth_runtime.bundle import LATENTS, REFERENCE, VOCABULARY, Manifest, Precision, Size, StoredLatent
from wordepth_runtime.bundle_writer import seal, staged_bundle
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import write_json
from wordepth_runtime.tokenizer import clean_caption

# What a device may add to export's own difference: real FP16 rounding, TF32 in an FP32 engine, or another
# CPU's last bits tipping INT8's rounding.
_DEVICE_TOLERANCE: dict[Precision, float] = {"fp16": 0.01, "fp32": 0.003, "int8": 0.04}


@dataclass(frozen=True)
class ExportReport:
    manifest: Manifest
    difference: float
    fp16_peak: Peak | None


def export_bundle(
    model: WorDepth,
    out: Path,
    *,
    name: str = "model",
    precision: Precision = "fp32",
    detail: Detail = "medium",
    frame: Size | None = None,
    captions: Sequence[str] = (),
    on_step: Callable[[str], Any] = lambda step: None,
) -> ExportReport:
    """Nothing at `out` changes unless the new bundle passes every check."""
    config = model.eval().config
    frame = frame or Size(config.camera.width, config.camera.height)
    grid = config.network.grid(frame.width / frame.height, detail)
    with staged_bundle(out) as folder:
        on_step("Encoding the captions")
        write_json(folder / LATENTS, _latents(model, [config.generic_caption, *captions]))
        (folder / VOCABULARY).write_bytes("\n".join(clip_vocabulary()).encode())

        on_step("Running the checkpoint on a real frame")
        plain = split(model, grid)
        reference: dict[str, Any] = run_in_torch(plain, reference_inputs(config))
        if not all(np.isfinite(tensor).all() for tensor in reference.values()):
            raise WordepthError("the checkpoint's output for the reference frame is not finite")
        np.savez(folder / REFERENCE, **reference)

        probes, peaks = probe_inputs(reference), []
        for graph_name, graph in split(rewritten(model, grid), grid).items():
            on_step(f"Exporting {graph_name}")
            exported = to_onnx(graph, reference)
            fold_constants(exported)
            if graph_name == "sampler":
                cast_the_frame_first(exported.graph)
                resize_before_transposing(exported.graph)
                state_the_grid(exported.graph, grid)
            if precision == "fp16":
                peaks.append(check_fp16_range(graph_name, exported, probes))
                to_fp16(exported)
            elif precision == "int8" and graph_name != "text_vae":
                to_int8(exported)
            onnx.save(exported, folder / f"{graph_name}.onnx")

        on_step("Comparing the bundle with the checkpoint")
        manifest = Manifest(
            checkpoint_name=name,
            checkpoint_id=identity(model),
            precision=precision,
            detail=detail,
            frame=frame,
            grid=Size(grid.width, grid.height),
            depth_range=config.depth_range,
            training_camera=config.camera,
            camera=config.camera,
            generic_caption=config.generic_caption,
            tolerance=_DEVICE_TOLERANCE[precision],
        )
        # INT8's error varies with the frame, so one is not enough to measure it.
        others = [run_in_torch(plain, reference | view) for view in other_views()] if precision == "int8" else []
        return ExportReport(seal(folder, manifest).manifest, check_parity(folder, others), max(peaks, default=None))


@torch.no_grad()
def _latents(model: WorDepth, captions: Sequence[str]) -> dict[str, StoredLatent]:
    features = TextTower(model.config.text).features(map(clean_caption, captions))
    prior = model.text_vae(torch.stack(list(features.values())))
    return dict(zip(features, map(StoredLatent, prior.mu.tolist(), prior.sigma.tolist()), strict=True))
