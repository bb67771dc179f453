"""Where a picture's intrinsics come from: the command line, a calibration file, or its EXIF."""

import math
import re
from pathlib import Path
from typing import Annotated

import msgspec
import yaml
from PIL import ExifTags, Image

from wordepth_runtime.calibration import Calibration, intrinsics_of_matrix
from wordepth_runtime.camera import Camera, Intrinsics
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_Side = Annotated[int, msgspec.Meta(ge=1)]
_Count = Annotated[int, msgspec.Meta(ge=0)]
_MAX_FILE_BYTES = 2**24


class _Matrix(msgspec.Struct):
    data: list[float]


class _Region(msgspec.Struct):
    x_offset: _Count = 0
    y_offset: _Count = 0
    width: _Count = 0
    height: _Count = 0


class _CameraFile(msgspec.Struct):
    """Plain fields, or ROS's or OpenCV's calibration file, or a printed CameraInfo message."""

    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    camera_matrix: _Matrix | list[float | list[float]] | None = None
    k: list[float | list[float]] | None = None
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Matrix | list[float | list[float]] | None = None
    d: list[float | list[float]] | None = None
    width: _Side | None = None
    height: _Side | None = None
    image_width: _Side | None = None
    image_height: _Side | None = None
    binning_x: _Count = 0
    binning_y: _Count = 0
    roi: _Region = msgspec.field(default_factory=_Region)
    depth_units_per_metre: Annotated[float, msgspec.Meta(gt=0)] = 1000


class _Loader(yaml.SafeLoader):
    """Reads OpenCV's matrices as the plain mappings that they are."""


_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _Loader.construct_yaml_map)


def read_calibration(path: Path) -> Calibration:
    with explained(f"cannot use the camera file {path}", yaml.YAMLError, msgspec.DecodeError, OSError):
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise WordepthError(f"{path} is too large to be a camera file")
        text = read_text(path)
        if path.suffix.lower() == ".json":
            fields = msgspec.json.decode(text)
        else:
            # OpenCV's first line is not YAML, and `ros2 topic echo` prints a document for each message.
            fields = next(yaml.load_all(text.removeprefix("%YAML:1.0"), _Loader), None)
        if isinstance(fields, dict):
            fields = {str(name).strip().lower(): value for name, value in fields.items()}
        camera = msgspec.convert(fields, _CameraFile, strict=False)
    try:
        return _calibration(camera)
    except WordepthError as error:
        raise WordepthError(f"cannot use the camera file {path}: {error}") from None


def _calibration(camera: _CameraFile) -> Calibration:
    values = [value for value in (camera.fx, camera.fy, camera.cx, camera.cy) if value is not None]
    if matrix := _flat(camera.camera_matrix or camera.k):
        intrinsics = intrinsics_of_matrix(matrix)
    elif len(values) == 4:
        intrinsics = Intrinsics(*values)
    else:
        raise WordepthError("it has neither fx, fy, cx and cy nor a camera_matrix")
    width, height = camera.width or camera.image_width, camera.height or camera.image_height
    distortion = Distortion(camera.distortion_model, _flat(camera.distortion_coefficients or camera.d))
    size = (width, height) if width and height else None
    return Calibration(intrinsics, size, distortion, camera.depth_units_per_metre).as_captured(camera)


def _flat(matrix: _Matrix | list[float | list[float]] | None) -> list[float]:
    rows = matrix.data if isinstance(matrix, _Matrix) else matrix or []
    return [value for row in rows for value in (row if isinstance(row, list) else [row])]


def parse_intrinsics(text: str) -> Calibration:
    with explained(f"--intrinsics takes four numbers, FX,FY,CX,CY, not {text!r}", ValueError):
        fx, fy, cx, cy = map(float, re.split(r"[,;\s]+", text.strip()))
    return Calibration(Intrinsics(fx, fy, cx, cy))


def exif_calibration(image: Image.Image) -> Calibration | None:
    """From the focal length that a 35 mm camera would need for the same view, which needs no sensor size."""
    millimetres = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(millimetres, int) or millimetres <= 0:
        return None
    focal = millimetres * math.hypot(*image.size) / _FULL_FRAME_DIAGONAL_MM
    return Calibration(Camera(*image.size, focal).intrinsics_for(*image.size))
