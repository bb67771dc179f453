"""Measures how much of a zoom the network sees, on scenes that it has not learned by heart.

Geometry makes depth proportional to the focal length. But a network that is unsure of an object's size leans towards
the depths that it was trained on, so it sees only part of a zoom, and the full factor would overshoot.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth.model import WorDepth
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth.training.recipe import Augmentation
from wordepth.training.views import mean_log_zoom

_CROPS = (0.85, 0.7)


def fit_zoom(model: WorDepth, held_out: Sequence[Sample], trained_with: Augmentation) -> WorDepth:
    """The same weights, with the exponent that gives a frame and its centre crops the same metres."""
    config = model.config
    caption = config.generic_caption
    predict = TorchPredictor(model.eval(), TextTower(config.text).features([caption]))
    seen = applied = 0.0
    for sample in tqdm(held_out, "Fitting the zoom", leave=False):
        frame = np.asarray(sample.load()[0])
        height, width = frame.shape[:2]
        whole = predict(frame, caption, None)
        for share in _CROPS:
            top, left = (round(side * (1 - share) / 2) for side in (height, width))
            crop = np.s_[top : height - top, left : width - left]
            # Given no intrinsics, the crop is taken for a whole frame, and so looks nearer.
            seen += float(np.log(whole[crop] / predict(frame[crop], caption, None)).mean())
            applied += float(np.log(width / (width - 2 * left)))
    exponent = round(min(seen / applied, 1.0), 3)
    # At the training set's average zoom, the depth stays as it was learned.
    prior = config.log_depth_prior + (config.zoom_exponent - exponent) * mean_log_zoom(trained_with, config.camera)
    fitted = WorDepth(msgspec.structs.replace(config, zoom_exponent=exponent, log_depth_prior=round(prior, 4)))
    fitted.load_state_dict(model.state_dict())
    return fitted.eval()
