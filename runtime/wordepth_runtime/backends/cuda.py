"""Memory, streams and CUDA graphs on the primary context. Nothing here knows of TensorRT."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wordepth_runtime.backends.interface import UnavailableError
from wordepth_runtime.errors import WordepthError, install_command


def load_driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise UnavailableError(
            f"cuda-bindings does not import ({error}); run {install_command('tensorrt')}, with [jetson] on a Jetson"
        ) from error
    return driver


class Stream:
    """A CUDA stream that owns the memory allocated through it. Call its methods inside `with stream.current():`."""

    def __init__(self) -> None:
        self._driver, self._owned = load_driver(), ExitStack()
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", 0)
        # The primary context is the one that torch, CuPy and TensorRT share.
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        self._release = lambda: self._call("cuDevicePrimaryCtxRelease", device)
        with self.current():
            self._stream = self._call("cuStreamCreate", int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._owned.callback(self._call, "cuStreamDestroy", self._stream)

    @property
    def handle(self) -> int:
        return int(self._stream)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Lend the context to this thread, whichever it is, and give the caller's own back afterwards."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def device_memory(self, size: int) -> int:
        address = self._call("cuMemAlloc", max(size, 1))
        self._owned.callback(self._call, "cuMemFree", address)
        return int(address)

    def pinned_memory(self, size: int) -> int:
        address = self._call("cuMemHostAlloc", max(size, 1), 0)
        self._owned.callback(self._call, "cuMemFreeHost", address)
        return int(address)

    def upload(self, device_address: int, pinned: NDArray[Any]) -> None:
        self._call("cuMemcpyHtoDAsync", device_address, pinned.ctypes.data, pinned.nbytes, self._stream)

    def download(self, pinned: NDArray[Any], device_address: int) -> None:
        self._call("cuMemcpyDtoHAsync", pinned.ctypes.data, device_address, pinned.nbytes, self._stream)

    def synchronize(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """Record what `enqueue` puts on the stream as a CUDA graph, without running it."""
        # In the default, global mode, CUDA calls on the application's other threads would fail meanwhile.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call("cuStreamBeginCapture", self._stream, mode)
        with ExitStack() as cleanup:
            try:
                enqueue()
            finally:
                recording = self._call("cuStreamEndCapture", self._stream)
                cleanup.callback(self._call, "cuGraphDestroy", recording)
            return self._call("cuGraphInstantiate", recording, 0)

    def replay(self, graph: Any) -> None:
        self._call("cuGraphLaunch", graph, self._stream)

    def destroy_graph(self, graph: Any) -> None:
        self._call("cuGraphExecDestroy", graph)

    def close(self) -> None:
        """Needs no `current()`."""
        with self.current():
            self._owned.close()
        self._release()

    def _call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, function)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise WordepthError(f"CUDA's {function} failed with {status.name}")
        return results[0] if results else None


def array_at(address: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """A NumPy view of host memory that something else owns."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ctypeslib.as_array((ctypes.c_byte * size).from_address(address)).view(dtype).reshape(shape)
