"""Reads and writes video files, through FFmpeg."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from wordepth.media.outputs import VIDEO_COMMENT, check_replaceable
from wordepth.media.recordings import Recording, Shot
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import atomic_path
from wordepth_runtime.frames import check_frame_size

# Old cameras write tags that are not UTF-8. PyAV 17, the last for Python 3.10, fails on those unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "18" else {}
_USUAL_RATE = 30
_TICKS_A_SECOND = 90_000
# A longer or a backward step is a jump of the recorder's clock, and plays as one usual frame.
_LONGEST_STEP = 10 * _TICKS_A_SECOND


@contextmanager
def open_video(path: Path) -> Iterator[Recording]:
    # FFmpeg would take the start of a relative name such as "12:30.mp4" for a protocol.
    with explained(f"cannot read the video {path}", av.FFmpegError, OSError):
        container = av.open(str(path.absolute()), **_ANY_TAGS)
    with container:
        if not container.streams.video:
            raise WordepthError(f"{path} has no video stream")
        stream = container.streams.video[0]

        def shots() -> Iterator[Callable[[], Shot]]:
            with explained(f"{path} is damaged or cut short", av.FFmpegError):
                for index, frame in enumerate(container.decode(stream)):
                    check_frame_size(frame.width, frame.height)
                    seconds = index / float(stream.guessed_rate or _USUAL_RATE) if frame.time is None else frame.time
                    upright = np.rot90(
                        np.asarray(frame.to_ndarray(format="rgb24"), np.uint8), round(frame.rotation / 90)
                    )
                    yield partial(Shot, upright, "rgb8", None, round(seconds * 1e9))

        yield Recording(shots(), stream.frames or None)


def write_video(path: Path, pictures: Iterable[tuple[int, Image.Image]]) -> None:
    """H.264 in MP4, from pictures with their times in nanoseconds. With no picture, nothing is written."""
    pictures = iter(pictures)
    if (first := next(pictures, None)) is None:
        return
    check_replaceable(path)
    with (
        atomic_path(path) as scratch,
        explained(f"cannot write {path}", av.FFmpegError),
        av.open(str(scratch.absolute()), "w", "mp4") as container,
    ):
        container.metadata["comment"] = VIDEO_COMMENT
        stream = container.add_stream("libx264", _USUAL_RATE, {"preset": "veryfast", "crf": "20", "bf": "0"})
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in first[1].size)
        codec.pix_fmt = "yuv420p"
        stream.time_base = codec.time_base = Fraction(1, _TICKS_A_SECOND)
        ticks, previous = 0, None
        for nanoseconds, picture in chain([first], pictures):
            if previous is not None:
                step = round((nanoseconds - previous) * _TICKS_A_SECOND / 10**9)
                ticks += step if 0 < step <= _LONGEST_STEP else _TICKS_A_SECOND // _USUAL_RATE
            frame, previous = av.VideoFrame.from_image(picture), nanoseconds
            frame.pts, frame.time_base = ticks, codec.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
