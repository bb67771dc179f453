"""Passes a caller's GPU arrays to ONNX Runtime and back, through contiguous buffers on the device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wordepth_runtime.backends.cuda import Buffers, Stream
from wordepth_runtime.device_arrays import DeviceArray


class Staging:
    def __init__(self) -> None:
        self._stream, self._lock = Stream(), threading.Lock()
        self._buffers = Buffers(self._stream.device_memory)

    @contextmanager
    def through(self, inputs: dict[str, DeviceArray], outputs: dict[str, DeviceArray]) -> Iterator[dict[str, int]]:
        """The address of each one's buffer. Inputs are there on entry, and outputs are the caller's on exit."""
        with self._lock, self._stream.current():
            addresses = {name: self._buffer(name, array) for name, array in (inputs | outputs).items()}
            self._stream.wait_for([*inputs.values(), *outputs.values()])
            for name, array in inputs.items():
                self._stream.gather(addresses[name], array)
            self._stream.synchronize()
            yield addresses
            for name, array in outputs.items():
                self._stream.scatter(array, addresses[name])
            self._stream.synchronize()

    def close(self) -> None:
        with self._lock:
            self._stream.close()

    def _buffer(self, name: str, array: DeviceArray) -> int:
        return self._buffers.address(name, sum(rows.row_bytes * rows.height for rows in array.pictures))
