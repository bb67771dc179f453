"""Depth files: their names, and their formats."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from wordepth.images import UNREADABLE
from wordepth.pictures import depth_picture
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import atomic_path

SUFFIXES = {"png": ".png", "npy": ".npy", "color": ".color.png"}
_SOFTWARE = "wordepth"
_MAX_MILLIMETRES = np.iinfo(np.uint16).max


def output_paths(inputs: Sequence[Path], folder: Path, suffix: str) -> list[Path]:
    """`<stem><suffix>`. Inputs that share a stem keep their own suffix and folders, so that no two outputs collide."""
    whole = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolve() would rename linked files)
    common = Path(os.path.commonpath([path.parent for path in whole]))
    names = [Path(path.stem + suffix) for path in whole]
    while True:
        uses = Counter(str(name).casefold() for name in names)
        spelt_out = [
            Path(f"{path.relative_to(common)}{suffix}") if uses[str(name).casefold()] > 1 else name
            for path, name in zip(whole, names, strict=True)
        ]
        if spelt_out == names:
            return [folder / name for name in names]
        names = spelt_out


def check_replaceable(path: Path) -> None:
    """A PNG that this toolkit did not write may be a photograph or measured depth, and is never replaced."""
    if path.suffix == ".png" and path.exists() and not is_our_png(path):
        raise WordepthError(f"{path} exists and was not written by wordepth; choose another --out")


def is_our_png(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get("Software") == _SOFTWARE
    except UNREADABLE:
        return False


def write_png(path: Path, picture: Image.Image, description: str, compression: int = 1) -> None:
    check_replaceable(path)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", _SOFTWARE)
    notes.add_text("Description", description)
    with atomic_path(path, durable=False) as scratch:
        picture.save(scratch, "PNG", pnginfo=notes, compress_level=compression)


def write_depth(path: Path, depth: NDArray[np.float32], kind: str, colour_limits: tuple[float, float]) -> None:
    if kind == "npy":
        with atomic_path(path, durable=False) as scratch, scratch.open("wb") as file:
            np.save(file, depth)
    elif kind == "png":
        millimetres = np.rint(depth * 1000)
        millimetres[millimetres > _MAX_MILLIMETRES] = 0
        write_png(path, Image.fromarray(millimetres.astype(np.uint16)), "Depth in millimetres; 0 is beyond 65.535 m")
    else:
        write_png(path, depth_picture(depth, colour_limits), "Depth in colour, with its scale in metres")
