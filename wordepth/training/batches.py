"""The batch of each step. It depends only on the seed, the step and the process, which makes a run resumable.

One imagined camera, with a random aspect and resolution, takes all the pictures of a batch. They are drawn on the
training device, so a GPU does not wait for a loader.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordepth.config import Grid, VitConfig
from wordepth.data.samples import Sample
from wordepth.model.framing import Framing
from wordepth.training.augment import as_frames, random_colour, random_damage, random_sharpness
from wordepth.training.frame_store import FrameStore
from wordepth.training.recipe import Recipe
from wordepth.training.views import Views, beside
from wordepth_runtime.frames import COLOUR_MATRICES

Option = TypeVar("Option")
# Keep apart the random streams that share a seed.
_MEASURED, _PHOTOS, _STEP, _FRAMES = range(4)
_STEPS_READ_AHEAD = 4


class Batch(NamedTuple):
    is_text_step: bool
    features: Tensor
    pixels: Tensor
    # Metres on the grid, with 0 for no reading.
    truth: Tensor
    log_zoom: Tensor


@dataclass(frozen=True)
class Loading:
    """Where and how frames are loaded. None of it changes what a run learns."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009
    threads: int = 2
    cache_gigabytes: float = 2


class Batches:
    def __init__(
        self,
        samples: Sequence[Sample],
        features: Mapping[str, Tensor],
        recipe: Recipe,
        *,
        photos: Sequence[Sample] = (),
        loading: Loading = Loading(),
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.recipe, self._rank, self._processes = recipe, rank, processes
        self._samples, self._measured, self._features = [*samples, *photos], len(samples), features
        self._photos_a_step = min(round(recipe.photo_share * recipe.batch_size), recipe.batch_size - 1) if photos else 0
        self._measured_a_step = recipe.batch_size - self._photos_a_step
        in_flight = (_STEPS_READ_AHEAD + 1) * recipe.batch_size
        self._store = FrameStore(
            self._samples, recipe, loading.device, loading.threads, loading.cache_gigabytes, in_flight
        )
        self._framing = cache(lambda grid: Framing(recipe.model, grid).to(loading.device))

    def __len__(self) -> int:
        return math.ceil(self.recipe.epochs * self._measured / (self._measured_a_step * self._processes))

    def __getitem__(self, step: int) -> Batch:
        recipe, settings = self.recipe, self.recipe.augmentation
        # No rank in this seed: every process must take the same branch, on the same grid.
        random = np.random.default_rng([recipe.seed, _STEP, step])
        is_text_step = recipe.model.language and bool(random.random() < recipe.text_ratio)
        grid_aspect = self._random_aspect(random)
        framing = self._framing(self._random_grid(grid_aspect, random))
        aspect = self._random_aspect(random, evenly=True) if random.random() < settings.padded_share else grid_aspect
        height = round(min(framing.grid.height, framing.grid.width / aspect) * random.uniform(*settings.frame_scale))
        width = round(height * aspect)
        _, _, rows, columns = framing.window(height, width)

        random = np.random.default_rng([recipe.seed, _FRAMES, step, self._rank])
        # Torch's own draws, here and in the model, then repeat in a resumed run too.
        torch.manual_seed(random.integers(2**62))
        # The text branch learns from measured depth alone.
        indices = self._indices(step)[: self._measured_a_step if is_text_step else None]
        frames = [self._store.request(index) for index in indices]
        for index in self._indices(step + _STEPS_READ_AHEAD):
            self._store.request(index)
        views = Views([frame.result() for frame in frames], aspect, settings, random)
        truth, log_zoom = views.depths(rows, columns), framing.log_zoom(views.focal, height, width)

        if is_text_step:
            features = self._features_of([self._samples[index].caption for index in indices], truth)
            features = features + torch.randn_like(features) * (settings.caption_noise / features.shape[1] ** 0.5)
            return Batch(True, features, torch.empty(0), framing.pad(truth, height, width), log_zoom)

        images = random_sharpness(random_colour(views.images(height, width), settings, random), settings, random)
        frames_seen = as_frames(random_damage(images, settings.damage, random))
        return Batch(
            False,
            self._features_of([self._unreliable_caption(index, random) for index in indices], truth),
            framing.to_grid(frames_seen, beside(truth, COLOUR_MATRICES["rgb8"]), height, width),
            framing.pad(truth, height, width),
            log_zoom,
        )

    def _indices(self, step: int) -> list[int]:
        """The measured frames, and then the photographs. Each kind is shuffled anew for each pass over it."""
        indices = []
        for stream, first, total, count in (
            (_MEASURED, 0, self._measured, self._measured_a_step),
            (_PHOTOS, self._measured, len(self._samples) - self._measured, self._photos_a_step),
        ):
            start = (step * self._processes + self._rank) * count
            for epoch, place in (divmod(number, total) for number in range(start, start + count)):
                indices.append(first + int(_order(self.recipe.seed, stream, epoch, total)[place]))
        return indices

    def _random_aspect(self, random: np.random.Generator, *, evenly: bool = False) -> float:
        camera = self.recipe.model.camera
        aspects = self.recipe.augmentation.aspects or ((camera.width / camera.height, 1),)
        return _pick([(aspect, 1 if evenly else weight) for aspect, weight in aspects], random)

    def _random_grid(self, aspect: float, random: np.random.Generator) -> Grid:
        network = self.recipe.model.network
        if self.recipe.sizes and isinstance(network, VitConfig):
            return network.grid_of(aspect, _pick(self.recipe.sizes, random))
        return network.grid(aspect, "medium")

    def _features_of(self, captions: Sequence[str | None], neighbour: Tensor) -> Tensor:
        generic = self.recipe.model.generic_caption
        return beside(neighbour, torch.stack([self._features[caption or generic] for caption in captions]))

    def _unreliable_caption(self, index: int, random: np.random.Generator) -> str | None:
        settings, draw = self.recipe.augmentation, random.random()
        if draw < settings.generic_caption_share:
            return None
        if draw < settings.generic_caption_share + settings.wrong_caption_share:
            index = int(random.integers(self._measured))
        return self._samples[index].caption


@lru_cache(8)
def _order(seed: int, stream: int, epoch: int, total: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, stream, epoch]).permutation(total)


def _pick(weighted: Sequence[tuple[Option, float]], random: np.random.Generator) -> Option:
    shares = np.array([weight for _, weight in weighted])
    return weighted[random.choice(len(shares), p=shares / shares.sum())][0]
