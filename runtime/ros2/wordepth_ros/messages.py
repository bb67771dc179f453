"""Builds the messages that the node publishes."""

import array
import copy
import sys
from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2, PointField
from std_msgs.msg import Header

from wordepth_runtime import Distortion, Measurement, PointCloud
from wordepth_runtime.scans import Scan

_BIG_ENDIAN = sys.byteorder == "big"
_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(("x", "y", "z", "rgb"))
]


def image_message(header: Header, values: NDArray[np.float32] | NDArray[np.uint16]) -> Image:
    height, width = values.shape
    return Image(
        header=header,
        height=height,
        width=width,
        encoding="16UC1" if values.dtype == np.uint16 else "32FC1",
        is_bigendian=int(_BIG_ENDIAN),
        step=width * values.itemsize,
        data=_bytes(values),
    )


def cloud_message(header: Header, cloud: PointCloud) -> PointCloud2:
    """PCL and RViz expect the colour as the integer 0x00RRGGBB, in a field that is declared a float."""
    assert cloud.colours is not None
    rows = np.empty((len(cloud.points), len(_FIELDS)), np.float32)
    rows[:, :3] = cloud.points
    red, green, blue = cloud.colours.astype(np.uint32).T
    rows.view(np.uint32)[:, 3] = red << 16 | green << 8 | blue
    return PointCloud2(
        header=header,
        height=1,
        width=len(rows),
        fields=_FIELDS,
        is_bigendian=_BIG_ENDIAN,
        point_step=len(_FIELDS) * rows.itemsize,
        row_step=rows.nbytes,
        data=_bytes(rows),
        is_dense=True,
    )


def scan_message(header: Header, scan: Scan, reach: float) -> LaserScan:
    """A subscriber drops a range beyond `range_max`, and would learn nothing from that beam."""
    return LaserScan(
        header=header,
        angle_min=float(scan.angle_min),
        angle_max=float(scan.angle_max),
        angle_increment=float(scan.angle_increment),
        range_max=float(reach),
        ranges=array.array("f", np.where(scan.ranges >= reach, np.inf, scan.ranges).tolist()),
    )


def transform_message(parent: Header, child: str, pose: NDArray[np.float64]) -> TransformStamped:
    # The quaternion's outer product follows from the matrix, and its largest row is the most exact.
    turn, trace = pose[:3, :3], np.trace(pose[:3, :3])
    axis = (turn - turn.T)[[2, 0, 1], [1, 2, 0]]
    outer = np.block([[turn + turn.T + (1 - trace) * np.eye(3), axis[:, None]], [axis, 1 + trace]])
    row = outer[np.argmax(outer.diagonal())]
    rotation = Quaternion(**dict(zip("xyzw", (row / np.linalg.norm(row)).tolist(), strict=True)))
    translation = Vector3(**dict(zip("xyz", pose[:3, 3].tolist(), strict=True)))
    return TransformStamped(
        header=parent, child_frame_id=child, transform=Transform(translation=translation, rotation=rotation)
    )


def restamped(info: CameraInfo, header: Header) -> CameraInfo:
    info = copy.copy(info)
    info.header = header
    return info


def info_message(header: Header, result: Measurement) -> CameraInfo:
    lens, (height, width) = result.intrinsics, result.depth.shape
    matrix = np.array([[lens.fx, 0, lens.cx, 0], [0, lens.fy, lens.cy, 0], [0, 0, 1, 0]], np.float64)
    distortion = result.distortion or Distortion("plumb_bob", [0] * 5)
    return CameraInfo(
        header=header,
        width=width,
        height=height,
        distortion_model=distortion.model,
        d=list(distortion.coefficients),
        k=matrix[:, :3].ravel(),
        r=np.eye(3).ravel(),
        p=matrix.ravel(),
    )


def _bytes(values: NDArray[Any]) -> "array.array[int]":
    """rclpy takes this type as it is, and may check any other one byte at a time."""
    return array.array("B", values.tobytes())
