"""Fits one mount to the floors of RGB-D frames, and tells a fixed camera from one that moves."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from wordepth.calibrate.floor import fit_floor
from wordepth.data.samples import Sample
from wordepth_runtime import Mount, WordepthError

# How far one frame's floor may be from the usual one: as a share of the height, in metres, and in degrees.
_HEIGHT_SHARE, _HEIGHT_METRES, _DEGREES = 0.05, 0.01, 3
# A table or a bed passes for the floor in some frames.
_LEAST_AGREEING, _LEAST_FLOORS = 0.7, 2


class MountFit(NamedTuple):
    # None if the floors are too few, or disagree.
    mount: Mount | None
    floors: int
    agreeing: int

    @property
    def camera_moves(self) -> bool:
        return self.mount is None and self.floors >= _LEAST_FLOORS


def fit_mount(samples: Sequence[Sample]) -> MountFit:
    floors = np.array([(floor.height, *floor.up) for floor in map(_floor_in, samples) if floor])
    if len(floors) < _LEAST_FLOORS:
        return MountFit(None, len(floors), 0)
    height, *up = np.median(floors, 0)
    near = np.abs(floors[:, 0] - height) <= _HEIGHT_METRES + _HEIGHT_SHARE * height
    agreeing = floors[near & (floors[:, 1:] @ up >= math.cos(math.radians(_DEGREES)) * math.hypot(*up))]
    if len(agreeing) < max(_LEAST_FLOORS, _LEAST_AGREEING * len(floors)):
        return MountFit(None, len(floors), len(agreeing))
    height, *up = agreeing.mean(0).tolist()
    return MountFit(Mount(height, up), len(floors), len(agreeing))


def _floor_in(sample: Sample) -> Mount | None:
    _, depth = sample.load()
    with suppress(WordepthError):  # A height that no mount has comes of a wrong unit, which the scale's fit names.
        return fit_floor(depth, sample.intrinsics) if sample.intrinsics else None
    return None
