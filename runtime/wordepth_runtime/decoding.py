"""Pictures in forms that the network does not take, as 8-bit ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import Pixels, check_frame_size

UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def decoded_rgb(image: Image.Image, *, upright: bool) -> Image.Image:
    """`upright` turns it the way its EXIF says."""
    check_frame_size(*image.size)
    if image.mode == "F":
        raise WordepthError("it holds floating-point values; save it with 8 or 16 bits a channel")
    if upright:
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255.
        grey = Image.fromarray(eight_bit(np.asarray(image)))
        grey.info = image.info
        image = grey
    image.info.pop("transparency", None)
    return image.convert("RGB")


def eight_bit(levels: NDArray[Any]) -> Pixels:
    """Sensors put 10, 12 or 14 bits into 16 and do not say so. The fewest that hold the brightest pixel are taken."""
    bits = int(levels.max()).bit_length()
    return (levels.clip(0, None) >> max(0, bits + bits % 2 - 8)).astype(np.uint8)


def demosaiced(mosaic: Pixels, pattern: str) -> Pixels:
    """RGB from a Bayer mosaic. `pattern` has the colours of its top left four pixels, as in "rggb"."""
    import av  # Slow to import, and few cameras need it.

    height, width = mosaic.shape
    if min(width, height) < 4:
        raise WordepthError(f"a Bayer frame cannot be as small as {width}x{height}")
    # FFmpeg works on whole cells of two by two pixels, and its threads would leave seams between their slices.
    even = np.pad(mosaic, ((0, height % 2), (0, width % 2)), "reflect")
    cells = av.VideoFrame.from_ndarray(even, f"bayer_{pattern}8")
    return np.asarray(cells.to_ndarray(format="rgb24", threads=1), np.uint8)[:height, :width]
