"""Parts of a frame that show nothing of the scene: black borders, and things on the lens."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wordepth.training.views import beside


def _coordinates(image: Tensor) -> tuple[Tensor, Tensor]:
    height, width = image.shape[1:]
    return torch.linspace(-1, 1, width, device=image.device), torch.linspace(-1, 1, height, device=image.device)[
        :, None
    ]


def with_black_border(image: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The image, [3, H, W], as letterboxing, rectifying or a small image circle leaves it, and where it is black."""
    x, y = _coordinates(image)
    match random.integers(4):
        case 0:
            void = (x.abs() > float(random.choice([2, random.uniform(0.55, 0.96)]))) | (
                y.abs() > random.uniform(0.55, 1.15)
            )
        case 1:
            pinch, reach = random.uniform(0.05, 0.4), random.uniform(0.9, 1.05)
            void = (x.abs() > reach - pinch * (1 - y**2) * 0.7) | (y.abs() > reach - pinch * (1 - x**2))
        case 2:
            void = torch.hypot(x, y * random.uniform(0.6, 1)) > random.uniform(0.75, 1.2)
        case _:
            (left, top, right, bottom), slant = random.uniform(0.7, 1.25, 4), random.normal(0, 0.1)
            x, y = x + slant * y, y - slant * x
            void = (x < -left) | (x > right) | (y < -top) | (y > bottom)
    return torch.where(void, int(random.choice([0, 0, 0, 2, 16])) / 255, image), void


def with_covered_lens(image: Tensor, random: np.random.Generator, *, wholly: bool = False) -> tuple[Tensor, Tensor]:
    """A finger, tape or mist, too near to be in focus, and where it hides the scene."""
    x, y = _coordinates(image)
    angle = random.uniform(0, math.tau)
    along, aside = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    edge = random.uniform(-1.8, -0.9) if wholly else random.uniform(-0.5, 0.6)
    bend = float(random.choice([0, random.uniform(0.1, 0.3 if wholly else 2)]))
    cover = torch.sigmoid((along - edge - bend * aside**2) / random.uniform(0.01, 0.09))
    level = random.uniform(0.1, 0.9)
    skin, dark = level * np.array([1, 0.6, 0.45]) ** random.uniform(0.6, 2.5), random.uniform(0, 0.08) * np.ones(3)
    colour = beside(image, [skin, skin, dark, level * random.uniform(0.6, 1, 3)][random.integers(4)]).view(3, 1, 1)
    shade = beside(image, random.normal(1, random.uniform(0.02, 0.25), (1, 1, 3, 4)))
    veil = colour * functional.interpolate(shade, image.shape[1:], mode="bicubic")[0]
    if random.random() < 0.35:  # It lets blurred light through.
        blur = functional.adaptive_avg_pool2d(image[None], int(random.integers(3, 11)))
        veil = functional.interpolate(blur, image.shape[1:], mode="bicubic")[0].lerp(
            veil.mean(0) + 0.3, random.uniform(0, 0.7)
        )
    return image.lerp(veil + 0.006 * torch.randn_like(veil), cover), cover > 0.5


def random_voids(images: Tensor, voids: Tensor, share: float, random: np.random.Generator) -> None:
    """In place, on a batch and on its masks, [N, 1, H, W]."""
    for index in np.flatnonzero(random.random(len(images)) < share):
        images[index], void = (with_black_border if random.random() < 0.6 else with_covered_lens)(images[index], random)
        voids[index] |= void
