"""The usual scores for metric depth, and those of its error bound. Nothing here aligns the scale."""

import math

import numpy as np
from numpy.typing import NDArray

from wordepth.data.protocols import Protocol

Scores = dict[str, float]


def scored_pixels(truth: NDArray[np.float32], protocol: Protocol) -> NDArray[np.bool_]:
    inside = np.zeros(truth.shape, bool)
    inside[protocol.scored_part(*truth.shape)] = True
    return inside & (truth > protocol.min_depth) & (truth < protocol.max_depth)


def score_frame(
    depth: NDArray[np.float32], truth: NDArray[np.float32], protocol: Protocol, bound: NDArray[np.float32] | None = None
) -> Scores | None:
    """None for a frame in which no pixel counts.

    A pixel with no reading is wrong in `d1`, `d2` and `d3`. It has no error to average, so the rest leave it out.
    """
    counts = scored_pixels(truth, protocol)
    if not counts.any():
        return None
    read = counts & np.isfinite(depth)
    predicted, true = np.clip(depth[read], protocol.min_depth, protocol.max_depth), truth[read]
    error, log_error = predicted - true, np.log(predicted / true)
    ratio, relative = np.maximum(predicted / true, true / predicted), np.abs(error) / true
    scores = {
        **{f"d{power}": np.sum(ratio < 1.25**power) / counts.sum() for power in (1, 2, 3)},
        "abs_rel": _mean(relative),
        "sq_rel": _mean(error**2 / true),
        "rmse": np.sqrt(_mean(error**2)),
        "rmse_log": np.sqrt(_mean(log_error**2)),
        "log10": _mean(np.abs(log_error)) / np.log(10),
        "silog": 100 * np.sqrt(_mean((log_error - _mean(log_error)) ** 2)),
        "no_reading": 1 - read.sum() / counts.sum(),
    }
    if bound is not None and np.isfinite(bounds := bound[read]).any():
        half = (len(bounds) - 1) // 2
        scores["coverage"] = _mean(ratio <= 1 + bounds)
        scores["mean_bound"] = _mean(bounds)
        scores["surer_abs_rel"] = _mean(relative[np.argpartition(bounds, half)[: half + 1]])
    return {name: float(value) for name, value in scores.items()}


def mean_scores(frames: list[Scores]) -> Scores:
    """Over the frames that have each score."""
    means = {}
    for name in dict.fromkeys(name for frame in frames for name in frame):
        values = np.array([frame.get(name, math.nan) for frame in frames])
        means[name] = _mean(values[~np.isnan(values)])
    if "surer_abs_rel" in means:
        means["surer_half"] = means.pop("surer_abs_rel") / (means["abs_rel"] or math.nan)
    return means


def _mean(values: NDArray[np.floating] | NDArray[np.bool_]) -> float:
    return float(values.mean()) if values.size else math.nan
