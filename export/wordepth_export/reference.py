"""The real frames on which bundles and engines are judged."""

import numpy as np
import skimage.data
from PIL import Image

from wordepth.config import ModelConfig
from wordepth.model.predictor import frame_inputs
from wordepth.model.text import clip_vocabulary
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.tokenizer import Tokenizer

CAPTION = "A red motorcycle parked in a garage, in front of shelves with boxes."


def reference_inputs(config: ModelConfig, *, halved: bool = False) -> Tensors:
    frame = skimage.data.stereo_motorcycle()[0]  # It comes inside scikit-image, so it needs no download.
    if halved:
        frame = np.array(Image.fromarray(frame).reduce(2))
    return {
        "tokens": np.array([Tokenizer(clip_vocabulary())(CAPTION)], np.int32),
        # The training camera, so that the depth stays clear of the range's limits, where there is no reading.
        **frame_inputs(config, frame),
    }


def other_views() -> list[Tensors]:
    """More real frames: a near view, a dark one, a table and a person."""
    garage = skimage.data.stereo_motorcycle()[1]
    frames = garage[:300, :400], garage[200:, 341:] // 6, skimage.data.coffee(), skimage.data.astronaut()[:384]
    return [{"frame": frame[None], "size": np.array(frame.shape[:2], np.int32)} for frame in frames]
