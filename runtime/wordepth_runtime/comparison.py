"""How far an output is from its reference. Both measures are NaN-safe: a non-finite output is infinitely far."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def depth_difference(depth: NDArray[Any], reference: NDArray[Any]) -> float:
    """The mean over pixels of the relative difference."""
    return float(np.mean(np.abs(depth - reference) / reference)) if _comparable(depth, reference) else math.inf


def feature_difference(features: NDArray[Any], reference: NDArray[Any]) -> float:
    """The mean difference over the mean magnitude, since single features pass through zero."""
    if not _comparable(features, reference):
        return math.inf
    return float(np.mean(np.abs(features - reference)) / max(np.mean(np.abs(reference)), 1e-6))


def _comparable(output: NDArray[Any], reference: NDArray[Any]) -> bool:
    return output.shape == reference.shape and bool(np.isfinite(output).all())
