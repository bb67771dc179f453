"""Finds out whether there is a GPU, even where no GPU package is installed."""

import ctypes
import sys


def gpu_name() -> str | None:
    """The first visible NVIDIA GPU, which is the one that the back ends use."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    ):
        return None
    return name.value.decode()
