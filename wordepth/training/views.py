"""Random views of frames: cropped, rotated and flipped. Pixels stay square, so the focal length and depth stay true."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from wordepth.training.frame_store import StoredFrame
from wordepth.training.recipe import Augmentation


def beside(tensor: Tensor, values: ArrayLike) -> Tensor:
    """The values on the tensor's device. A blocking copy would wait for all that a GPU has queued."""
    return torch.from_numpy(np.asarray(values, np.float32)).to(tensor.device, non_blocking=True)


def _crop_share(settings: Augmentation, draw: float) -> float:
    return 1 - (1 - settings.min_crop) * draw**2  # Squaring favours whole views, which is what a camera delivers.


class Views:
    """A view of each frame, all of one aspect, to be drawn at any resolution."""

    def __init__(
        self, frames: Sequence[StoredFrame], aspect: float, settings: Augmentation, random: np.random.Generator
    ) -> None:
        self._frames, self.aspect = frames, aspect
        transforms, focals, lenses, mounts = [], [], [], []
        for frame in frames:
            whole = np.array(frame.image.shape[:1:-1], float)
            border = 0 if random.random() < settings.border_kept_share else min(settings.border, whole.min() / 4)
            room = whole - 2 * border
            size = np.array([aspect, 1]) * min(room[0] / aspect, room[1]) * _crop_share(settings, random.random())
            centre = (room - size) * random.uniform(-1, 1, 2)
            angle = (
                math.radians(settings.max_degrees) * random.uniform(-1, 1) * (random.random() < settings.rotated_share)
            )
            rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
            mirror = -1 if random.random() < settings.flip else 1
            turn = rotation * [mirror, 1]
            transforms.append(np.column_stack([turn * size, centre]) / whole[:, None])
            lenses.append([*frame.focal / size, *(frame.centre - centre / 2) @ turn / size + 0.5])
            mounts.append([*frame.mount[:2] @ turn, *frame.mount[2:]])
            focals.append(frame.focal / size.max())
        self._transforms = beside(frames[0].image, transforms)
        # Each view's focal length, divided by its long side.
        self.focal = beside(frames[0].image, focals)
        # As the graphs take them.
        self.lens, self.mount = beside(self.focal, lenses), np.array(mounts)

    def images(self, height: int, width: int) -> Tensor:
        """Levels from 0 to 1, [N, 3, H, W]."""
        images = self._sampled((frame.image.float() for frame in self._frames), height, width, "bilinear")
        return images.div_(255)

    def depths(self, height: int, width: int) -> Tensor:
        return self._sampled((frame.depth.float() for frame in self._frames), height, width, "nearest")

    def outside(self, height: int, width: int) -> Tensor:
        """The black corners of a rotated view."""
        return self._points(height, width).abs().amax(3)[:, None] > 1

    def _points(self, height: int, width: int) -> Tensor:
        across, down = (
            (torch.arange(side, device=self.focal.device) * 2 + 1)[:, None] / side - 1 for side in (width, height)
        )
        x_axis, y_axis, centre = self._transforms[:, None, None].unbind(-1)
        return (across * x_axis + centre) + down[:, None] * y_axis

    def _sampled(self, sources: Iterable[Tensor], height: int, width: int, mode: str) -> Tensor:
        points = self._points(height, width)
        return torch.cat(
            [
                functional.grid_sample(source, at, mode, align_corners=False)
                for source, at in zip(sources, points.split(1), strict=True)
            ]
        )
