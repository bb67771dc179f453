"""Runs engines one after another on one stream. This is the only code that executes an engine."""

import logging
import math
import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from wordepth_runtime.backends.cuda import Buffers, Stream, array_at
from wordepth_runtime.backends.engine_compiler import failure, started
from wordepth_runtime.backends.engine_profile import Range
from wordepth_runtime.backends.interface import Arrays, StageDone, those_on_device
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.errors import WordepthError

_log = logging.getLogger("wordepth")


@dataclass
class _Binding:
    """The chain set up for one shape. A CUDA graph records its contexts' state, so each shape has its own."""

    contexts: dict[str, Any]
    addresses: dict[str, int] = field(default_factory=dict)
    uploads: Tensors = field(default_factory=dict)
    downloads: Tensors = field(default_factory=dict)
    # Inputs that decide shapes, which TensorRT reads from the host.
    shape_values: Tensors = field(default_factory=dict)
    cuda_graph: Any = None


def _stage(binding: _Binding, inputs: Mapping[str, Any]) -> None:
    for name, pinned in binding.uploads.items():
        np.copyto(pinned, inputs[name])


class EngineChain:
    """Tensors of the same name share a buffer, so one engine's outputs reach the next without leaving the device.

    Buffers are allocated once, for the largest shapes in `ranges`. Up to `cuda_graphs` shapes keep a CUDA graph.
    """

    def __init__(self, trt: Any, plans: Mapping[str, bytes], ranges: Mapping[str, Range], cuda_graphs: int = 0) -> None:
        self._trt, self._cuda_graphs = trt, cuda_graphs
        self._stream, self._lock, self._closed = Stream(), threading.Lock(), False
        self._bindings: OrderedDict[tuple[Any, ...], _Binding] = OrderedDict()
        self._engines: dict[str, Any] = {}
        try:
            with self._stream.current():
                self._runtime = started(trt, trt.Runtime)
                for name, plan in plans.items():
                    self._engines[name] = self._checked(self._runtime.deserialize_cuda_engine(plan), f"load {name}")
                self._allocate(ranges)
        except BaseException:
            self.close()
            raise

    def run(self, inputs: Arrays, outputs: Arrays | None = None, stage_done: StageDone | None = None) -> Tensors:
        """Fill `outputs`, or else return all the last engine's. It returns when they can be read."""
        # A CUDA graph fixes addresses, so a caller's GPU arrays are copied to and from the buffers outside it.
        sources, targets = those_on_device(inputs), those_on_device(outputs or {})
        with self._lock:
            if self._closed:
                raise WordepthError("this DepthEstimator is closed")
            with self._stream.current():
                downloads = tuple(name for name in outputs or self._last_outputs if name not in targets)
                binding = self._binding_for(
                    inputs, tuple(name for name in self.inputs if name not in sources), downloads
                )
                self._stream.wait_for([*sources.values(), *targets.values()])
                for name, array in sources.items():
                    self._stream.gather(binding.addresses[name], array)
                _stage(binding, inputs)
                if binding.cuda_graph is not None and not stage_done:
                    self._stream.replay(binding.cuda_graph)
                else:
                    self._enqueue(binding, stage_done)
                for name, array in targets.items():
                    self._stream.scatter(array, binding.addresses[name])
                self._stream.synchronize()
            results: Any = outputs or {name: np.empty_like(pinned) for name, pinned in binding.downloads.items()}
            for name, pinned in binding.downloads.items():
                np.copyto(results[name], pinned)
            return results

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            with self._stream.current():
                while self._bindings:
                    self._evict()
                self._engines.clear()
            self._stream.close()

    def _checked(self, result: Any, action: str) -> Any:
        if result is None or result is False:
            raise failure(self._trt, f"failed to {action}")
        return result

    def _tensors(self, engine: Any, *, inputs: bool) -> list[str]:
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        return [name for name in names if (engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT) == inputs]

    def _is_shape(self, engine: Any, name: str) -> bool:
        # The first is true only of a tensor that decides the shape of an output.
        return engine.is_shape_inference_io(name) or engine.get_tensor_location(name) == self._trt.TensorLocation.HOST

    def _dtype(self, engine: Any, name: str) -> "np.dtype[Any]":  # NumPy 1.21, in JetPack 6, cannot subscript it.
        return np.dtype(self._trt.nptype(engine.get_tensor_dtype(name)))

    def _new_contexts(self) -> dict[str, Any]:
        strategy = self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        contexts = {}
        for name, engine in self._engines.items():
            contexts[name] = self._checked(engine.create_execution_context(strategy), f"prepare {name}")
            contexts[name].set_device_memory(*self._scratch)
        return contexts

    def _allocate(self, ranges: Mapping[str, Range]) -> None:
        # One engine runs at a time, so all contexts share their scratch memory.
        scratch_size = max(engine.device_memory_size_v2 for engine in self._engines.values())
        self._scratch = self._stream.device_memory(scratch_size), scratch_size
        self._device, self._pinned = Buffers(self._stream.device_memory), Buffers(self._stream.pinned_memory)
        # The largest shape and the type of each tensor that is uploaded, and the bytes that every tensor can take.
        self.inputs: dict[str, tuple[tuple[int, ...], Any]] = {}
        self._sizes: dict[str, int] = {}
        self._shape_values: Tensors = {}
        for graph, context in self._new_contexts().items():
            engine = self._engines[graph]
            for name in self._tensors(engine, inputs=True):
                most = ranges[name].most if name in ranges else tuple(engine.get_tensor_shape(name))
                if self._is_shape(engine, name):
                    values = self._shape_values.setdefault(name, np.array(most, self._dtype(engine, name)))
                    context.set_tensor_address(name, values.ctypes.data)
                    continue
                self._checked(context.set_input_shape(name, most), f"size {name}")
                if name not in self._sizes:
                    self.inputs[name] = most, self._dtype(engine, name)
                    self._sizes[name] = math.prod(most) * self._dtype(engine, name).itemsize
            self._last_outputs = self._tensors(engine, inputs=False)
            self._sizes |= {name: context.get_max_output_size(name) for name in self._last_outputs}

    def _binding_for(self, inputs: Mapping[str, Any], uploads: tuple[str, ...], downloads: tuple[str, ...]) -> _Binding:
        shapes = *(inputs[name].shape for name in self.inputs), *(inputs[name].tobytes() for name in self._shape_values)
        key = uploads, downloads, shapes
        if key not in self._bindings:
            full = len(self._bindings) >= max(self._cuda_graphs, 1)
            binding = self._bind(self._evict() if full else self._new_contexts(), inputs, uploads, downloads)
            if self._cuda_graphs:
                self._capture(binding, inputs)
            self._bindings[key] = binding
        self._bindings.move_to_end(key)
        return self._bindings[key]

    def _bind(
        self, contexts: dict[str, Any], inputs: Mapping[str, Any], uploads: tuple[str, ...], downloads: tuple[str, ...]
    ) -> _Binding:
        binding, shapes = _Binding(contexts), {name: inputs[name].shape for name in self.inputs}

        def attach(context: Any, name: str, dtype: Any) -> None:
            # TensorRT may not know an output's largest size, and with fusions broken a small frame may exceed it.
            size = max(self._sizes[name], math.prod(shapes[name]) * dtype.itemsize)
            binding.addresses[name] = self._device.address(name, size)
            self._checked(context.set_tensor_address(name, binding.addresses[name]), f"bind {name}")
            if name in uploads + downloads:
                pinned = array_at(self._pinned.address(name, size), shapes[name], dtype)
                (binding.uploads if name in uploads else binding.downloads)[name] = pinned

        for graph, context in contexts.items():
            engine = self._engines[graph]
            for name in self._tensors(engine, inputs=True):
                if self._is_shape(engine, name):
                    values = binding.shape_values.setdefault(name, inputs[name].copy())
                    self._checked(context.set_tensor_address(name, values.ctypes.data), f"bind {name}")
                else:
                    self._checked(context.set_input_shape(name, shapes[name]), f"take {name} as {shapes[name]}")
                    attach(context, name, self._dtype(engine, name))
            for name in self._tensors(engine, inputs=False):
                shapes[name] = tuple(context.get_tensor_shape(name))
                attach(context, name, self._dtype(engine, name))
        return binding

    def _capture(self, binding: _Binding, inputs: Arrays) -> None:
        # The first run at a new shape does set-up work that cannot be captured.
        _stage(binding, inputs)
        self._enqueue(binding)
        self._stream.synchronize()
        try:
            binding.cuda_graph = self._stream.capture(partial(self._enqueue, binding))
        except WordepthError as error:
            _log.warning("Running without a CUDA graph, which is slower but gives the same depth: %s", error)

    def _evict(self) -> dict[str, Any]:
        """Drop the shape that was used longest ago. Its contexts can serve another."""
        _, binding = self._bindings.popitem(last=False)
        if binding.cuda_graph is not None:
            self._stream.destroy_graph(binding.cuda_graph)
        return binding.contexts

    def _enqueue(self, binding: _Binding, stage_done: StageDone | None = None) -> None:
        def finished(stage: str) -> None:
            if stage_done:
                self._stream.synchronize()
                stage_done(stage)

        for name, pinned in binding.uploads.items():
            self._stream.upload(binding.addresses[name], pinned)
        finished("upload")
        for graph, context in binding.contexts.items():
            self._checked(context.execute_async_v3(self._stream.handle), f"run {graph}")
            finished(graph)
        for name, pinned in binding.downloads.items():
            self._stream.download(pinned, binding.addresses[name])
        finished("download")
