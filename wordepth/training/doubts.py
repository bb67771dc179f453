"""Fits a robot's doubts to a trained network: its training frames are known, and are doubted once turned or covered."""

from collections.abc import Sequence

import msgspec
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from wordepth.data.samples import Sample
from wordepth.model import WorDepth
from wordepth.model.framing import Framing
from wordepth.training.augment import as_frames, mounts_as_told, random_colour, random_damage
from wordepth.training.batches import pick, random_grid
from wordepth.training.frame_store import FrameStore, StoredFrame
from wordepth.training.recipe import Recipe
from wordepth.training.views import Views, beside
from wordepth.training.voids import random_voids, with_covered_lens
from wordepth_runtime.frames import COLOUR_MATRICES
from wordepth_runtime.mount import Mount

_COVERED, _TURNED, _OUTDOORS = range(3)
_BATCH, _FRAME_SCALE = 16, 1.5
# The share of batches that is turned by each count of quarters.
_QUARTERS = ((0, 0.7), (1, 0.1), (2, 0.1), (3, 0.1))
_COVERED_SHARE = 0.07
# Some photographs come from grey cameras, which must not give their kind away.
_GREY_SHARE = 0.25
# A view of a wall nearer than this, or steeper than this sine, does not show which way is up.
_NEAR, _STEEP = 1.5, 0.65
# A false doubt stops a robot, and most frames deserve none.
_KNOWN_WEIGHT = 6
_PASSES, _FITTED_A_STEP, _RATE, _DROPOUT = 30, 128, 1e-3, 0.5
# In much fewer, a new head stays as it starts, and doubts nothing.
_LEAST_STEPS = 500
# A vehicle indoors scores about 0, and nearly every street far more than this.
_OUTDOOR_MARGIN = 0.6


def fit_doubts(
    model: WorDepth, indoors: Sequence[Sequence[Sample]], outdoors: Sequence[Sample], recipe: Recipe
) -> None:
    """Each set of frames has an equal share. With no `outdoors`, that doubt changes only to let the others pass."""
    random = np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    fit_head(model, *examples(model, indoors, outdoors, recipe, random))
    if outdoors:
        model.doubt_head.get_parameter(f"judges.{_OUTDOORS}.2.bias").data -= _OUTDOOR_MARGIN


def fit_head(model: WorDepth, gists: Tensor, labels: Tensor) -> None:
    weights = torch.where(labels < 0, _KNOWN_WEIGHT, labels)
    passes = max(_PASSES, _LEAST_STEPS * _FITTED_A_STEP // len(gists))
    steps = torch.cat([torch.randperm(len(gists)) for _ in range(passes)]).split(_FITTED_A_STEP)
    optimiser = torch.optim.Adam(model.doubt_head.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(steps))
    for chosen in steps:
        scores = model.doubt_head(functional.dropout(gists[chosen], _DROPOUT))
        # A hinge, which leaves alone what is already right.
        loss = (weights[chosen] * (1 - labels[chosen] * scores).relu()).mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()


@torch.no_grad()
def examples(
    model: WorDepth, indoors: Sequence[Sequence[Sample]], outdoors: Sequence[Sample], recipe: Recipe, random: Generator
) -> tuple[Tensor, Tensor]:
    """Gists, and for each doubt 1 where it is due, -1 where it is not, and 0 where either will do."""
    device = next(model.parameters()).device
    settings = msgspec.structs.replace(recipe.augmentation, grey_share=_GREY_SHARE)
    sets = [samples for samples in (outdoors, *indoors) if samples]
    stores = [(FrameStore(samples, recipe, device, 1, 0, _BATCH), samples) for samples in sets]
    prior = model.text_vae(torch.zeros(_BATCH, model.config.text.feature_size, device=device))
    gists, all_labels = [], []
    for _ in tqdm(range(-(-recipe.doubt_frames // _BATCH)), "Fitting the doubts", leave=False):
        drawn = [stores[number] for number in random.integers(len(stores), size=_BATCH)]
        frames = [_with_a_rig(store.request(random.integers(len(own))).result(), random) for store, own in drawn]
        aspect, quarters = pick(settings.aspects or ((4 / 3, 1),), random), pick(_QUARTERS, random)
        framing = Framing(model.config, random_grid(recipe, 4 / 3 if random.random() < 0.3 else aspect, random)).to(
            device
        )
        height = round(min(framing.grid.height, framing.grid.width / aspect) * _FRAME_SCALE)
        width, step = round(height * aspect), -1 if quarters % 2 else 1
        views = Views(frames, aspect**step, settings, random)
        images = random_damage(
            random_colour(views.images(*(height, width)[::step]), settings, random), settings.damage, random
        )
        images, labels = images.rot90(quarters, (2, 3)).contiguous(), np.full((_BATCH, 3), -1.0)
        random_voids(images, torch.zeros_like(images[:, :1], dtype=torch.bool), settings.void_share / 2, random)

        if quarters:
            labels[:, _TURNED] = [not 0 < frame.farthest < _NEAR and abs(frame.mount[2]) < _STEEP for frame in frames]
            labels[:, _OUTDOORS] = 0
        labels[[own is outdoors for _, own in drawn], _TURNED:] = 0, 1
        for index in np.flatnonzero(random.random(_BATCH) < _COVERED_SHARE):
            images[index], labels[index] = with_covered_lens(images[index], random, wholly=True)[0], (1, 0, 0)

        lens = torch.cat([views.lens[:, :2].flip(1), 1 - views.lens[:, 2:].flip(1)], 1) if quarters % 2 else views.lens
        sight = framing.sight(lens, beside(lens, mounts_as_told(views.mount, settings, random)), height, width)
        pixels = framing.to_grid(as_frames(images), beside(lens, COLOUR_MATRICES["rgb8"]), height, width)
        with torch.autocast(device.type, torch.bfloat16, enabled=recipe.precision == "bf16"):
            gists.append(model.robot_sample(pixels, prior, sight)[2].float())
        all_labels.append(beside(lens, labels))
    return torch.cat(gists), torch.cat(all_labels)


def _with_a_rig(frame: StoredFrame, random: Generator) -> StoredFrame:
    """A photograph gets a lens and a mount at random, or the lack of them would tell it from the other frames."""
    if frame.farthest:
        return frame
    mount = Mount.from_angles(random.uniform(0.1, 1.8), random.normal(5, 8))
    return frame._replace(focal=frame.focal * random.uniform(0.4, 1.3), mount=(*mount.up, mount.height))
