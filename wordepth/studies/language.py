"""What captions are worth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from wordepth.captions.captioner import Captioner
from wordepth.data.samples import Sample
from wordepth.model import WorDepth
from wordepth.model.generate import generate
from wordepth.model.text import TextTower
from wordepth.scoring.metrics import scored_pixels
from wordepth_runtime.errors import WordepthError

_DRAWS = 16


def caption_variants(samples: Sequence[Sample], generic: str) -> dict[str, list[Sample]]:
    """The same frames under each kind of caption. None of them draws on the true depth."""
    if len({sample.scene for sample in samples}) < 2 or samples[0].caption is None:
        raise WordepthError("comparing captions needs captioned frames from at least two scene folders")
    captioner, random = Captioner(), np.random.default_rng(0)
    captions: dict[str, Sequence[str | None]] = {
        "own": [sample.caption for sample in samples],
        "composed": [captioner([sample.load()[0]])[0] for sample in tqdm(samples, "Captioning", leave=False)],
        "generic": [generic] * len(samples),
        "wrong": [
            str(random.choice([other.caption or generic for other in samples if other.scene != sample.scene]))
            for sample in samples
        ],
    }
    return {
        kind: [replace(sample, caption=text) for sample, text in zip(samples, texts, strict=True)]
        for kind, texts in captions.items()
    }


def variance_explained(model: WorDepth, samples: Sequence[Sample]) -> float:
    """R² of the frames' mean log depth, predicted from the caption alone. Nothing is fitted, so a bias counts."""
    features = TextTower(model.config.text).features(sample.caption for sample in samples if sample.caption)
    generated = {
        caption: np.log(np.mean(list(generate(model, feature, _DRAWS, detail="low")), 0)).mean()
        for caption, feature in tqdm(features.items(), "Generating", leave=False)
    }
    pairs = []
    for sample in samples:
        truth = sample.load()[1]
        if sample.caption and (readings := truth[scored_pixels(truth, sample.protocol)]).size:
            pairs.append((generated[sample.caption], np.log(readings).mean()))
    predicted, true = np.transpose(pairs)
    return float(1 - np.mean((predicted - true) ** 2) / np.var(true))
