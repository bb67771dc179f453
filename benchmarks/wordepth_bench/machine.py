"""The hardware and the versions behind a measurement."""

import os
import platform
from importlib.metadata import version

import cpuinfo
import numpy as np

from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.backends.onnx_runtime import require_onnx_runtime


def hardware(backend: str) -> dict[str, str | int | None]:
    return {
        "cpu": cpuinfo.get_cpu_info().get("brand_raw") or platform.machine(),
        "cores": os.cpu_count(),
        "gpu": None if backend == "cpu" else gpu_name(),
        "system": f"{platform.system()} {platform.machine()}",
    }


def versions(backend: str) -> dict[str, str]:
    found = {"wordepth": version("wordepth"), "python": platform.python_version(), "numpy": np.__version__}
    if backend != "tensorrt":
        return found | {"onnxruntime": require_onnx_runtime(backend).__version__}
    from wordepth_runtime.backends.engine_compiler import load_tensorrt

    return found | {load_tensorrt().__name__: load_tensorrt().__version__}
