"""The names of the files that `wordepth predict` writes."""

SUFFIXES = {
    "png": ".png",
    "npy": ".npy",
    "error": ".error.npy",
    "ply": ".ply",
    "color": ".color.png",
    "mp4": ".depth.mp4",
}
STAMPS_FILE = "frames.csv"
