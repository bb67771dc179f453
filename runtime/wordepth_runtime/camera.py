"""Pinhole cameras, as far as the depth's scale depends on them."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import msgspec

from wordepth_runtime.errors import WordepthError

# Across the frame's long side. A focal length in millimetres, read as pixels, lands above this range.
PLAUSIBLE_FIELD_OF_VIEW = (5.0, 140.0)
# How far from the centre the principal point may lie, in parts of the frame's side. Real cameras reach 0.08 along one
# axis. 720p intrinsics on a 1080p frame are 0.17 off along both, and 640x480 ones on 800x600 are 0.1.
_OFF_CENTRE_ONE_WAY = 0.15
_OFF_CENTRE_BOTH_WAYS = 0.07


def field_of_view(focal: float, long_side: int) -> float:
    return math.degrees(2 * math.atan(long_side / (2 * focal)))


def check_focal(focal: float, width: int, height: int) -> float:
    narrowest, widest = PLAUSIBLE_FIELD_OF_VIEW
    degrees = field_of_view(focal, max(width, height)) if focal > 0 else math.nan
    if not narrowest <= degrees <= widest:
        raise WordepthError(
            f"a focal length of {focal:g} gives a {width}x{height} frame a field of view of {degrees:.0f} degrees, "
            f"outside {narrowest:.0f} to {widest:.0f}; give it in pixels of this frame, not in millimetres"
        )
    return focal


@dataclass(frozen=True, init=False)
class Intrinsics:
    """Focal lengths and principal point, in pixels of the frame as given.

    `size` is that frame's width and height. Only a crop needs it, to tell it from a frame of another resolution.
    """

    fx: float
    fy: float
    cx: float
    cy: float

    def __init__(self, fx: float, fy: float, cx: float, cy: float, size: tuple[int, int] | None = None) -> None:
        vars(self).update(fx=fx, fy=fy, cx=cx, cy=cy)
        if not all(isinstance(value, Real) and math.isfinite(value) for value in (fx, fy, cx, cy)):
            raise WordepthError(f"intrinsics must be finite numbers: {self}")
        if min(fx, fy) <= 0:
            raise WordepthError(f"focal lengths must be above zero (zero means uncalibrated in ROS): {self}")
        if size is not None:
            if not (isinstance(size, tuple | list) and [isinstance(n, Integral) and n > 0 for n in size] == [True] * 2):
                raise WordepthError(f"the intrinsics' size is a width and a height in pixels, not {size!r}")
            vars(self)["size"] = tuple(map(int, size))

    @property
    def size(self) -> tuple[int, int] | None:
        """No field, so that intrinsics compare and unpack as their four numbers."""
        return vars(self).get("size")

    def focal_for(self, width: int, height: int) -> float:
        """One focal length, after checking that these intrinsics can belong to a frame of this size."""
        if (size := self.size) and size != (width, height):
            raise WordepthError(f"the intrinsics are for {size[0]}x{size[1]}, and this frame is {width}x{height}")
        focal = check_focal(math.sqrt(self.fx * self.fy), width, height)
        if not (size or self.is_centred(width, height)):
            raise WordepthError(
                f"{self.misfit(width, height)}; give the intrinsics in pixels of the frame as it is passed, "
                "or state their size if it is a crop"
            )
        return focal

    def is_centred(self, width: int, height: int) -> bool:
        """As nearly as a real camera's are."""
        offset = max(map(abs, self._offsets(width, height)))
        return offset <= _OFF_CENTRE_ONE_WAY and not self.fit_another_resolution(width, height)

    def fit_another_resolution(self, width: int, height: int) -> bool:
        """A resize moves the principal point along the diagonal, and a lens's own offset seldom does."""
        across, down = self._offsets(width, height)
        return across * down > 0 and min(abs(across), abs(down)) > _OFF_CENTRE_BOTH_WAYS

    def misfit(self, width: int, height: int) -> str:
        where = "far from the centre of" if 0 < self.cx < width and 0 < self.cy < height else "outside"
        return (
            f"the principal point ({self.cx:g}, {self.cy:g}) lies {where} the {width}x{height} frame, "
            f"and fits one of about {2 * self.cx + 1:.0f}x{2 * self.cy + 1:.0f}"
        )

    def scaled(self, across: float, down: float) -> "Intrinsics":
        """For the same view after a resize. Whole coordinates are pixels' centres, so the edge lies at -0.5."""
        cx, cy = self.cx * across + (across - 1) / 2, self.cy * down + (down - 1) / 2
        size = self.size and (max(1, round(self.size[0] * across)), max(1, round(self.size[1] * down)))
        return Intrinsics(self.fx * across, self.fy * down, cx, cy, size)

    def _offsets(self, width: int, height: int) -> tuple[float, float]:
        return (self.cx + 0.5) / width - 0.5, (self.cy + 0.5) / height - 0.5


class Camera(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A lens that stands in for unknown intrinsics: its focal length in pixels at one frame size."""

    width: int
    height: int
    focal: float

    def __post_init__(self) -> None:
        if min(self.width, self.height, self.focal) <= 0:
            raise ValueError("a camera's size and focal length are above zero")

    def focal_for(self, width: int, height: int) -> float:
        """Keeps the field of view along the long side, as turning a camera or cropping it to 16:9 does."""
        return self.focal * max(width, height) / max(self.width, self.height)

    def intrinsics_for(self, width: int, height: int) -> Intrinsics:
        focal = self.focal_for(width, height)
        return Intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @property
    def field_of_view(self) -> float:
        return field_of_view(self.focal, max(self.width, self.height))
