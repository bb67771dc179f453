"""The reasons for which the host takes a reading away: a doubt of the whole frame, a mask, or a limit of the range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import centres

BLANK = "the frame is blank"
# In the order of the sampler's `doubt`, which is also their precedence.
DOUBTS = ("the lens is covered", "the frame is turned", "the scene is outdoors")


def doubt_of(scores: NDArray[np.float32]) -> str | None:
    return next((reason for reason, score in zip(DOUBTS, scores, strict=True) if score > 0), None)


def fitted_mask(mask: Any, frame_shape: tuple[int, ...], depth_shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A mask of the frame's pixels, at the depth's size."""
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == frame_shape):
        given = f"{mask.dtype} of shape {mask.shape}" if isinstance(mask, np.ndarray) else type(mask).__name__
        raise WordepthError(f"a mask is a bool array of the frame's shape {frame_shape}, not {given}")
    if frame_shape == depth_shape:
        return mask
    rows, columns = (centres(*sides) for sides in zip(depth_shape, frame_shape, strict=True))
    return mask[rows].take(columns, axis=1)


def at_limits(depth: NDArray[np.float32], depth_range: tuple[float, float]) -> NDArray[np.bool_]:
    """Where a graph has clamped the depth, which then only means "this far or beyond"."""
    near, far = np.array(depth_range, np.float32)
    return (depth <= near) | (depth >= far)
