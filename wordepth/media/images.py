"""Reads image files into frames."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from wordepth_runtime.decoding import UNREADABLE, decoded_rgb
from wordepth_runtime.errors import WordepthError, explained

IMAGE_SUFFIXES = frozenset({".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"})


def images_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    """Leaves out hidden files, such as the `._` twins that macOS writes."""
    with explained(f"cannot list {folder}", OSError):
        paths = sorted(folder.rglob("*") if recursive else folder.iterdir())
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "." and path.is_file()]


def read_image(path: Path) -> Image.Image:
    """The picture in 8-bit RGB, turned the way its EXIF says."""
    with explained(f"cannot read the image {path}", *UNREADABLE), Image.open(path) as image:
        try:
            return decoded_rgb(image, upright=True)
        except WordepthError as error:
            raise WordepthError(f"cannot use the image {path}: {error}") from None


def image_size(path: Path) -> tuple[int, int]:
    """The stored width and height, from the header alone."""
    with explained(f"cannot read the image {path}", *UNREADABLE), Image.open(path) as image:
        return image.size


def is_depth_image(path: Path) -> bool:
    """Whether it has one channel of more than 8 bits. An unreadable file is left for `read_image` to name."""
    with suppress(*UNREADABLE), Image.open(path) as image:
        return image.mode.startswith(("I", "F"))
    return False
