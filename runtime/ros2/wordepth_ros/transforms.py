"""All that the node asks of tf2."""

from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped
from numpy.typing import NDArray
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from std_msgs.msg import Header

from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.ros_messages import pose_matrix

try:
    import tf2_ros
    from tf2_msgs.msg import TFMessage
except ModuleNotFoundError:  # A ROS from wheels has none, and the rest of the node does without.
    tf2_ros = None

# For a joint's state that arrives after the image. The frames' thread waits, and the executor goes on listening.
_PATIENCE = Duration(seconds=0.1)
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Transforms:
    def __init__(self, node: Node, *, listen: bool) -> None:
        self._buffer: Any = None
        self._static: Any = None
        if tf2_ros:
            # Jazzy's StaticTransformBroadcaster keeps a frame's first transform for ever, and a camera may tilt.
            self._static = node.create_publisher(TFMessage, "/tf_static", _LATCHED)
            if listen:
                self._buffer = tf2_ros.Buffer()
                self._listener = tf2_ros.TransformListener(self._buffer, node)

    def pose(self, target: Header, source: Header, fixed_frame: str = "") -> NDArray[np.float64]:
        """Takes points from `source` to `target`, each at its stamp. With no `fixed_frame`, the target stands still."""
        # tf2 refuses the leading slash that drivers from ROS 1 still write, and drops it from what it is sent.
        to, origin, fixed = (name.lstrip("/") for name in (target.frame_id, source.frame_id, fixed_frame))
        if to == origin and not fixed:
            return np.eye(4)
        if self._buffer is None:
            raise WordepthError(f"TF has no way from {origin!r} to {to!r}: tf2_ros is not installed")
        with explained(f"TF has no way from {origin!r} to {to!r}", tf2_ros.TransformException):
            self._buffer.lookup_transform(to, origin, Time())  # Fails without waiting if the two are not joined.
            found = self._buffer.lookup_transform_full(
                to, Time.from_msg(target.stamp), origin, Time.from_msg(source.stamp), fixed or to, _PATIENCE
            )
        return pose_matrix(found.transform)

    def announce(self, transform: TransformStamped) -> None:
        """As a static one, since Nav2 holds a scan back until its frame has a transform from 50 ms later."""
        if self._static is None:
            raise WordepthError("tf2_ros is not installed")
        self._static.publish(TFMessage(transforms=[transform]))
