"""Callers' GPU arrays through the engine chain on a real device, with no need of TensorRT.

A torch kernel stands in for the engine. The driver, the streams, the CUDA graphs and the arrays are real.
"""

import math
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from wordepth_runtime import WordepthError
from wordepth_runtime.backends.cuda import on_host
from wordepth_runtime.backends.engine_chain import EngineChain
from wordepth_runtime.backends.engine_profile import Range
from wordepth_runtime.device_arrays import device_depth, device_frames

pytestmark = pytest.mark.gpu
LARGEST = (2, 480, 640, 3)
CYCLES_OF_DELAY = 100_000_000


class GreenIsDepth:
    """An engine and its context in one."""

    names, num_io_tensors, device_memory_size_v2 = ("frame", "depth"), 2, 1

    def __init__(self):
        self.addresses, self.shape = {}, None
        self.get_tensor_name, self.set_device_memory = self.names.__getitem__, lambda *_: None
        self.get_tensor_location = self.get_tensor_mode = self.get_tensor_dtype = lambda name: name
        self.is_shape_inference_io, self.get_tensor_shape = lambda _: False, lambda _: self.shape[:3]
        self.get_max_output_size = lambda _: 4 * math.prod(LARGEST[:3])
        self.set_input_shape = lambda _, shape: setattr(self, "shape", shape) or True
        self.set_tensor_address = lambda name, address: self.addresses.update({name: address}) or True
        self.create_execution_context = lambda _: GreenIsDepth()

    def execute_async_v3(self, stream):
        def tensor(name, shape, typestr):
            interface = {"shape": shape, "typestr": typestr, "data": (self.addresses[name], False), "version": 2}
            return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")

        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            tensor("depth", self.shape[:3], "<f4").copy_(tensor("frame", self.shape, "|u1")[..., 1])
        return True


@pytest.fixture
def chain(monkeypatch, caplog):
    monkeypatch.setattr("wordepth_runtime.backends.engine_compiler.logger_for", lambda _: None)
    trt = SimpleNamespace(
        Runtime=lambda _: SimpleNamespace(deserialize_cuda_engine=lambda _: GreenIsDepth()),
        TensorIOMode=SimpleNamespace(INPUT="frame"),
        TensorLocation=SimpleNamespace(HOST=None),
        ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED=None),
        nptype={"frame": np.uint8, "depth": np.float32}.get,
    )
    with closing(EngineChain(trt, {"green": b""}, {"frame": Range(*[LARGEST] * 3)}, cuda_graphs=4)) as chain:
        yield chain
    assert not caplog.get_records("call")  # Each CUDA graph was captured.


def run(chain, frames, out, stream=None):
    inputs = {"frame": device_frames([frames], "rgb8", stream, stacked=True)}
    chain.run(inputs, {"depth": device_depth(out, tuple(out.shape), stream)})


@pytest.mark.parametrize("named", [True, False])
def test_padded_torch_arrays_are_read_after_the_work_that_fills_them(chain, named):
    frames = torch.zeros(2, 480, 700, 3, dtype=torch.uint8, device="cuda")[:, :, :640]
    canvas, stream = torch.zeros(2, 480, 650, device="cuda"), torch.cuda.Stream()
    for _ in range(3):
        fresh = torch.randint_like(frames, 256)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(CYCLES_OF_DELAY)
            frames.copy_(fresh)
        run(chain, frames, canvas[:, :, 5:645], stream.cuda_stream if named else None)
        assert canvas[:, :, 5:645].equal(fresh[..., 1].float())
    assert not canvas[:, :, :5].any()
    assert not canvas[:, :, 645:].any()


def test_a_cupy_array_names_its_own_stream(chain):
    cupy = pytest.importorskip("cupy")
    frames, out = cupy.zeros((1, 48, 64, 3), np.uint8), cupy.zeros((1, 48, 64), np.float32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for level in (7, 8, 9):
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(CYCLES_OF_DELAY)
            frames.fill(level)
            run(chain, frames, out)
            assert (out.get() == level).all()


def test_host_and_gpu_arrays_mix(chain):
    frames = np.random.default_rng(0).integers(0, 256, (1, 48, 64, 3), np.uint8)
    out = torch.zeros(1, 48, 64, device="cuda")
    target = device_depth(out, (1, 48, 64), None)
    for _ in range(2):
        frames = 255 - frames
        on_gpu = torch.tensor(frames, device="cuda")
        chain.run({"frame": frames}, {"depth": target})
        for depth in (
            out.cpu(),
            chain.run({"frame": frames})["depth"],
            chain.run({"frame": device_frames([on_gpu[0]], "rgb8", None, stacked=False)})["depth"],
        ):
            np.testing.assert_array_equal(depth, frames[..., 1])
    with on_host(target, np.float32, write_back=True) as copy:
        np.testing.assert_array_equal(copy, frames[..., 1])
        copy.fill(np.nan)
    assert out.isnan().all()


def test_memory_of_another_context_is_refused(chain):
    from cuda.bindings import driver

    out = torch.zeros(1, 4, 4, device="cuda")
    parameters = (None,) * (driver.cuDriverGetVersion()[1] >= 13000 and driver.CUDA_VERSION >= 13000)
    _, context = driver.cuCtxCreate(*parameters, 0, driver.cuDeviceGet(0)[1])
    _, address = driver.cuMemAlloc(48)
    driver.cuCtxPopCurrent()
    interface = {"shape": (1, 4, 4, 3), "typestr": "|u1", "data": (int(address), False), "version": 3}
    with pytest.raises(WordepthError, match="autoprimaryctx"):
        run(chain, SimpleNamespace(__cuda_array_interface__=interface), out)
    driver.cuCtxDestroy(context)
