"""What is known of the camera, in the terms of the working grid."""

from typing import NamedTuple

import torch
from torch import Tensor

from wordepth.config import Grid

# A standing person's, at which a known height changes nothing.
USUAL_HEIGHT = 1.4
HINT_COUNT = 9
# Depth shrinks with a camera's height, though less than the floor's own depth does.
_HEIGHT_POWER = 0.7
_HORIZON = 0.03


class Sight(NamedTuple):
    """`focal` and `centre`, [N, 2], are across and down in the grid's pixels, the centre from the grid's middle.

    `mount`, [N, 4], is the vector against gravity and the height, or zeros where they are not known.
    """

    grid: Grid
    focal: Tensor
    centre: Tensor
    mount: Tensor

    @property
    def known(self) -> Tensor:
        return (self.mount[:, 3:] > 0).float()

    @property
    def log_height(self) -> Tensor:
        """Against the usual height, and 0 where it is not known."""
        return (self.mount[:, 3:] / USUAL_HEIGHT + (1 - self.known)).log()

    @property
    def log_scale(self) -> Tensor:
        """The part of log depth that the height accounts for, which the network need not learn."""
        return _HEIGHT_POWER * self.log_height[..., None, None]

    def rays(self, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """x/z, [N, 1, 1, columns], and y/z, [N, 1, rows, 1], of the cells of a map that covers the grid."""
        across, down = (
            (cell_centres(count, side, self.focal) - self.centre[:, axis, None]) / self.focal[:, axis, None]
            for axis, (count, side) in enumerate([(columns, self.grid.width), (rows, self.grid.height)])
        )
        return across[:, None, None, :], down[:, None, :, None]

    def descent(self, rows: int, columns: int) -> Tensor:
        """How far each cell's ray falls in a metre of depth. The floor lies at the height divided by this."""
        return along(-self.mount[:, :3], *self.rays(rows, columns))

    def hints(self, rows: int, columns: int) -> Tensor:
        """What the network is told for each patch: [N, rows * columns, HINT_COUNT]."""
        descent = self.descent(rows, columns)
        log_focal = (self.focal[:, :1] / (self.grid.width * self.grid.height) ** 0.5).log()
        constants = log_focal, self.known, self.log_height, 2 * self.mount[:, :1], 2 * self.mount[:, 2:3]
        floor = self.known[..., None, None] * (descent.clamp(min=_HORIZON).log() / 2 + 1)
        maps = *self.rays(rows, columns), 2 * descent, floor, *(constant[..., None, None] for constant in constants)
        return torch.cat([hint.expand_as(descent) for hint in maps], 1).flatten(2).transpose(1, 2)


def along(vector: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """The product of a vector, [N, 3], with each ray."""
    x, y, z = (vector[:, axis, None, None, None] for axis in range(3))
    return (x * across + z) + y * down


def cell_centres(count: int, side: float, like: Tensor) -> Tensor:
    """From the middle of a side of this length."""
    return (torch.arange(count, device=like.device, dtype=torch.float32) + (0.5 - count / 2)) * (side / count)
