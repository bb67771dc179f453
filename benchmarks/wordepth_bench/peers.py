"""Other ONNX graphs, run bare with as many threads as ours: on our back end, or in OpenVINO."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wordepth_runtime.backends.onnx_runtime import open_session
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.errors import WordepthError, explained


class Peer(NamedTuple):
    graph: Path
    call: Callable[[], object]
    inputs: Tensors
    runtime: str | None = None


def open_peer(graph: Path, backend: str, threads: int | None, stack: ExitStack) -> Peer:
    peer = _on_tensorrt(graph, stack) if backend == "tensorrt" else _on_onnx_runtime(graph, backend, threads)
    with explained(f"{graph} does not run on random input", Exception):
        peer.call()
    return peer


def open_in_openvino(graph: Path, threads: int | None) -> Peer:
    """On the CPU, in the precision that OpenVINO chooses, which is bf16 where the CPU has it."""
    # Importing the converter, which is not needed, would send a report to Intel.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    with explained("--openvino needs `pip install openvino`", ImportError):
        import openvino

    with explained(f"OpenVINO cannot run {graph}", RuntimeError):
        model, settings = openvino.Core().read_model(graph), {"INFERENCE_NUM_THREADS": threads or 0}
        shapes = {
            port.any_name: [1 if side.is_dynamic else len(side) for side in port.partial_shape] for port in model.inputs
        }
        model.reshape(shapes)
        compiled = openvino.compile_model(model, "CPU", settings | {"PERFORMANCE_HINT": "LATENCY"})
        inputs = {port.any_name: _random(tuple(port.shape), port.element_type.to_dtype()) for port in compiled.inputs}
        call = partial(compiled.create_infer_request().infer, inputs, share_inputs=True, share_outputs=True)
        call()
    precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return Peer(graph, call, inputs, f"OpenVINO {openvino.__version__.partition('-')[0]}, {precision}")


def _on_onnx_runtime(graph: Path, device: str, threads: int | None) -> Peer:
    session, inputs = open_session(graph, device, threads), {}
    for tensor in session.get_inputs():
        if not all(isinstance(side, int) for side in tensor.shape[1:]):
            raise WordepthError(
                f"{graph} has the input {tensor.name} of shape {tensor.shape}; export it at a fixed size"
            )
        dtype = tensor.type.removeprefix("tensor(").removesuffix(")")
        shape = tuple(side if isinstance(side, int) else 1 for side in tensor.shape)
        with explained(f"{graph} has an input of type {tensor.type}", TypeError):
            inputs[tensor.name] = _random(shape, "float32" if dtype == "float" else dtype)
    return Peer(graph, lambda: session.run(None, inputs), inputs)


def _on_tensorrt(graph: Path, stack: ExitStack) -> Peer:
    from wordepth_runtime.backends.engine_chain import EngineChain
    from wordepth_runtime.backends.engine_compiler import compile_graph, load_tensorrt

    trt = load_tensorrt()
    chain = stack.enter_context(
        closing(EngineChain(trt, {graph.stem: compile_graph(trt, graph, {})}, {}, cuda_graphs=1))
    )
    inputs = {name: _random(*description) for name, description in chain.inputs.items()}
    return Peer(graph, lambda: chain.run(inputs), inputs)


def _random(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return np.asarray(np.random.default_rng(0).random(shape), dtype)
