"""Accuracy in the dark and in motion."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from wordepth.data.samples import Sample
from wordepth.evaluate import Predict, evaluate
from wordepth.metrics import Scores
from wordepth.training.augment import damaged

# Gaussian blur in pixels, the share of the light that is left, and Gaussian noise in levels out of 255.
_BLUR, _EXPOSURE, _NOISE = 5, 0.12, 5


def in_bad_light(predict: Predict, samples: Sequence[Sample], default_caption: str) -> Scores:
    random = np.random.default_rng(0)
    return evaluate(
        lambda frame, caption, intrinsics: predict(
            damaged(Image.fromarray(frame), (_BLUR, _BLUR), _EXPOSURE, _NOISE, random), caption, intrinsics
        ),
        samples,
        default_caption,
    )
