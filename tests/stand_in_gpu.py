"""A stand-in for the one thing that needs a GPU: running an engine.

The real TensorRT parser and builder make every engine. "Running" one runs its ONNX graph on the CPU, through a driver
that keeps CUDA's rules: work waits for a synchronize, copies need pinned memory, and nothing leaves its allocation.
It proves the code around TensorRT, and nothing about TensorRT's own arithmetic.
"""

import ctypes
import hashlib
import itertools
import math
import sys
import threading
import types
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import tensorrt_rtx
from cuda.bindings import driver as real

from wordepth_runtime.backends.cuda import array_at
from wordepth_runtime.backends.gpu import gpu_name

OK = real.CUresult.CUDA_SUCCESS
HAS_REAL_GPU = bool(gpu_name())


class Driver:
    CUresult, CUstream_flags, CUstreamCaptureMode = real.CUresult, real.CUstream_flags, real.CUstreamCaptureMode
    CUevent_flags, CUpointer_attribute = real.CUevent_flags, real.CUpointer_attribute
    CUDA_MEMCPY2D, CUmemorytype = real.CUDA_MEMCPY2D, real.CUmemorytype

    def __init__(self):
        self.calls, self.handles, self.thread = Counter(), itertools.count(1), threading.local()
        self.device, self.pinned, self.queues, self.captures, self.graphs = {}, {}, {}, {}, {}

    def __getattr__(self, function):
        def call(*arguments):
            if not self.calls[function] and not HAS_REAL_GPU:
                with suppress(RuntimeError):  # The real binding checks the arguments, and then finds no driver.
                    getattr(real, function)(*arguments)
            self.calls[function] += 1
            if not function.startswith(("cuInit", "cuDevice", "cuCtx")):
                assert getattr(self.thread, "contexts", 0), f"{function} needs a current context"
            return OK, getattr(type(self), f"_{function}", lambda *_: None)(self, *arguments)

        return call

    def view(self, memory, address, shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        assert size <= memory[int(address)].nbytes, "out of bounds"
        return memory[int(address)][:size].view(dtype).reshape(shape)

    def enqueue(self, stream, work):
        self.captures.get(int(stream), self.queues[int(stream)]).append(work)

    def _allocate(self, memory, size):
        block = np.full(size, 255, np.uint8)  # NaN, as floats.
        memory[block.ctypes.data] = block
        return block.ctypes.data

    def _cuDeviceGet(self, index):
        return real.CUdevice(index)

    def _cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(1)

    def _cuCtxPushCurrent(self, context):
        self.thread.contexts = getattr(self.thread, "contexts", 0) + 1

    def _cuCtxPopCurrent(self):
        self.thread.contexts -= 1

    def _cuStreamCreate(self, flags):
        self.queues[handle := next(self.handles)] = []
        return real.CUstream(handle)

    def _cuStreamDestroy(self, stream):
        del self.queues[int(stream)]

    def _cuMemAlloc(self, size):
        return real.CUdeviceptr(self._allocate(self.device, size))

    def _cuMemHostAlloc(self, size, flags):
        return self._allocate(self.pinned, size)

    def _cuMemFree(self, address):
        del self.device[int(address)]

    def _cuMemFreeHost(self, address):
        del self.pinned[address]

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        views = self.view(self.device, target, [size], np.uint8), self.view(self.pinned, source, [size], np.uint8)
        self.enqueue(stream, lambda: np.copyto(*views))

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        views = self.view(self.pinned, target, [size], np.uint8), self.view(self.device, source, [size], np.uint8)
        self.enqueue(stream, lambda: np.copyto(*views))

    def _rows(self, address, pitch, row_bytes, height):
        for start, block in self.device.items():
            if 0 <= int(address) - start < block.nbytes:
                return np.ndarray((height, row_bytes), np.uint8, block, int(address) - start, (pitch, 1))
        self.calls["copy through the host"] += 1
        return array_at(int(address), (height, pitch), np.uint8)

    def _cuMemcpy2DAsync(self, copy, stream):
        size = copy.WidthInBytes, copy.Height
        views = self._rows(copy.dstDevice, copy.dstPitch, *size), self._rows(copy.srcDevice, copy.srcPitch, *size)
        self.enqueue(stream, lambda: np.copyto(*views))

    def _cuPointerGetAttribute(self, attribute, address):
        return real.CUcontext(1)

    def _cuEventCreate(self, flags):
        return real.CUevent(next(self.handles))

    def _cuEventRecord(self, event, stream):
        self.recorded = stream

    def _cuStreamWaitEvent(self, stream, event, flags):
        self.enqueue(stream, partial(self._cuStreamSynchronize, self.recorded))

    def _cuCtxSynchronize(self):
        for stream in self.queues:
            self._cuStreamSynchronize(stream)

    def _cuStreamSynchronize(self, stream):
        assert int(stream) not in self.captures
        while queue := self.queues[int(stream)]:
            queue.pop(0)()

    def _cuStreamBeginCapture(self, stream, mode):
        assert mode == real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self.captures[int(stream)] = []

    def _cuStreamEndCapture(self, stream):
        self.graphs[handle := next(self.handles)] = self.captures.pop(int(stream))
        return real.CUgraph(handle)

    def _cuGraphInstantiate(self, graph, flags):
        self.graphs[handle := next(self.handles)] = self.graphs[int(graph)]
        return real.CUgraphExec(handle)

    def _cuGraphLaunch(self, graph, stream):
        self.queues[int(stream)] += self.graphs[int(graph)]

    def _cuGraphDestroy(self, graph):
        del self.graphs[int(graph)]

    _cuGraphExecDestroy = _cuGraphDestroy


class GpuArray:
    """A caller's array in the stand-in's memory, with padded rows. `content` is a view of it."""

    def __init__(self, driver, shape, dtype, row_axis=0, **interface):
        padded = tuple(side + 3 * (axis == row_axis + 1) for axis, side in enumerate(shape))
        address = driver._allocate(driver.device, math.prod(padded) * np.dtype(dtype).itemsize)
        self.content = driver.view(driver.device, address, padded, dtype)[tuple(map(slice, shape))]
        self.__cuda_array_interface__ = self.content.__array_interface__ | interface


class Engine:
    """Takes its tensors' names, types and limits from the real network that was built."""

    device_memory_size_v2 = 1024

    def __init__(self, gpu, path, network, profile):
        self.gpu, self.graph = gpu, Path(path).stem
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        inputs = [network.get_input(index) for index in range(network.num_inputs)]
        tensors = inputs + [network.get_output(index) for index in range(network.num_outputs)]
        self.names, self.inputs = [tensor.name for tensor in tensors], [tensor.name for tensor in inputs]
        self.dtypes = {tensor.name: tensor.dtype for tensor in tensors}
        self.shapes = {tensor.name: tuple(tensor.shape) for tensor in tensors}
        self.shape_inputs = {tensor.name for tensor in inputs if tensor.is_shape_tensor}
        self.limits = {tensor.name: [tuple(tensor.shape)] * 3 for tensor in inputs}
        self.limits |= {
            name: list(map(tuple, profile.get_shape(name))) for name in self.inputs if -1 in self.shapes[name]
        }
        self.outputs = [tensor.name for tensor in self.session.get_outputs()]
        self.num_io_tensors, self.fusions_broken = len(tensors), network.num_outputs > len(self.outputs)
        self.get_tensor_name, self.get_tensor_dtype = self.names.__getitem__, self.dtypes.__getitem__
        self.get_tensor_shape = self.shapes.__getitem__

    def is_shape_inference_io(self, name):
        return name in self.shape_inputs and self.graph == "decoder"  # The sampler's outputs have a fixed size.

    def get_tensor_location(self, name):
        return tensorrt_rtx.TensorLocation.HOST if name in self.shape_inputs else tensorrt_rtx.TensorLocation.DEVICE

    def get_tensor_mode(self, name):
        return tensorrt_rtx.TensorIOMode.INPUT if name in self.inputs else tensorrt_rtx.TensorIOMode.OUTPUT

    def create_execution_context(self, strategy):
        return Context(self)


class Context:
    def __init__(self, engine):
        self.engine, self.driver = engine, engine.gpu.driver
        self.shapes, self.addresses, self.output_shapes, self.has_run = {}, {}, None, False

    def set_device_memory(self, address, size):
        self.scratch = self.driver.view(self.driver.device, address, [size], np.uint8)

    def set_input_shape(self, name, shape):
        least, _, most = self.engine.limits[name]
        self.shapes[name], self.output_shapes, self.has_run = tuple(shape), None, False
        return all(low <= side <= high for low, side, high in zip(least, shape, most, strict=True))

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return name in self.engine.names

    def get_tensor_shape(self, name):
        if self.output_shapes is None:
            outputs = self._compute(lambda name, dtype: np.ones(self.shapes[name], dtype))
            self.output_shapes = {name: output.shape for name, output in outputs.items()}
        return self.output_shapes.get(name, (1,))

    def get_max_output_size(self, name):
        return 4 * math.prod(self.get_tensor_shape(name)) if self.engine.gpu.knows_sizes else -1

    def execute_async_v3(self, stream):
        assert self.addresses.keys() == set(self.engine.names)
        assert self.scratch.nbytes >= self.engine.device_memory_size_v2
        if stream in self.driver.captures and not (self.has_run and self.engine.gpu.capturable):
            return False
        self.has_run, shapes = True, dict(self.shapes)
        self.driver.calls[f"enqueue {self.engine.graph}"] += 1

        def work():
            assert shapes == self.shapes, "the context changed under a CUDA graph that recorded it"
            for name, output in self._compute(lambda name, dtype: self._view(name, shapes[name], dtype)).items():
                self._view(name, output.shape, output.dtype)[...] = output * self.engine.gpu.fault(self.engine)

        self.driver.enqueue(stream, work)
        return True

    def _view(self, name, shape, dtype):
        return self.driver.view(self.driver.device, self.addresses[name], shape, dtype)

    def _compute(self, read):
        feeds = {
            name: np.array((ctypes.c_int32 * 2).from_address(self.addresses[name]))
            if name in self.engine.shape_inputs
            else read(name, tensorrt_rtx.nptype(self.engine.dtypes[name]))
            for name in self.engine.inputs
        }
        return dict(zip(self.engine.outputs, self.engine.session.run(None, feeds), strict=True))


class StandInGpu:
    def __init__(self, monkeypatch):
        self.driver, self.engines, self.built, self.loaded = Driver(), {}, [], []
        self.name, self.capturable, self.knows_sizes = "Stand-in GPU", True, True
        # The factor by which an engine's outputs are wrong.
        self.fault = lambda engine: 1
        gpu, parsed = self, []

        class OnnxParser(tensorrt_rtx.OnnxParser):
            def parse_from_file(self, path):
                parsed.append(path)
                return super().parse_from_file(path)

        class Builder(tensorrt_rtx.Builder):
            def create_optimization_profile(self):
                self.profile = super().create_optimization_profile()
                return self.profile

            def build_serialized_network(self, network, config):
                plan = super().build_serialized_network(network, config)
                engine = gpu.engines[hashlib.sha256(plan).digest()] = Engine(gpu, parsed[-1], network, self.profile)
                gpu.built.append(engine.graph)
                return plan

        def deserialize(plan):
            engine = self.engines[hashlib.sha256(plan).digest()]
            self.loaded.append(engine.graph)
            return engine

        self.trt = types.ModuleType("tensorrt")
        vars(self.trt).update({name: value for name, value in vars(tensorrt_rtx).items() if name[0] != "_"})
        vars(self.trt).update(
            __version__="10.3.0",
            OnnxParser=OnnxParser,
            Builder=Builder,
            Runtime=lambda logger: types.SimpleNamespace(deserialize_cuda_engine=deserialize),
        )
        monkeypatch.setitem(sys.modules, "tensorrt", self.trt)
        monkeypatch.setattr("wordepth_runtime.backends.cuda.load_driver", lambda: self.driver)
        for module in ("", ".engine_builder", ".engine_compiler"):
            monkeypatch.setattr(f"wordepth_runtime.backends{module}.gpu_name", lambda: self.name)
