"""Pairs measured depth with a bundle's, for `wordepth calibrate`."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from wordepth.calibrate.scale_fit import Pairs
from wordepth.calibrate.tape import Reading, read_tape
from wordepth.data.layouts import DataSource, Split, find_samples
from wordepth.data.samples import Sample
from wordepth.media.images import read_photograph, short_name
from wordepth.scoring.metrics import scored_pixels
from wordepth_runtime import Measurement, WordepthError, is_blank
from wordepth_runtime.camera import Camera
from wordepth_runtime.distortion import pixel_rays
from wordepth_runtime.lens import Geometry, Lens

# An estimator's, with the mount chosen.
Measure = Callable[..., Measurement]

_MIN_FRAMES, _MIN_POINTS = 2, 3
_PIXELS_A_FRAME = 5000
# A taped point's depth is the median of a square that reaches this share of the frame's long side each way.
_PATCH_REACH = 0.004
_SAME_LENS_TOLERANCE = 0.02


class Survey(NamedTuple):
    pairs: list[Pairs]
    camera: Camera
    # Frames, each with the reason.
    left_out: Sequence[str] = ()


def fitting_samples(folder: Path, *, read_captions: bool) -> list[Sample]:
    """Of a data set with both splits it takes the training frames, so that `wordepth eval` stays a fair test."""
    split: Split = "train" if (folder / "train_files.txt").exists() else "test"
    samples = find_samples(DataSource(str(folder)), split, read_captions=read_captions)
    if unknown := [sample.image for sample in samples if sample.intrinsics is None]:
        raise WordepthError(f"the list gives no focal length for {unknown[0]}")
    return samples


def survey_frames(measure: Measure, samples: Sequence[Sample], caption: str | None) -> Survey:
    pairs, cameras, left_out, random = [], {}, [], np.random.default_rng(0)
    for sample in tqdm(samples, desc="Measuring", unit="frame", delay=1, leave=False):
        image, truth = sample.load()
        result = measure(np.asarray(image), sample.caption or caption, intrinsics=sample.intrinsics)
        cameras[sample.image] = Camera(*image.size, result.intrinsics.focal_for(*image.size))
        usable = np.flatnonzero(scored_pixels(truth, sample.protocol) & np.isfinite(result.depth))
        if len(usable) and not is_blank(np.asarray(image)):
            kept = random.choice(usable, min(len(usable), _PIXELS_A_FRAME), replace=False)
            pairs.append(Pairs(str(sample.depth), sample.name, result.depth.take(kept), truth.take(kept)))
        else:
            left_out.append(f"{sample.image}: {result.doubt or 'it has no measured depth in range'}")
    if len(pairs) < _MIN_FRAMES:
        problem = f"it takes {_MIN_FRAMES} usable frames to check a fit, and there are {len(pairs)}"
        raise WordepthError("\n  ".join([problem, *left_out]))
    return Survey(pairs, _one_camera(cameras), left_out)


def survey_tape(
    measure: Measure, table: Path, caption: str | None, given: Lens | None, geometry: Geometry, assumed: Camera | None
) -> Survey:
    # A repeated line would be both in the fit and in its check.
    distinct = {reading._replace(place=""): reading for reading in read_tape(table)}.values()
    if len(distinct) < _MIN_POINTS:
        raise WordepthError(
            f"it takes {_MIN_POINTS} different distances to check a fit, and {table} has {len(distinct)}"
        )
    pictures: dict[Path, list[Reading]] = {}
    for reading in distinct:
        pictures.setdefault(reading.image, []).append(reading)
    pairs, cameras = [], {}
    for path, readings in pictures.items():
        frame, lens = read_photograph(path, given)
        size = frame.shape[1], frame.shape[0]
        if assumed and not lens:
            lens = Lens(assumed.intrinsics_for(*size))
        if not lens:
            raise WordepthError(
                f"the lens of {path} is not known; give --intrinsics or --camera. If you never will know it, "
                "--assume-intrinsics fits a bundle that is right only when it is run without intrinsics"
            )
        lens = lens.for_images(short_name(path), geometry)
        result = measure(frame, caption, intrinsics=lens.for_frame(*size), distortion=lens.distortion)
        if is_blank(frame) or (result.doubt and np.isnan(result.depth).all()):
            raise WordepthError(f"{path} gives no reading: {result.doubt}")
        cameras[path] = Camera(*size, result.intrinsics.focal_for(*size))
        pairs += [_at_point(reading, result) for reading in readings]
    return Survey(pairs, _one_camera(cameras))


def _at_point(reading: Reading, result: Measurement) -> Pairs:
    height, width = result.depth.shape
    if reading.x >= width or reading.y >= height:
        raise WordepthError(f"{reading.place}: ({reading.x:g}, {reading.y:g}) is outside the {width}x{height} image")
    column, row, reach = int(reading.x), int(reading.y), math.ceil(_PATCH_REACH * max(width, height))
    patch = result.depth[max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1]
    ray = pixel_rays(np.array([reading.x]), np.array([reading.y]), result.intrinsics, result.distortion)
    predicted, true = np.median(patch), reading.metres if reading.along_axis else reading.metres / np.linalg.norm(ray)
    if not math.isfinite(predicted + true):
        raise WordepthError(f"{reading.place}: the model or the lens gives no reading at that point; remove it")
    return Pairs(reading.place, str(reading.image), *np.array([[predicted], [true]], np.float32))


def _one_camera(cameras: dict[Path, Camera]) -> Camera:
    (first_path, first), *others = cameras.items()
    for path, camera in others:
        if abs(camera.focal_for(first.width, first.height) / first.focal - 1) > _SAME_LENS_TOLERANCE:
            raise WordepthError(
                f"{first_path} and {path} have different fields of view; calibrate one camera at a time"
            )
    return first
