"""Checks a caller's frame, lays it out as the sampler's bytes, and says how those become RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.errors import WordepthError

MAX_FRAME_SIDE = 16384
MAX_FRAME_PIXELS = 2**26
MAX_CHANNELS = 4
MAX_BATCH = 32

Frame = NDArray[np.uint8] | NDArray[np.uint16]
Pixels = NDArray[np.uint8]

# Where each 4:2:2 encoding keeps Y in a pixel's two bytes. The other byte is U in even columns and V in odd ones.
_LUMA_BYTE = {"yuyv": 0, "yuv422_yuy2": 0, "uyvy": 1, "yuv422": 1}
# Their pixels share chroma, so they are rearranged on the host. The sampler reads all others as they lie.
SUBSAMPLED_ENCODINGS = (*_LUMA_BYTE, "nv12")

_RED, _GREEN, _BLUE, _GREY, _NOTHING = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 0, 0)
# BT.601 in video range: Y runs from 16 to 235, and U and V centre on 128.
_YUV = np.array([(1.164384, 1.164384, 1.164384), (0, -0.391762, 2.017232), (1.596027, -0.812968, 0)])
_ROWS: dict[str, tuple[Any, ...]] = {
    "rgb8": (_RED, _GREEN, _BLUE, _NOTHING),
    "bgr8": (_BLUE, _GREEN, _RED, _NOTHING),
    "rgba8": (_RED, _GREEN, _BLUE, _NOTHING, _NOTHING),
    "bgra8": (_BLUE, _GREEN, _RED, _NOTHING, _NOTHING),
    "mono8": (_GREY, _NOTHING),
    "mono16": ((1 / 257,) * 3, (256 / 257,) * 3, _NOTHING),  # The low byte comes first.
    **dict.fromkeys(SUBSAMPLED_ENCODINGS, (*_YUV, -np.array([16, 128, 128]) @ _YUV)),
}
# What each channel adds to red, green and blue, and then a constant. The sampler's graph applies it.
COLOUR_MATRICES = {encoding: np.array(rows, np.float32) for encoding, rows in _ROWS.items()}


def check_frame_size(width: int, height: int) -> None:
    if not (1 <= width <= MAX_FRAME_SIDE and 1 <= height <= MAX_FRAME_SIDE and width * height <= MAX_FRAME_PIXELS):
        raise WordepthError(
            f"a {width}x{height} frame is outside the limits: 1 to {MAX_FRAME_SIDE} pixels a side, "
            f"and {MAX_FRAME_PIXELS // 10**6} megapixels"
        )


def check_batch(frames: int) -> None:
    if not 1 <= frames <= MAX_BATCH:
        raise WordepthError(f"a batch has 1 to {MAX_BATCH} frames, not {frames}")


def scaled_side(side: int, other_side: int, new_other_side: int) -> int:
    """The side's length once the other has its new one, rounded in integers so that every back end agrees."""
    return (2 * side * new_other_side + other_side) // (2 * other_side)


def centres(count: int, side: int) -> NDArray[np.intp]:
    """The pixel at the middle of each of `count` equal parts of a side."""
    return (2 * np.arange(count) + 1) * side // (2 * count)


def colour_matrix(encoding: str) -> NDArray[np.float32]:
    if not isinstance(encoding, str) or encoding not in COLOUR_MATRICES:
        raise WordepthError(f"the encoding {encoding!r} is not supported; use one of {', '.join(COLOUR_MATRICES)}")
    return COLOUR_MATRICES[encoding]


def checked_frame(frame: Frame, encoding: str) -> tuple[Pixels, NDArray[np.float32]]:
    """The frame as [H, W, C] bytes, and its colour matrix. A view, unless the bytes have to be rearranged."""
    pixels, chroma = frame_planes(frame, encoding)
    if chroma is not None:
        height, width = pixels.shape[:2]
        yuv = np.empty((height, width, 3), np.uint8)
        yuv[:, :, :1] = pixels
        rows = height // len(chroma)
        for row, column, channel in np.ndindex(rows, 2, 2):
            yuv[row::rows, column::2, 1 + channel] = chroma[:, channel::2]
        pixels = yuv
    return pixels, COLOUR_MATRICES[encoding]


