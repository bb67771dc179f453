"""Pairs measured depth with a bundle's, for `wordepth calibrate`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordepth.calibrate.scale_fit import Measurement
from wordepth.calibrate.tape import Reading, read_tape
from wordepth.data.layouts import DataSource, Split, find_samples
from wordepth.media.images import read_image
from wordepth.media.lenses import exif_calibration
from wordepth.scoring.evaluate import ScoredFrame, evaluate
from wordepth_runtime import DepthEstimator, WordepthError, is_blank, mark_limits
from wordepth_runtime.calibration import Calibration
from wordepth_runtime.camera import Camera
from wordepth_runtime.distortion import pixel_rays

_MIN_FRAMES, _MIN_POINTS = 2, 3
_PIXELS_A_FRAME = 5000
# A taped point's depth is the median of a square that reaches this share of the frame's long side each way.
_PATCH_REACH = 0.004
_SAME_LENS_TOLERANCE = 0.02


class Survey(NamedTuple):
    measurements: list[Measurement]
    camera: Camera


def survey_frames(estimator: DepthEstimator, folder: Path, caption: str | None) -> Survey:
    """Of a data set with both splits it takes the training frames, so that `wordepth eval` stays a fair test."""
    split: Split = "train" if (folder / "train_files.txt").exists() else "test"
    samples = find_samples(DataSource(str(folder)), split, read_captions=caption is None)
    if caption is not None:
        samples = [replace(sample, caption=caption) for sample in samples]
    measurements, cameras, random = [], {}, np.random.default_rng(0)

    def measure(scored: ScoredFrame) -> None:
        sample, (height, width) = scored.sample, scored.depth.shape
        if sample.focal is None:
            raise WordepthError(f"the list gives no focal length for {sample.image}")
        cameras[sample.image] = Camera(width, height, sample.focal)
        usable = np.flatnonzero(scored.counts & np.isfinite(mark_limits(scored.depth, estimator.manifest.depth_range)))
        if len(usable) and not is_blank(scored.frame):
            kept = random.choice(usable, min(len(usable), _PIXELS_A_FRAME), replace=False)
            measurements.append(
                Measurement(str(sample.depth), sample.name, scored.depth.take(kept), scored.truth.take(kept))
            )

    evaluate(
        lambda frame, text, intrinsics: estimator.predict(frame, text, intrinsics=intrinsics),
        samples,
        estimator.manifest.generic_caption,
        on_frame=measure,
    )
    if len(measurements) < _MIN_FRAMES:
        raise WordepthError(
            f"it takes {_MIN_FRAMES} frames with depth readings and something to see to check a fit, "
            f"and {folder} has {len(measurements)}"
        )
    return Survey(measurements, _one_camera(cameras))


def survey_tape(
    estimator: DepthEstimator, table: Path, caption: str | None, given: Calibration | None, *, assume: bool
) -> Survey:
    readings, manifest = read_tape(table), estimator.manifest
    # A repeated line would be both in the fit and in its check.
    distinct = list({reading._replace(place=""): reading for reading in readings}.values())
    if len(distinct) < _MIN_POINTS:
        raise WordepthError(
            f"it takes {_MIN_POINTS} different distances to check a fit, and {table} has {len(distinct)}"
        )
    latent = estimator.encode(manifest.generic_caption if caption is None else caption)
    measurements, cameras = [], {}
    for path in dict.fromkeys(reading.image for reading in distinct):
        image = read_image(path)
        frame, calibration = np.asarray(image), given or exif_calibration(image)
        if calibration is None and not assume:
            raise WordepthError(
                f"the lens of {path} is not known; give --intrinsics or --camera. If you never will know it, "
                "--assume-intrinsics fits a bundle that is right only when it is run without intrinsics"
            )
        if is_blank(frame):
            raise WordepthError(f"there is nothing to see in {path}")
        calibration = calibration or Calibration(manifest.camera.intrinsics_for(*image.size))
        intrinsics = calibration.for_frame(*image.size)
        cameras[path] = Camera(*image.size, intrinsics.focal_for(*image.size))
        depth = mark_limits(estimator.predict(frame, latent, intrinsics=intrinsics), manifest.depth_range)
        measurements += [_at_point(reading, depth, calibration) for reading in distinct if reading.image == path]
    return Survey(measurements, _one_camera(cameras))


def _at_point(reading: Reading, depth: NDArray[np.float32], calibration: Calibration) -> Measurement:
    height, width = depth.shape
    if reading.x >= width or reading.y >= height:
        raise WordepthError(f"{reading.place}: ({reading.x:g}, {reading.y:g}) is outside the {width}x{height} image")
    column, row, reach = int(reading.x), int(reading.y), math.ceil(_PATCH_REACH * max(width, height))
    predicted = np.median(depth[max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1])
    ray = pixel_rays(
        np.array([reading.x]), np.array([reading.y]), calibration.for_frame(width, height), calibration.distortion
    )
    true = reading.metres if reading.along_axis else reading.metres / np.linalg.norm(ray)
    if not math.isfinite(predicted + true):
        raise WordepthError(f"{reading.place}: that point is beyond the model's range or the lens's model; remove it")
    return Measurement(reading.place, str(reading.image), *np.array([[predicted], [true]], np.float32))


def _one_camera(cameras: dict[Path, Camera]) -> Camera:
    (first_path, first), *others = cameras.items()
    for path, camera in others:
        if abs(camera.focal_for(first.width, first.height) / first.focal - 1) > _SAME_LENS_TOLERANCE:
            raise WordepthError(
                f"{first_path} and {path} have different fields of view; calibrate one camera at a time"
            )
    return first
