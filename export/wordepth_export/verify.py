"""The checks that a bundle passes before it lands."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from wordepth_export.precision import FP16_MAX, PrecisionError, float_tensors, fp16_nodes
from wordepth_runtime.backends.onnx_runtime import OnnxRuntimeBackend
from wordepth_runtime.bundle import Precision, Tensors
from wordepth_runtime.comparison import differences, latent_difference
from wordepth_runtime.errors import WordepthError

MAX_DIFFERENCE: dict[Precision, float] = {"fp32": 1e-4, "fp16": 5e-3, "int8": 0.02}
# What a device may add to export's own difference: real FP16 rounding, a GPU's other order of sums, or another
# CPU's last bits tipping INT8's rounding.
DEVICE_TOLERANCE: dict[Precision, float] = {"fp32": 0.003, "fp16": 0.01, "int8": 0.04}
# The probes are a handful of frames, so leave room for those that a robot will see.
_HEADROOM = 2
_OUTPUT_NAMES = {"mean_log_depth": "scale", "error": "error bound"}


def probe_inputs(cases: Sequence[Tensors]) -> list[Tensors]:
    """The real frame, and the extremes that a camera also delivers: a covered lens, glare and noise."""
    noise = np.random.default_rng(0).integers(0, 256, cases[0]["frame"].shape, np.uint8)
    return [*map(dict, cases), *(cases[0] | {"frame": frame} for frame in (noise * 0, noise * 0 + 255, noise))]


def check_fp16_range(graph_name: str, model: onnx.ModelProto, probes: Iterable[Tensors]) -> float:
    """The largest value that FP16 would have to hold. Each probe gains this graph's outputs, for the next graph.

    It is measured on the FP32 graph: the CPU computes an FP16 graph in FP32 anyway, and so hides any overflow.
    """
    floats, graph = float_tensors(model), model.graph
    constants = {tensor.name for tensor in graph.initializer}
    touched = (name for node in fp16_nodes(graph_name, model, floats) for name in (*node.input, *node.output))
    watched = floats.intersection(touched) - constants
    session = _session_with_peaks(model, watched)
    outputs, peak = [tensor.name for tensor in graph.output], 0.0
    for probe in probes:
        values = session.run(None, {tensor.name: probe[tensor.name] for tensor in graph.input})
        results = dict(zip((tensor.name for tensor in session.get_outputs()), values, strict=True))
        probe.update({name: results.pop(name) for name in outputs})
        for name, magnitude in ((name.removesuffix(".peak"), value) for name, value in results.items()):
            if not magnitude * _HEADROOM <= FP16_MAX:
                raise PrecisionError(
                    f"{name} in the {graph_name} graph reaches {magnitude:.3g}, which overflows FP16 or comes within a "
                    f"factor of {_HEADROOM} of its limit of {FP16_MAX:.0f}"
                )
            peak = max(peak, float(magnitude))
    return peak


def _session_with_peaks(model: onnx.ModelProto, watched: set[str]) -> onnxruntime.InferenceSession:
    """Each tensor is reduced right after it is made. Left until the end, Swin-L's would fill 20 GB."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.ClearField("node")

    def watch(names: Iterable[str]) -> None:
        for name in filter(watched.__contains__, names):
            probe.graph.node.append(helper.make_node("Abs", [name], [f"{name}.abs"]))
            probe.graph.node.append(helper.make_node("ReduceMax", [f"{name}.abs"], [f"{name}.peak"], keepdims=0))
            probe.graph.output.append(helper.make_tensor_value_info(f"{name}.peak", TensorProto.FLOAT, []))

    watch(tensor.name for tensor in model.graph.input)
    for node in model.graph.node:
        probe.graph.node.append(node)
        watch(node.output)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # Which here means the order as written.
    options.enable_mem_reuse = options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(probe.SerializeToString(), options, providers=["CPUExecutionProvider"])


def check_parity(
    paths: Mapping[str, Path], precision: Precision, cases: Sequence[Tensors], others: Sequence[Tensors]
) -> float:
    """Run the written files, from the tokens if the text graph is among them, and compare with the checkpoint.

    It returns the depth's difference, averaged over the plain case and `others`, which have the same caption.
    """
    backend, (plain, guided) = OnnxRuntimeBackend(paths.__getitem__, "cpu", None), cases
    prior = backend.encode({"tokens": plain["tokens"]}) if "text_vae" in paths else {}
    measured = [differences(backend.infer, case | prior) for case in (plain, *others)]
    mean = {name: float(np.mean([each[name] for each in measured])) for name in measured[0]}
    limit = MAX_DIFFERENCE[precision]
    for output, difference, most in (
        ("latent", latent_difference(plain | prior, plain), limit),
        *((_OUTPUT_NAMES.get(name, name), difference, limit) for name, difference in mean.items()),
        ("reference frame", max(measured[0].values()), DEVICE_TOLERANCE[precision]),
        ("guided depth", max(differences(backend.infer, guided | prior).values()), limit),
    ):
        if not difference <= most:
            raise (WordepthError if precision == "fp32" else PrecisionError)(
                f"in {precision.upper()}, the bundle's {output} is {difference:.3%} from the checkpoint's, "
                f"and {most:.2%} is allowed"
            )
    return mean["depth"]
