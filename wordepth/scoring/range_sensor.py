"""Points as an imperfect range sensor would give them, drawn from measured depth."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.distortion import pixel_rays

# So many at random pixels, or one row as from a 2-D lidar.
Pattern = int | Literal["row"]

_NOISE, _FALSE_SHARE, _FALSE_FACTOR = 0.02, 0.1, 3
_POINTS_A_ROW = 128


def simulated_points(
    truth: NDArray[np.float32], lens: Intrinsics, pattern: Pattern, random: np.random.Generator
) -> NDArray[np.float32]:
    """`truth` is NaN where unknown. The row is the one nearest to the middle that has a reading."""
    rows, columns = np.nonzero(np.isfinite(truth))
    if not len(rows):
        return np.empty((0, 3), np.float32)
    if pattern == "row":
        row = np.flatnonzero(rows == rows[np.abs(rows - len(truth) // 2).argmin()])
        chosen = row[np.linspace(0, len(row) - 1, min(len(row), _POINTS_A_ROW)).astype(int)]
    else:
        chosen = random.choice(len(rows), min(pattern, len(rows)), replace=False)
    rows, columns, count = rows[chosen], columns[chosen], len(chosen)
    metres = truth[rows, columns] * random.normal(1, _NOISE, count)
    metres *= np.where(random.random(count) < _FALSE_SHARE, _FALSE_FACTOR ** random.uniform(-1, 1, count), 1)
    rays = pixel_rays(columns.astype(np.float64), rows.astype(np.float64), lens, None)
    return (rays * metres[:, None]).astype(np.float32)
