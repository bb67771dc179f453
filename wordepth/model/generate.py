"""Depth maps drawn from a caption alone."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordepth.config import Detail
from wordepth.model import WorDepth
from wordepth_runtime.errors import WordepthError


@torch.no_grad()
def generate(
    model: WorDepth, feature: Tensor, count: int, seed: int = 0, detail: Detail = "medium"
) -> Iterator[NDArray[np.float32]]:
    """Metres on the working grid, from a caption's CLIP feature. A larger count only adds maps to a seed's first."""
    config = model.config
    if not config.language:
        raise WordepthError("this checkpoint was trained without language, so it cannot generate from a caption")
    prior = model.text_vae(feature[None])
    grid = config.network.grid(config.camera.width / config.camera.height, detail)
    random = np.random.RandomState(seed)  # Its stream is the same in every version of NumPy.
    for _ in range(count):
        noise = torch.tensor(random.standard_normal((1, *model.noise_shape(grid))), dtype=torch.float32)
        log_depth = model.generate(prior, noise, grid)[0, 0]
        if not log_depth.isfinite().all():
            raise WordepthError("the network's output is not finite")
        yield log_depth.exp().clamp(*config.depth_range).numpy()
