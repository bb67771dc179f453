"""How far outputs are from their reference. An output that should be finite and is not is infinitely far."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.bundle import Tensors

# The share of pixels that may have a reading in one depth map alone, since rounding moves the edge of a gap.
_MOST_UNMATCHED = 0.02
# A doubt's probability may be off by this many times the depth's tolerance: near a half, it is far more sensitive.
_DOUBT_SLACK = 10


def depth_difference(depth: NDArray[Any], reference: NDArray[Any]) -> float:
    """The mean relative difference over the pixels that have a reading in both."""
    if depth.shape != reference.shape or np.mean(np.isnan(depth) != np.isnan(reference)) > _MOST_UNMATCHED:
        return math.inf
    relative = np.abs(depth - reference) / reference
    return math.inf if np.isnan(relative).all() else float(np.nanmean(relative))


def latent_difference(outputs: Tensors, reference: Tensors) -> float:
    """The mean difference in mu and sigma over their mean magnitude, since single values pass through zero."""
    ours, theirs = (np.concatenate([tensors["mu"], tensors["sigma"]]) for tensors in (outputs, reference))
    comparable = ours.shape == theirs.shape and np.isfinite(ours).all()
    return float(np.mean(np.abs(ours - theirs)) / np.mean(np.abs(theirs))) if comparable else math.inf


def _doubt_difference(scores: NDArray[Any], reference: NDArray[Any]) -> float:
    return float(np.abs(np.tanh(scores / 2) - np.tanh(reference / 2)).max() / 2 / _DOUBT_SLACK)


_DIFFERENCES: dict[str, Callable[[NDArray[Any], NDArray[Any]], float]] = {
    "depth": depth_difference,
    # It is taken before the depth is limited to its range, which would hide a fault there.
    "mean_log_depth": lambda ours, theirs: float(np.abs(ours - theirs).max()),
    "error": lambda ours, theirs: depth_difference(1 + ours, 1 + theirs),
    "doubt": _doubt_difference,
}


def differences(
    infer: Callable[[Tensors, Tensors], object], case: Tensors, skip: Collection[str] = ()
) -> dict[str, float]:
    """For each result that the case holds, once `infer` has computed it from the case's inputs."""
    outputs = {name: np.empty_like(case[name]) for name in _DIFFERENCES if name in case and name not in skip}
    infer(case, outputs)
    found = {name: _DIFFERENCES[name](output, case[name]) for name, output in outputs.items()}
    return {name: math.inf if math.isnan(difference) else difference for name, difference in found.items()}


def difference_from_reference(
    infer: Callable[[Tensors, Tensors], object], cases: Iterable[Tensors], skip: Collection[str] = ()
) -> float:
    return max(max(differences(infer, case, skip).values()) for case in cases)
