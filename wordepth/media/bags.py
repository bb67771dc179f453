"""Reads one camera from a ROS 1 or ROS 2 bag, with no ROS installed."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from wordepth.media.bag_storage import Bag, Stored, open_storage
from wordepth.media.bag_topics import image_topic, info_topic, points_topic
from wordepth.media.bag_transforms import Pose, StaticTransforms
from wordepth.media.recordings import Recording, Shot, Topics
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.lens import Lens
from wordepth_runtime.mount import Mount
from wordepth_runtime.ros_messages import (
    UNORDERED_ENCODINGS,
    mount_from_pose,
    moved,
    read_camera_info,
    read_image_message,
    read_points_message,
)

MAX_POINTS_AGE = 0.2
# Drivers publish some empty or uncalibrated messages as they start.
_STARTING_MESSAGES = 100
_FRAMES_HELD, _POINTS_HELD = 16, 32


class _Ranges(NamedTuple):
    stamp: int
    message: Any
    # In the camera's frame.
    pose: Pose


@contextmanager
def open_bag(path: Path, wanted: Topics) -> Iterator[Recording]:
    with ExitStack() as stack:
        with _named(path):
            camera = _Camera(path, stack.enter_context(open_storage(path)), wanted)
        yield Recording(stack.enter_context(closing(camera.shots())), camera.frames, camera.topic, camera.mount_above)


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        # A damaged bag fails in whichever of the storage, compression and message libraries meets the damage.
        with explained("it is damaged or cut short", Exception):
            yield
    except WordepthError as error:
        raise WordepthError(f"cannot read the bag {path}: {error}") from None


class _Camera:
    def __init__(self, path: Path, bag: Bag, wanted: Topics) -> None:
        self._path, self._bag, self._encoding, self._transforms = path, bag, wanted.encoding, StaticTransforms(bag)
        images = bag.topics_of("Image", "CompressedImage")
        firsts = {topic: self._first(topic, lambda image: len(image.data)) for topic in images}
        formats = {name: first.format if hasattr(first, "format") else first.encoding for name, first in firsts.items()}
        self.topic = image_topic(formats, wanted.image)
        self.frames, self._frame_id = bag.topics[self.topic].msgcount, firsts[self.topic].header.frame_id
        if not wanted.encoding and (orders := UNORDERED_ENCODINGS.get(formats[self.topic])):
            raise WordepthError(
                f"{self.topic} is {formats[self.topic]}, which does not say whether red or blue comes first; "
                f"give --encoding {orders[0]} (as OpenCV has it) or --encoding {orders[1]}"
            )
        infos = bag.topics_of("CameraInfo")
        self._info = info_topic(infos, self.topic, formats, wanted.info) if wanted.needs_info else None
        self._points = wanted.points and points_topic(bag.topics_of("LaserScan", "PointCloud2"), wanted.points)
        # The first one also serves the frames that were recorded before it.
        self._first_lens = read_camera_info(self._first(self._info, read_camera_info)) if self._info else None
        if self._points:
            self._pose_of(self._first(self._points, bool))

    def mount_above(self, floor_frame: str) -> Mount | None:
        with _named(self._path):
            pose = self._transforms.pose(self._frame_id, floor_frame)
            try:
                return None if pose is None else mount_from_pose(pose)
            except WordepthError as error:
                raise WordepthError(f"by its static transforms, {error} (--mount, or --mount none)") from None

    def shots(self) -> Generator[Callable[[], Shot], None, None]:
        lens = self._first_lens
        frames: deque[tuple[Stored, Lens | None]] = deque()
        ranges: deque[_Ranges] = deque(maxlen=_POINTS_HELD)
        damage = None
        try:
            with _named(self._path):
                for stored in self._bag.stored([self.topic, self._info, self._points]):
                    if stored.topic == self._info:
                        lens = read_camera_info(self._bag.decoded(stored)) or lens
                    elif stored.topic == self.topic:
                        frames.append((stored, lens))
                    else:
                        message = self._bag.decoded(stored)
                        ranges.append(_Ranges(_stamp(message, stored), message, self._pose_of(message)))
                    while frames and (not self._points or _has_waited(frames[0][0], stored, len(frames))):
                        yield partial(self._shot, *frames.popleft(), tuple(ranges))
        except WordepthError as error:
            damage = error
        yield from (partial(self._shot, *frame, tuple(ranges)) for frame in frames)
        if damage:
            raise damage

    def _shot(self, stored: Stored, lens: Lens | None, ranges: tuple[_Ranges, ...]) -> Shot:
        with explained("its message is damaged", Exception):
            message = self._bag.decoded(stored)
        if self._encoding:
            message.encoding = self._encoding
        stamp, points = _stamp(message, stored), None
        if ranges:
            when, nearest, pose = min(ranges, key=lambda each: abs(each.stamp - stamp))
            points = moved(read_points_message(nearest), pose) if abs(when - stamp) <= MAX_POINTS_AGE * 1e9 else None
        return Shot(*read_image_message(message), lens, stamp, points)

    def _first(self, topic: str, is_good: Callable[[Any], object]) -> Any:
        """The first good message, or else the last one tried."""
        with closing(self._bag.messages(topic)) as messages:
            for message in islice(messages, _STARTING_MESSAGES):
                if is_good(message):
                    break
        return message

    def _pose_of(self, points: Any) -> Pose:
        if (pose := self._transforms.pose(points.header.frame_id, self._frame_id)) is None:
            raise WordepthError(
                f"no static transforms link {points.header.frame_id!r}, the frame of {self._points}, "
                f"to the camera's {self._frame_id!r}; record /tf_static too"
            )
        return pose


def _has_waited(frame: Stored, newest: Stored, held: int) -> bool:
    """The points of a frame's moment may be recorded after it."""
    return held > _FRAMES_HELD or newest.nanoseconds - frame.nanoseconds > MAX_POINTS_AGE * 1e9


def _stamp(message: Any, stored: Stored) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec or stored.nanoseconds)
