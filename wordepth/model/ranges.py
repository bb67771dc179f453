"""Fits a depth map to a range sensor's points, in operators that every back end has.

The points' log residuals are regressed by a Gaussian process over a cell's place and predicted log depth, so a
correction spreads along a surface and stops at its edge. A vote on the scale comes first, and a point then loses its
weight if it lies far behind what the camera sees, or if its neighbours contradict it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Tuning(NamedTuple):
    """In log depth, and shares of the map's long side. Fitted by gradient descent on held-out training scenes."""

    # The distances over which the prediction's error stays alike.
    reach: float = 0.24
    depth_reach: float = 0.27
    # The deviations of its local part, of its scale, and of its slope against log depth.
    local: float = 0.088
    overall: float = 0.035
    slope: float = 0.1
    # A point's deviation, and its growth with the roughness of the map within `footprint`.
    noise: float = 0.033
    edge_noise: float = 1.3
    footprint: float = 0.0036
    # The vote: how near two residuals agree, what a point behind a candidate counts, and the softmax's gain.
    agreement: float = 0.45
    hidden_vote: float = 0.39
    vote_gain: float = 0.62
    # Half of the voted change is made at once if it is this large, and one point asks for it. The rest is regressed.
    surprise: float = 2.0
    # A point has half its weight this far behind or before the voted scale, plus a multiple of the points' spread.
    behind: float = 0.17
    before: float = 0.64
    spread: float = 1.5
    # And this many deviations from what the others say of it.
    contradiction: float = 4.8
    # The weight of neighbours that halves the variance of what they say.
    neighbours: float = 1.8
    # The squared weight of points near a cell at which half of its bound is theirs, and what theirs is made of.
    support: float = 0.55
    bound_by_misfit: float = 0.9
    bound_by_error: float = 0.08


TUNING = Tuning()
# A point this many times too far or too near is in another unit.
_OTHER_UNIT = 12.0
_SMALLEST_EIGENVALUES = (0.02, 0.004)
_DOUBLINGS = (4, 5)
_TINY = 1e-6


