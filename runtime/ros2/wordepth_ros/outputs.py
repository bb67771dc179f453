"""The node's topics for one frame. What costs time is made only while someone subscribes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2
from std_msgs.msg import Header

from wordepth_ros.messages import cloud_message, image_message, info_message, restamped, scan_message, transform_message
from wordepth_ros.settings import Settings
from wordepth_ros.transforms import Transforms
from wordepth_runtime import Measurement, WordepthError, to_millimetres
from wordepth_runtime.frames import Frame
from wordepth_runtime.scans import level_axes

# A reliable publisher suits every subscriber.
RELIABLE = QoSProfile(depth=1)
_TOPICS = {"camera_info": CameraInfo, "image": Image, "scan": LaserScan, "error": Image, "points": PointCloud2}
_SAME_POSE = 1e-4


class Outputs:
    def __init__(
        self, node: Node, settings: Settings, transforms: Transforms, reach: float, warn: Callable[[str], None]
    ) -> None:
        self._settings, self._transforms, self._reach, self._warn = settings, transforms, reach, warn
        self._out = {name: node.create_publisher(kind, f"depth/{name}", RELIABLE) for name, kind in _TOPICS.items()}
        self._announced: tuple[str, NDArray[np.float64]] = ("", np.eye(4))
        self.topics = {publisher.topic_name for publisher in self._out.values()}

    def publish(
        self, header: Header, result: Measurement, frame: Frame, encoding: str, info: CameraInfo | None
    ) -> None:
        """`info` is the camera's own, if it describes this frame."""
        depth, stride = result.depth, self._settings.cloud_stride
        self._out["camera_info"].publish(restamped(info, header) if info else info_message(header, result))
        in_millimetres = self._settings.depth_encoding == "16UC1"
        self._out["image"].publish(image_message(header, to_millimetres(depth) if in_millimetres else depth))
        self._if_wanted("scan", lambda: self._scan(header, result))
        self._if_wanted("error", lambda: image_message(header, result.error))
        self._if_wanted(
            "points", lambda: cloud_message(header, result.cloud(frame=frame, encoding=encoding, stride=stride))
        )

    def _if_wanted(self, name: str, message: Callable[[], Any]) -> None:
        if self._out[name].get_subscription_count():
            try:
                self._out[name].publish(message())
            except WordepthError as error:
                self._warn(f"Skipped depth/{name}: {error}")

    def _scan(self, image: Header, result: Measurement) -> LaserScan:
        if not (mount := result.mount):
            raise WordepthError("a scan needs a mount, and a bundle that takes one")
        low, high = self._settings.scan_min_height, self._settings.scan_max_height
        scan = result.scan(min_height=low, max_height=high)
        # Halfway up the band, so that a subscriber's own filter of heights lets it through.
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = level_axes(mount).T, np.multiply(mount.up, (low + high) / 2 - mount.height)
        name = f"{image.frame_id.lstrip('/')}_scan"
        if name != self._announced[0] or not np.allclose(pose, self._announced[1], atol=_SAME_POSE):
            self._announced = name, pose
            try:
                self._transforms.announce(transform_message(image, name, pose))
            except WordepthError as error:
                self._warn(f"The scan's frame is not in TF: {error}")
        return scan_message(Header(stamp=image.stamp, frame_id=name), scan, self._reach)
