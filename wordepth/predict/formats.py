"""The names of the files that `wordepth predict` writes."""

from collections.abc import Collection

SUFFIXES = {
    "png": ".png",
    "npy": ".npy",
    "error": ".error.npy",
    "ply": ".ply",
    "color": ".color.png",
    "mp4": ".depth.mp4",
}
STAMPS_FILE = "frames.csv"


def has_frame_files(kinds: Collection[str]) -> bool:
    return any(kind != "mp4" for kind in kinds)