def frame_planes(frame: Frame, encoding: str) -> tuple[Pixels, Pixels | None]:
    """[H, W, C] bytes. For a subsampled encoding these are Y alone, and come with its rows of U, V, U, V..."""
    channels = len(colour_matrix(encoding)) - 1
    if not isinstance(frame, np.ndarray):
        raise WordepthError(f"a frame is a NumPy array of uint8, not {type(frame).__name__}")
    pixels: NDArray[Any] = frame[:, :, None] if frame.ndim == 2 else frame
    if encoding == "mono16":
        if frame.dtype.kind != "u" or frame.itemsize != 2:
            raise WordepthError(f"a mono16 frame holds uint16 levels from 0 to 65535, not {frame.dtype}")
        return np.ascontiguousarray(_shaped(pixels, 1, frame, encoding), "<u2").view(np.uint8), None
    if frame.dtype != np.uint8:
        raise WordepthError(f"a frame with the encoding {encoding} holds uint8 levels from 0 to 255, not {frame.dtype}")
    if encoding == "nv12":
        if pixels.shape[2:] != (1,) or len(pixels) % 3 or pixels.shape[1] % 2:
            raise _wrong_shape(frame, encoding, "(height * 3 / 2, width), with height and width even")
        height = len(pixels) // 3 * 2
        return _shaped(pixels[:height], 1, frame, encoding), pixels[height:, :, 0]
    if encoding in _LUMA_BYTE:
        # A single row is refused: that is how OpenCV hands over a whole buffer whose size it does not know.
        if frame.ndim == 2 and len(frame) > 1 and frame.shape[1] % 2 == 0:
            pixels = frame.reshape(len(frame), frame.shape[1] // 2, 2)
        if pixels.shape[2:] != (2,) or pixels.shape[1] % 2:
            raise _wrong_shape(frame, encoding, "(height, width, 2) or (height, 2 * width), with an even width")
        luma = _LUMA_BYTE[encoding]
        return _shaped(pixels[:, :, luma, None], 1, frame, encoding), pixels[:, :, 1 - luma]
    return _shaped(pixels, channels, frame, encoding), None


def frame_size(frame: Frame, encoding: str) -> tuple[int, int]:
    """The picture's width and height, which the array's shape does not give for every encoding."""
    height, width = frame_planes(frame, encoding)[0].shape[:2]
    return width, height


def to_rgb(frame: Frame, encoding: str) -> Pixels:
    """For colouring a cloud or a picture. The network's input never passes through here."""
    pixels, colour = checked_frame(frame, encoding)
    if encoding == "rgb8":
        return pixels
    return (pixels.astype(np.float32) @ colour[:-1] + (colour[-1] + 0.5)).clip(0, 255).astype(np.uint8)


def frame_from_buffer(
    data: Any, width: int, height: int, encoding: str, row_bytes: int | None = None, *, big_endian: bool = False
) -> Frame:
    """A view of a driver's bytes, whose rows start `row_bytes` apart. NV12's chroma rows follow its luma rows."""
    pixel_bytes = len(colour_matrix(encoding)) - 1
    check_frame_size(width, height)
    rows = height
    if encoding in SUBSAMPLED_ENCODINGS:
        if width % 2 or (encoding == "nv12" and height % 2):
            raise WordepthError(f"a {encoding} frame cannot be {width}x{height}: its pixels come in pairs")
        pixel_bytes, rows = (1, height * 3 // 2) if encoding == "nv12" else (2, height)
    buffer, used = np.frombuffer(data, np.uint8), width * pixel_bytes
    row_bytes = row_bytes or used
    # Too many bytes are refused like too few: they mean that the size or the encoding is not the buffer's.
    if row_bytes < used or not (rows - 1) * row_bytes + used <= len(buffer) <= rows * row_bytes:
        raise WordepthError(
            f"a {width}x{height} {encoding} frame has {rows} rows of at least {used} bytes, "
            f"and this one has {len(buffer)} bytes in rows of {row_bytes}"
        )
    if encoding == "mono16":
        return np.ndarray((rows, width), ">u2" if big_endian else "<u2", buffer, strides=(row_bytes, 2))
    return np.ndarray((rows, width, pixel_bytes), np.uint8, buffer, strides=(row_bytes, pixel_bytes, 1))


def _shaped(pixels: NDArray[Any], channels: int, frame: Frame, encoding: str) -> NDArray[Any]:
    if pixels.shape[2:] != (channels,):
        raise _wrong_shape(frame, encoding, f"(height, width, {channels})")
    check_frame_size(pixels.shape[1], pixels.shape[0])
    return pixels


def _wrong_shape(frame: Frame, encoding: str, shape: str) -> WordepthError:
    return WordepthError(f"a frame with the encoding {encoding} has the shape {shape}, not {frame.shape}")
