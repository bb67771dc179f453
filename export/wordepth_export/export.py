"""From a model to a verified bundle."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import onnx
import torch

from wordepth.config import Detail
from wordepth.model import WorDepth
from wordepth.model.checkpoint import identity
from wordepth.model.graphs import Graph, run_in_torch
from wordepth.model.text import TextTower, clip_vocabulary
from wordepth_export.cases import guided_case, other_cases, stored
from wordepth_export.cpu_rewrite import for_cpus
from wordepth_export.graph_rewrite import cast_the_frame_first, fold_constants, state_the_grid
from wordepth_export.precision import PrecisionError, to_fp16
from wordepth_export.quantise import to_int8
from wordepth_export.reference import reference_inputs
from wordepth_export.rewrite import rewritten
from wordepth_export.split import split
from wordepth_export.tracing import to_onnx
from wordepth_export.verify import DEVICE_TOLERANCE, check_fp16_range, check_parity, probe_inputs
from wordepth_runtime.bundle import (
    CPU_FILES,
    FRAME_GRAPHS,
    GRAPHS,
    LATENTS,
    REFERENCE,
    VOCABULARY,
    Arithmetic,
    Manifest,
    Precision,
    Size,
    StoredLatent,
    Tensors,
)
from wordepth_runtime.bundle_writer import seal, staged_bundle
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.tokenizer import clean_caption


class Written(NamedTuple):
    """One set of graphs that has passed its checks."""

    precision: Precision
    difference: float
    fp16_peak: float | None
    # Why it is not in the precision that was tried first.
    fallback: str | None = None


class ExportReport(NamedTuple):
    manifest: Manifest
    main: Written
    cpu: Written | None


def export_bundle(
    model: WorDepth,
    out: Path,
    *,
    name: str = "model",
    precision: Precision | None = None,
    detail: Detail = "medium",
    frame: Size | None = None,
    captions: Sequence[str] = (),
    text_graph: bool = True,
    on_step: Callable[[str], Any] = lambda step: None,
) -> ExportReport:
    """With no precision, FP16 for GPUs and INT8 for CPUs. `out` changes only once the bundle has passed every check."""
    config = model.eval().config
    frame = frame or Size(config.camera.width, config.camera.height)
    grid = config.network.grid(frame.width / frame.height, detail)
    with staged_bundle(out) as folder:
        on_step("Encoding the captions")
        (folder / LATENTS).write_bytes(msgspec.json.encode(_latents(model, [config.generic_caption, *captions])))
        if text_graph:
            (folder / VOCABULARY).write_bytes("\n".join(clip_vocabulary()).encode())

        on_step("Running the checkpoint on a real frame")
        original = split(model, grid)
        # A whole reference would be a quarter of an INT8 bundle, and only TensorRT checks the graphs one by one.
        small = precision == "int8"
        between_graphs = set(original["sampler"].outputs) - {"doubt"}
        plain = run_in_torch(original, reference_inputs(config, halved=small))
        _check_usable(plain)
        cases = plain, guided_case(original, plain)
        reference: dict[str, Any] = stored(*cases, leave_out=between_graphs if small else ())
        (np.savez_compressed if small else np.savez)(folder / REFERENCE, **reference)

        writer = _GraphWriter(folder, GRAPHS if text_graph else FRAME_GRAPHS, original, cases, on_step)
        writer.traced.mkdir()
        graphs = split(rewritten(model, grid), grid)
        for graph_name in writer.graphs:
            on_step(f"Exporting {graph_name}")
            exported = to_onnx(graphs[graph_name], cases[-1])
            fold_constants(exported)
            if graph_name == "sampler":
                cast_the_frame_first(exported.graph)
                state_the_grid(exported.graph, grid)
            onnx.save(exported, writer.traced / f"{graph_name}.onnx")
        main, cpu = (writer.exactly(precision), None) if precision else (writer.best("fp16"), writer.best("int8"))
        shutil.rmtree(writer.traced)

        manifest = Manifest(
            checkpoint_name=name,
            checkpoint_id=identity(model),
            precision=main.precision,
            detail=detail,
            frame=frame,
            grid=Size(grid.width, grid.height),
            depth_range=config.depth_range,
            training_camera=config.camera,
            camera=config.camera,
            generic_caption=config.generic_caption,
            text_graph=text_graph,
            tolerance=DEVICE_TOLERANCE[main.precision],
            cpu=Arithmetic(cpu.precision, DEVICE_TOLERANCE[cpu.precision]) if cpu else None,
            robot=config.robot,
        )
        return ExportReport(seal(folder, manifest).manifest, main, cpu)


@dataclass
class _GraphWriter:
    """Converts the traced FP32 graphs to a precision, and checks them against the checkpoint."""

    folder: Path
    graphs: Sequence[str]
    original: Mapping[str, Graph]
    cases: Sequence[Tensors]
    on_step: Callable[[str], Any]
    traced: Path = field(init=False)

    def __post_init__(self) -> None:
        self.traced = self.folder / "traced"

    def exactly(self, precision: Precision) -> Written:
        try:
            return self._write(precision, second_pair=False)
        except PrecisionError as error:
            raise WordepthError(f"{error}; export without --{precision}") from error

    def best(self, precision: Precision) -> Written:
        """FP32 takes the place of a precision that fails its check."""
        try:
            return self._write(precision, second_pair=precision == "int8")
        except PrecisionError as error:
            return self._write("fp32", second_pair=precision == "int8")._replace(fallback=str(error))

    def _write(self, precision: Precision, *, second_pair: bool) -> Written:
        self.on_step(f"Writing {precision.upper()} graphs, and comparing them with the checkpoint")
        names = {graph: f"{graph}.onnx" for graph in self.graphs}
        if second_pair:
            names = dict(zip(FRAME_GRAPHS, CPU_FILES, strict=True))
        probes, peaks = probe_inputs(self.cases), []
        for graph, name in names.items():
            model = onnx.load(self.traced / f"{graph}.onnx")
            if graph in FRAME_GRAPHS and (second_pair or precision == "int8"):
                model = for_cpus(model)
            if precision == "fp16":
                peaks.append(check_fp16_range(graph, model, probes))
                to_fp16(graph, model)
            elif precision == "int8" and graph in FRAME_GRAPHS:
                model = to_int8(model)
            onnx.save(model, self.folder / name)
        # INT8's error varies with the frame, so one is not enough to measure it.
        others = other_cases(self.original, self.cases[0]) if precision == "int8" else []
        paths = {graph: self.folder / name for graph, name in names.items()}
        return Written(precision, check_parity(paths, precision, self.cases, others), max(peaks, default=None))


def _check_usable(plain: Tensors) -> None:
    with_gaps = {"depth", "error"}
    if not all(np.isfinite(tensor).all() for name, tensor in plain.items() if name not in with_gaps):
        raise WordepthError("the checkpoint's output for the reference frame is not finite")
    if np.isnan(plain["depth"]).all():
        raise WordepthError("the checkpoint gives no reading for the reference frame, so no bundle can be checked")


@torch.no_grad()
def _latents(model: WorDepth, captions: Sequence[str]) -> dict[str, StoredLatent]:
    features = TextTower(model.config.text).features(map(clean_caption, captions))
    prior = model.text_vae(torch.stack(list(features.values())))
    # The shortest decimals that give the same float32 take half the room.
    mu, sigma = (part.numpy().astype(str).astype(float).tolist() for part in (prior.mu, prior.sigma))
    return dict(zip(features, map(StoredLatent, mu, sigma, strict=True), strict=True))
