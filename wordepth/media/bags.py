"""Reads one camera from a ROS 1 or ROS 2 bag, with no ROS installed."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from wordepth.media.bag_topics import image_topic, info_topic
from wordepth.media.recordings import Recording, Shot, Topics
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.ros_messages import is_rectified, read_camera_info, read_image_message

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_INFO_TYPE = "sensor_msgs/msg/CameraInfo"


@contextmanager
def open_bag(path: Path, wanted: Topics) -> Iterator[Recording]:
    # A damaged bag fails in whichever of the storage, compression and message libraries meets the damage.
    with explained(f"cannot read the bag {path}", Exception):
        # Bags from before ROS 2 Iron do not carry their message definitions.
        reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        reader.open()
    with closing(reader):
        try:
            with explained("it is damaged", Exception):
                image, info = _choose(reader, wanted)
        except WordepthError as error:
            raise WordepthError(f"{path}: {error}") from None
        yield Recording(_shots(reader, path, image, info), reader.topics[image].msgcount)


def _choose(reader: AnyReader, wanted: Topics) -> tuple[str, str | None]:
    types = {name: topic.msgtype for name, topic in reader.topics.items() if topic.msgcount}
    firsts = {name: _first(reader, name) for name, kind in types.items() if kind in _IMAGE_TYPES}
    formats = {name: first.format if hasattr(first, "format") else first.encoding for name, first in firsts.items()}
    image = image_topic(formats, wanted.image)
    infos = [name for name, kind in types.items() if kind == _INFO_TYPE]
    return image, info_topic(infos, image, formats, wanted.info) if wanted.needs_info else None


def _first(reader: AnyReader, topic: str) -> Any:
    with closing(reader.messages(reader.topics[topic].connections)) as messages:
        connection, _, data = next(messages)
    return reader.deserialize(data, connection.msgtype)


def _shots(reader: AnyReader, path: Path, image: str, info: str | None) -> Iterator[Callable[[], Shot]]:
    def shot(data: bytes, kind: str, recorded: int, camera: Any) -> Shot:
        with explained("its message is damaged", Exception):
            message: Any = reader.deserialize(data, kind)
        calibration = read_camera_info(camera, rectified=is_rectified(image)) if camera else None
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        return Shot(*read_image_message(message), calibration, stamp or recorded)

    with explained(f"{path} is damaged or cut short", Exception):
        # The first one also serves the frames that were recorded before it.
        camera = _first(reader, info) if info else None
        connections = [connection for connection in reader.connections if connection.topic in (image, info)]
        for connection, recorded, data in reader.messages(connections):
            if connection.topic == info:
                camera = reader.deserialize(data, connection.msgtype)
            else:
                yield partial(shot, data, connection.msgtype, recorded, camera)
