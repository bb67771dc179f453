"""What videos and bags have in common: frames in order, each with its time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from wordepth_runtime.calibration import Calibration
from wordepth_runtime.frames import Frame

_BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})
_VIDEO_SUFFIXES = frozenset(
    {
        ".avi",
        ".h264",
        ".h265",
        ".m4v",
        ".mjpeg",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".ts",
        ".webm",
        ".wmv",
    }
)


class Shot(NamedTuple):
    frame: Frame
    encoding: str
    # What the source knows of its camera.
    calibration: Calibration | None = None
    nanoseconds: int = 0


class Recording(NamedTuple):
    # A shot is decoded only when it is called for, on a worker's thread, so a bad one does not end the recording.
    shots: Iterator[Callable[[], Shot]]
    frames: int | None


class Topics(NamedTuple):
    """The user's choice in a bag. None leaves it to the reader."""

    image: str | None = None
    info: str | None = None
    needs_info: bool = True


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() if path.is_dir() else path.suffix.lower() in _BAG_SUFFIXES


def is_recording(path: Path) -> bool:
    if path.is_dir():  # A folder of photographs may have a metadata.yaml of its own.
        return is_bag(path) and any(_BAG_SUFFIXES.intersection(file.suffixes) for file in path.iterdir())
    return is_bag(path) or path.suffix.lower() in _VIDEO_SUFFIXES
