"""The usual scores for metric depth. Nothing here aligns the scale."""

import numpy as np
from numpy.typing import NDArray

from wordepth.data.protocols import Protocol

Scores = dict[str, float]


def scored_pixels(truth: NDArray[np.float32], protocol: Protocol) -> NDArray[np.bool_]:
    inside = np.zeros(truth.shape, bool)
    inside[protocol.scored_part(*truth.shape)] = True
    return inside & (truth > protocol.min_depth) & (truth < protocol.max_depth)


def score_frame(depth: NDArray[np.float32], truth: NDArray[np.float32], protocol: Protocol) -> Scores | None:
    """None for a frame in which no pixel counts."""
    counts = scored_pixels(truth, protocol)
    if not counts.any():
        return None
    predicted, true = np.clip(depth[counts], protocol.min_depth, protocol.max_depth), truth[counts]
    error, log_error = predicted - true, np.log(predicted / true)
    ratio = np.maximum(predicted / true, true / predicted)
    scores = {
        **{f"d{power}": np.mean(ratio < 1.25**power) for power in (1, 2, 3)},
        "abs_rel": np.mean(np.abs(error) / true),
        "sq_rel": np.mean(error**2 / true),
        "rmse": np.sqrt(np.mean(error**2)),
        "rmse_log": np.sqrt(np.mean(log_error**2)),
        "log10": np.mean(np.abs(log_error)) / np.log(10),
        "silog": 100 * np.std(log_error),
    }
    return {name: float(value) for name, value in scores.items()}


def mean_scores(frames: list[Scores]) -> Scores:
    return {name: float(np.mean([frame[name] for frame in frames])) for name in frames[0]}
