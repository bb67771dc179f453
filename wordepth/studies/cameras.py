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
from wordepth.scoring.evaluate import Predict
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


def scale_changes(predict: Predict, samples: Sequence[Sample], caption: str) -> dict[str, float]:
    """By what share each view's depth differs from the whole frame's on the same pixels, averaged over frames."""

    def depth_of(image: Image.Image, focal: float) -> NDArray[np.float32]:
        return predict(np.asarray(image), caption, Intrinsics(focal, focal, image.width / 2, image.height / 2))

    changes = defaultdict(list)
    for sample in tqdm(samples, "Changing the camera", leave=False):
        if sample.focal is None:
            raise WordepthError(f"{sample.name} has no focal length")
        image = sample.load()[0]
        whole = np.log(depth_of(image, sample.focal))
        for name, (left, top, right, bottom), factor in _views(*image.size):
            size = round((right - left) * factor), round((bottom - top) * factor)
            view = image.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))
            changes[name].append(
                np.log(depth_of(view, sample.focal * factor)).mean() - whole[top:bottom, left:right].mean()
            )
    return {name: float(np.expm1(np.mean(values))) for name, values in changes.items()}


def flicker(predict: Predict, folder: Path, caption: str) -> dict[str, float]:
    """The change of scale between consecutive frames: the median of their pixels' ratios. Real motion counts too."""
    frames = images_in(folder)
    if len(frames) < 2:
        raise WordepthError(f"{folder} holds fewer than two frames")
    depths = (predict(np.asarray(read_image(frame)), caption, None) for frame in frames)
    steps = np.abs([np.median(later / earlier) - 1 for earlier, later in pairwise(depths)])
    return {"mean": float(steps.mean()), "p95": float(np.percentile(steps, 95)), "largest": float(steps.max())}
