"""The batch of each step. It depends only on the seed, the step and the process, which makes a run resumable."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wordepth.data.samples import Sample
from wordepth.metrics import scored_pixels
from wordepth.model.framing import Framing
from wordepth.training.augment import random_colour, random_damage, random_resolution, random_view
from wordepth.training.recipe import Recipe
from wordepth_runtime.frames import COLOUR_MATRICES

Option = TypeVar("Option")
# Keep apart the random streams that share a seed.
_ORDER, _STEP, _FRAME = range(3)


class Batch(NamedTuple):
    is_text_step: bool
    features: Tensor
    pixels: Tensor
    # Metres on the grid, with 0 for no reading.
    truth: Tensor
    log_zoom: Tensor


class Batches(torch.utils.data.Dataset[Batch]):
    def __init__(
        self,
        samples: Sequence[Sample],
        features: Mapping[str, Tensor],
        recipe: Recipe,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.samples, self.features, self.recipe = samples, features, recipe
        self.rank, self.processes = rank, processes

    def __len__(self) -> int:
        return math.ceil(self.recipe.epochs * len(self.samples) / (self.recipe.batch_size * self.processes))

    def __getitem__(self, step: int) -> Batch:
        recipe = self.recipe
        # No rank in this seed: every process must take the same branch, on the same grid.
        random = np.random.default_rng([recipe.seed, _STEP, step])
        is_text_step = recipe.model.language and bool(random.random() < recipe.text_ratio)
        aspect = self._random_aspect(random)
        camera = recipe.model.camera
        grid = recipe.model.network.grid(aspect or camera.width / camera.height, _pick(recipe.details, random))
        framing = Framing(recipe.model, grid)
        first = (step * self.processes + self.rank) * recipe.batch_size
        frames = [self._frame(first + offset, framing, aspect, is_text_step) for offset in range(recipe.batch_size)]
        return Batch(is_text_step, *(torch.cat(parts) for parts in zip(*frames, strict=True)))

    def _random_aspect(self, random: np.random.Generator) -> float | None:
        aspects = self.recipe.augmentation.aspects
        return _pick(dict(aspects), random) if aspects else None

    def _frame(self, number: int, framing: Framing, aspect: float | None, is_text_step: bool) -> tuple[Tensor, ...]:
        recipe, settings = self.recipe, self.recipe.augmentation
        epoch, place = divmod(number, len(self.samples))
        sample = self.samples[np.random.default_rng([recipe.seed, _ORDER, epoch]).permutation(len(self.samples))[place]]
        random = np.random.default_rng([recipe.seed, _FRAME, number])
        if settings.aspects and random.random() < settings.padded_share:
            aspect = settings.aspects[random.integers(len(settings.aspects))][0]

        image, metres = sample.load()
        if recipe.crop_truth:
            metres = metres * scored_pixels(metres, sample.protocol)
        box = sample.input_box(*image.size)
        shown = image.crop(box)
        image, depth = random_view(shown, Image.fromarray(metres).crop(box), aspect, settings, random)
        width, height = image.size
        _, _, rows, columns = framing.window(height, width)
        truth = torch.tensor(np.asarray(depth.resize((columns, rows), Image.Resampling.NEAREST)))[None, None]
        focal = (recipe.use_focal and sample.focal) or recipe.model.camera.focal_for(*shown.size)
        log_zoom = framing.log_zoom(torch.tensor([focal / max(width, height)]), height, width)

        caption, pixels = sample.caption, torch.empty(1, 0)
        if not is_text_step:
            caption = self._unreliable_caption(sample, random)
            image = random_resolution(random_colour(image, settings, random), settings, random)
            frame = random_damage(image, settings.damage, random)
            pixels = framing.to_grid(torch.tensor(frame[None]), torch.tensor(COLOUR_MATRICES["rgb8"]), height, width)
        features = self.features[caption or recipe.model.generic_caption][None]
        return features, pixels, framing.pad(truth, height, width), log_zoom

    def _unreliable_caption(self, sample: Sample, random: np.random.Generator) -> str | None:
        settings, draw = self.recipe.augmentation, random.random()
        if draw < settings.generic_caption_share:
            return None
        if draw < settings.generic_caption_share + settings.wrong_caption_share:
            return self.samples[int(random.integers(len(self.samples)))].caption
        return sample.caption


def _pick(weights: Mapping[Option, float], random: np.random.Generator) -> Option:
    shares = np.array(list(weights.values()))
    return list(weights)[random.choice(len(shares), p=shares / shares.sum())]
