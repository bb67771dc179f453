"""Compiles one ONNX graph. One code path serves TensorRT from 10.3 on, and TensorRT for RTX."""

import importlib
import logging
from collections import deque
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from wordepth_runtime.backends.engine_profile import Range
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.backends.interface import UnavailableError
from wordepth_runtime.errors import WordepthError, install_command

_OLDEST_VERSION = (10, 3)
_log = logging.getLogger("wordepth")


def load_tensorrt() -> Any:
    # Without a GPU only TensorRT for RTX can build, and the other may crash the process.
    for module in ("tensorrt", "tensorrt_rtx") if gpu_name() else ("tensorrt_rtx",):
        try:
            trt = importlib.import_module(module)
        except ImportError:
            continue
        if module == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST_VERSION:
            raise UnavailableError(f"TensorRT {trt.__version__} is too old: 10.3, as in JetPack 6.1, is the oldest")
        return trt
    if not gpu_name():
        raise UnavailableError("with no NVIDIA GPU, only `pip install tensorrt-rtx` can compile engines")
    raise UnavailableError(
        f"TensorRT does not import; run {install_command('tensorrt')}, or on a Jetson make the virtual environment "
        "with --system-site-packages"
    )


def version_of(trt: Any) -> str:
    return f"{'TensorRT for RTX' if trt.__name__ == 'tensorrt_rtx' else 'TensorRT'} {trt.__version__}"


@cache
def logger_for(trt: Any) -> Any:
    """TensorRT keeps its first logger for the life of the process. This one remembers the latest errors."""

    class Logger(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: deque[str] = deque(maxlen=3)

        def log(self, severity: Any, message: str) -> None:
            _log.debug("TensorRT: %s", message)
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(message)

    return Logger()


def failure(trt: Any, what_failed: str) -> WordepthError:
    errors = logger_for(trt).errors
    details = " ".join(errors) or "it gave no reason"
    errors.clear()
    return WordepthError(f"{version_of(trt)} {what_failed}: {details}")


def started(trt: Any, kind: Any) -> Any:
    """A `Builder` or a `Runtime`. If CUDA does not start, their constructors raise a bare TypeError."""
    try:
        return kind(logger_for(trt))
    except TypeError as error:
        raise UnavailableError(
            f"{failure(trt, 'cannot start')}. PyPI's tensorrt needs driver r580 or later; for an older one, "
            f"uninstall it and run {install_command('tensorrt-cu12')}"
        ) from error


def compile_graph(trt: Any, graph: Path, ranges: Mapping[str, Range], *, break_fusions: bool = False) -> bytes:
    logger_for(trt).errors.clear()
    builder = started(trt, trt.Builder)
    # The graph's own types decide the precision: TensorRT 11 has no FP16 flag.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger_for(trt))
    if not parser.parse_from_file(str(graph)):
        raise failure(trt, f"cannot parse {graph}")
    if break_fusions:
        _break_fusions(trt, network)
    profile, config = builder.create_optimization_profile(), builder.create_builder_config()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *ranges[tensor.name])
        elif tensor.name in ranges:
            profile.set_shape(tensor.name, *ranges[tensor.name])
    config.add_optimization_profile(profile)
    config.clear_flag(trt.BuilderFlag.TF32)  # Its ten bits are too few for the fit to points.
    if hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):  # TensorRT for RTX needs it for CUDA graphs.
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    with tqdm(desc=f"Compiling {graph.stem}", bar_format="{desc} [{elapsed}{postfix}]", miniters=0) as bar:
        config.progress_monitor = monitor = _progress_monitor(trt, bar)
        plan = builder.build_serialized_network(network, config)
        bar.set_postfix_str("", refresh=False)
    if monitor.interrupted:
        raise KeyboardInterrupt
    if plan is None:
        raise failure(trt, f"cannot compile {graph}")
    return bytes(plan)


def _break_fusions(trt: Any, network: Any) -> None:
    """A tensor that is an output stays out of fusions, which is where TensorRT's silent faults have been found."""
    kinds = (trt.LayerType.MATRIX_MULTIPLY, trt.LayerType.SOFTMAX, trt.LayerType.CONVOLUTION)
    for layer in map(network.get_layer, range(network.num_layers)):
        if layer.type in kinds and not layer.get_output(0).is_network_output:
            network.mark_output(layer.get_output(0))


def _progress_monitor(trt: Any, bar: tqdm) -> Any:
    class Monitor(trt.IProgressMonitor):
        interrupted = False

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            self.step_complete(phase, 0)

        def step_complete(self, phase: str, step: int) -> bool:
            try:
                bar.set_postfix_str(f"{phase[:50]} {step}", refresh=False)
                bar.update(0)
            except KeyboardInterrupt:  # It cannot cross the builder's C++ frames; returning false stops the build.
                self.interrupted = True
            return not self.interrupted

        def phase_finish(self, phase: str) -> None:
            pass

    return Monitor()
