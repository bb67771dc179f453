"""Chooses the caption of each training frame. A robot's caption may be generic or wrong, or say where the camera is."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from wordepth.captions.viewpoints import Viewpoint, viewpoint_captions
from wordepth.data.samples import Sample
from wordepth.training.recipe import Recipe

# The deviation of a true height from the one that a caption gives, as a logarithm.
_VAGUENESS = 0.15
# A place counts as small or large by its farthest depths, in metres.
_SMALL_UP_TO, _LARGE_FROM = 3.5, 5.5
_LESSON_NOISE = 0.12


def viewpoints_of(recipe: Recipe) -> tuple[Viewpoint, ...]:
    return viewpoint_captions(recipe.viewpoint_captions) if recipe.model.robot and recipe.model.language else ()


def all_captions(samples: Iterable[Sample], recipe: Recipe) -> list[str]:
    generic = recipe.model.generic_caption
    return [generic, *(s.caption or generic for s in samples), *(known.caption for known in viewpoints_of(recipe))]


class Captions:
    def __init__(self, measured: Sequence[Sample], features: Mapping[str, Tensor], recipe: Recipe) -> None:
        self._measured, self._features, self._recipe = measured, features, recipe
        self._viewpoints = viewpoints_of(recipe)
        self._log_heights = np.log([viewpoint.height or np.nan for viewpoint in self._viewpoints])
        self._sizes = np.array([viewpoint.size or "" for viewpoint in self._viewpoints])

    def features(self, captions: Iterable[str | None]) -> Tensor:
        return torch.stack([self._features[caption or self._recipe.model.generic_caption] for caption in captions])

    def for_frame(self, sample: Sample, farthest: float, random: np.random.Generator) -> str | None:
        settings, draw = self._recipe.augmentation, random.random()
        if draw < settings.generic_caption_share:
            return None
        if draw < settings.generic_caption_share + settings.wrong_caption_share:
            return self._measured[int(random.integers(len(self._measured)))].caption
        if not self._viewpoints or random.random() >= settings.viewpoint_caption_share:
            return sample.caption
        size = "small" if farthest < _SMALL_UP_TO else "large" if farthest > _LARGE_FROM else ""
        off = self._log_heights - np.log(sample.mount.height if sample.mount else 1e9)
        odds = np.nan_to_num(np.exp(-0.5 * (off / _VAGUENESS) ** 2), nan=0.1) * np.isin(self._sizes, ["", size]) + 1e-12
        return self._viewpoints[random.choice(len(odds), p=odds / odds.sum())].caption

    def lesson(self, random: np.random.Generator) -> tuple[Tensor, ...]:
        """Captions' features, with the height that each gives or 0. They need no frame, so a step can take many."""
        if not self._viewpoints:
            return ()
        drawn = random.integers(len(self._viewpoints), size=self._recipe.captions_a_step)
        composed = [self._viewpoints[index] for index in drawn]
        plain = [None, *(self._measured[index].caption for index in random.integers(len(self._measured), size=7))]
        features = self.features([*(viewpoint.caption for viewpoint in composed), *plain])
        heights = torch.tensor([viewpoint.height or 0.0 for viewpoint in composed] + [0.0] * len(plain))
        return features + torch.randn_like(features) * (_LESSON_NOISE / features.shape[1] ** 0.5), heights[:, None]
