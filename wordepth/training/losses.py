"""The losses. `error` is predicted minus true log depth, [N, 1, H, W], and is 0 wherever `valid` is false."""

import torch
from torch import Tensor

from wordepth.training.recipe import LossConfig

_AUTHORS_FLOOR = 0.1
_AUTHORS_DEAD_ZONE = 1e-3
_GRADIENT_STRIDES = (1, 2, 4, 8)


def log_error(
    log_depth: Tensor, truth: Tensor, depth_range: tuple[float, float], config: LossConfig
) -> tuple[Tensor, Tensor]:
    """`error` and `valid`."""
    nearest = max(depth_range[0], _AUTHORS_FLOOR if config.form == "authors" else 0)
    valid = (truth > nearest) & (truth < depth_range[1])
    return (log_depth - truth.clamp(min=nearest).log()) * valid, valid


def scale_invariant_loss(error: Tensor, valid: Tensor, config: LossConfig) -> Tensor:
    """mean(e²) - gamma mean(e)², in one of four forms.

    paper: over all the batch's pixels. authors: for each image, with tiny errors zeroed, weighted by the image's
    valid share and summed. root: the square root for each image, averaged, so that hard frames do not dominate.
    absolute: the mean magnitude of the residuals whose mean square that is. At an edge it picks a side, not the middle.
    """
    if config.form == "authors":
        error = error * (error.abs() >= _AUTHORS_DEAD_ZONE)
    over = (0, 1, 2, 3) if config.form == "paper" else (1, 2, 3)
    count = valid.sum(over).clamp(min=1)
    if config.form == "absolute":
        forgiven = (1 - (1 - config.gamma) ** 0.5) * error.sum(over) / count
        return (((error - forgiven.view(-1, 1, 1, 1)).abs() * valid).sum(over) / count).mean()
    loss = error.square().sum(over) / count - config.gamma * (error.sum(over) / count).square()
    if config.form == "authors":
        return (loss * valid.float().mean(over)).sum()
    return loss.clamp(min=1e-8).sqrt().mean() if config.form == "root" else loss


def gradient_loss(error: Tensor, valid: Tensor) -> Tensor:
    """The error's change between neighbours at several strides. It sharpens edges and flattens walls."""
    total = error.new_zeros(())
    for stride in _GRADIENT_STRIDES:
        errors, counts = error[..., ::stride, ::stride], valid[..., ::stride, ::stride]
        for axis in (2, 3):
            pairs = counts.shape[axis] - 1
            both = counts.narrow(axis, 0, pairs) & counts.narrow(axis, 1, pairs)
            total = total + (errors.diff(dim=axis).abs() * both).sum() / both.sum().clamp(min=1)
    return total


def depth_loss(error: Tensor, valid: Tensor, config: LossConfig) -> Tensor:
    loss = scale_invariant_loss(error, valid, config)
    return loss + config.gradient_weight * gradient_loss(error, valid) if config.gradient_weight else loss


def kl_divergence(mu: Tensor, sigma: Tensor) -> Tensor:
    """From the standard normal: summed over the latent's dimensions, and averaged over a batch if there is one."""
    return (-torch.log(sigma) + (sigma.square() + mu.square()) / 2 - 0.5).sum(-1).mean()
