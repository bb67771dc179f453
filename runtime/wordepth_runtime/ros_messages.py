"""Reads ROS's messages by their fields alone, so that the node and the bag reader agree and neither needs the other."""

import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wordepth_runtime.decoding import UNREADABLE, decoded_rgb, demosaiced, eight_bit
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.frames import Frame, Pixels, frame_from_buffer
from wordepth_runtime.lens import Lens, lens_of_matrices
from wordepth_runtime.mount import Mount

# OpenCV's names for plain channels, and what each may stand for.
UNORDERED_ENCODINGS = {"8UC3": ("bgr8", "rgb8"), "8UC4": ("bgra8", "rgba8")}
_BAYER = re.compile("bayer_(rggb|bggr|gbrg|grbg)(8|16)")
_FLOAT_FIELDS = {7: "f4", 8: "f8"}
# Of the optical axis. A camera_link, which is often mistaken for the optical frame, seems to look at the ceiling.
_STEEPEST_UP = 0.7
_CODECS = ("JPEG", "PNG", "TIFF", "WEBP")


def read_image_message(message: Any) -> tuple[Frame, str]:
    """The frame of an `Image` or a `CompressedImage`, and its encoding."""
    if not len(message.data):
        raise WordepthError("the image message is empty")
    if hasattr(message, "format"):
        return _decompressed(message), "rgb8"
    if message.encoding in UNORDERED_ENCODINGS:
        raise WordepthError(
            f"the encoding {message.encoding} does not say whether red or blue comes first; "
            f"publish it as {' or '.join(UNORDERED_ENCODINGS[message.encoding])}"
        )
    bayer = _BAYER.fullmatch(message.encoding)
    encoding = f"mono{bayer[2]}" if bayer else "mono8" if message.encoding == "8UC1" else message.encoding
    layout = message.width, message.height, encoding, message.step
    frame = frame_from_buffer(message.data, *layout, big_endian=bool(message.is_bigendian))
    if not (bayer or encoding == "mono16"):
        return frame, encoding
    grey = eight_bit(frame).reshape(frame.shape[:2])
    return (demosaiced(grey, bayer[1]), "rgb8") if bayer else (grey, "mono8")


def _decompressed(message: Any) -> Pixels:
    # These decode without complaint, into something that is no photograph.
    if re.search("compressedDepth|16UC1|32FC1", message.format):
        raise WordepthError(f"the compressed format {message.format!r} is not supported; use a colour or mono image")
    with (
        explained(f"cannot decode the compressed image ({message.format})", *UNREADABLE),
        Image.open(io.BytesIO(message.data), formats=_CODECS) as image,
    ):
        bayer = _BAYER.match(message.format) if len(image.getbands()) == 1 else None
        rgb = np.asarray(decoded_rgb(image, upright=False))
    return demosaiced(rgb[:, :, 0], bayer[1]) if bayer else rgb


def read_camera_info(info: Any, *, trusted: bool = False) -> Lens | None:
    """None for an uncalibrated camera. `trusted` accepts a principal point that looks like another resolution's."""
    k, d, p = (info.k, info.d, info.p) if hasattr(info, "k") else (info.K, info.D, info.P)  # ROS 1 has capitals.
    size = (info.width, info.height) if info.width and info.height else None
    lens = lens_of_matrices(k, p, size, Distortion(info.distortion_model, d))
    if lens and not trusted:
        lens.check_drivers_size()
    return lens and lens.as_captured(info.roi, info.binning_x, info.binning_y)


def read_points_message(message: Any) -> NDArray[np.float32]:
    """The readings of a `LaserScan` or a `PointCloud2`, as N x 3 metres in the message's own frame."""
    if hasattr(message, "ranges"):
        ranges = np.asarray(message.ranges, np.float32)
        [beams] = np.nonzero((ranges > 0) & (ranges >= message.range_min) & (ranges < message.range_max))
        angles = message.angle_min + beams * message.angle_increment
        return (np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1) * ranges[beams, None]).astype(np.float32)
    fields = {field.name: field for field in message.fields if field.datatype in _FLOAT_FIELDS}
    if not fields.keys() >= set("xyz"):
        raise WordepthError("the PointCloud2 has no floating-point fields x, y and z")
    if not (message.width and message.height):
        return np.empty((0, 3), np.float32)
    if message.width * message.height * max(message.point_step, 12) > len(message.data):
        raise WordepthError(f"the PointCloud2 has too few bytes for {message.width}x{message.height} points")
    shape, order = (message.height, message.width), ">" if message.is_bigendian else "<"
    steps = max(message.row_step, message.width * message.point_step), message.point_step
    with explained("the PointCloud2's layout does not fit its data", TypeError, ValueError):
        x, y, z = (
            np.ndarray(shape, order + _FLOAT_FIELDS[field.datatype], message.data, field.offset, steps).ravel()
            for field in map(fields.__getitem__, "xyz")
        )
    # Some drivers mark a missing return by the origin, which a transform would move to a real place.
    kept = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
    return np.stack([x[kept], y[kept], z[kept]], 1).astype(np.float32, copy=False)


def pose_matrix(transform: Any) -> NDArray[np.float64]:
    """A `geometry_msgs/Transform` as the 4 x 4 matrix that takes points from the child frame to the parent."""
    shift, turn = transform.translation, transform.rotation
    quaternion = np.array([turn.x, turn.y, turn.z, turn.w])
    if not abs((length := np.linalg.norm(quaternion)) - 1) < 0.1:
        raise WordepthError(f"a transform's rotation is a unit quaternion, not {quaternion.tolist()}")
    x, y, z, w = quaternion / length
    cross, pose = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
    pose[:3, :3] += 2 * (w * cross + cross @ cross)
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose


def moved(points: NDArray[np.float32], pose: NDArray[np.float64]) -> NDArray[np.float32]:
    return points @ pose[:3, :3].T.astype(np.float32) + pose[:3, 3].astype(np.float32)


def mount_from_pose(floor_from_optical: NDArray[np.float64]) -> Mount:
    """The first frame lies on the floor with z up, as `base_footprint` does."""
    *up, height = floor_from_optical[2].tolist()
    if up[2] > _STEEPEST_UP:
        raise WordepthError(
            "the image's frame has z pointing up, so it is no optical frame (x right, y down, z forward); "
            "stamp the images with the optical one, or give the mount"
        )
    return Mount(height, up)
