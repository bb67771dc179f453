"""The node's last few seconds, as a log that does not flood and as a `DiagnosticStatus`."""

import threading
import time
from collections import deque
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

_WINDOW_SECONDS = 3
_REPEAT_SECONDS = 5
_WARNINGS_KEPT = 64


class _Frame(NamedTuple):
    time: float
    doubt: str | None
    # From the image's stamp to its depth. None if it gave none.
    latency: float | None


class Health:
    """Any thread may call it."""

    def __init__(self, log: Callable[[str], object]) -> None:
        self._log, self._lock, self._start = log, threading.Lock(), time.monotonic()
        self._frames: deque[_Frame] = deque()
        self._logged: dict[str, float] = {}
        self._last_warning = ("", -float("inf"))

    def warn(self, text: str) -> None:
        """rclpy throttles by line of code, which would hide one fault behind another."""
        now, kind = time.monotonic(), text.translate(dict.fromkeys(b"0123456789"))  # TF's errors quote the time.
        with self._lock:
            self._last_warning = text, now
            self._logged = {old: then for old, then in self._logged.items() if now - then < _REPEAT_SECONDS}
            if kind not in self._logged and len(self._logged) < _WARNINGS_KEPT:
                self._logged[kind] = now
                self._log(text)

    def measured(self, doubt: str | None, latency: float | None) -> None:
        with self._lock:
            self._frames.append(_Frame(now := time.monotonic(), doubt, latency))
            while now - self._frames[0].time > _WINDOW_SECONDS:
                self._frames.popleft()

    def status(self, name: str, backend: str) -> DiagnosticStatus:
        now = time.monotonic()
        with self._lock:
            frames = [frame for frame in self._frames if now - frame.time <= _WINDOW_SECONDS]
            warning, warned = self._last_warning
        latencies = [frame.latency for frame in frames if frame.latency is not None]
        doubts = [frame.doubt for frame in frames if frame.doubt]
        trouble = warning if now - warned <= _WINDOW_SECONDS else "".join(doubts[-1:])
        values = {
            "rate (Hz)": f"{len(latencies) / min(_WINDOW_SECONDS, now - self._start):.1f}",
            "latency (ms)": f"{1000 * fmean(latencies):.0f}" if latencies else "",
            "back end": backend,
            "doubted frames": f"{len(doubts)} of {len(frames)}",
            "doubts": "; ".join(sorted(set(doubts))),
        }
        return DiagnosticStatus(
            level=(DiagnosticStatus.WARN if trouble else DiagnosticStatus.OK) if latencies else DiagnosticStatus.ERROR,
            name=name,
            message=trouble or ("Measuring" if latencies else "No images"),
            hardware_id=backend,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
