"""Tells a depth image from a photograph in 16-bit grey. The network would make up a room for either."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Each lies between what depth images and grey photographs of the same rooms gave, from five cameras.
_MOST_HOLES, _MOST_SLOPES, _LEAST_TEXTURE = 0.5, 0.35, 0.02


def looks_like_depth(path: Path, levels: NDArray[np.generic]) -> bool:
    if path.parent.name.lower() == "depth" or re.search("(?<![a-z])(depth|disp)", path.stem.lower()):
        return True
    coarse, fine = (_thinned(levels, side) for side in (40, 160))
    if min(coarse.shape) < 3 or not coarse.any():
        return False
    return _is_sparse(fine) or _share_of_slopes(coarse) > _MOST_SLOPES or _is_smooth(fine)


def _thinned(levels: NDArray[np.generic], side: int) -> NDArray[np.float32]:
    step = max(1, max(levels.shape) // side)
    return levels[::step, ::step].astype(np.float32)


def _is_sparse(levels: NDArray[np.float32]) -> bool:
    """As a lidar's is. A night's black fades into the rest, and holes do not."""
    readings = levels[levels > 0]
    return bool(0 < len(readings) < _MOST_HOLES * levels.size and np.percentile(readings, 10) > 0.05 * readings.max())


def _share_of_slopes(levels: NDArray[np.float32]) -> float:
    """Of the places where the level changes, those where it goes on changing at that rate, as along a wall."""
    steady = changing = 0
    for rows in (levels, levels.T):
        before, here, after = rows[:-2], rows[1:-1], rows[2:]
        changes = (before * here * after > 0) & (np.abs(here - before) + np.abs(after - here) > 0.01 * here)
        steady += int((changes & (np.abs(after - 2 * here + before) < 0.2 * np.abs(after - before))).sum())
        changing += int(changes.sum())
    return steady / max(changing, 1)


def _is_smooth(levels: NDArray[np.float32]) -> bool:
    """With a sensor's noise, unlike a drawing, but with no texture. Depth in millimetres needs over ten bits."""
    bends = np.concatenate([np.abs(np.diff(levels, 2, axis)).ravel() for axis in (0, 1)])
    (usual, large), (low, high) = np.percentile(bends, (50, 75)), np.percentile(levels, (2, 98))
    return bool(high >= 2**10 and usual > 0 and large < _LEAST_TEXTURE * (high - low))
