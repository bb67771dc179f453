"""Tells a frame with nothing to see, for which the network would still make up a room."""

import numpy as np

from wordepth_runtime.frames import SUBSAMPLED_ENCODINGS, Frame, Pixels, centres, colour_matrix, frame_planes

# The frame is 8 by 8 cells, and each cell's brightness is the mean of 32 by 32 pixels, which averages noise away.
_CELLS, _SAMPLES = 8, 32
# Left out at each end, so that a time stamp or a leak of light at one corner does not pass for a scene.
_OUTLYING_CELLS = 4
# Between the darkest and the brightest of the other cells, in levels out of 255.
_LEAST_CONTRAST = 1.5


def is_blank(frame: Frame, *, encoding: str = "rgb8") -> bool:
    """Whether the frame is evenly bright all over, apart from noise: a covered lens, or a saturated sensor."""
    return pixels_are_blank(frame_planes(frame, encoding)[0], encoding)


def pixels_are_blank(pixels: Pixels, encoding: str) -> bool:
    """The same for a frame's [H, W, C] bytes."""
    pixels = pixels[:, :, :1] if encoding in SUBSAMPLED_ENCODINGS else pixels
    height, width, channels = pixels.shape
    rows, columns = (centres(_CELLS * _SAMPLES, side) for side in (height, width))
    samples = pixels[rows].take(columns, axis=1).reshape(_CELLS, _SAMPLES, _CELLS, _SAMPLES, channels)
    sums = samples.sum(1, dtype=np.int32).sum(2)
    weights = colour_matrix(encoding)[:channels].astype(np.float64).sum(1) / 3
    cells = np.sort((sums * weights).sum(2), axis=None) / _SAMPLES**2
    return bool(cells[-1 - _OUTLYING_CELLS] - cells[_OUTLYING_CELLS] < _LEAST_CONTRAST)
