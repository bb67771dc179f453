"""Times the whole `predict` call in C++ and in Python, in turn, on the same frame. `make cpp-bench` runs it."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from wordepth_bench.timing import Timing, time_in_turn
from wordepth_runtime import DepthEstimator
from wordepth_runtime.bundle import Bundle


def compare(program: Path, bundle: Path, backend: str, threads: int, runs: int) -> dict[str, Timing]:
    with DepthEstimator(bundle, backend, threads or None) as estimator, tempfile.NamedTemporaryFile() as file:
        size, caption = estimator.manifest.frame, estimator.manifest.generic_caption
        frame = np.asarray(
            Image.fromarray(Bundle(bundle).reference(["frame"])["frame"][0]).resize((size.width, size.height))
        )
        frame.tofile(file.name)
        command = [program, bundle, estimator.backend, threads, file.name, size.width, size.height]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cpp:

            def predict_in_cpp() -> None:
                """The round trip through the pipes counts against C++."""
                assert cpp.stdin and cpp.stdout
                cpp.stdin.write(b"\n")
                if not cpp.stdout.read(1):
                    raise SystemExit(f"{program} has stopped")

            print(f"{size} frames, {estimator.precision}, {estimator.backend}, {runs} runs")
            calls = {"C++": predict_in_cpp, "Python": lambda: estimator.predict(frame, caption)}
            return time_in_turn(calls, runs, "Timing frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built time_frames")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--threads", type=int, default=0, help="0 uses all cores")
    parser.add_argument("--runs", type=int, default=200)
    times = compare(**vars(parser.parse_args()))
    for language, timing in times.items():
        print(f"{language:8}p50 {timing.p50_ms:7.2f} ms    p99 {timing.p99_ms:7.2f} ms")
    print(f"C++ takes {times['C++'].p50_ms / times['Python'].p50_ms:.2f} times as long as Python")


if __name__ == "__main__":
    main()
