"""Moves the floor that the network sees onto the one that the mount, or a caption's height, says is there."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wordepth.model.robot import Maps, Said
from wordepth.model.sight import USUAL_HEIGHT, Sight, along


class Tuning(NamedTuple):
    # The share of the frame that has to be floor for half of the correction to be made.
    enough_floor: float = 0.02
    # Floor this many heights away has half its weight in the plane.
    far: float = 2.5
    # How firmly the plane is held to the mount's tilt, as a share of the frame.
    stiffness: float = 0.003
    # The most that the tilt's correction may change inverse depth by.
    most_tilt: float = 0.3
    # Sure floor is put in the mount's plane if its log depth is this near to it, and left alone from twice as far.
    snap: float = 0.25
    # How much of the way to a caption's height the scale goes.
    caption_trust: float = 0.6


TUNING = Tuning()
_STEP = 4
_TINY = 1e-6


def levelled(log_depth: Tensor, maps: Maps, said: Said, sight: Sight, tuning: Tuning = TUNING) -> tuple[Tensor, Tensor]:
    """The corrected log depth, and the share of the scale's error that this has removed, [N, 1, 1, 1]."""
    rows, columns = log_depth.shape[2:]
    known, stated = sight.known, (2 * said.height_logit.sigmoid() - 0.5).clamp(0, 1)
    height = sight.mount[:, 3:] + (1 - known) * USUAL_HEIGHT * said.log_height.exp()
    down = -sight.mount[:, :3] + (1 - known) * torch.eye(3, device=known.device)[1]

    size = max(1, rows // _STEP), max(1, columns // _STEP)
    coarse, logit = (functional.interpolate(part, size, mode="bilinear") for part in (log_depth, maps.floor_logit))
    heights_away = coarse.exp() / height[..., None, None]
    floor = (logit / 4).clamp(0, 1) / (size[0] * size[1])
    points = torch.cat([*(rays * heights_away for rays in sight.rays(*size)), heights_away], 1).flatten(2)
    weighted = points * (floor / (1 + heights_away * heights_away / tuning.far**2)).flatten(2)
    # The floor is where a point's product with `plane` is 1. Without a mount, it leans towards level.
    across_down = torch.eye(3, device=down.device) - down[:, :, None] * down[:, None]
    ridge = across_down * (tuning.stiffness * (known + 1) / 2)[..., None] + _TINY * torch.eye(3, device=down.device)
    plane = _solved(weighted @ points.mT + ridge, weighted.sum(2) + _TINY * down)
    length = (plane * plane).sum(1, keepdim=True).sqrt().clamp(0.1, 10.0)

    share = floor.sum((2, 3))
    trust = share / (share + tuning.enough_floor) * (known + (1 - known) * stated * tuning.caption_trust)
    log_depth = log_depth + (trust * length.log())[..., None, None]
    tilt = along((down - plane / length) * (trust * known / height), *sight.rays(rows, columns)) * log_depth.exp()
    log_depth = log_depth - (1 + tilt.clamp(-tuning.most_tilt, tuning.most_tilt)).log()

    # With no mount, or above the horizon, this is far beyond snapping.
    to_floor = (height[..., None, None] / sight.descent(rows, columns).clamp(min=_TINY)).log() - log_depth
    snapped = (maps.floor_logit / 2).clamp(0, 1) * (2 - to_floor.abs() / tuning.snap).clamp(0, 1)
    return log_depth + snapped * to_floor, trust[..., None, None]


def _solved(matrix: Tensor, right: Tensor) -> Tensor:
    """Symmetric 3 by 3 systems, by Cramer's rule, since no back end has a solver."""
    shifted = [torch.cat([matrix[:, by:], matrix[:, :by]], 1) for by in (1, 2)]
    (a, b), (c, d) = ([torch.cat([part[..., by:], part[..., :by]], 2) for by in (1, 2)] for part in shifted)
    cofactors = a * d - b * c
    determinant = (matrix[:, 0] * cofactors[:, 0]).sum(1, keepdim=True)
    return (cofactors * right[:, None]).sum(2) / determinant.clamp(min=1e-30)
