"""Depth to the nearest obstacle in each direction, as a 2-D lidar under the camera would report it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.clouds import Map, Veil, cell_size, check_maps, grid_rays
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.mount import Mount

MIN_HEIGHT, MAX_HEIGHT = 0.1, 1.0
_ANGLE_INCREMENT = math.radians(1)
# Whether a direction was seen to be clear is judged within this many metres.
_WATCHED_RANGE = 5.0
# The shares of the space between the two heights, and of the floor that the camera can reach, that it has to show.
_WATCHED_SHARE, _FLOOR_SHARE = 0.8, 0.7
_TINY = 1e-9
_CAMERAS_KEPT = 4


@dataclass(frozen=True, eq=False)
class Scan:
    """As ROS's `LaserScan`: level, centred under the camera, with 0 straight ahead and angles growing to the left."""

    # Metres along the floor. +Inf is clear, and NaN is unknown.
    ranges: NDArray[np.float32]
    angle_min: float
    angle_increment: float

    @property
    def angle_max(self) -> float:
        return self.angle_min + (len(self.ranges) - 1) * self.angle_increment

    @property
    def angles(self) -> NDArray[np.float64]:
        return self.angle_min + np.arange(len(self.ranges)) * self.angle_increment


def level_axes(mount: Mount) -> NDArray[np.float64]:
    """The scan's x (ahead), y (left) and z (up) as rows, in the optical frame."""
    up = np.array(mount.up)
    # A camera that looks straight down has the top of its picture ahead.
    looks = np.array([0, 0, 1] if math.hypot(up[0], up[1]) > 1e-3 else [0, up[2], 0])
    ahead = looks - (looks @ up) * up
    ahead /= np.linalg.norm(ahead)
    return np.stack([ahead, np.cross(up, ahead), up])


def scan(
    depth: Map,
    error: Map | None,
    intrinsics: Intrinsics,
    mount: Mount | None,
    *,
    distortion: Distortion | None = None,
    min_height: float = MIN_HEIGHT,
    max_height: float = MAX_HEIGHT,
) -> Scan:
    """The nearest reading between two heights above the floor, for each degree that the camera looks along."""
    if not isinstance(mount, Mount):
        raise WordepthError("a scan needs the camera's mount; give measure() one")
    if not (isinstance(min_height, Real) and isinstance(max_height, Real) and 0 < min_height < max_height):
        raise WordepthError(f"a scan needs 0 < min_height < max_height, not {min_height!r} and {max_height!r}")
    check_maps(depth, error, intrinsics)
    cell = cell_size(depth)
    rows, columns = (range(min(cell // 2, side - 1), side, cell) for side in depth.shape)
    view = _view(rows, columns, intrinsics, distortion, mount, min_height, max_height)
    metres = depth[rows.start :: cell, columns.start :: cell].ravel()[view.has_ray].astype(np.float64)
    metres[~((metres > 0) & (metres < np.inf))] = np.nan
    distance, height, count = metres * view.run, mount.height + metres * view.rise, len(view.crossed)
    solid = ~Veil(depth, error, intrinsics).at(rows, columns)[view.has_ray]
    obstacle = solid & (height >= min_height) & (height <= max_height)
    ranges = np.full(count, np.inf)
    np.minimum.at(ranges, view.beams[obstacle], distance[obstacle])

    # Each ray shows its stretch between the two heights up to its reading, and none of it without one.
    shown = np.minimum(np.fmax(distance, view.enters), view.leaves) - view.enters
    watched = np.bincount(view.beams, shown, count) > _WATCHED_SHARE * view.crossed
    # The picture's lower corners look along directions in which they show only the nearest floor.
    far_floor = (height < min_height) & (distance >= _FLOOR_SHARE * view.reach)
    floor_seen = np.bincount(view.beams[far_floor], minlength=count) > 0
    ranges[np.isinf(ranges) & ~(watched & floor_seen)] = np.nan
    return Scan(ranges.astype(np.float32), view.first_beam * _ANGLE_INCREMENT, _ANGLE_INCREMENT)


class _View(NamedTuple):
    """What does not depend on the depth, and so serves every frame of a fixed camera."""

    has_ray: NDArray[np.bool_]
    first_beam: int
    # For each ray: its beam, and how far it goes along the floor and up in a metre of depth.
    beams: NDArray[np.int64]
    run: NDArray[np.float64]
    rise: NDArray[np.float64]
    # It runs between the two heights from here to there, and `crossed` sums that for each beam.
    enters: NDArray[np.float64]
    leaves: NDArray[np.float64]
    crossed: NDArray[Any]
    # The farthest floor that the camera could show.
    reach: float


@lru_cache(_CAMERAS_KEPT)
def _view(
    rows: range, columns: range, lens: Intrinsics, distortion: Distortion | None, mount: Mount, *heights: float
) -> _View:
    rays = grid_rays(rows, columns, lens, distortion)
    has_ray = np.isfinite(rays[:, 0])
    ahead, left, rise = level_axes(mount) @ rays.compress(has_ray, 0).T.astype(np.float64)
    beams = np.floor(np.arctan2(left, ahead) / _ANGLE_INCREMENT + 0.5).astype(np.int64)
    first = int(beams.min())
    beams -= first
    run = np.maximum(np.sqrt(ahead * ahead + left * left), _TINY)
    slope = np.where(np.abs(rise) < _TINY, _TINY, rise) / run
    low, high = (((level - mount.height) / slope).clip(0, _WATCHED_RANGE) for level in heights)
    enters, leaves = np.minimum(low, high), np.maximum(low, high)
    reach = min(_WATCHED_RANGE, (mount.height / -slope[slope < 0]).max(initial=0))
    return _View(has_ray, first, beams, run, rise, enters, leaves, np.bincount(beams, leaves - enters), reach)
