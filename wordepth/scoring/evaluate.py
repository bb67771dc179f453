"""Scores anything that turns a frame and a caption into metres."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth.scoring.metrics import Scores, mean_scores, score_frame, scored_pixels
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError

Predict = Callable[[NDArray[np.uint8], str, Intrinsics | None], NDArray[np.float32]]


@dataclass(frozen=True)
class ScoredFrame:
    sample: Sample
    frame: NDArray[np.uint8]
    depth: NDArray[np.float32]
    truth: NDArray[np.float32]

    @property
    def counts(self) -> NDArray[np.bool_]:
        return scored_pixels(self.truth, self.sample.protocol)


def evaluate(
    predict: Predict,
    samples: Sequence[Sample],
    default_caption: str,
    *,
    use_focal: bool = True,
    on_frame: Callable[[ScoredFrame], None] | None = None,
) -> Scores:
    """Each frame's scores, averaged, and the number of `frames` that counted."""
    scores = []
    for sample in tqdm(samples, desc="Scoring", unit="frame", delay=1, leave=False):
        image, truth = sample.load()
        left, top, right, bottom = sample.input_box(*image.size)
        shown = np.asarray(image)[top:bottom, left:right]
        focal = sample.focal if use_focal else None
        intrinsics = Intrinsics(focal, focal, (right - left) / 2, (bottom - top) / 2) if focal else None
        # KITTI's scored part is defined on the whole frame, so the prediction goes back into it.
        depth = np.zeros_like(truth)
        depth[top:bottom, left:right] = predict(shown, sample.caption or default_caption, intrinsics)
        if frame_scores := score_frame(depth, truth, sample.protocol):
            scores.append(frame_scores)
            if on_frame:
                on_frame(ScoredFrame(sample, np.asarray(image), depth, truth))
    if not scores:
        raise WordepthError("no frame has a depth reading that counts; check the depth images' unit and --dataset")
    return {**mean_scores(scores), "frames": len(scores)}
