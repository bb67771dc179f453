"""What videos and bags have in common: frames in order, each with its time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordepth.media.images import files_in, images_in, suffixes
from wordepth_runtime.frames import Frame
from wordepth_runtime.lens import Lens
from wordepth_runtime.mount import Mount

_BAG_ENDINGS = (".bag", ".bag.active", ".db3", ".db3.zstd", ".mcap", ".mcap.zstd")
_VIDEO_SUFFIXES = suffixes(
    "3gp avi flv h264 h265 hevc m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv y4m"
)


class Shot(NamedTuple):
    frame: Frame
    encoding: str
    # What the source knows of its camera.
    lens: Lens | None = None
    nanoseconds: int = 0
    # From another sensor, in the camera's optical frame.
    points: NDArray[np.float32] | None = None


class Recording(NamedTuple):
    # A shot is decoded only when it is called for, on a worker's thread, so a bad one does not end the recording.
    shots: Iterator[Callable[[], Shot]]
    frames: int | None
    topic: str = ""
    # The camera's mount above the frame of this name, if static transforms link them. Ask before taking any shot.
    mount_above: Callable[[str], Mount | None] = lambda _: None


class Topics(NamedTuple):
    """The user's choice in a bag. None leaves it to the reader."""

    image: str | None = None
    info: str | None = None
    needs_info: bool = True
    # In place of the one that the raw images state.
    encoding: str | None = None
    points: str | None = None


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.name.lower().endswith(_BAG_ENDINGS)
    # A recorder that is killed writes no metadata.yaml, and a folder of photographs may have one of its own.
    return bool(ros2_files_in(path)) and ((path / "metadata.yaml").is_file() or not images_in(path))


def ros2_files_in(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if path.name.endswith(_BAG_ENDINGS[2:])]


def is_recording(path: Path) -> bool:
    return is_bag(path) or (path.suffix.lower() in _VIDEO_SUFFIXES and not path.is_dir())
