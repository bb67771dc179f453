"""Checks a caller's frame, and says how its channels become RGB."""

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.errors import WordepthError

MAX_FRAME_SIDE = 16384
MAX_FRAME_PIXELS = 2**26
MAX_CHANNELS = 4
MAX_BATCH = 32

_RED, _GREEN, _BLUE, _GREY, _NOTHING = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 0, 0)
# What each channel adds to red, green and blue, and then a constant. The sampler's graph applies it.
COLOUR_MATRICES = {
    encoding: np.array([*channels, _NOTHING], np.float32)
    for encoding, channels in {
        "rgb8": (_RED, _GREEN, _BLUE),
        "bgr8": (_BLUE, _GREEN, _RED),
        "rgba8": (_RED, _GREEN, _BLUE, _NOTHING),
        "bgra8": (_BLUE, _GREEN, _RED, _NOTHING),
        "mono8": (_GREY,),
    }.items()
}


def check_frame_size(width: int, height: int) -> None:
    if not (1 <= width <= MAX_FRAME_SIDE and 1 <= height <= MAX_FRAME_SIDE and width * height <= MAX_FRAME_PIXELS):
        raise WordepthError(
            f"a {width}x{height} frame is outside the limits: 1 to {MAX_FRAME_SIDE} pixels a side, "
            f"and {MAX_FRAME_PIXELS // 10**6} megapixels"
        )


def check_batch(frames: int) -> None:
    if not 1 <= frames <= MAX_BATCH:
        raise WordepthError(f"a batch has 1 to {MAX_BATCH} frames, not {frames}")


def checked_frame(frame: NDArray[np.uint8], encoding: str) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """A view of the frame as [H, W, C], and its colour matrix."""
    if not isinstance(encoding, str) or encoding not in COLOUR_MATRICES:
        raise WordepthError(f"the encoding {encoding!r} is not supported; use one of {', '.join(COLOUR_MATRICES)}")
    if not isinstance(frame, np.ndarray):
        raise WordepthError(f"a frame is a NumPy array of uint8, not {type(frame).__name__}")
    if frame.dtype != np.uint8:
        raise WordepthError(f"a frame holds uint8 levels from 0 to 255, not {frame.dtype}")
    colour = COLOUR_MATRICES[encoding]
    pixels = frame[:, :, None] if frame.ndim == 2 else frame
    if pixels.ndim != 3 or pixels.shape[2] != len(colour) - 1:
        raise WordepthError(
            f"a frame with the encoding {encoding} has the shape (height, width, {len(colour) - 1}), not {frame.shape}"
        )
    check_frame_size(pixels.shape[1], pixels.shape[0])
    return pixels, colour
