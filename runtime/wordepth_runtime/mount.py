"""Where a camera is above the floor."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

from wordepth_runtime.errors import WordepthError

# In metres. A height in centimetres or millimetres lands above this range.
PLAUSIBLE_HEIGHT = (0.01, 10.0)
_LENGTH_TOLERANCE = 0.05


@dataclass(frozen=True, init=False)
class Mount:
    """The camera's height in metres, and the unit vector against gravity in its optical frame.

    That frame has x right, y down and z forward, so a level camera's `up` is (0, -1, 0).
    """

    height: float
    up: tuple[float, float, float]

    def __init__(self, height: float, up: Iterable[float]) -> None:
        lowest, highest = PLAUSIBLE_HEIGHT
        if not (_is_finite(height) and lowest <= height <= highest):
            raise WordepthError(f"a mount's height is from {lowest:g} to {highest:g} metres, not {height!r}")
        parts = tuple(up) if isinstance(up, Iterable) else ()
        if len(parts) != 3 or not all(map(_is_finite, parts)):
            raise WordepthError(f"a mount's up is three finite numbers, not {up!r}")
        length = math.hypot(*parts)
        if abs(length - 1) > _LENGTH_TOLERANCE:
            raise WordepthError(
                f"a mount's up is a unit vector, and this one is {length:g} long; for angles, use Mount.from_angles"
            )
        object.__setattr__(self, "height", float(height))
        # Normalising twice could change the last digit, and a stored mount would not equal itself.
        length = 1 if math.isclose(length, 1, rel_tol=1e-12) else length
        object.__setattr__(self, "up", tuple(float(part) / length for part in parts))

    @classmethod
    def from_angles(cls, height: float, pitch: float = 0, roll: float = 0) -> "Mount":
        """In degrees, as in REP 103: a positive pitch looks down, and a positive roll lowers the right side."""
        if not (_is_finite(pitch) and abs(pitch) <= 90):
            raise WordepthError(f"a mount's pitch is from -90 to 90 degrees, not {pitch!r}")
        if not (_is_finite(roll) and abs(roll) <= 360):
            raise WordepthError(f"a mount's roll is from -360 to 360 degrees, not {roll!r}")
        pitch, roll = math.radians(pitch), math.radians(roll)
        return cls(height, (-math.sin(roll) * math.cos(pitch), -math.cos(roll) * math.cos(pitch), -math.sin(pitch)))

    @property
    def pitch(self) -> float:
        x, y, z = self.up
        return math.degrees(math.atan2(-z, math.hypot(x, y)))

    @property
    def roll(self) -> float:
        x, y, _ = self.up
        return math.degrees(math.atan2(-x, -y))


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
