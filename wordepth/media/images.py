"""Reads image files into frames."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pillow_heif import register_heif_opener

from wordepth.media.depth_lookalikes import looks_like_depth
from wordepth.media.exif import exif_lens, exif_tags
from wordepth_runtime.decoding import UNREADABLE, decoded_rgb
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.frames import check_frame_size
from wordepth_runtime.lens import Lens

register_heif_opener()


def suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


IMAGE_SUFFIXES = suffixes("avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg mpo pgm png pnm ppm qoi tga tif tiff webp")
# Pictures that are not read. Pillow would open some raw files, and give their thumbnail.
UNREAD_SUFFIXES = suffixes("arw cr2 cr3 dng exr hdr jxl nef orf pef pfm psd raf raw rw2 srw")
# The further pictures in these are previews, gain maps and the like.
_FORMATS_WITH_EXTRAS = ("MPO", "HEIF")


def files_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    """Leaves out hidden files, such as the `._` twins that macOS writes. A broken link stays, to be named."""
    with explained(f"cannot list {folder}", OSError):
        paths = sorted(folder.rglob("*") if recursive else folder.iterdir())
        return [path for path in paths if path.name[0] != "." and (path.is_file() or not path.exists())]


def images_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    return [path for path in files_in(folder, recursive=recursive) if path.suffix.lower() in IMAGE_SUFFIXES]


def short_name(path: Path) -> str:
    """The part of a path that may say whether its pictures are rectified."""
    return f"{path.absolute().parent.name}/{path.name}"


def read_image(path: Path) -> Image.Image:
    """The picture in 8-bit RGB, turned the way its EXIF says."""
    with _opened(path) as image:
        return decoded_rgb(image, upright=True)


def read_photograph(path: Path, lens: Lens | None, *, vouched: bool = False) -> tuple[NDArray[np.uint8], Lens | None]:
    """As `read_image`, with `lens` or else that of its EXIF. `vouched` takes 16-bit grey whatever it looks like."""
    with _opened(path) as image:
        if image.format not in _FORMATS_WITH_EXTRAS and getattr(image, "is_animated", False):
            size = image.size
            image.seek(1)
            if image.size == size:
                raise WordepthError("it holds several pictures; save each in a file of its own, or all as a video")
            image.seek(0)
        deep, tags = ";16" in str(getattr(image, "tile", "")), exif_tags(image)  # Reading the tags may drop the tile.
        frame = np.asarray(decoded_rgb(image, upright=True))
        if image.mode.startswith("I") and not vouched and looks_like_depth(path, np.asarray(image)):
            raise WordepthError("it looks like a depth image; if it is a photograph, give --encoding mono16")
        if deep and image.mode.startswith("RGB") and 0 < frame.max() < 16:  # Pillow keeps only the high bytes.
            raise WordepthError("its colours fill only 12 or fewer of their 16 bits; scale them up, or save 8 bits")
        return frame, lens or exif_lens(tags, frame.shape[1], frame.shape[0])


def read_mask(path: Path) -> NDArray[np.bool_]:
    """True where the picture is light."""
    grey = np.asarray(read_image(path)).max(2)
    lightest = int(grey.max())
    light = grey > lightest / 2
    if not 0 < light.mean() < 1 or ((grey > lightest / 4) & (grey < lightest * 3 / 4)).mean() > 0.1:
        raise WordepthError(f"{path} is no mask: that is white on the robot's own body, and black elsewhere")
    return light


def image_size(path: Path) -> tuple[int, int]:
    """The stored width and height, from the header alone."""
    with _opened(path) as image:
        return image.size


def is_depth_image(path: Path) -> bool:
    """Whether it has one channel of more than 8 bits. An unreadable file is left for `read_image` to name."""
    with suppress(WordepthError), _opened(path) as image:
        return image.mode.startswith(("I", "F"))
    return False


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in UNREAD_SUFFIXES:
        raise WordepthError(f"cannot read the image {path}: {path.suffix} files are not read; save it as JPEG or PNG")
    # libheif's errors come as RuntimeError too.
    with explained(f"cannot read the image {path}", *UNREADABLE, RuntimeError), Image.open(path) as image:
        try:
            check_frame_size(*image.size)
            yield image
        except WordepthError as error:
            raise WordepthError(f"cannot use the image {path}: {error}") from None
