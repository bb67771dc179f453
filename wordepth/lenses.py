"""Where a picture's intrinsics come from: the command line, a calibration file, or its EXIF."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import yaml
from PIL import ExifTags, Image

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_ASPECT_TOLERANCE = 0.01
_Side = Annotated[int, msgspec.Meta(ge=1)]
_Matrix = Annotated[list[float], msgspec.Meta(min_length=9, max_length=9)]


@dataclass(frozen=True)
class Calibration:
    intrinsics: Intrinsics
    # The width and height that it was made for, if known.
    size: tuple[int, int] | None = None
    depth_units_per_metre: float = 1000

    def for_frame(self, width: int, height: int) -> Intrinsics:
        """Follows a resize. A frame of another aspect was cropped or turned, and nothing here says how."""
        own_width, own_height = self.size or (width, height)
        across, down = width / own_width, height / own_height
        if abs(across / down - 1) > _ASPECT_TOLERANCE:
            raise WordepthError(f"the calibration is for {own_width}x{own_height}, and this frame is {width}x{height}")
        lens = self.intrinsics
        return Intrinsics(lens.fx * across, lens.fy * down, lens.cx * across, lens.cy * down)


class _RosMatrix(msgspec.Struct):
    data: _Matrix


class _CameraFile(msgspec.Struct):
    """Plain fields, or ROS's calibration file, or a printed CameraInfo message."""

    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    camera_matrix: _RosMatrix | None = None
    k: _Matrix | None = None
    width: _Side | None = None
    height: _Side | None = None
    image_width: _Side | None = None
    image_height: _Side | None = None
    depth_units_per_metre: Annotated[float, msgspec.Meta(gt=0)] = 1000


def read_calibration(path: Path) -> Calibration:
    with explained(f"cannot use the camera file {path}", yaml.YAMLError, msgspec.DecodeError):
        text = read_text(path)
        # `ros2 topic echo` ends each message with a separator, so take the first document.
        fields = msgspec.json.decode(text) if path.suffix.lower() == ".json" else next(yaml.safe_load_all(text), None)
        if isinstance(fields, dict):
            fields = {str(name).lower(): value for name, value in fields.items()}
        camera = msgspec.convert(fields, _CameraFile, strict=False)
    matrix = camera.camera_matrix.data if camera.camera_matrix else camera.k
    values = [matrix[at] for at in (0, 4, 2, 5)] if matrix else [camera.fx, camera.fy, camera.cx, camera.cy]
    if len(known := [value for value in values if value is not None]) < len(values):
        raise WordepthError(f"the camera file {path} has neither fx, fy, cx and cy nor a camera_matrix")
    width, height = camera.width or camera.image_width, camera.height or camera.image_height
    return Calibration(Intrinsics(*known), (width, height) if width and height else None, camera.depth_units_per_metre)


def parse_intrinsics(text: str) -> Calibration:
    with explained(f"--intrinsics takes four numbers, FX,FY,CX,CY, not {text!r}", ValueError):
        fx, fy, cx, cy = map(float, re.split(r"[,;\s]+", text.strip()))
    return Calibration(Intrinsics(fx, fy, cx, cy))


def exif_intrinsics(image: Image.Image) -> Intrinsics | None:
    """From the focal length that a 35 mm camera would need for the same view, which needs no sensor size."""
    millimetres = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(millimetres, int) or millimetres <= 0:
        return None
    focal = millimetres * math.hypot(*image.size) / _FULL_FRAME_DIAGONAL_MM
    return Intrinsics(focal, focal, image.width / 2, image.height / 2)
