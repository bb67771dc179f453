"""What a run has to tell: the frames that it wrote, doubted and left out."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from wordepth_runtime.errors import WordepthError


def say(message: str) -> None:
    tqdm.write(message, sys.stderr)


@dataclass
class Fault:
    cause: str
    path: Path | None = None
    # Of a recording.
    frames: range | None = None

    def __str__(self) -> str:
        if self.frames:
            first, last = self.frames[0], self.frames[-1]
            return f"{self.path}, {f'frames {first} to' if last > first else 'frame'} {last}: {self.cause}"
        return self.cause if self.path is None or str(self.path) in self.cause else f"{self.path}: {self.cause}"


class Tally:
    def __init__(self) -> None:
        self.written = 0
        self.faults: list[Fault] = []
        self._remarks: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def remark(self, remark: str, frame: str) -> None:
        self._remarks[remark] += 1
        self._firsts.setdefault(remark, frame)

    def fail(self, fault: Fault) -> None:
        """Frames that fail in a row for one cause take one line."""
        last = self.faults[-1] if self.faults else Fault("")
        alike = (last.cause, last.path) == (fault.cause, fault.path)
        if alike and last.frames and fault.frames and last.frames.stop == fault.frames.start:
            last.frames = range(last.frames.start, fault.frames.stop)
        else:
            self.faults.append(fault)

    def say_remarks(self) -> None:
        for remark, count in self._remarks.items():
            say(f"In {self._firsts[remark]}{f' and {count - 1} more' * (count > 1)}, {remark}.")

    def failure(self) -> WordepthError | None:
        """It names every input that was left out."""
        if not self.faults:
            return None
        # How many frames went with a recording that failed as a whole is not known.
        lost = sum(len(fault.frames) if fault.frames else 1 for fault in self.faults if fault.path)
        heading = [f"{lost} of {lost + self.written} frames are unusable:"] if lost and lost + self.written > 1 else []
        return WordepthError("\n  ".join([*heading, *map(str, self.faults)]))
