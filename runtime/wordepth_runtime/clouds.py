"""Depth to points in the camera's optical frame: x right, y down and z forward, in metres."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.depth_images import mark_limits
from wordepth_runtime.distortion import Distortion, pixel_rays
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import Frame, checked_frame

Map = NDArray[np.float32]

_PIXELS_A_BAND = 2**16
# Those of a 4K frame and its scan. With fewer, each frame would work out all its rays again.
_BANDS_KEPT = 132
# Along the long side: about as many as the network resolves.
_CELLS = 200
# A veil recedes this many metres for each metre across, and its bound is this much wider than the frame's median.
_VEIL_SLOPE, _VEIL_ERROR = 4.0, 0.03


class PointCloud(NamedTuple):
    """N by 3 each, in the order of the pixels' rows."""

    points: NDArray[np.float32]
    colours: NDArray[np.uint8] | None


def point_cloud(
    depth: Map,
    intrinsics: Intrinsics,
    depth_range: tuple[float, float] = (0, np.inf),
    *,
    error: Map | None = None,
    distortion: Distortion | None = None,
    frame: Frame | None = None,
    encoding: str = "rgb8",
    stride: int = 1,
) -> PointCloud:
    """A point for each reading inside `depth_range`, with its RGB if `frame` is given.

    With `error`, the veil that hangs between an edge and what lies behind it is left out.
    """
    return joined(
        cloud_bands(
            depth,
            intrinsics,
            depth_range,
            error=error,
            distortion=distortion,
            frame=frame,
            encoding=encoding,
            stride=stride,
        )
    )


def joined(bands: Iterable[PointCloud]) -> PointCloud:
    points, colours = zip(*bands, strict=True)
    return PointCloud(np.concatenate(points), None if colours[0] is None else np.concatenate(colours))


def cloud_bands(
    depth: Map,
    intrinsics: Intrinsics,
    depth_range: tuple[float, float] = (0, np.inf),
    *,
    error: Map | None = None,
    distortion: Distortion | None = None,
    frame: Frame | None = None,
    encoding: str = "rgb8",
    stride: int = 1,
) -> Iterator[PointCloud]:
    """`point_cloud` a few rows at a time, so that memory does not grow with the frame."""
    check_maps(depth, error, intrinsics)
    if not (isinstance(stride, int) and stride >= 1):
        raise WordepthError(f"stride is a whole number from 1 up, not {stride!r}")
    height, width = depth.shape
    pixels, colour = (None, None) if frame is None else checked_frame(frame, encoding)
    if pixels is not None and pixels.shape[:2] != depth.shape:
        raise WordepthError(f"the frame is {pixels.shape[1]}x{pixels.shape[0]}, and its depth is {width}x{height}")
    veil, all_rows, columns = Veil(depth, error, intrinsics), range(0, height, stride), range(0, width, stride)
    rows_a_band = max(1, _PIXELS_A_BAND // len(columns))
    for first in range(0, len(all_rows), rows_a_band):
        rows = all_rows[first : first + rows_a_band]
        band = np.s_[rows.start : rows.stop : stride, ::stride]
        metres = mark_limits(depth[band], depth_range).ravel()
        with np.errstate(invalid="ignore"):  # Infinity on the optical axis.
            x, y = _slopes(rows, columns, intrinsics, distortion) * metres
        kept = np.flatnonzero(np.isfinite(x) & ~veil.at(rows, columns))
        colours = None
        if pixels is not None and colour is not None:
            colours = pixels[band].reshape(len(metres), -1).take(kept, 0)
            if encoding != "rgb8":
                colours = (colours.astype(np.float32) @ colour[:-1] + (colour[-1] + 0.5)).clip(0, 255).astype(np.uint8)
        yield PointCloud(np.stack([axis.take(kept) for axis in (x, y, metres)], 1), colours)


def check_maps(depth: Map, error: Map | None, intrinsics: Intrinsics) -> None:
    if not (isinstance(depth, np.ndarray) and depth.ndim == 2 and depth.dtype.kind == "f" and depth.size):
        raise WordepthError("depth is a float array of metres in host memory, with the shape (height, width)")
    if error is not None and not (isinstance(error, np.ndarray) and error.shape == depth.shape):
        raise WordepthError("error is an array with the shape of the depth")
    if not isinstance(intrinsics, Intrinsics):
        raise WordepthError("intrinsics are given as Intrinsics(fx, fy, cx, cy)")
    intrinsics.focal_for(depth.shape[1], depth.shape[0])


def cell_size(depth: Map) -> int:
    """In pixels."""
    return max(1, max(depth.shape) // _CELLS)


def grid_rays(rows: range, columns: range, intrinsics: Intrinsics, distortion: Distortion | None) -> Map:
    """[rows * columns, 3], with NaN where the lens model has no ray."""
    x, y = _slopes(rows, columns, intrinsics, distortion)
    return np.stack([x, y, np.ones_like(x)], 1)


@lru_cache(_BANDS_KEPT)
def _slopes(rows: range, columns: range, intrinsics: Intrinsics, distortion: Distortion | None) -> Map:
    """x/z and y/z: [2, rows * columns]."""
    across, down = np.meshgrid(*(np.arange(a.start, a.stop, a.step, dtype=np.float64) for a in (columns, rows)))
    return pixel_rays(across.ravel(), down.ravel(), intrinsics, distortion).T[:2].astype(np.float32, "C")


class Veil:
    """The unsure pixels on the steep slope that a soft edge draws from a thing to its background.

    Such a pixel has a nearer cell on one side and a farther one on the other. The crest of a thin obstacle has
    farther ones on both, so it stays, however unsure it is.
    """

    def __init__(self, depth: Map, error: Map | None, intrinsics: Intrinsics) -> None:
        self._depth, self._error, self._cell = depth, error, cell_size(depth)
        self._step = np.float32(1 + _VEIL_SLOPE * self._cell / np.sqrt(intrinsics.fx * intrinsics.fy))
        bounds = np.empty(0) if error is None else error[:: self._cell, :: self._cell].ravel()
        bounds, self._unsure = bounds[np.isfinite(bounds)], None
        if middle := len(bounds) // 2:
            self._unsure = np.partition(bounds, middle)[middle] + np.float32(_VEIL_ERROR)

    def at(self, rows: range, columns: range) -> NDArray[np.bool_]:
        """[rows * columns]"""
        found = np.zeros(len(rows) * len(columns), bool)
        if self._error is None or self._unsure is None:
            return found
        part = np.s_[rows.start : rows.stop : rows.step, columns.start : columns.stop : columns.step]
        unsure = np.flatnonzero(self._error[part] > self._unsure)
        y, x = rows.start + unsure // len(columns) * rows.step, columns.start + unsure % len(columns) * columns.step
        depth, cell, (height, width) = self._depth, self._cell, self._depth.shape
        own = depth[y, x]
        for one, other in (
            (depth[y, np.maximum(x - cell, 0)], depth[y, np.minimum(x + cell, width - 1)]),
            (depth[np.maximum(y - cell, 0), x], depth[np.minimum(y + cell, height - 1), x]),
        ):
            found[unsure] |= (np.minimum(one, other) * self._step < own) & (own * self._step < np.maximum(one, other))
        return found
