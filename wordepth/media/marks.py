"""The marks in each output file, by which neither a user's file nor another input's result is ever replaced."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from wordepth_runtime.errors import WordepthError

SOFTWARE = "wordepth"
VIDEO_COMMENT = f"Depth in colour, by {SOFTWARE}"
STAMPS_START = f"{SOFTWARE}_frame,seconds"
PLY_START = f"ply\nformat binary_little_endian 1.0\ncomment {SOFTWARE}: metres; x right, y down, z forward\n"
HEAD_BYTES = 256
# The format has no room for a note, so the mark is a header padded further than NumPy pads one for a 2-D array.
NPY_START = b"\x93NUMPY\x01\x00" + (HEAD_BYTES - 10).to_bytes(2, "little") + b"{'descr': '<f4', "
_MARKS = {
    ".png": f"tEXtSoftware\0{SOFTWARE}".encode(),
    ".npy": NPY_START,
    ".ply": PLY_START.encode(),
    ".csv": STAMPS_START.encode(),
    ".mp4": VIDEO_COMMENT.encode(),
}
_TAIL_BYTES = 4096
_NOTE = re.compile(rb" of input [0-9a-f]{16}|\t[ \t]{64}\n")


class Source(NamedTuple):
    path: Path
    topic: str = ""


def source_note(output: Path, source: Source | None) -> str:
    """A fingerprint of the way from the output to its input, which holds when both are moved together."""
    if source is None:
        return ""
    way = os.path.relpath(source.path.parent.resolve() / source.path.name, output.parent.resolve())
    digits = hashlib.sha256(os.fsencode(f"{way}\0{source.topic}")).hexdigest()[:16]
    if output.suffix == ".npy":  # In white space, which every reader of its header skips.
        return "\t" + f"{int(digits, 16):064b}".translate(str.maketrans("01", " \t")) + "\n"
    return f" of input {digits}"


def is_our_file(path: Path) -> bool:
    return _marked_part(path) is not None


def check_replaceable(path: Path, source: Source | None = None) -> None:
    """Another's file may be a photograph or measured depth. An empty one is what a power cut leaves."""
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    if (part := _marked_part(path)) is None:
        raise WordepthError(f"{path} exists and was not written by wordepth; choose another --out")
    if source and (note := _NOTE.search(part)) and note[0].decode() != source_note(path, source):
        own = f"{source.topic} in {source.path}" if source.topic else source.path
        raise WordepthError(f"{path} holds the result of another input than {own}; choose another --out, or remove it")


def _marked_part(path: Path) -> bytes | None:
    if path.suffix not in _MARKS or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            if path.suffix == ".mp4":
                file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            part = file.read(_TAIL_BYTES if path.suffix == ".mp4" else HEAD_BYTES)
    except OSError:
        return None
    return part if _MARKS[path.suffix] in part else None
