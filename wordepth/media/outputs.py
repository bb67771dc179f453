"""Depth files. Each format carries a mark, so that a file that this toolkit did not write is never replaced."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from wordepth.media.pictures import depth_picture
from wordepth_runtime.clouds import PointCloud
from wordepth_runtime.depth_images import to_millimetres
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import atomic_path

SUFFIXES = {"png": ".png", "npy": ".npy", "ply": ".ply", "color": ".color.png", "mp4": ".depth.mp4"}
VIDEO_COMMENT = "Depth in colour, by wordepth"
STAMPS_HEADER = "wordepth_frame,seconds\n"
_SOFTWARE = "wordepth"
_HEAD_BYTES = 256
# The format has no room for a note, so the mark is a header padded further than NumPy pads one for a 2-D array.
_NPY_START = b"\x93NUMPY\x01\x00" + (_HEAD_BYTES - 10).to_bytes(2, "little") + b"{'descr': '<f4', "
_PLY_START = f"ply\nformat binary_little_endian 1.0\ncomment {_SOFTWARE}: metres; x right, y down, z forward\n"
_TAIL_BYTES = 4096
# Whether a file's first and last bytes have the mark.
_MARKS: dict[str, Callable[[bytes, bytes], bool]] = {
    ".png": lambda head, _: f"tEXtSoftware\0{_SOFTWARE}".encode() in head,
    ".npy": lambda head, _: head.startswith(_NPY_START),
    ".ply": lambda head, _: head.startswith(_PLY_START.encode()),
    ".csv": lambda head, _: head.startswith(STAMPS_HEADER.encode()),
    ".mp4": lambda _, tail: VIDEO_COMMENT.encode() in tail,
}


def is_our_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            return path.suffix in _MARKS and _MARKS[path.suffix](head, file.read())
    except OSError:
        return False


def check_replaceable(path: Path) -> None:
    """Another's file may be a photograph or measured depth. An empty one is what a power cut leaves."""
    if path.exists() and not (path.is_file() and path.stat().st_size == 0) and not is_our_file(path):
        raise WordepthError(f"{path} exists and was not written by wordepth; choose another --out")


def write_png(path: Path, picture: Image.Image, description: str, compression: int = 1) -> None:
    check_replaceable(path)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", _SOFTWARE)
    notes.add_text("Description", description)
    # Depth is smooth: after PNG's filters, looking for more than runs of one byte only costs time.
    strategy = zlib.Z_RLE if picture.mode.startswith("I") else zlib.Z_DEFAULT_STRATEGY
    with atomic_path(path, durable=False) as scratch:
        picture.save(
            scratch, "PNG", pnginfo=notes, compress_level=compression, compress_type=strategy, icc_profile=None
        )


def write_depth(path: Path, depth: NDArray[np.float32], kind: str, colour_limits: tuple[float, float]) -> None:
    if kind == "npy":
        header = _NPY_START + f"'fortran_order': False, 'shape': {depth.shape}, }}".encode()
        _write_array(path, header.ljust(_HEAD_BYTES - 1) + b"\n", depth.astype("<f4", copy=False))
    elif kind == "png":
        write_png(path, Image.fromarray(to_millimetres(depth)), "Depth in millimetres; 0 is no reading")
    else:
        write_png(path, depth_picture(depth, colour_limits), "Depth in colour, with its scale in metres")


def write_ply(path: Path, cloud: PointCloud) -> None:
    properties = ["float x", "float y", "float z"]
    vertices = cloud.points.astype("<f4", copy=False).view(np.uint8)
    if cloud.colours is not None:
        properties += ["uchar red", "uchar green", "uchar blue"]
        vertices = np.hstack([vertices, cloud.colours])
    lines = [f"element vertex {len(vertices)}", *(f"property {name}" for name in properties), "end_header\n"]
    _write_array(path, (_PLY_START + "\n".join(lines)).encode(), vertices)


def _write_array(path: Path, header: bytes, array: NDArray[np.generic]) -> None:
    check_replaceable(path)
    with atomic_path(path, durable=False) as scratch, scratch.open("wb") as file:
        file.writelines([header, array.tobytes()])
