"""A photograph's lens, from its EXIF tags."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from PIL import ExifTags, Image

from wordepth_runtime.camera import Camera
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.lens import Lens

Tags = Mapping[int, Any]
_Tag = ExifTags.Base
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# By FocalPlaneResolutionUnit, which is inches where it is left out.
_MILLIMETRES_IN = {0.0: 25.4, 2: 25.4, 3: 10, 4: 1, 5: 0.001}
_ASPECT_TOLERANCE = 0.03


def exif_tags(image: Image.Image) -> Tags:
    exif = image.getexif()
    return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}


def exif_lens(tags: Tags, width: int, height: int) -> Lens | None:
    """For the picture at this size, which may have been turned or resized since it was taken."""

    def number(tag: int) -> float:
        value = tags.get(tag)
        return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0

    short, long = sorted((width, height))
    taken_short, taken_long = sorted((number(_Tag.ExifImageWidth), number(_Tag.ExifImageHeight)))
    # What a 35 mm camera would need for the same view comes first, because it allows for a digital zoom.
    focal = number(_Tag.FocalLengthIn35mmFilm) * math.hypot(width, height) / _FULL_FRAME_DIAGONAL_MM
    if not focal and (unit := _MILLIMETRES_IN.get(number(_Tag.FocalPlaneResolutionUnit))):
        focal = number(_Tag.FocalLength) * number(_Tag.FocalPlaneXResolution) / unit * long / (taken_long or long)
    if not focal:
        return None
    if taken_short and abs(taken_short / taken_long * long - short) > 1 + _ASPECT_TOLERANCE * short:
        raise WordepthError(
            f"it was cropped from the {taken_long:.0f}x{taken_short:.0f} picture that its EXIF focal length is for; "
            "give --intrinsics"
        )
    return Lens(Camera(width, height, focal).intrinsics_for(width, height))
