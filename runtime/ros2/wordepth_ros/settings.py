"""The node's parameters."""

from functools import partial
from typing import Annotated, Literal

import msgspec
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.node import Node

from wordepth_runtime.errors import explained
from wordepth_runtime.lens import Geometry
from wordepth_runtime.mount import Mount


class Settings(msgspec.Struct, frozen=True):
    bundle: Annotated[str, msgspec.Meta(min_length=1)] = "indoor"
    backend: str = "auto"
    threads: Annotated[int, msgspec.Meta(ge=0)] = 0
    caption: str = ""
    follow_captions: bool = True
    compressed: bool = False
    reliable_input: bool = False
    camera_info_topic: str = ""
    image_geometry: Geometry = "auto"
    assume_intrinsics: bool = False
    trust_camera_info: bool = False
    floor_frame: Annotated[str, msgspec.Meta(min_length=1)] = "base_footprint"
    mount_height: float = 0.0
    mount_pitch: float = 0.0
    mount_roll: float = 0.0
    hand_held: bool = False
    points_from_scan: str = ""
    points_from_cloud: str = ""
    points_max_age: Annotated[float, msgspec.Meta(ge=0)] = 0.2
    fixed_frame: str = ""
    mask: str = ""
    ignore_doubt: bool = False
    scan_min_height: float = 0.1
    scan_max_height: float = 1.0
    depth_encoding: Literal["32FC1", "16UC1"] = "32FC1"
    cloud_stride: Annotated[int, msgspec.Meta(ge=1)] = 1

    def __post_init__(self) -> None:
        if not 0 < self.scan_min_height < self.scan_max_height:
            raise ValueError("a scan needs 0 < scan_min_height < scan_max_height")
        if self.mount and self.hand_held:
            raise ValueError("a hand_held camera has no mount_height")

    @property
    def mount(self) -> Mount | None:
        place = self.mount_height, self.mount_pitch, self.mount_roll
        return Mount.from_angles(*place) if any(place) else None


def declare_settings(node: Node) -> Settings:
    """They are read-only, so that `ros2 param set` never seems to change what it cannot."""
    # Dynamic typing lets `mount_pitch:=10` stand for 10.0.
    descriptor = partial(ParameterDescriptor, read_only=True, dynamic_typing=True)
    with explained("a parameter is wrong", ParameterException, msgspec.ValidationError):
        values = {
            name: node.declare_parameter(name, default, descriptor()).value
            for name, default in msgspec.structs.asdict(Settings()).items()
        }
        return msgspec.convert(values, Settings)
