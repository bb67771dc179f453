"""Works on a few frames at once, so that decoding and writing overlap with the network."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Each worker holds a frame's activations, which are large for the paper's network.
_MAX_WORKERS = 4


def share_cores(cores: int | None, frames: int | None) -> tuple[int, int | None]:
    """The workers, and the threads for the estimator. Cores do more on a frame each than together on one."""
    available = cores or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    workers = min(available, _MAX_WORKERS, frames or _MAX_WORKERS)
    # The estimator's count includes the one thread that calls it; the rest are shared by all callers.
    return workers, cores if workers == 1 else available - workers + 1


def overlapped(
    function: Callable[[_Item], _Result], items: Iterable[_Item], workers: int
) -> Generator[_Result, None, None]:
    """Like `map`. It reads only a few items ahead, so that memory does not depend on how many there are."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
