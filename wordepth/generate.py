"""Depth maps drawn from a caption alone."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from wordepth.config import Detail
from wordepth.model import WorDepth
from wordepth.text import TextTower
from wordepth_runtime.errors import WordepthError


@torch.no_grad()
def generate(
    model: WorDepth, caption: str, count: int, seed: int = 0, detail: Detail = "medium"
) -> Iterator[NDArray[np.float32]]:
    """Metres on the working grid. A seed's first maps are the same whatever the count."""
    config = model.config
    if not config.language:
        raise WordepthError("this checkpoint was trained without language, so it cannot generate from a caption")
    prior = model.text_vae(TextTower(config.text).features([caption])[caption][None])
    grid = config.network.grid(config.camera.width / config.camera.height, detail)
    random = np.random.RandomState(seed)  # Its stream is the same in every version of NumPy.
    for _ in range(count):
        noise = torch.tensor(random.standard_normal((1, *model.noise_shape(grid))), dtype=torch.float32)
        log_depth = model.generate(prior, noise, grid)[0, 0]
        if not log_depth.isfinite().all():
            raise WordepthError("the network's output is not finite")
        yield log_depth.exp().clamp(*config.depth_range).numpy()