def fit_to_points(
    log_depth: Tensor, error: Tensor | None, rays_x: Tensor, rays_y: Tensor, points: Tensor, tuning: Tuning = TUNING
) -> tuple[Tensor, Tensor | None]:
    """The corrected log depth and its 90% bound, both [N, 1, h, w].

    `rays_x`, [N, w], and `rays_y`, [N, h], are the evenly spaced x/z and y/z of the cells' centres. `points`,
    [N, P, 3], are metres in the optical frame, and in view. A row of zeros changes nothing.
    """
    height, width = log_depth.shape[2:]
    side = max(height, width)
    centred = log_depth - log_depth.mean((2, 3), keepdim=True)
    depth = points[..., 2:].clamp(min=_TINY)
    across, down = (
        _place(points[..., axis : axis + 1] / depth, rays, side) for axis, rays in enumerate((rays_x, rays_y))
    )
    predicted, roughness = _sample(centred, across, down, tuning.footprint)
    residual = depth.log() - log_depth.mean((2, 3))[..., None] - predicted
    usable = ((math.log(_OTHER_UNIT) - residual.abs()) * 100).clamp(0, 1) * (depth * 1e3 - 1).clamp(0, 1)
    residual = residual * usable

    shift, trust = _vote(residual, usable, tuning)
    places = _places(across * usable, down * usable, predicted, tuning)
    # With a point's `keys`, one product gives 1 + the squared distance from it.
    keys = torch.cat([-2 * places[..., :3], places[..., 4:], places[..., 3:4] + 1], 2).mT
    nearness = (places @ keys).reciprocal()
    noise = tuning.noise**2 + tuning.edge_noise**2 * roughness
    shares, weight, misfit = _regress(residual - shift, trust, nearness, predicted, noise, tuning)

    # The correction is smooth but for the map's own soft edges, so a quarter of the cells or fewer carry it.
    step = max(1, round(math.sqrt(side / 40)))
    size = max(1, height // step), max(1, width // step)
    coarse = functional.interpolate(centred, size, mode="bilinear").flatten(1)[..., None]
    rows, columns = torch.meshgrid(
        _centres(size[0], height / side, points), _centres(size[1], width / side, points), indexing="ij"
    )
    cells = _places(
        columns.reshape(1, -1, 1).expand_as(coarse), rows.reshape(1, -1, 1).expand_as(coarse), coarse, tuning
    )
    spread = torch.cat([shares * tuning.local**2, weight, weight * misfit], 2).mT @ (keys.mT @ cells.mT).reciprocal()
    local, support, nearby_misfit = spread.unflatten(2, size).split(1, 1)
    offset = shift + tuning.overall**2 * shares.sum(1, keepdim=True)
    slope = tuning.slope**2 * (shares.mT @ predicted)
    corrected = log_depth + _resized(local + offset[..., None], log_depth) + centred * slope[..., None]
    if error is None:
        return corrected, None
    total = support * support + tuning.support
    kept = 1 - (1 - tuning.bound_by_error) * support * support / total
    return corrected, error * _resized(kept, error) + _resized(
        tuning.bound_by_misfit * nearby_misfit * support / total, error
    )


def _place(ray: Tensor, rays: Tensor, side: int) -> Tensor:
    """From the map's middle, in shares of its long side."""
    first, last = rays[:, None, :1], rays[:, None, -1:]
    return ((ray - first) / (last - first) - 0.5) * ((rays.shape[1] - 1) / side)


def _centres(count: int, length: float, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + (0.5 - count / 2)) * (length / count)


def _sample(values: Tensor, across: Tensor, down: Tensor, footprint: float) -> tuple[Tensor, Tensor]:
    """The map's mean and variance round each point."""
    height, width = values.shape[2:]

    def bell(place: Tensor, count: int) -> Tensor:
        distance = place - _centres(count, count / max(height, width), place)
        return (distance * distance * (-0.5 / footprint**2)).softmax(2)

    rows, columns = bell(down, height), bell(across, width)
    mean, square = ((rows @ part[:, 0] * columns).sum(2, keepdim=True) for part in (values, values * values))
    return mean, (square - mean * mean).relu()


def _places(across: Tensor, down: Tensor, log_depth: Tensor, tuning: Tuning) -> Tensor:
    """[N, count, 5]: three coordinates in units of the kernel's reach, their squared length, and 1."""
    x, y, z = across / tuning.reach, down / tuning.reach, log_depth / tuning.depth_reach
    return torch.cat([x, y, z, x * x + y * y + z * z, torch.ones_like(z)], 2)


def _vote(residual: Tensor, usable: Tensor, tuning: Tuning) -> tuple[Tensor, Tensor]:
    """The change of scale that most points agree on, and how far each point is trusted in its light."""
    behind = (residual.mT - residual) / tuning.agreement
    votes = ((1 + behind * behind).reciprocal() + tuning.hidden_vote * (behind - 1).clamp(0, 1)) @ usable
    scale = (votes * tuning.vote_gain - residual.abs() + (usable - 1) * 1e4).softmax(1).mT @ residual
    off = residual - scale
    agreeing = usable * _falling(off / (2 * tuning.behind))
    count = agreeing.sum(1, keepdim=True) + _TINY
    slack = tuning.spread * (agreeing.mT @ off.abs()) / count
    trust = usable * _falling(off.relu() / (tuning.behind + slack) + (-off).relu() / (tuning.before + slack))
    change = (agreeing.mT @ residual) / count
    evidence = count * change * change
    return change * evidence / (evidence + tuning.surprise**2), trust


def _regress(
    residual: Tensor, trust: Tensor, nearness: Tensor, predicted: Tensor, noise: Tensor, tuning: Tuning
) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's share of the correction, what it adds to its neighbours, and how far they contradict it."""
    covariance = tuning.local**2 * nearness + (predicted * tuning.slope**2) * predicted.mT + tuning.overall**2
    index = torch.arange(residual.shape[1], device=residual.device).float()
    diagonal = (1 - (index[:, None] - index).abs()).relu() * noise
    neighbours = (nearness * nearness) @ trust - trust
    unexplained = tuning.local**2 * tuning.neighbours / (neighbours + tuning.neighbours)
    root = trust
    for smallest, doublings in zip(_SMALLEST_EIGENVALUES, _DOUBLINGS, strict=True):
        weight = root * root
        shares = root * _solve(root * covariance * root.mT + diagonal, root * residual, smallest, doublings)
        # A fit leans towards each of its points. This undoes that, as if the point had been left out.
        misfit = ((residual - covariance @ shares) * (1 + weight * unexplained / noise)).abs()
        root = trust * _falling(misfit / (tuning.contradiction * (noise + unexplained).sqrt()))
    # A lone point's misfit is the error that the fit has just removed.
    return shares, weight / (1 + neighbours), misfit * (1 - unexplained / tuning.local**2)


def _solve(matrix: Tensor, right: Tensor, smallest: float, doublings: int) -> Tensor:
    """For a positive definite matrix, by Newton and Schulz's iteration with Chebyshev's scaling.

    Dividing by the rows' sums puts the eigenvalues in (0, 4], and each step folds that range in two, so it cannot
    diverge. Eigenvalues under the share `smallest` of that are left partly unsolved, which only smooths the fit.
    """
    sums = matrix.abs().sum(2, keepdim=True) / 4
    matrix, right = matrix / sums, right / sums
    low, high = 4 * smallest, 4.0
    for step in range(doublings):
        fold = low + high
        right = fold * right - matrix @ right
        if step + 1 < doublings:
            matrix = fold * matrix - matrix @ matrix
        low, high = low * high, fold * fold / 4
    return right * (2 / (low + high))


def _falling(distance: Tensor) -> Tensor:
    """1 at 0, a half at ±1, and soon nothing beyond."""
    square = distance * distance
    return (1 + square * square).reciprocal()


def _resized(coarse: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(coarse, like.shape[2:], mode="bilinear")
