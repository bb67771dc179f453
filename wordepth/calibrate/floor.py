"""Finds the floor in measured depth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.mount import Mount

_CELLS, _TRIALS = 64, 300
_LEAST_SHARE, _MOST_BELOW = 0.04, 0.01
# Depth cameras err more with distance: metres, and metres for each metre.
_TOLERANCE = 0.012, 0.008
# The cosines of the most that the camera may be tilted, and that a point's surface may be turned from the floor.
_LEAST_UPRIGHT, _LEAST_PARALLEL = 0.45, 0.93
_LEAST_OF_USUAL = 0.76


def fit_floor(depth: NDArray[np.float32], intrinsics: Intrinsics) -> Mount | None:
    """The largest plane that faces up and has nothing below it, for a camera that is roughly upright.

    `depth` is metres, with 0 or NaN for no reading. A table that hides the whole floor is taken for it.
    """
    step = max(1, max(depth.shape) // _CELLS)
    rows, columns = np.mgrid[step // 2 : depth.shape[0] : step, step // 2 : depth.shape[1] : step]
    x, y = (columns - intrinsics.cx) / intrinsics.fx, (rows - intrinsics.cy) / intrinsics.fy
    metres = np.where(depth[rows, columns] > 0, depth[rows, columns], np.nan)
    grid = np.dstack([x, y, np.ones_like(x)]) * metres[..., None]
    normals = np.cross(grid[2:, 1:-1] - grid[:-2, 1:-1], grid[1:-1, 2:] - grid[1:-1, :-2]).reshape(-1, 3)
    points = grid[1:-1, 1:-1].reshape(-1, 3)
    known = np.isfinite(normals + points).all(1)
    points, normals = points[known], normals[known] / np.linalg.norm(normals[known], axis=1, keepdims=True)
    facing_up = np.flatnonzero(-normals[:, 1] > _LEAST_UPRIGHT)
    if len(facing_up) < max(3, _LEAST_SHARE * len(points)):
        return None

    tolerance = _TOLERANCE[0] + _TOLERANCE[1] * points[:, 2]
    seeds = np.random.default_rng(0).choice(facing_up, _TRIALS)
    ups, heights = normals[seeds], -(normals[seeds] * points[seeds]).sum(1)
    for slack in (3, 1.5, 1):
        inliers = (np.abs(ups @ points.T + heights[:, None]) < slack * tolerance) & (ups @ normals.T > _LEAST_PARALLEL)
        ups, heights = _planes(points, inliers)
    below = (ups @ points.T + heights[:, None] < -4 * tolerance).mean(1)
    shares = inliers.mean(1) * ((below < _MOST_BELOW) & (-ups[:, 1] > _LEAST_UPRIGHT) & (heights > 0.02))
    best = shares.argmax()
    return Mount(float(heights[best]), tuple(ups[best].tolist())) if shares[best] >= _LEAST_SHARE else None


def _planes(points: NDArray[np.float64], members: NDArray[np.bool_]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The normal towards the camera, and the distance, of the plane through each row of members."""
    weights = members / members.sum(1, keepdims=True).clip(1)
    centres = weights @ points
    moments = (weights @ (points[:, :, None] * points[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    normals = np.linalg.eigh(moments - centres[:, :, None] * centres[:, None])[1][..., 0]
    offsets = -(normals * centres).sum(1)
    return normals * np.where(offsets < 0, -1, 1)[:, None], np.abs(offsets)


def with_mounts(samples: Sequence[Sample]) -> list[Sample]:
    """Gives a mount to each frame that has none and shows the floor. The frames come from one kind of rig."""
    found = {
        sample: fit_floor(sample.load()[1], sample.intrinsics)
        for sample in tqdm(samples, "Finding floors", delay=1, leave=False)
        if sample.intrinsics and not sample.mount
    }
    if heights := [mount.height for mount in found.values() if mount]:
        # Where a bed or a table hides the floor, the camera seems much lower than it usually is.
        lowest = _LEAST_OF_USUAL * np.quantile(heights, 0.7)
        found = {sample: mount for sample, mount in found.items() if mount and mount.height > lowest}
    return [replace(sample, mount=sample.mount or found.get(sample)) for sample in samples]
