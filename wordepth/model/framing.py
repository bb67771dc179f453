"""The arithmetic between a camera's frame and the working grid. Training runs it, and export puts it in the graphs."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from wordepth.config import Grid, ModelConfig
from wordepth.model.sight import Sight
from wordepth_runtime.frames import scaled_side

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_MAX_BRIGHTENING = 16.0
# The brightening at which smoothing begins, and at which it is complete.
_SMOOTHED_FROM, _SMOOTHED_AT = 2.0, 5.0


class Framing(nn.Module):
    """Scales a frame to fit the grid without distorting it, centres it there, and undoes both for the depth."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: ModelConfig, grid: Grid) -> None:
        super().__init__()
        self.config, self.grid = config, grid
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(_IMAGENET_DEVIATION).view(3, 1, 1))

    def window(self, height: int, width: int) -> tuple[int, int, int, int]:
        """The top, left, height and width of the part of the grid that such a frame fills."""
        rows = _fitted(height, width, self.grid.height, self.grid.width)
        columns = _fitted(width, height, self.grid.width, self.grid.height)
        return (self.grid.height - rows) // 2, (self.grid.width - columns) // 2, rows, columns

    def to_grid(self, frames: Tensor, colour: Tensor, height: int, width: int) -> Tensor:
        """uint8 [N, H, W, C] to the network's input. `colour`, [C + 1, 3], maps a pixel and a 1 to RGB levels."""
        _, _, rows, columns = self.window(height, width)
        samples = self.config.oversampling
        pixels = frames.float().permute(0, 3, 1, 2)
        pixels = functional.interpolate(pixels, (rows * samples, columns * samples), mode="bilinear")
        if samples > 1:
            pixels = functional.avg_pool2d(pixels, samples)
        mix = colour.T / 255
        rgb = (mix[:, :-1] @ pixels.flatten(2) + mix[:, -1:]).unflatten(2, pixels.shape[2:])
        if floor := self.config.min_brightness:
            gain = floor / rgb.mean((1, 2, 3), keepdim=True).clamp(floor / _MAX_BRIGHTENING, floor)
            rgb = _denoised(rgb, gain) * gain if self.config.denoise else rgb * gain
        return self.pad((rgb - self.mean) / self.deviation, height, width)

    def pad(self, content: Tensor, height: int, width: int) -> Tensor:
        top, left, rows, columns = self.window(height, width)
        padded = functional.pad(content, (left, self.grid.width - columns - left, top, self.grid.height - rows - top))
        # The reshape tells torch.export that the size is fixed from here on.
        return padded.reshape(content.shape[0], content.shape[1], *self.grid)

    def sight(self, lens: Tensor, mount: Tensor, height: int, width: int) -> Sight:
        """`lens`, [N, 4], holds the focal lengths and the principal point as shares of the frame's sides."""
        top, left, rows, columns = self.window(height, width)
        focal = torch.cat([lens[:, :1] * columns, lens[:, 1:2] * rows], 1)
        across = lens[:, 2:3] * columns + left - self.grid.width / 2
        down = lens[:, 3:] * rows + top - self.grid.height / 2
        return Sight(self.grid, focal, torch.cat([across, down], 1), mount)

    def log_zoom(self, focal: Tensor, height: int, width: int) -> Tensor:
        """What to add to log depth, because things look larger on the grid than through the training camera.

        `focal` is the focal length divided by the frame's long side, so that it does not depend on resolution.
        """
        _, _, rows, columns = self.window(height, width)
        camera = self.config.camera
        training_focal = camera.focal * math.sqrt(self.grid.height * self.grid.width / (camera.height * camera.width))
        log_zoom = torch.log(focal * cast(int, torch.sym_max(rows, columns)) / training_focal)
        # A grid of another aspect was trained on crops, so the network already expects this much zoom on it.
        expected = abs(math.log(self.grid.width / self.grid.height * camera.height / camera.width)) / 2
        return expected + self.config.zoom_exponent * (log_zoom - expected)

    def to_frame(self, maps: Tensor, height: int, width: int) -> list[Tensor]:
        """Metres and any further channels on the grid, each as [N, H, W] with NaN outside the model's range."""
        top, left, rows, columns = self.window(height, width)
        maps = maps[:, :, top : top + rows, left : left + columns]
        nearest, farthest = self.config.depth_range
        inside = (maps[:, :1] > nearest) & (maps[:, :1] < farthest)
        # In one call, because ONNX Runtime gives each channel a thread.
        maps = functional.interpolate(torch.where(inside, maps, math.nan), (height, width), mode="bilinear")
        return [maps[:, at] for at in range(maps.shape[1])]


def if_any(amounts: Tensor, changed: Tensor, unchanged: Tensor) -> Tensor:
    """For a change that does nothing unless an amount is positive. A CPU's graphs then skip the work."""
    return torch.where(amounts.max() > 0, changed, unchanged)


def _denoised(rgb: Tensor, gain: Tensor) -> Tensor:
    share = ((gain - _SMOOTHED_FROM) / (_SMOOTHED_AT - _SMOOTHED_FROM)).clamp(0, 1)
    smoothed = rgb + share * (functional.avg_pool2d(rgb, 3, 1, 1, count_include_pad=False) - rgb)
    return if_any(share, smoothed, rgb)


def _fitted(side: int, other_side: int, room: int, other_room: int) -> int:
    """The side's length once the frame fits the grid."""
    return cast(int, torch.sym_max(1, torch.sym_min(room, scaled_side(side, other_side, other_room))))
