"""A range sensor's points, as the decoder takes them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError, explained

MAX_POINTS = 256
_CANDIDATES = 4096
# 2**32 divided by the golden ratio. Even steps would keep one column of a depth image, or one ring of a lidar.
_GOLDEN_STEP = 2654435769
_CELLS_A_SIDE = (256, 128, 64, 32, 24, 16)


def usable_points(
    points: ArrayLike | None, intrinsics: Intrinsics, width: int, height: int, distortion: Distortion | None = None
) -> NDArray[np.float32]:
    """[P, 3]: the points in view, thinned evenly to `MAX_POINTS`. One row of zeros stands for none.

    The decoder knows only a pinhole, so each point is moved sideways to where a distorted frame shows it.
    """
    xyz = _checked(points)
    with np.errstate(all="ignore"):
        if distortion:
            x, y, z = xyz.T.astype(np.float64)
            x, y = distortion.apply(x / z, y / z)
            xyz = np.stack([x * z, y * z, z], 1).astype(np.float32)
        across, down = _place(xyz, intrinsics, width, height)
        depth = xyz[:, 2]
        seen = np.flatnonzero((depth > 0) & (depth < np.inf) & (across >= 0) & (across < 1) & (down >= 0) & (down < 1))
    if not len(seen):
        return np.zeros((1, 3), np.float32)
    if len(seen) <= MAX_POINTS:
        return xyz[seen]
    shares = np.arange(_CANDIDATES, dtype=np.int64) * _GOLDEN_STEP % 2**32
    candidates = xyz[seen[shares * len(seen) >> 32]]
    places = np.stack(_place(candidates.astype(np.float64), intrinsics, width, height))
    for side in _CELLS_A_SIDE:
        columns, rows = (places * side).astype(np.int64).clip(0, side - 1)
        # Not each cell's nearest, which is its noisiest or a false one. The decoder discounts hidden points.
        first = np.unique(rows * side + columns, return_index=True)[1]
        if len(first) <= MAX_POINTS:
            break
    return candidates[first]


def _checked(points: ArrayLike | None) -> NDArray[np.float32]:
    with explained("points are an N by 3 array of metres", TypeError, ValueError):
        xyz = np.asarray(() if points is None else points)
    if xyz.shape == (0,):
        return np.zeros((0, 3), np.float32)
    if xyz.ndim != 2 or xyz.shape[1] != 3 or xyz.dtype.kind not in "fiu":
        raise WordepthError(f"points are an N by 3 array of metres, not {xyz.dtype} with the shape {xyz.shape}")
    with np.errstate(over="ignore"):
        return xyz.astype(np.float32, copy=False)


def _place(xyz: NDArray[np.floating], lens: Intrinsics, width: int, height: int) -> tuple[NDArray[np.floating], ...]:
    """Each point's place across and down the frame, from 0 to 1."""
    x, y, z = xyz.T
    return (x / z * lens.fx + (lens.cx + 0.5)) / width, (y / z * lens.fy + (lens.cy + 0.5)) / height
