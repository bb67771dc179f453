"""Reads a V4L2 device or an RTSP stream through FFmpeg, and keeps only its newest frame."""

import errno
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import av
from av import VideoFrame

from wordepth.addresses import Address
from wordepth.media.recordings import Recording, Shot
from wordepth.media.videos import ANY_TAGS, rgb_pixels
from wordepth_runtime.errors import WordepthError

# A stream shows nothing before its first key frame, and cameras send one at least every 10 seconds or so.
PATIENCE_SECONDS = 15
_POLL_SECONDS, _CLOSING_SECONDS = 0.1, 1
# UDP smears the picture when a packet is lost, and opens ports. Probing the frame rate would only delay the start.
_RTSP_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
_DEVICE_CAUSES = {
    errno.EACCES: "permission denied; join the group `video`",
    errno.EBUSY: "another program is using it",
    errno.ENOTTY: "it is no V4L2 camera",
}


class _Newest:
    """A thread decodes every frame as it comes, so that none waits in a buffer while the network runs."""

    def __init__(self, camera: Address | Path) -> None:
        self._camera = camera
        self._changed = threading.Condition()
        self._newest: Callable[[], Shot] | None = None
        self._failure: str | None = None
        self._closed = False
        # FFmpeg cannot be woken from a read, and a silent camera must not hold up the exit.
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def shots(self, stopping: Callable[[], bool]) -> Iterator[Callable[[], Shot]]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not stopping():
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._failure, _POLL_SECONDS)
                shot, self._newest, failure = self._newest, None, self._failure
            if shot:
                yield shot
                deadline = time.monotonic() + PATIENCE_SECONDS
            elif failure or time.monotonic() > deadline:
                raise WordepthError(failure or f"{self._camera} has sent no picture for {PATIENCE_SECONDS} seconds")

    def close(self) -> None:
        self._closed = True
        self._thread.join(_CLOSING_SECONDS)

    def _read(self) -> None:
        failure = f"cannot open {self._camera}"
        try:
            with self._open() as container:
                failure = f"lost {self._camera}"
                self._decode(container)
            cause = "its stream has ended"
        except Exception as error:  # No error may leave this thread, since FFmpeg's hold the whole address.
            cause = self._cause(error)
        with self._changed:
            self._failure = f"{failure}: {cause}"
            self._changed.notify()

    def _open(self) -> av.container.InputContainer:
        # Longer than our own patience, so that silence has one message.
        timeout = 2 * PATIENCE_SECONDS
        if isinstance(self._camera, Path):
            return av.open(str(self._camera.absolute()), format="v4l2", timeout=timeout, **ANY_TAGS)
        address = re.sub(r"^\w+", lambda scheme: scheme[0].lower(), self._camera.secret)
        return av.open(address, format="rtsp", container_options=dict(_RTSP_OPTIONS), timeout=timeout, **ANY_TAGS)

    def _decode(self, container: av.container.InputContainer) -> None:
        if not container.streams.video:
            raise WordepthError("it has no video")
        stream = container.streams.video[0]
        for packet in container.demux(stream):
            if self._closed:
                return
            with suppress(av.FFmpegError):  # A damaged frame is passed over, as most are anyway.
                for frame in stream.decode(packet):
                    if not frame.is_corrupt:
                        shot = partial(_shot, frame, float(stream.sample_aspect_ratio or 1), time.time_ns())
                        with self._changed:
                            self._newest = shot
                            self._changed.notify()

    def _cause(self, error: Exception) -> str:
        if isinstance(error, av.HTTPUnauthorizedError):
            return "it wants another user or password, as in rtsp://USER:PASSWORD@HOST/PATH"
        if isinstance(self._camera, Path) and (cause := _DEVICE_CAUSES.get(getattr(error, "errno", 0))):
            return cause
        if isinstance(error, WordepthError):
            return str(error)
        return getattr(error, "strerror", None) or type(error).__name__


def _shot(frame: VideoFrame, pixel_aspect: float, nanoseconds: int) -> Shot:
    return Shot(rgb_pixels(frame, pixel_aspect), "rgb8", None, nanoseconds)


@contextmanager
def open_camera(camera: Address | Path, stopping: Callable[[], bool]) -> Iterator[Recording]:
    """Each shot is the newest at the time that it is taken, and none comes twice. They end once `stopping` is true."""
    newest = _Newest(camera)
    try:
        yield Recording(newest.shots(stopping), None)
    finally:
        newest.close()
