"""Checks the training data, and sets some of it aside for validation."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth.model.text import clip_vocabulary
from wordepth_runtime.errors import WordepthError, raise_together
from wordepth_runtime.tokenizer import Tokenizer


def hold_out(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """Training and validation samples. The split ignores the run's seed, so that runs can be compared."""
    scenes = sorted({sample.scene for sample in samples})
    if share == 0:
        return list(samples), []
    if len(scenes) == 1:  # One recording: its end is the least like the rest.
        kept = max(1, len(samples) - max(1, round(share * len(samples))))
        return list(samples[:kept]), list(samples[kept:])
    count = min(max(1, round(share * len(scenes))), len(scenes) - 1)
    held = {scenes[index] for index in np.random.RandomState(0).permutation(len(scenes))[:count]}
    return [s for s in samples if s.scene not in held], [s for s in samples if s.scene in held]


def check_files(samples: Sequence[Sample], depth_range: tuple[float, float]) -> None:
    """Read every file now, so that a bad one cannot stop the run hours from now."""

    def examine(sample: Sample) -> WordepthError | bool | None:
        try:
            _, depth = sample.load()
        except WordepthError as error:
            return error
        if sample.depth is None:
            return None
        readings = depth[depth > 0]
        return bool(readings.size and depth_range[0] < np.median(readings[::97]) < depth_range[1])

    with ThreadPoolExecutor() as pool:
        results = list(tqdm(pool.map(examine, samples), "Checking files", len(samples), delay=1, leave=False))
    raise_together([result for result in results if isinstance(result, WordepthError)], len(samples))
    if results.count(True) < results.count(False):
        raise WordepthError(
            f"most frames' depth lies outside the model's range of {depth_range[0]:g} to {depth_range[1]:g} m; "
            "check the depth images' unit, or set model.depth_range"
        )


def check_captions(samples: Sequence[Sample]) -> None:
    tokenize, faults = Tokenizer(clip_vocabulary()), []
    for caption, name in {sample.caption: sample.name for sample in samples if sample.caption}.items():
        try:
            tokenize(caption)
        except WordepthError as error:
            faults.append(WordepthError(f"{name}: {error}"))
    raise_together(faults, len(samples))
