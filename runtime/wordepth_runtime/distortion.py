"""Lens distortion, and the ray that each pixel of a distorted frame looks along."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError

Coordinates = NDArray[np.float64]

# ROS's names, then those that Kalibr, COLMAP, ORB-SLAM and RealSense have for the same models. librealsense projects
# its "inverse" model forwards, as it does the other two.
BROWN_MODELS = (
    *("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "opencv", "fullopencv"),
    *("brownconrady", "modifiedbrownconrady", "inversebrownconrady"),
)
FISHEYE_MODELS = (
    *("equidistant", "equi", "fisheye", "opencvfisheye"),
    *("kannalabrandt", "kannalabrandt4", "kannalabrandt8", "kb4"),
)
# From the optical axis. Beyond these, a depth along the axis says next to nothing of where a point is.
_ANGLES = np.linspace(0, math.radians(85), 8192)
_RADII = np.tan(_ANGLES)
_TANGENTIAL_STEPS = 6


@dataclass(frozen=True, init=False)
class Distortion:
    """`distortion_model` and `d` of a ROS `CameraInfo`. The coefficients are in OpenCV's order."""

    model: str
    coefficients: tuple[float, ...]

    def __init__(self, model: str, coefficients: Iterable[float]) -> None:
        object.__setattr__(self, "model", model)
        object.__setattr__(self, "coefficients", tuple(map(float, coefficients)))

    def apply(self, x: Coordinates, y: Coordinates) -> tuple[Coordinates, Coordinates]:
        """True coordinates on the plane z = 1 to distorted ones. NaN where the model no longer holds."""
        if not (table := self._table()):
            return x, y
        radii, bent, p1, p2 = table
        (u, v), (across, down) = _radial(x, y, radii, bent), _tangential(x, y, p1, p2)
        return u + across, v + down

    def undo(self, x: Coordinates, y: Coordinates) -> tuple[Coordinates, Coordinates]:
        """Distorted coordinates on the plane z = 1 to true ones. NaN where no ray lands."""
        if not (table := self._table()):
            return x, y
        radii, bent, p1, p2 = table
        u, v = _radial(x, y, bent, radii)
        for _ in range(_TANGENTIAL_STEPS if p1 or p2 else 0):
            across, down = _tangential(u, v, p1, p2)
            u, v = _radial(x - across, y - down, bent, radii)
        return u, v

    def _table(self) -> tuple[Coordinates, Coordinates, float, float] | None:
        """True radii, distorted ones, p1 and p2. A table, since iterating diverges for a wide lens."""
        model = plain_name(self.model)
        if model not in FISHEYE_MODELS and not any(self.coefficients):
            return None
        if model not in (*BROWN_MODELS, *FISHEYE_MODELS):
            raise WordepthError(
                f"the distortion model {self.model!r} is not supported; use plumb_bob, rational_polynomial or "
                "equidistant, or rectified frames"
            )
        most = 4 if model in FISHEYE_MODELS else 8
        if any(self.coefficients[most:]) or not np.isfinite(self.coefficients).all():
            raise WordepthError(f"{self.model} takes up to {most} finite coefficients, not {self.coefficients}")
        coefficients = (*self.coefficients, *[0.0] * most)[:most]
        if model in FISHEYE_MODELS:
            bent, p1, p2 = _ANGLES * polyval(_ANGLES**2, (1, *coefficients)), 0.0, 0.0
        else:
            k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
            bent = _RADII * polyval(_RADII**2, (1, k1, k2, k3)) / polyval(_RADII**2, (1, k4, k5, k6))
        # A polynomial holds only until it folds back.
        folds = np.flatnonzero(~(np.diff(bent) > 0))
        end = folds[0] + 1 if len(folds) else len(bent)
        return _RADII[:end], bent[:end], p1, p2


def plain_name(name: str) -> str:
    """Without case or punctuation, and without the prefix that RealSense's tools print before a model."""
    return re.sub(r"^(rs2_)?distortion[._](?=.*(brown|kannala|theta|none))|[^a-z0-9]", "", name.lower())


def pixel_rays(
    columns: Coordinates, rows: Coordinates, intrinsics: Intrinsics, distortion: Distortion | None
) -> Coordinates:
    """[..., 3]: the point that each pixel sees at a depth of one metre."""
    x, y = (columns - intrinsics.cx) / intrinsics.fx, (rows - intrinsics.cy) / intrinsics.fy
    if distortion:
        x, y = distortion.undo(x, y)
    return np.stack([x, y, np.ones_like(x)], -1)


def _radial(x: Coordinates, y: Coordinates, old: Coordinates, new: Coordinates) -> tuple[Coordinates, Coordinates]:
    radius = np.maximum(np.sqrt(x * x + y * y), 1e-12)
    stretch = np.interp(radius, old, new, right=np.nan) / radius
    return x * stretch, y * stretch


def _tangential(x: Coordinates, y: Coordinates, p1: float, p2: float) -> tuple[Coordinates, Coordinates]:
    return 2 * p1 * x * y + p2 * (3 * x**2 + y**2), 2 * p2 * x * y + p1 * (3 * y**2 + x**2)
