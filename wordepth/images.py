"""Reads image files into frames."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from wordepth_runtime.errors import WordepthError, explained

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def images_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    """Leaves out hidden files, such as the `._` twins that macOS writes."""
    with explained(f"cannot list {folder}", OSError):
        paths = sorted(folder.rglob("*") if recursive else folder.iterdir())
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "." and path.is_file()]


def read_image(path: Path) -> Image.Image:
    """The picture in 8-bit RGB, turned the way its EXIF says."""
    with explained(f"cannot read the image {path}", *UNREADABLE), Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise WordepthError(f"{path} holds floating-point values; save it with 8 or 16 bits a channel")
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255.
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
        return image.convert("RGB")


def image_size(path: Path) -> tuple[int, int]:
    """The stored width and height, from the header alone."""
    with explained(f"cannot read the image {path}", *UNREADABLE), Image.open(path) as image:
        return image.size


def is_depth_image(path: Path) -> bool:
    """Whether it has one channel of more than 8 bits. An unreadable file is left for `read_image` to name."""
    with suppress(*UNREADABLE), Image.open(path) as image:
        return image.mode.startswith(("I", "F"))
    return False
