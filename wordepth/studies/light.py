"""Accuracy in the dark and in motion."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from wordepth.data.samples import Sample
from wordepth.scoring.evaluate import Measure, evaluate
from wordepth.scoring.metrics import Scores

# Gaussian blur in pixels, the share of the light that is left, and Gaussian noise in levels out of 255.
_BLUR, _EXPOSURE, _NOISE = 5, 0.12, 5


def in_bad_light(measure: Measure, samples: Sequence[Sample]) -> Scores:
    random = np.random.default_rng(0)

    def damaged(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        levels = np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(_BLUR)), np.float32) * _EXPOSURE
        return (
            (levels + random.standard_normal(levels.shape, np.float32) * _NOISE).round().clip(0, 255).astype(np.uint8)
        )

    return evaluate(lambda frame, caption, **priors: measure(damaged(frame), caption, **priors), samples)
