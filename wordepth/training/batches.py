"""The batch of each step. It depends only on the seed, the step and the process, which makes a run resumable.

One imagined camera, with a random aspect and resolution, takes all the pictures of a batch. They are drawn on the
training device, so a GPU does not wait for a loader.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wordepth.config import Grid, VitConfig
from wordepth.data.samples import Sample
from wordepth.model.framing import Framing
from wordepth.model.sight import Sight
from wordepth.training.augment import as_frames, mounts_as_told, random_colour, random_damage, random_sharpness
from wordepth.training.captions import Captions
from wordepth.training.frame_store import FrameStore
from wordepth.training.recipe import Recipe
from wordepth.training.views import Views, beside
from wordepth.training.voids import random_voids
from wordepth_runtime.frames import COLOUR_MATRICES

# Keep apart the random streams that share a seed.
_MEASURED, _PHOTOS, _STEP, _FRAMES, _VIEWS = range(5)
_STEPS_READ_AHEAD = 4


class RobotBatch(NamedTuple):
    told: Sight
    true: Sight
    # On the grid: 1 where the frame shows nothing, and -1 in the padding.
    void: Tensor
    # See `Captions.lesson`.
    lesson: list[Tensor]


class Batch(NamedTuple):
    is_text_step: bool
    features: Tensor
    pixels: Tensor
    # Metres on the grid, with 0 for no reading.
    truth: Tensor
    log_zoom: Tensor
    robot: RobotBatch | None = None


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
        views: Sequence[Sample] = (),
        photos: Sequence[Sample] = (),
        loading: Loading = Loading(),
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.recipe, self._rank, self._processes = recipe, rank, processes
        self._samples, self._captions = [*samples, *views, *photos], Captions(samples, features, recipe)
        view_count = min(round(recipe.view_share * recipe.batch_size), recipe.batch_size - 1) if views else 0
        room = recipe.batch_size - view_count
        photo_count = min(round(recipe.photo_share * room), room - 1) if photos else 0
        # How many frames there are of each kind, and how many a step takes.
        self._streams = {
            _MEASURED: (len(samples), room - photo_count),
            _VIEWS: (len(views), view_count),
            _PHOTOS: (len(photos), photo_count),
        }
        in_flight = (_STEPS_READ_AHEAD + 1) * recipe.batch_size
        self._store = FrameStore(
            self._samples, recipe, loading.device, loading.threads, loading.cache_gigabytes, in_flight
        )
        self._framing = cache(lambda grid: Framing(recipe.model, grid).to(loading.device))

    def __len__(self) -> int:
        total, count = self._streams[_MEASURED]
        return math.ceil(self.recipe.epochs * total / (count * self._processes))

    def __getitem__(self, step: int) -> Batch:
        recipe, settings = self.recipe, self.recipe.augmentation
        # No rank in this seed: every process must take the same branch, on the same grid.
        random = np.random.default_rng([recipe.seed, _STEP, step])
        is_text_step = recipe.model.language and bool(random.random() < recipe.text_ratio)
        grid_aspect = self._random_aspect(random)
        framing = self._framing(random_grid(recipe, grid_aspect, random))
        aspect = self._random_aspect(random, evenly=True) if random.random() < settings.padded_share else grid_aspect
        height = round(min(framing.grid.height, framing.grid.width / aspect) * random.uniform(*settings.frame_scale))
        width = round(height * aspect)
        _, _, rows, columns = framing.window(height, width)

        random = np.random.default_rng([recipe.seed, _FRAMES, step, self._rank])
        # Torch's own draws, here and in the model, then repeat in a resumed run too.
        torch.manual_seed(random.integers(2**62))
        # The text branch learns from measured depth alone.
        indices = self._indices(step)[: self._streams[_MEASURED][1] if is_text_step else None]
        requests = [self._store.request(index) for index in indices]
        for index in self._indices(step + _STEPS_READ_AHEAD):
            self._store.request(index)
        frames = [request.result() for request in requests]
        views = Views(frames, aspect, settings, random)
        truth, log_zoom = views.depths(rows, columns), framing.log_zoom(views.focal, height, width)

        if is_text_step:
            features = beside(truth, self._captions.features(self._samples[index].caption for index in indices))
            features = features + torch.randn_like(features) * (settings.caption_noise / features.shape[1] ** 0.5)
            return Batch(True, features, torch.empty(0), framing.pad(truth, height, width), log_zoom)

        images = random_sharpness(random_colour(views.images(height, width), settings, random), settings, random)
        images, robot = random_damage(images, settings.damage, random), None
        if recipe.model.robot:
            voids = views.outside(height, width)
            random_voids(images, voids, settings.void_share, random)
            void = functional.interpolate(voids.float(), (rows, columns), mode="nearest-exact")
            truth, lesson = truth * (1 - void), self._captions.lesson(random)
            told, true = (
                framing.sight(views.lens, beside(truth, mount), height, width)
                for mount in (mounts_as_told(views.mount, settings, random), views.mount)
            )
            robot = RobotBatch(told, true, framing.pad(void + 1, height, width) - 1, [beside(truth, t) for t in lesson])
        captions = (
            self._captions.for_frame(self._samples[index], frame.farthest, random)
            for index, frame in zip(indices, frames, strict=True)
        )
        return Batch(
            False,
            beside(truth, self._captions.features(captions)),
            framing.to_grid(as_frames(images), beside(truth, COLOUR_MATRICES["rgb8"]), height, width),
            framing.pad(truth, height, width),
            log_zoom,
            robot,
        )

    def _indices(self, step: int) -> list[int]:
        """The measured frames, the rendered views and the photographs. Each kind is shuffled anew for each pass."""
        indices, first = [], 0
        for stream, (total, count) in self._streams.items():
            start = (step * self._processes + self._rank) * count
            for epoch, place in (divmod(number, total) for number in range(start, start + count)):
                indices.append(first + int(_order(self.recipe.seed, stream, epoch, total)[place]))
            first += total
        return indices

    def _random_aspect(self, random: np.random.Generator, *, evenly: bool = False) -> float:
        camera = self.recipe.model.camera
        aspects = self.recipe.augmentation.aspects or ((camera.width / camera.height, 1),)
        return pick([(aspect, 1 if evenly else weight) for aspect, weight in aspects], random)


def random_grid(recipe: Recipe, aspect: float, random: np.random.Generator) -> Grid:
    network = recipe.model.network
    if recipe.sizes and isinstance(network, VitConfig):
        return network.grid_of(aspect, pick(recipe.sizes, random))
    return network.grid(aspect, "medium")


@lru_cache(8)
def _order(seed: int, stream: int, epoch: int, total: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, stream, epoch]).permutation(total)


def pick[Option](weighted: Sequence[tuple[Option, float]], random: np.random.Generator) -> Option:
    shares = np.array([weight for _, weight in weighted])
    return weighted[random.choice(len(shares), p=shares / shares.sum())][0]
