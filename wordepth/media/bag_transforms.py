"""Where a bag's sensors are, from its static transforms."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth.media.bag_storage import Bag
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.ros_messages import pose_matrix

Pose = NDArray[np.float64]


class StaticTransforms:
    def __init__(self, bag: Bag) -> None:
        self._bag = bag

    def pose(self, frame: str, within: str) -> Pose | None:
        """The 4x4 matrix that takes points from `frame` to `within`. None if no chain of transforms links them."""
        if frame.lstrip("/") == within.lstrip("/"):
            return np.eye(4)
        (root, pose), (other_root, other_pose) = self._in_root(frame), self._in_root(within)
        return np.linalg.solve(other_pose, pose).astype(np.float64) if root == other_root else None

    @cached_property
    def _links(self) -> dict[str, Any]:
        """By child. ROS 1's names may start with a slash."""
        topics = [topic for topic in self._bag.topics_of("TFMessage", "tfMessage") if topic.endswith("tf_static")]
        messages = (self._bag.decoded(stored) for stored in self._bag.stored(topics))
        return {link.child_frame_id.lstrip("/"): link for message in messages for link in message.transforms}

    def _in_root(self, frame: str) -> tuple[str, Pose]:
        pose, frame = np.eye(4), frame.lstrip("/")
        for _ in range(len(self._links) + 1):
            if (link := self._links.get(frame)) is None:
                return frame, pose
            pose, frame = pose_matrix(link.transform) @ pose, link.header.frame_id.lstrip("/")
        raise WordepthError(f"the static transforms form a loop through {frame}")
