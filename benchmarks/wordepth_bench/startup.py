"""Start-up time and peak memory, measured in a fresh process. Run as a module, this is that process."""

import json
import subprocess
import sys
import time
from pathlib import Path

from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.bundle import Size


def peak_memory_mb() -> float:
    """This process's largest resident size. GPU memory is not part of it."""
    if sys.platform == "linux":  # There, getrusage also counts the parent's peak.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure_startup(bundle: Path, backend: str, threads: int | None, frame: Size) -> tuple[float, float]:
    """Seconds from starting Python to the first depth, and the peak memory in MB by then."""
    job = json.dumps([str(bundle), backend, threads, frame.height, frame.width])
    start = time.monotonic()
    child = subprocess.run([sys.executable, "-m", __name__, job], capture_output=True, text=True)
    if child.returncode:
        raise WordepthError(f"the start-up measurement failed: {child.stderr.strip().rpartition(chr(10))[2]}")
    finished, memory = json.loads(child.stdout.splitlines()[-1])
    return finished - start, memory


if __name__ == "__main__":
    import numpy as np

    folder, backend_name, thread_count, height, width = json.loads(sys.argv[1])
    with DepthEstimator(folder, backend_name, thread_count) as estimator:
        estimator.predict(np.full((height, width, 3), 128, np.uint8))
        print(json.dumps([time.monotonic(), peak_memory_mb()]))
