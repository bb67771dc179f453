"""Whether the metres hold when the camera changes, and from one frame of a video to the next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth.media.images import images_in, read_image
from wordepth.scoring.evaluate import Measure
from wordepth_runtime import Intrinsics, WordepthError

Box = tuple[int, int, int, int]


def _views(width: int, height: int) -> Iterator[tuple[str, Box, float]]:
    """Each view's name, its box in the frame, and the factor by which it is then resized."""

    def centred(across: float, down: float) -> Box:
        left, top = round((width - across) / 2), round((height - down) / 2)
        return left, top, width - left, height - top

    yield "half the resolution", centred(width, height), 0.5
    yield "three times the resolution", centred(width, height), 3
    yield "16:9 crop, three quarters of the width", centred(0.75 * width, min(height, 0.75 * width * 9 / 16)), 1
    yield "portrait crop, 3:4", centred(min(width, 0.75 * height), height), 1


def scale_changes(measure: Measure, samples: Sequence[Sample]) -> dict[str, float]:
    """By what share each view's depth differs from the whole frame's on the same pixels, averaged over frames."""
    changes = defaultdict(list)
    for sample in tqdm(samples, "Changing the camera", leave=False):
        if not (lens := sample.intrinsics):
            raise WordepthError(f"{sample.name} has no focal length")
        image = sample.load()[0]
        whole = _depth(measure, image, lens)
        for name, (left, top, right, bottom), factor in _views(*image.size):
            crop = right - left, bottom - top
            size = round(crop[0] * factor), round(crop[1] * factor)
            view = image.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))
            cropped = Intrinsics(lens.fx, lens.fy, lens.cx - left, lens.cy - top, crop)
            depth = _depth(measure, view, cropped.scaled(size[0] / crop[0], size[1] / crop[1]))
            depth = np.asarray(Image.fromarray(depth).resize(crop, Image.Resampling.NEAREST))
            changes[name].append(np.nanmean(np.log(depth / whole[top:bottom, left:right])))
    return {name: float(np.expm1(np.nanmean(values))) for name, values in changes.items()}


def flicker(measure: Measure, folder: Path) -> dict[str, float]:
    """The change of scale between consecutive frames: the median of their pixels' ratios. Real motion counts too."""
    frames = images_in(folder)
    if len(frames) < 2:
        raise WordepthError(f"{folder} holds fewer than two frames")
    depths = (_depth(measure, read_image(frame), None) for frame in frames)
    steps = np.abs([np.nanmedian(later / earlier) - 1 for earlier, later in pairwise(depths)])
    return {"mean": float(steps.mean()), "p95": float(np.percentile(steps, 95)), "largest": float(steps.max())}


def _depth(measure: Measure, image: Image.Image, lens: Intrinsics | None) -> NDArray[np.float32]:
    """From the picture alone: with the generic caption and no mount."""
    return measure(np.asarray(image), None, intrinsics=lens, ignore_doubt=True).depth
