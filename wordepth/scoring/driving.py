"""What a costmap would get wrong, on frames whose floor is known."""

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.clouds import grid_rays
from wordepth_runtime.mount import Mount
from wordepth_runtime.scans import level_axes, scan

# In metres.
_RANGE, _FLOOR_THICKNESS, _OBSTACLE_FROM, _LOW_OBSTACLES = 3.0, 0.03, 0.1, (0.15, 0.4)
_BEAM_TOLERANCE = 0.25


def driving_faults(
    depth: NDArray[np.float32], bound: NDArray[np.float32], truth: NDArray[np.float32], lens: Intrinsics, mount: Mount
) -> dict[str, tuple[int, int]]:
    """For each kind of fault, how many pixels or beams have it, and how many could. `truth` is NaN where unknown."""
    ahead, left, rise = level_axes(mount) @ grid_rays(range(truth.shape[0]), range(truth.shape[1]), lens, None).T
    height, true_height = (mount.height + metres.ravel() * rise for metres in (depth, truth))
    near, stands = truth.ravel() * np.hypot(ahead, left) < _RANGE, height > _OBSTACLE_FROM
    floor = near & (np.abs(true_height) < _FLOOR_THICKNESS)
    low = near & (true_height >= _LOW_OBSTACLES[0]) & (true_height <= _LOW_OBSTACLES[1])

    ranges, true_ranges = scan(depth, bound, lens, mount).ranges, scan(truth, None, lens, mount).ranges
    judged = (np.fmin(ranges, true_ranges) < _RANGE) & ~np.isnan(true_ranges)
    right = np.abs(ranges[judged] / true_ranges[judged] - 1) <= _BEAM_TOLERANCE
    faults = {"floor_raised": stands[floor], "obstacles_lost": ~stands[low], "beams_wrong": ~right}
    return {name: (int(wrong.sum()), wrong.size) for name, wrong in faults.items()}
