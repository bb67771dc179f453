"""Turns the picture of a sideways or inverted camera upright by quarter turns, and its depth back."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wordepth.config import Grid
from wordepth.model.sight import Sight, cell_centres

# A camera that looks nearly straight down or up has no upright, and is left as it is.
_LEAST_LEAN = 0.15


class Turn(NamedTuple):
    """[N, 1] each. A sideways picture has another shape once it is upright, so `zoom` fits it to the grid again."""

    grid: Grid
    cos: Tensor
    sin: Tensor
    zoom: Tensor

    @classmethod
    def of(cls, mount: Tensor, grid: Grid, rows: int, columns: int) -> Turn:
        """For a picture that fills these rows and columns of the grid."""
        x, y = mount[:, :1], mount[:, 1:2]
        sideways = (x.abs() > y.abs().clamp(min=_LEAST_LEAN)).float()
        cos, sin = (1 - sideways) * (1 - 2 * (y > _LEAST_LEAN).float()), sideways * (1 - 2 * (x > 0).float())
        refit = torch.minimum(sideways * grid.height / columns, sideways * grid.width / rows)
        return cls(grid, cos, sin, refit + (1 - sideways))

    def vectors(self, vectors: Tensor) -> Tensor:
        """[N, count, 2 or more], whose first two parts are x and y."""
        x, y, cos, sin = vectors[..., :1], vectors[..., 1:2], self.cos[..., None], self.sin[..., None]
        turned = [cos * x - sin * y, sin * x + cos * y]
        return torch.cat([*turned, vectors[..., 2:]] if vectors.shape[2] > 2 else turned, 2)

    def sight(self, sight: Sight) -> Sight:
        focal, centre, mount = (self.vectors(part[:, None])[:, 0] for part in sight[1:])
        return Sight(self.grid, focal.abs() * self.zoom, centre * self.zoom, mount)

    def upright(self, pixels: Tensor) -> Tensor:
        return self._resampled(pixels, self.cos / self.zoom, self.sin / self.zoom, "zeros")

    def back(self, maps: Tensor) -> Tensor:
        """Upright maps of any size, as the frame lay on the grid."""
        return self._resampled(maps, self.cos * self.zoom, -self.sin * self.zoom, "border")

    def _resampled(self, source: Tensor, cos: Tensor, sin: Tensor, padding: str) -> Tensor:
        height, width = self.grid
        down, across = torch.meshgrid([cell_centres(side, side, source) for side in self.grid], indexing="ij")
        matrix = torch.cat([cos / width, -sin / height, sin / width, cos / height], 1).view(-1, 2, 2) * 2
        places = (torch.stack([across, down], 2).view(1, -1, 2) @ matrix).view(-1, height, width, 2)
        return functional.grid_sample(source, places, padding_mode=padding, align_corners=False)
