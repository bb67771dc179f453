"""Times several calls in turn, so that a change in the machine's load or clock touches them all alike."""

import time
from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np
from tqdm import tqdm

_WARM_UP_ROUNDS = 2


class Timing(msgspec.Struct, frozen=True):
    p50_ms: float
    p95_ms: float
    p99_ms: float
    mean_ms: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Timing":
        milliseconds = 1000 * np.array(seconds)
        p50, p95, p99 = np.percentile(milliseconds, (50, 95, 99)).tolist()
        return cls(p50, p95, p99, float(milliseconds.mean()))


def time_in_turn(calls: Mapping[str, Callable[[], object]], runs: int, title: str) -> dict[str, Timing]:
    """Each call must return only once its result can be read on the host."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in tqdm(range(_WARM_UP_ROUNDS + runs), title, delay=1, leave=False):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: Timing.of(samples[_WARM_UP_ROUNDS:]) for name, samples in seconds.items()}
