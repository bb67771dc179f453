"""The losses of a robot's heads."""

import torch
from torch import Tensor
from torch.nn import functional

from wordepth.model.robot import Maps, Said
from wordepth.model.sight import USUAL_HEIGHT, Sight

# How far from the floor's plane a floor may be measured: metres, and metres for each metre of depth.
_FLOOR_TOLERANCE = 0.012, 0.012
_ERROR_WEIGHT, _FLOOR_WEIGHT, _VOID_WEIGHT = 0.04, 0.2, 0.6


def map_losses(maps: Maps, error: Tensor, valid: Tensor, truth: Tensor, void: Tensor, sight: Sight) -> Tensor:
    """All but the maps are on the grid. `void` is -1 in the padding, and `sight` has the true mounts."""
    rows, columns = maps.log_error.shape[2:]
    error, valid, truth, void = functional.interpolate(
        torch.cat([error.detach(), valid, truth, void], 1), (rows, columns), mode="nearest-exact"
    ).split(1, 1)
    scale_error = error.sum((2, 3), keepdim=True) / valid.sum((2, 3), keepdim=True).clamp(min=1)
    spread = _mean(_laplace(error - scale_error, maps.log_error), valid)
    spread = spread + _laplace(scale_error, maps.log_scale_error).mean() / 3

    above = sight.mount[:, 3, None, None, None] - truth * sight.descent(rows, columns)
    is_floor = (above < _FLOOR_TOLERANCE[0] + _FLOOR_TOLERANCE[1] * truth) * valid
    judged = torch.maximum(valid * sight.known[..., None, None], void.abs())
    floor = _mean(functional.binary_cross_entropy_with_logits(maps.floor_logit, is_floor, reduction="none"), judged)
    hidden = functional.binary_cross_entropy_with_logits(maps.void_logit, void.clamp(min=0), reduction="none")
    return _ERROR_WEIGHT * spread + _FLOOR_WEIGHT * floor + _VOID_WEIGHT * hidden.mean()


def caption_loss(said: Said, heights: Tensor) -> Tensor:
    """`heights`, [N, 1], are those that the captions give, or 0."""
    stated = heights > 0
    off = said.log_height - (heights.clamp(min=0.01) / USUAL_HEIGHT).log()
    height = _mean(functional.smooth_l1_loss(off, torch.zeros_like(off), reduction="none", beta=0.1), stated)
    return height + functional.binary_cross_entropy_with_logits(said.height_logit, stated.float())


def _laplace(error: Tensor, log_scale: Tensor) -> Tensor:
    return (error.abs() + 1e-3) * (-log_scale).exp() + log_scale


def _mean(values: Tensor, counts: Tensor) -> Tensor:
    return (values * counts).sum() / counts.sum().clamp(min=1)
