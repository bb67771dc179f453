"""What `wordepth render` draws. Each scene follows from the seed and its number alone."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from wordepth.calibrate.floor import with_mounts
from wordepth.captions.words import article
from wordepth.data.samples import Sample
from wordepth.rooms.folder import Job
from wordepth.rooms.furniture import Furniture
from wordepth.rooms.moved import MeasuredScene
from wordepth.rooms.rays import View
from wordepth.rooms.room import Room
from wordepth.rooms.shading import Studio
from wordepth.rooms.textures import Textures
from wordepth.rooms.viewpoints import random_viewpoint

SIZE = 368, 276
# NYU's frames have a white border.
_BORDER = 9


def room_jobs(count: int, views: int, seed: int, furniture: Furniture, textures: Textures) -> dict[str, Job]:
    def render(number: int) -> tuple[str, str, Iterable[View]]:
        random = np.random.default_rng([seed, number])
        room = Room(furniture, textures, random)
        studio = Studio(room, textures, random)
        viewpoints = filter(None, [random_viewpoint(room, studio.caster, random) for _ in range(views)])
        caption = f"{article(room.place.name).capitalize()}."
        return f"room_{seed}_{number}", caption, (studio.photograph(viewpoint, *SIZE) for viewpoint in viewpoints)

    return {f"room{number:05}": partial(render, number) for number in range(count)}


def moved_jobs(samples: Sequence[Sample], views: int, seed: int) -> dict[str, Job]:
    """A frame gives views only if it shows the floor."""
    samples = [sample for sample in with_mounts(samples) if sample.mount]

    def render(number: int) -> tuple[str, str | None, Iterable[View]]:
        sample = samples[number]
        assert sample.intrinsics and sample.mount
        scene = MeasuredScene(*sample.load(), sample.intrinsics, sample.mount, _BORDER)
        return sample.scene, sample.caption, scene.views(views, *SIZE, np.random.default_rng([seed, number]))

    return {f"frame{number:05}": partial(render, number) for number in range(len(samples))}
