"""Memory, streams and CUDA graphs on the primary context. Nothing here knows of TensorRT."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wordepth_runtime.backends.interface import Array, UnavailableError
from wordepth_runtime.device_arrays import DeviceArray, Rows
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
            self._event = self._call("cuEventCreate", int(self._driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        self._owned.callback(self._call, "cuStreamDestroy", self._stream)
        self._owned.callback(self._call, "cuEventDestroy", self._event)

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

    def wait_for(self, arrays: Sequence[DeviceArray]) -> None:
        """Put the work that their owners have queued before all that follows on this stream."""
        attribute = self._driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT
        for rows in (rows for array in arrays for rows in array.pictures):
            # Memory from a pool belongs to no context.
            if int(self._call("cuPointerGetAttribute", attribute, rows.address)) not in (0, int(self._context)):
                raise WordepthError(
                    "this GPU array is not in the first GPU's primary context; with PyCUDA, import "
                    "pycuda.autoprimaryctx in the place of pycuda.autoinit"
                )
        for stream in {stream for array in arrays for stream in array.streams}:
            if stream is None:  # torch and PyCUDA name no stream even when work is pending, so wait for them all.
                self._call("cuCtxSynchronize")
            else:
                self._call("cuEventRecord", self._event, stream)
                self._call("cuStreamWaitEvent", self._stream, self._event, 0)

    def gather(self, address: int, array: DeviceArray) -> None:
        for theirs, ours in _paired_rows(array, address):
            self._copy_rows(ours, theirs)

    def scatter(self, array: DeviceArray, address: int) -> None:
        for theirs, ours in _paired_rows(array, address):
            self._copy_rows(theirs, ours)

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

    def _copy_rows(self, target: Rows, source: Rows) -> None:
        copy = self._driver.CUDA_MEMCPY2D()
        copy.srcMemoryType = copy.dstMemoryType = self._driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        copy.srcDevice, copy.srcPitch = source.address, source.pitch
        copy.dstDevice, copy.dstPitch = target.address, target.pitch
        copy.WidthInBytes, copy.Height = source.row_bytes, source.height
        self._call("cuMemcpy2DAsync", copy, self._stream)

    def _call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, function)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise WordepthError(f"CUDA's {function} failed with {status.name}")
        return results[0] if results else None


def _paired_rows(array: DeviceArray, address: int) -> Iterator[tuple[Rows, Rows]]:
    """Each picture, with its place in a contiguous buffer."""
    for index, rows in enumerate(array.pictures):
        yield rows, rows._replace(address=address + index * rows.row_bytes * rows.height, pitch=rows.row_bytes)


class Buffers:
    """Memory by name, which grows as needed. An outgrown buffer stays valid, for a CUDA graph that recorded it."""

    def __init__(self, allocate: Callable[[int], int]) -> None:
        self._allocate = allocate
        self._held: dict[str, tuple[int, int]] = {}

    def address(self, name: str, size: int) -> int:
        address, held = self._held.get(name, (0, -1))
        if size > held:
            held = max(size, 2 * held)  # Doubling bounds what the outgrown buffers hold.
            address, _ = self._held[name] = self._allocate(held), held
        return address


@contextmanager
def on_host(array: Array, dtype: DTypeLike, *, write_back: bool = False) -> Iterator[NDArray[Any]]:
    """The array itself, or a copy of a GPU array on which no work is pending."""
    if not isinstance(array, DeviceArray):
        yield array
        return
    copy = np.empty(array.shape, dtype)
    with closing(Stream()) as stream, stream.current():
        stream.gather(copy.ctypes.data, array)  # Addresses are unified, so the driver knows this one for the host's.
        stream.synchronize()
        yield copy
        if write_back:
            stream.scatter(array, copy.ctypes.data)
            stream.synchronize()


def array_at(address: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """A NumPy view of host memory that something else owns."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ctypeslib.as_array((ctypes.c_byte * size).from_address(address)).view(dtype).reshape(shape)
