"""Memory over a long run, in a process of its own. The slow case also prints p99, which no test judges."""

import json
import subprocess
import sys

import pytest

from helpers import TINY_BUNDLE

RUN = """
import json, sys, time
import numpy as np, psutil
from wordepth_runtime import DepthEstimator
random, tenths, frames = np.random.default_rng(0), [], int(sys.argv[2])
pixels = random.integers(0, 256, (480, 640, 3), np.uint8)
with DepthEstimator(sys.argv[1], "cpu", cache_size=64) as estimator:
    estimator.predict(pixels, "A first caption.")
    for tenth in range(10):
        seconds = []
        for frame in range(frames // 10):
            height, width = random.integers((120, 160), (480, 640))
            caption = estimator.encode(f"Room {tenth} with {frame // 4} chairs.")
            start = time.perf_counter()
            estimator.predict(pixels[:height, :width], caption)
            seconds.append(time.perf_counter() - start)
        tenths.append([psutil.Process().memory_info().rss / 1e6, 1000 * np.percentile(seconds, 99)])
print(json.dumps(tenths))
"""


def growth_in_megabytes(bundle, frames):
    output = subprocess.run([sys.executable, "-c", RUN, bundle, str(frames)], capture_output=True, check=True).stdout
    tenths = json.loads(output)
    print(*(f"{memory:.1f} MB, p99 {p99:.1f} ms" for memory, p99 in tenths), sep="\n")
    return tenths[-1][0] - tenths[1][0]


def test_memory_stays_flat_over_changing_sizes_and_captions():
    assert growth_in_megabytes(TINY_BUNDLE, 2000) < 5


@pytest.mark.slow
def test_memory_stays_flat_over_twenty_thousand_frames(exported):
    assert growth_in_megabytes(exported("int8-text", "--int8", "--detail", "low"), 20_000) < 5
