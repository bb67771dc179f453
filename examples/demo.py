"""Metres from a photograph and a caption: `python examples/demo.py BUNDLE PICTURE`."""

import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image

from wordepth.media.pictures import depth_picture, limits_of, sheet
from wordepth_runtime import DepthEstimator, Intrinsics
from wordepth_runtime.files import atomic_path

CAPTION = "A red motorcycle parked in a garage."
# The photograph is the left half of a stereo pair from the Middlebury 2014 data set, with its published calibration.
CAMERA = Intrinsics(fx=994.978, fy=994.978, cx=311.193, cy=254.877)
BASELINE_METRES, DISPARITY_OFFSET = 0.193001, 31.086
PLACES = {"rear axle": (203, 320), "front axle": (598, 378), "floor in front": (400, 480), "shelves": (620, 90)}


def point(depth: NDArray[np.float32], place: str) -> NDArray[np.float64]:
    """Where a place lies in the camera's frame, in metres."""
    column, row = PLACES[place]
    z = np.nanmedian(depth[row - 3 : row + 4, column - 3 : column + 4])
    return np.array([(column - CAMERA.cx) / CAMERA.fx, (row - CAMERA.cy) / CAMERA.fy, 1]) * z


def main(bundle: str, picture: Path) -> None:
    frame, _, disparity = skimage.data.stereo_motorcycle()
    with DepthEstimator(bundle) as estimator:
        garage = estimator.encode(CAPTION)
        depth = estimator.predict(frame, garage, intrinsics=CAMERA)
        runs = timeit.repeat(lambda: estimator.predict(frame, garage, intrinsics=CAMERA), number=1, repeat=30)

    stereo = np.where(np.isfinite(disparity), BASELINE_METRES * CAMERA.fx / (disparity + DISPARITY_OFFSET), np.nan)
    print(f'\n"{CAPTION}"\n{"":24}{"WorDepth":>9}{"stereo":>9}')
    for place in PLACES:
        print(f"{'depth of ' + place:24}{point(depth, place)[2]:7.2f} m{point(stereo, place)[2]:7.2f} m")
    ours, theirs = (np.linalg.norm(point(each, "front axle") - point(each, "rear axle")) for each in (depth, stereo))
    print(f"{'between the axles':24}{ours:7.2f} m{theirs:7.2f} m   (a road motorcycle has about 1.4 m)")
    print(f"WorDepth's metres are {np.nanmedian(depth / stereo):.2f} times the stereo pair's; see docs/model-card.md.")

    seconds, precision = statistics.median(runs), estimator.manifest.precision.upper()
    print(f"\n{1000 * seconds:.1f} ms a frame, {1 / seconds:.0f} frames a second ({precision} on {estimator.backend}).")
    panels = [(CAPTION, Image.fromarray(frame)), ("depth", depth_picture(depth, limits_of(depth)))]
    with atomic_path(picture) as scratch:
        sheet(panels, columns=2).save(scratch, "JPEG", quality=88)
    print(f"The picture is {picture}.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
