"""All that is known of a camera's lens, and how it follows the frames that the camera delivers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError

Geometry = Literal["auto", "raw", "rectified"]
_ASPECT_TOLERANCE = 0.01


def is_rectified(name: str, geometry: Geometry = "auto") -> bool:
    """`auto` goes by ROS's convention for the name of a topic, as in `image_rect_color`, and likewise of a file."""
    if geometry != "auto":
        return geometry == "rectified"
    return bool({"rect", "rectified"} & set(re.findall("[a-z]+", name.lower())))


@dataclass(frozen=True)
class Lens:
    intrinsics: Intrinsics
    distortion: Distortion | None = None
    # Those of the same camera's rectified frames: ROS's P.
    rectified: Intrinsics | None = None
    depth_units_per_metre: float = 1000

    @property
    def size(self) -> tuple[int, int] | None:
        return self.intrinsics.size

    def for_images(self, name: str, geometry: Geometry = "auto") -> "Lens":
        """The lens of the images on this topic or in this file."""
        if not is_rectified(name, geometry):
            return self
        return replace(self, intrinsics=self.rectified or self.intrinsics, distortion=None)

    def for_frame(self, width: int, height: int) -> Intrinsics:
        """Follows a resize. A frame of another aspect was cropped or turned, and nothing here says how."""
        own_width, own_height = self.size or (width, height)
        across, down = width / own_width, height / own_height
        if abs(across / down - 1) > _ASPECT_TOLERANCE:
            raise WordepthError(f"the lens is for {own_width}x{own_height}, and this frame is {width}x{height}")
        return self.intrinsics.scaled(across, down)

    def check_drivers_size(self) -> None:
        """A driver writes its frames' size into a `CameraInfo` whatever K is for, so that size vouches for nothing."""
        if self.size is None:
            return
        self.intrinsics.focal_for(*self.size)
        if self.intrinsics.fit_another_resolution(*self.size):
            raise WordepthError(
                f"in the CameraInfo, {self.intrinsics.misfit(*self.size)}; give it the size that K is for, "
                "and a crop as its roi"
            )

    def as_captured(self, roi: Any, binning_x: int, binning_y: int) -> "Lens":
        """After these fields of a `CameraInfo`, in which zero means none."""

        def captured(lens: Intrinsics) -> Intrinsics:
            if roi.width and roi.height:
                cx, cy = lens.cx - roi.x_offset, lens.cy - roi.y_offset
                lens = Intrinsics(lens.fx, lens.fy, cx, cy, (roi.width, roi.height))
            return lens.scaled(1 / (binning_x or 1), 1 / (binning_y or 1))

        rectified = self.rectified and captured(self.rectified)
        return replace(self, intrinsics=captured(self.intrinsics), rectified=rectified)


def lens_of_matrices(
    k: Sequence[float], p: Sequence[float], size: tuple[int, int] | None, distortion: Distortion | None
) -> Lens | None:
    """From K and P by rows, either of which may be empty or zero. With P alone, the frames can only be rectified."""
    raw, rectified = (_intrinsics(matrix, size) if any(matrix[:1]) else None for matrix in (k, p))
    if raw:
        return Lens(raw, distortion, rectified)
    return Lens(rectified) if rectified else None


def _intrinsics(matrix: Sequence[float], size: tuple[int, int] | None) -> Intrinsics:
    values, columns = list(map(float, matrix)), len(matrix) // 3
    if len(values) not in (9, 12) or any(values[2 * columns : 2 * columns + 2]):
        raise WordepthError(f"a camera matrix is [fx, 0, cx, 0, fy, cy, 0, 0, 1], not {values[:12]}")
    return Intrinsics(values[0], values[columns + 1], values[2], values[columns + 2], size)
