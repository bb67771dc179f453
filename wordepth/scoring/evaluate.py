"""Scores anything that measures a frame as `DepthEstimator.measure` does."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth.scoring.driving import driving_faults
from wordepth.scoring.metrics import Scores, mean_scores, score_frame, scored_pixels
from wordepth.scoring.range_sensor import Pattern, simulated_points
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.measurement import Measurement

# Called as measure(frame, caption, intrinsics=, mount=, points=), where all but the frame may be None.
Measure = Callable[..., Measurement]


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
    measure: Measure,
    samples: Sequence[Sample],
    *,
    use_focal: bool = True,
    use_mount: bool = True,
    points: Pattern | None = None,
    on_frame: Callable[[ScoredFrame], None] | None = None,
) -> Scores:
    """Each frame's scores, averaged, the shares of driving faults, and the number of `frames` that counted."""
    scores, faults, random = [], defaultdict(list), np.random.default_rng(0)
    for sample in tqdm(samples, desc="Scoring", unit="frame", delay=1, leave=False):
        image, truth = sample.load()
        left, top, right, bottom = sample.input_box(*image.size)
        shown, lens = np.s_[top:bottom, left:right], sample.intrinsics
        if lens:
            lens = Intrinsics(lens.fx, lens.fy, lens.cx - left, lens.cy - top, (right - left, bottom - top))
        known = np.where(scored_pixels(truth, sample.protocol), truth, np.float32(np.nan))[shown]
        if points and not (lens and use_focal):
            raise WordepthError(f"points cannot be simulated without the focal length of {sample.name}")
        result = measure(
            np.asarray(image)[shown],
            sample.caption,
            intrinsics=lens if use_focal else None,
            mount=sample.mount if use_mount else False,
            points=simulated_points(known, lens, points, random) if points and lens else None,
        )
        # KITTI's scored part is defined on the whole frame, so the prediction goes back into it.
        depth, bound = np.full((2, *truth.shape), np.nan, np.float32)
        depth[shown], bound[shown] = result.depth, result.error
        if not (frame_scores := score_frame(depth, truth, sample.protocol, bound)):
            continue
        scores.append({**frame_scores, "doubted": float(result.doubt is not None)})
        if lens and sample.mount:
            for name, counts in driving_faults(result.depth, result.error, known, lens, sample.mount).items():
                faults[name].append(counts)
        if on_frame:
            on_frame(ScoredFrame(sample, np.asarray(image), depth, truth))
    if not scores:
        raise WordepthError("no frame has a depth reading that counts; check the depth images' unit and --dataset")
    totals = {name: np.sum(counts, 0) for name, counts in faults.items()}
    shares = {name: float(wrong / judged) if judged else math.nan for name, (wrong, judged) in totals.items()}
    return {**mean_scores(scores), **shares, "frames": len(scores)}
