"""Metres from a photograph and a caption, set against measured depth: `python examples/demo.py BUNDLE PICTURE`."""

import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
import skimage.data

from wordepth.pictures import comparison
from wordepth_runtime import DepthEstimator, Intrinsics
from wordepth_runtime.files import atomic_path

CAPTION = "A red motorcycle parked in a garage."
# The photograph is the left half of a calibrated stereo pair, from the Middlebury 2014 data set.
CAMERA = Intrinsics(fx=994.978, fy=994.978, cx=311.193, cy=254.877)
BASELINE_METRES, DISPARITY_OFFSET = 0.193001, 31.086
PLACES = {"engine": (400, 310), "rear wheel": (180, 350), "floor in front": (400, 480), "shelves": (620, 90)}


def main(bundle: str, picture: Path) -> None:
    frame, _, disparity = skimage.data.stereo_motorcycle()
    truth = np.nan_to_num(BASELINE_METRES * CAMERA.fx / (disparity + DISPARITY_OFFSET)).astype(np.float32)

    with DepthEstimator(bundle) as estimator:
        garage = estimator.encode(CAPTION)
        depth = estimator.predict(frame, garage, intrinsics=CAMERA)
        runs = timeit.repeat(lambda: estimator.predict(frame, garage, intrinsics=CAMERA), number=1, repeat=30)

    print(f'\n"{CAPTION}"\n{"":16}{"predicted":>10}{"measured":>10}')
    measured = truth > 0
    for place, (column, row) in PLACES.items():
        patch = np.s_[row - 5 : row + 6, column - 5 : column + 6]
        print(f"{place:16}{np.median(depth[patch]):8.2f} m{np.median(truth[patch][measured[patch]]):8.2f} m")
    error = np.mean(np.abs(depth - truth)[measured] / truth[measured])
    print(f"Mean error over the frame: {error:.1%}, with no scale alignment.")
    seconds, precision = statistics.median(runs), estimator.manifest.precision.upper()
    print(f"{1000 * seconds:.1f} ms a frame, {1 / seconds:.0f} frames a second ({precision} on {estimator.backend}).")
    with atomic_path(picture) as scratch:
        comparison(frame, depth, truth, measured, CAPTION).save(scratch, "JPEG", quality=88)
    print(f"The picture is {picture}.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
