"""Other ONNX graphs, run bare on the same back end and threads as ours."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wordepth_runtime.backends.onnx_runtime import open_session
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.errors import WordepthError, explained


class Peer(NamedTuple):
    call: Callable[[], object]
    inputs: Tensors


def open_peer(graph: Path, backend: str, threads: int | None, stack: ExitStack) -> Peer:
    peer = _on_tensorrt(graph, stack) if backend == "tensorrt" else _on_onnx_runtime(graph, backend, threads)
    with explained(f"{graph} does not run on random input", Exception):
        peer.call()
    return peer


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
    return Peer(lambda: session.run(None, inputs), inputs)


def _on_tensorrt(graph: Path, stack: ExitStack) -> Peer:
    from wordepth_runtime.backends.engine_chain import EngineChain
    from wordepth_runtime.backends.engine_compiler import compile_graph, load_tensorrt

    trt = load_tensorrt()
    chain = stack.enter_context(
        closing(EngineChain(trt, {graph.stem: compile_graph(trt, graph, {})}, {}, cuda_graphs=1))
    )
    inputs = {name: _random(*description) for name, description in chain.inputs.items()}
    return Peer(lambda: chain.run(inputs), inputs)


def _random(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return np.asarray(np.random.default_rng(0).random(shape), dtype)
