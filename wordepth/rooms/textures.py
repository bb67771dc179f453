"""Textures of one size, each with its smaller copies, and the materials of a room's surfaces."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wordepth.media.images import read_image
from wordepth.rooms.meshes import Material

SIDE, LEVELS = 256, 7
LEVEL_STARTS = np.cumsum([0, *((SIDE >> level) ** 2 for level in range(LEVELS))])
# Drawn once, and then tinted and scaled anew for each use.
_PATTERNS_A_KIND = 40


class Textures:
    """`surfaces` are pictures of floors and walls. `pictures` go on posters and packets, and behind windows."""

    def __init__(self, surfaces: Sequence[Path], pictures: Sequence[Path]) -> None:
        self._texels: list[NDArray[np.uint8]] = []
        self._surfaces, self._pictures = surfaces, pictures
        self._file = cache(lambda path: self.add(read_image(path)))
        random = np.random.default_rng(0)
        self._patterns = {
            draw: [self.add(_as_image(draw(random))) for _ in range(_PATTERNS_A_KIND)]
            for draw in (_plaster, _mottled, _planks, _tiles, _blocks)
        }

    def add(self, image: Image.Image) -> int:
        square = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        self._texels.append(
            np.concatenate([np.asarray(square.reduce(2**level)).reshape(-1, 3) for level in range(LEVELS)])
        )
        return len(self._texels) - 1

    def stack(self, numbers: NDArray[np.integer]) -> NDArray[np.uint8]:
        return np.stack([self._texels[number] for number in numbers])

    def paint(self, random: np.random.Generator) -> Material:
        colour = pale(random) if random.random() < 0.8 else any_colour(random)
        return Material(colour, one_of(self._patterns[_plaster], random), random.uniform(1, 4))

    def surface(self, random: np.random.Generator) -> Material:
        tile = random.uniform(0.7, 2.4)
        if self._surfaces and random.random() < 0.5:
            return Material(pale(random) * 1.15, self._file(one_of(self._surfaces, random)), tile)
        draw = (_mottled, _mottled, _planks, _tiles)[random.integers(4)]
        colour = _wood(random) if draw is _planks else pale(random) * random.uniform(0.25, 1)
        return Material(
            any_colour(random) if random.random() < 0.2 else colour, one_of(self._patterns[draw], random), tile
        )

    def picture(self, random: np.random.Generator) -> Material:
        if self._pictures and random.random() < 0.85:
            return Material(texture=self._file(one_of(self._pictures, random)), tile=None)
        return Material(texture=one_of(self._patterns[_blocks], random), tile=None)


def one_of[T](options: Sequence[T], random: np.random.Generator) -> T:
    return options[int(random.integers(len(options)))]


def pale(random: np.random.Generator) -> NDArray[np.float64]:
    return random.uniform(0.55, 0.88) * np.exp(random.normal(0, 0.03, 3) - abs(random.normal(0, 0.13)) * np.arange(3))


def any_colour(random: np.random.Generator) -> NDArray[np.float64]:
    """Most things indoors are nearly grey, or brown."""
    draw = random.random()
    if draw < 0.55:
        return pale(random) * random.choice([0.03, 0.1, 0.35, 1])
    return (
        _wood(random)
        if draw < 0.77
        else random.uniform(0.15, 0.85, 3) ** random.uniform(0.8, 2.2) * random.uniform(0.3, 1)
    )


def _wood(random: np.random.Generator) -> NDArray[np.float64]:
    return random.uniform(0.12, 0.75) * np.array([1, 0.6, 0.3]) ** random.uniform(0.5, 1.5)


def _as_image(levels: NDArray[np.float64]) -> Image.Image:
    return Image.fromarray((levels.clip(0, 1) * 255).astype(np.uint8))


def _noise(random: np.random.Generator, slope: float, stretch: float = 1) -> NDArray[np.float64]:
    """Seamless, with a deviation of 1, and a spectrum that falls with this slope."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None] * stretch, np.fft.rfftfreq(SIDE))
    frequency[0, 0] = np.inf
    noise = np.fft.irfft2(np.fft.rfft2(random.normal(size=(SIDE, SIDE))) / frequency**slope)
    return noise / noise.std()


def _plaster(random: np.random.Generator) -> NDArray[np.float64]:
    return 0.95 + random.uniform(0, 0.015) * _noise(random, random.uniform(0.3, 1.5))


def _mottled(random: np.random.Generator) -> NDArray[np.float64]:
    """Concrete, vinyl or carpet."""
    stains, grain, chips = random.uniform(0, (0.22, 0.3, 0.4)) ** 2
    return 0.9 + stains * _noise(random, 1.3) + grain * _noise(random, 0.2) + chips * (_noise(random, 0.5) // 2.2 + 0.5)


def _planks(random: np.random.Generator) -> NDArray[np.float64]:
    count = random.choice([8, 16, 32])
    rows, columns = np.indices((SIDE, SIDE))
    plank = columns * count // SIDE
    along = (rows + random.integers(SIDE, size=count)[plank]) % SIDE
    shade = random.normal(0, random.uniform(0.02, 0.09), (count, 2))[plank, along * 2 // SIDE]
    gaps = (columns % (SIDE // count) == 0) | (along % (SIDE // 2) == 0)
    return 0.85 + shade + random.uniform(0.02, 0.07) * _noise(random, 1, 12) - random.uniform(0, 0.3) * gaps


def _tiles(random: np.random.Generator) -> NDArray[np.float64]:
    side = SIDE // random.choice([2, 4, 4, 8])
    (row, column), inside = np.divmod(np.indices((SIDE, SIDE)), side)
    shade = random.normal(0, random.uniform(0, 0.04), (8, 8))[row, column]
    shade -= (row + column) % 2 * random.uniform(0.1, 0.6) * (random.random() < 0.2)
    return np.where(inside.min(0) < random.integers(1, 3), random.uniform(0.4, 1), _mottled(random) + shade)


def _blocks(random: np.random.Generator) -> NDArray[np.float64]:
    """A poster or a packet."""
    levels = np.ones((SIDE, SIDE, 3)) * random.uniform(0.4, 1)
    for top, left, height, width in random.integers(0, (SIDE, SIDE, 60, 160), (random.integers(5, 40), 4)):
        levels[top : top + height, left : left + width] = any_colour(random) ** 0.45
    return levels
