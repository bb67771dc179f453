"""The checks that a bundle passes before it lands."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from wordepth_export.precision import FP16_MAX, float_tensors, fp16_nodes
from wordepth_runtime.backends.interface import FRAME_INPUTS
from wordepth_runtime.backends.onnx_runtime import OnnxRuntimeBackend, open_session
from wordepth_runtime.bundle import Bundle, Precision, Tensors
from wordepth_runtime.comparison import depth_difference, latent_difference
from wordepth_runtime.errors import WordepthError

MAX_DIFFERENCE: dict[Precision, float] = {"fp32": 1e-4, "fp16": 5e-3}
# The probes are a handful of frames, so leave room for those that a robot will see.
_HEADROOM = 2


class Peak(NamedTuple):
    magnitude: float
    where: str


def probe_inputs(reference: Tensors) -> list[Tensors]:
    """The real frame, and the extremes that a camera also delivers: a covered lens, glare and noise."""
    real = {name: reference[name] for name in ("tokens", "frame", "colour", "size", "focal", "scale")}
    noise = np.random.default_rng(0).integers(0, 256, real["frame"].shape, np.uint8)
    return [real, *(real | {"frame": frame} for frame in (noise * 0, noise * 0 + 255, noise))]


def check_fp16_range(graph_name: str, model: onnx.ModelProto, probes: Iterable[Tensors]) -> Peak:
    """The largest value that FP16 would have to hold. Each probe gains this graph's outputs, for the next graph.

    It is measured on the FP32 graph: the CPU computes an FP16 graph in FP32 anyway, and so hides any overflow.
    """
    floats, graph = float_tensors(model), model.graph
    constants = {tensor.name for tensor in graph.initializer}
    touched = (name for node in fp16_nodes(model, floats) for name in (*node.input, *node.output))
    watched = [name for name in dict.fromkeys(touched) if name in floats and name not in constants]
    session = open_session(_with_peaks(model, watched).SerializeToString(), "cpu", None)
    outputs, peak = [tensor.name for tensor in graph.output], Peak(0.0, graph_name)
    for probe in probes:
        results = session.run(None, {tensor.name: probe[tensor.name] for tensor in graph.input})
        probe.update(zip(outputs, results, strict=False))
        for name, magnitude in zip(watched, results[len(outputs) :], strict=True):
            if not magnitude * _HEADROOM <= FP16_MAX:
                raise WordepthError(
                    f"{name} in the {graph_name} graph reaches {magnitude:.3g}, which overflows FP16 or comes within a "
                    f"factor of {_HEADROOM} of its limit of {FP16_MAX:.0f}; export without --fp16"
                )
            peak = max(peak, Peak(float(magnitude), f"{graph_name} {name}"))
    return peak


def _with_peaks(model: onnx.ModelProto, watched: list[str]) -> onnx.ModelProto:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    for name in watched:
        probe.graph.node.append(helper.make_node("Abs", [name], [f"{name}.abs"]))
        probe.graph.node.append(helper.make_node("ReduceMax", [f"{name}.abs"], [f"{name}.peak"], keepdims=0))
        probe.graph.output.append(helper.make_tensor_value_info(f"{name}.peak", TensorProto.FLOAT, []))
    return probe


def check_parity(folder: Path) -> float:
    """Run the written files from the tokens to the metres, and compare with the checkpoint's own outputs."""
    bundle = Bundle(folder)
    reference, limit = bundle.reference(), MAX_DIFFERENCE[bundle.manifest.precision]
    backend, depth = OnnxRuntimeBackend(bundle, "cpu", None), np.empty_like(reference["depth"])
    prior = backend.encode({"tokens": reference["tokens"]})
    mean_log_depth = backend.infer({name: reference[name] for name in FRAME_INPUTS} | prior, depth, None)
    differences = {
        "latent": latent_difference(prior, reference),
        "depth": depth_difference(depth, reference["depth"]),
        # Seen before the clamp, which would hide a fault at the range's limits.
        "scale": float(np.abs(mean_log_depth - reference["mean_log_depth"]).max()),
    }
    for output, difference in differences.items():
        if not difference <= limit:
            raise WordepthError(
                f"the bundle's {output} is {difference:.3%} from the checkpoint's, and {limit:.2%} is allowed"
                + ("; export without --fp16" if bundle.manifest.precision == "fp16" else "")
            )
    return differences["depth"]
