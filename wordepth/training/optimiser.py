"""AdamW with a rate for each part of the model, and its schedule."""

import math

import torch

from wordepth.model import WorDepth
from wordepth.training.recipe import Recipe

# These are small, and are added to a trained model at zero.
_ROBOT_PARTS, _ROBOT_SPEED_UP = ("sampler.hints.", "decoder.heads.", "caption_head."), 3


def make_optimiser(model: WorDepth, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in model.learned().items():
        rate = recipe.head_rate
        if name.startswith("sampler.backbone."):
            rate = recipe.backbone_rate
        elif name.startswith(_ROBOT_PARTS):
            rate = _ROBOT_SPEED_UP * recipe.head_rate
        elif name.startswith("text_vae."):
            rate = recipe.text_rate
        decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "peak_lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()],
        fused=True,
    )


def set_rates(optimiser: torch.optim.Optimizer, recipe: Recipe, step: int, steps: int) -> None:
    warmup = min(1.0, (step + 1) / max(1.0, recipe.warmup_share * steps))
    cosine = (1 + math.cos(math.pi * step / steps)) / 2
    for group in optimiser.param_groups:
        group["lr"] = group["peak_lr"] * warmup * (recipe.final_rate_share + (1 - recipe.final_rate_share) * cosine)
