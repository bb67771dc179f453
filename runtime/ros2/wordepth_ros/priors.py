"""What the robot knows at an image's stamp: where the camera is, and what its range sensors read."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.time import Time
from std_msgs.msg import Header

from wordepth_ros.settings import Settings
from wordepth_ros.transforms import Transforms
from wordepth_runtime import Mount, WordepthError
from wordepth_runtime.ros_messages import mount_from_pose, moved, read_points_message

_MESSAGES_KEPT = 10


class MountFromTf:
    """A mount that the bundle stores serves until TF first answers. After that, the camera may have moved."""

    def __init__(self, transforms: Transforms, floor_frame: str, stored: Mount | None) -> None:
        self._transforms, self._floor_frame, self._stored = transforms, floor_frame, stored

    def at(self, image: Header) -> Mount:
        try:
            pose = self._transforms.pose(Header(stamp=image.stamp, frame_id=self._floor_frame), image)
            self._stored = None
            return mount_from_pose(pose)
        except WordepthError as error:
            if self._stored:
                return self._stored
            raise WordepthError(
                f"waiting for the camera's mount ({error}); set floor_frame, or mount_height, or hand_held"
            ) from None


class RangeSensor:
    """Keeps its last messages, since the one nearest to an image's stamp is seldom the newest."""

    def __init__(self, topic: str, transforms: Transforms, settings: Settings) -> None:
        self.topic, self._transforms, self._settings = topic, transforms, settings
        self._messages: deque[Any] = deque(maxlen=_MESSAGES_KEPT)

    def offer(self, message: Any) -> None:
        self._messages.append(message)

    def points_at(self, image: Header) -> NDArray[np.float32]:
        """In the image's frame."""

        def seconds_apart(message: Any) -> float:
            return abs((Time.from_msg(message.header.stamp) - Time.from_msg(image.stamp)).nanoseconds) / 1e9

        nearest = min(self._messages.copy(), key=seconds_apart, default=None)
        if nearest is None or seconds_apart(nearest) > self._settings.points_max_age:
            raise WordepthError(f"it has no message within {self._settings.points_max_age:g} s of the image")
        pose = self._transforms.pose(image, nearest.header, self._settings.fixed_frame)
        return moved(read_points_message(nearest), pose)
