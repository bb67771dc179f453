"""Depth maps and point clouds as files."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from wordepth.media.marks import HEAD_BYTES, NPY_START, PLY_START, SOFTWARE, Source, check_replaceable, source_note
from wordepth.media.pictures import depth_picture
from wordepth_runtime.clouds import PointCloud
from wordepth_runtime.depth_images import to_millimetres
from wordepth_runtime.files import atomic_path

_PLY_PROPERTIES = ("float x", "float y", "float z", "uchar red", "uchar green", "uchar blue")


def write_png(
    path: Path, picture: Image.Image, description: str, compression: int = 1, source: Source | None = None
) -> None:
    check_replaceable(path, source)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", SOFTWARE)
    if source:
        notes.add_text("Comment", f"Result{source_note(path, source)}")
    notes.add_text("Description", description)
    # Depth is smooth: after PNG's filters, looking for more than runs of one byte only costs time.
    strategy = zlib.Z_RLE if picture.mode.startswith("I") else zlib.Z_DEFAULT_STRATEGY
    with atomic_path(path, durable=False) as scratch:
        picture.save(
            scratch, "PNG", pnginfo=notes, compress_level=compression, compress_type=strategy, icc_profile=None
        )


def write_depth(
    path: Path, depth: NDArray[np.float32], kind: str, colour_limits: tuple[float, float], source: Source | None = None
) -> None:
    if kind == "npy":
        write_npy(path, depth, source)
    elif kind == "png":
        write_png(path, Image.fromarray(to_millimetres(depth)), "Depth in millimetres; 0 is no reading", source=source)
    else:
        picture = depth_picture(depth, colour_limits)
        write_png(path, picture, "Depth in colour, with its scale in metres", source=source)


def write_npy(path: Path, values: NDArray[np.float32], source: Source | None = None) -> None:
    check_replaceable(path, source)
    header = NPY_START + f"'fortran_order': False, 'shape': {values.shape}, }}".encode()
    end = (source_note(path, source) or "\n").encode()
    with atomic_path(path, durable=False) as scratch, scratch.open("wb") as file:
        file.writelines([header.ljust(HEAD_BYTES - len(end)), end, np.ascontiguousarray(values, "<f4").data])


def write_ply(path: Path, bands: Iterable[PointCloud], source: Source) -> None:
    """Coloured clouds, one after another, so that the whole is never in memory."""

    def header(count: int) -> bytes:
        # The count is known only at the end, so the comment gives up the room that its digits take.
        comment = f"comment cloud{source_note(path, source)}{' ' * (10 - len(str(count)))}"
        lines = [comment, f"element vertex {count}", *(f"property {name}" for name in _PLY_PROPERTIES), "end_header\n"]
        return (PLY_START + "\n".join(lines)).encode()

    check_replaceable(path, source)
    with atomic_path(path, durable=False) as scratch, scratch.open("wb") as file:
        count = 0
        file.write(header(count))
        for points, colours in bands:
            assert colours is not None
            file.write(np.hstack([points.astype("<f4", copy=False).view(np.uint8), colours]).tobytes())
            count += len(points)
        file.seek(0)
        file.write(header(count))
