"""Fits one factor between predicted and measured depth, and judges whether the measurements support it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.errors import WordepthError

# With the right focal length, a model that is off by more than this is not off by a scale.
_PLAUSIBLE_FACTOR = 2.0
# The standard error of the factor's logarithm, and the mean relative error that it may leave.
_MAX_UNCERTAINTY = 0.15
_MAX_ERROR = 0.3
# Where log depth varies by this much, measured and predicted have to rise together.
_TELLING_SPREAD, _MIN_CORRELATION = 0.2, 0.3


class Pairs(NamedTuple):
    """The pixels of one RGB-D frame, or one taped point, in metres along the optical axis."""

    name: str
    # A picture's errors go together, so its measurements are left out of the fit together.
    picture: str
    predicted: NDArray[np.float32]
    true: NDArray[np.float32]

    @property
    def log_ratio(self) -> float:
        return float(np.median(np.log(self.true / self.predicted)))


class ScaleFit(NamedTuple):
    factor: float
    # Mean relative errors. For `after`, each part is scored with the factor of the other parts.
    before: float
    after: float
    parts: int


def fit_scale(measurements: Sequence[Pairs], scale: float, depth_range: tuple[float, float]) -> ScaleFit:
    """`scale` is the one that the predictions already have. It takes two measurements or more."""
    _check_ratios(measurements, scale)
    measurements = [_within(measurement, depth_range) for measurement in measurements]
    pictures: dict[str, list[Pairs]] = {}
    for measurement in measurements:
        pictures.setdefault(measurement.picture, []).append(measurement)
    parts = list(pictures.values()) if len(pictures) > 1 else [[measurement] for measurement in measurements]
    logs = np.array([np.mean([measurement.log_ratio for measurement in part]) for part in parts])
    of_the_others = np.exp((logs.sum() - logs) / (len(logs) - 1))
    fit = ScaleFit(math.exp(logs.mean()), _error(parts, np.ones(len(parts))), _error(parts, of_the_others), len(parts))
    if logs.std(ddof=1) / math.sqrt(len(logs)) > _MAX_UNCERTAINTY:
        raise WordepthError(
            f"the measurements disagree: they ask for factors from {math.exp(logs.min()):.2f} to "
            f"{math.exp(logs.max()):.2f}; check them, and add more from other views"
        )
    if fit.after > _MAX_ERROR or not _rise_together(measurements):
        raise WordepthError(
            f"the measured depth does not follow the predicted depth (an error of {fit.after:.0%} is left after the "
            "fit); check that it is depth and not disparity, and that it belongs to these pictures and pixels"
        )
    return fit


def mean_error(measurements: Sequence[Pairs]) -> float:
    return _error([measurements], np.ones(1))


def check_unit(measurements: Sequence[Pairs], scale: float, least: float = 1 / _PLAUSIBLE_FACTOR) -> float:
    """The usual log ratio of measured to predicted depth, if it is believable."""
    usual = float(np.median([measurement.log_ratio for measurement in measurements]))
    if not least <= math.exp(usual) * scale <= _PLAUSIBLE_FACTOR:
        raise WordepthError(
            f"the measured distances are {math.exp(usual) * scale:.3g} times the model's, and only "
            f"{least:.2g} to {_PLAUSIBLE_FACTOR:g} is believable. Check their unit "
            "(depth_units_per_metre in camera.json, or a heading such as distance_cm), the focal length, the mount, "
            "and that the scene is of the kind that the model knows"
        )
    return usual


def _check_ratios(measurements: Sequence[Pairs], scale: float) -> None:
    usual = check_unit(measurements, scale)
    odd = max(measurements, key=lambda measurement: abs(measurement.log_ratio - usual))
    if abs(odd.log_ratio - usual) > math.log(_PLAUSIBLE_FACTOR):
        raise WordepthError(
            f"{odd.name} is {math.exp(odd.log_ratio):.3g} times the model's depth, and the others about "
            f"{math.exp(usual):.2f}; check its unit, and that it is not on an edge, glass or a mirror, or remove it"
        )


def _within(measurement: Pairs, depth_range: tuple[float, float]) -> Pairs:
    near, far = depth_range
    inside = (measurement.true > near) & (measurement.true < far)
    if not inside.any():
        raise WordepthError(f"{measurement.name} is outside the model's range of {near:g} to {far:g} m; remove it")
    return measurement._replace(predicted=measurement.predicted[inside], true=measurement.true[inside])


def _error(parts: Sequence[Sequence[Pairs]], factors: NDArray[np.float64]) -> float:
    errors = [
        np.mean(np.abs(factor * measurement.predicted / measurement.true - 1))
        for part, factor in zip(parts, factors, strict=True)
        for measurement in part
    ]
    return float(np.mean(errors))


def _rise_together(measurements: Sequence[Pairs]) -> bool:
    predicted = np.log(np.concatenate([measurement.predicted for measurement in measurements]))
    true = np.log(np.concatenate([measurement.true for measurement in measurements]))
    covariance = np.mean((predicted - predicted.mean()) * (true - true.mean()))
    spreads = float(predicted.std()), float(true.std())
    return max(spreads) < _TELLING_SPREAD or bool(
        covariance > _MIN_CORRELATION * max(spreads) * max(min(spreads), 0.01)
    )
