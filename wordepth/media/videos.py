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
from av import VideoFrame, VideoStream
from av.container import InputContainer
from av.stream import Disposition
from PIL import Image

from wordepth.media.marks import VIDEO_COMMENT, Source, check_replaceable, source_note
from wordepth.media.recordings import Recording, Shot
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import atomic_path
from wordepth_runtime.frames import Pixels, check_frame_size

# Old cameras write tags that are not UTF-8. PyAV 17, the last for Python 3.10, fails on those unless it is told not to.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "18" else {}
_USUAL_RATE = 30
_AS_STORED = np.eye(3, dtype=np.int32).tobytes()
# In seconds. An encoder's delay counts in a file's duration, but not in its packets' times.
_SOUND_PADDING = 0.15
_TICKS_A_SECOND = 90_000
# A longer or a backward step is a jump of the recorder's clock, and plays as one usual frame.
_LONGEST_STEP = 10 * _TICKS_A_SECOND
# A plain MP4's index stays in memory until the end.
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+default_base_moof+skip_trailer"}


@contextmanager
def open_video(path: Path) -> Iterator[Recording]:
    # FFmpeg would take the start of a relative name such as "12:30.mp4" for a protocol.
    with explained(f"cannot read the video {path}", av.FFmpegError, OSError):
        container = av.open(str(path.absolute()), **ANY_TAGS)
    with container:
        if not container.streams.video:
            raise WordepthError(f"{path} has no video stream")
        stream = next(
            (stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic),
            container.streams.video[0],
        )
        yield Recording(_shots(path, container, stream), stream.frames or None)


def _shots(path: Path, container: InputContainer, stream: VideoStream) -> Iterator[Callable[[], Shot]]:
    period, matrix = 1 / float(stream.guessed_rate or _USUAL_RATE), None
    for index, frame in enumerate(_frames(path, container, stream, period)):
        if frame is None or frame.is_corrupt:
            yield _damaged
            continue
        if matrix is None:
            matrix = np.frombuffer(frame.side_data.get("DISPLAYMATRIX") or _AS_STORED, np.int32).tolist()
        pixels = rgb_pixels(frame, float(stream.sample_aspect_ratio or 1))
        seconds = index * period if frame.time is None else frame.time
        yield partial(Shot, _as_displayed(pixels, matrix), "rgb8", None, round(seconds * 1e9))


def rgb_pixels(frame: VideoFrame, pixel_aspect: float) -> Pixels:
    """Square ones."""
    width = max(1, round(frame.width * pixel_aspect))
    check_frame_size(width, frame.height)
    return np.asarray(frame.to_ndarray(format="rgb24", width=width), np.uint8)


def _frames(path: Path, container: InputContainer, stream: VideoStream, period: float) -> Iterator[VideoFrame | None]:
    """None stands for one that cannot be decoded. FFmpeg ends a file that is cut short as it does a whole one."""
    ends: dict[int, float] = {}
    with explained(f"{path} is damaged or cut short", av.FFmpegError):
        for packet in container.demux():
            if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                tick = float(packet.time_base or 0)
                end = start * tick + ((packet.duration or 0) * tick or period)
                ends[packet.stream_index] = max(ends.get(packet.stream_index, 0), end)
            if packet.stream is stream:
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:
                    yield None
    # For other formats, FFmpeg's duration is not the header's, but a guess from the file as it is.
    kind, end, promised, slack = container.format.name.partition(",")[0], ends.get(stream.index, 0), 0.0, period / 2
    if kind in ("avi", "mov"):
        promised = (stream.frames if kind == "avi" else stream.duration or 0) * float(stream.time_base or 0)
    elif kind in ("matroska", "flv"):  # Theirs is that of all streams.
        end, promised = max(ends.values(), default=0), (container.duration or 0) / av.time_base
        slack += period + _SOUND_PADDING * (len(container.streams) > 1)
    if end < promised - slack:
        raise WordepthError(f"{path} is damaged or cut short: it ends after {end:.2f} of its {promised:.2f} seconds")


def _damaged() -> Shot:
    raise WordepthError("the video is damaged there")


def _as_displayed(pixels: Pixels, matrix: list[int]) -> Pixels:
    """The display matrix takes (x, y) to (a x + c y, b x + d y), which turns and mirrors."""
    a, b, _, c, d, *_ = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def write_video(path: Path, pictures: Iterable[tuple[int, Image.Image]], source: Source, *, endless: bool) -> None:
    """H.264 in MP4, from pictures with their times in nanoseconds. With no picture, nothing is written."""
    pictures = iter(pictures)
    if (first := next(pictures, None)) is None:
        return
    check_replaceable(path, source)
    with (
        atomic_path(path) as scratch,
        explained(f"cannot write {path}", av.FFmpegError),
        av.open(
            str(scratch.absolute()), "w", "mp4", container_options=dict(_FRAGMENTS) if endless else None
        ) as container,
    ):
        container.metadata["comment"] = VIDEO_COMMENT + source_note(path, source)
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
            frame, previous = VideoFrame.from_image(picture), nanoseconds
            frame.pts, frame.time_base = ticks, codec.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
