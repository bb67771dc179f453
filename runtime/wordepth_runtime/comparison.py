"""How far an output is from its reference. Both measures are NaN-safe: a non-finite output is infinitely far."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.bundle import Tensors


def depth_difference(depth: NDArray[Any], reference: NDArray[Any]) -> float:
    """The mean over pixels of the relative difference."""
    return float(np.mean(np.abs(depth - reference) / reference)) if _comparable(depth, reference) else math.inf


def latent_difference(outputs: Tensors, reference: Tensors) -> float:
    """The mean difference in mu and sigma over their mean magnitude, since single values pass through zero."""
    ours, theirs = (np.concatenate([tensors["mu"], tensors["sigma"]]) for tensors in (outputs, reference))
    return float(np.mean(np.abs(ours - theirs)) / np.mean(np.abs(theirs))) if _comparable(ours, theirs) else math.inf


def _comparable(output: NDArray[Any], reference: NDArray[Any]) -> bool:
    return output.shape == reference.shape and bool(np.isfinite(output).all())
