"""Metres from a photograph, and what each thing that a robot knows adds: `python examples/demo.py BUNDLE PICTURE`."""

import statistics
import sys
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from PIL import Image

from wordepth.media.pictures import depth_picture, limits_of, sheet
from wordepth_runtime import DepthEstimator, Intrinsics, Mount, point_cloud
from wordepth_runtime.files import atomic_path

CAPTION = "A red motorcycle parked in a garage."
# The photograph is the left half of a stereo pair from the Middlebury 2014 data set, with its published calibration.
CAMERA = Intrinsics(fx=994.978, fy=994.978, cx=311.193, cy=254.877)
BASELINE_METRES, DISPARITY_OFFSET = 0.193001, 31.086
# From a plane through the floor that the pair measured.
MOUNT = Mount.from_angles(height=1.07, pitch=14.8, roll=-0.6)
RANGES = 150


def main(bundle: str, picture: Path) -> None:
    frame, _, disparity = skimage.data.stereo_motorcycle()
    stereo = np.where(np.isfinite(disparity), BASELINE_METRES * CAMERA.fx / (disparity + DISPARITY_OFFSET), np.nan)
    ranges = np.random.default_rng(0).choice(point_cloud(stereo, CAMERA).points, RANGES)
    with DepthEstimator(bundle) as estimator:
        steps: dict[str, dict[str, Any]] = {"its lens": {"intrinsics": CAMERA}}
        if estimator.manifest.robot:
            steps["and its height and tilt"] = {"mount": MOUNT}
        steps[f"and {RANGES} ranges from the pair"] = {"points": ranges}

        print(f'\n"{CAPTION}"\n{"the camera knows":32}mean error against the stereo pair')
        known: dict[str, Any] = {}
        for name, more in steps.items():
            known |= more
            depth = estimator.measure(frame, CAPTION, **known).depth
            print(f"  {name:30}{np.nanmean(np.abs(depth / stereo - 1)):5.1%}")
        runs = timeit.repeat(lambda: estimator.predict(frame, CAPTION, intrinsics=CAMERA), number=1, repeat=30)

    seconds, precision = statistics.median(runs), estimator.precision.upper()
    print(f"\n{1000 * seconds:.1f} ms a frame, {1 / seconds:.0f} frames a second ({precision} on {estimator.backend}).")
    title = f"depth, given {RANGES} measured ranges"
    panels = [(CAPTION, Image.fromarray(frame)), (title, depth_picture(depth, limits_of(depth)))]
    with atomic_path(picture) as scratch:
        sheet(panels, columns=2).save(scratch, "JPEG", quality=88)
    print(f"The picture is {picture}.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
