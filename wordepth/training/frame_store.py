"""Decoded frames, read ahead by threads and kept on the training device."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wordepth.data.samples import Sample
from wordepth.scoring.metrics import scored_pixels
from wordepth.training.recipe import Recipe

_BYTES_A_PIXEL = 5


class StoredFrame(NamedTuple):
    # uint8 [1, 3, H, W], and float16 metres [1, 1, H, W] with 0 for no reading.
    image: Tensor
    depth: Tensor
    # In these pixels.
    focal: float
    # The principal point, from the frame's middle.
    centre: tuple[float, float]
    # The vector against gravity and the height, or zeros.
    mount: tuple[float, ...]
    farthest: float


class FrameStore:
    """`request(index)` gives a future frame. The most recent `gigabytes` of them are kept, and at least `floor`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        recipe: Recipe,
        device: torch.device,
        threads: int,
        gigabytes: float,
        floor: int,
    ) -> None:
        self._samples, self._recipe, self._device = samples, recipe, device
        camera, pool = recipe.model.camera, ThreadPoolExecutor(threads)
        kept = max(floor, int(gigabytes * 1e9 / (_BYTES_A_PIXEL * camera.width * camera.height)))
        self.request = lru_cache(kept)(lambda index: pool.submit(self._load, self._samples[index]))

    def _load(self, sample: Sample) -> StoredFrame:
        recipe, camera = self._recipe, self._recipe.model.camera
        image, metres = sample.load()
        if recipe.crop_truth:
            metres = metres * scored_pixels(metres, sample.protocol)
        whole, box = image.size, sample.input_box(*image.size)
        image, depth = image.crop(box), Image.fromarray(metres).crop(box)
        focal = (recipe.use_focal and sample.focal) or camera.focal_for(*image.size)
        # Views are sampled from the frame, so more pixels than the training camera's would only alias.
        shrink = min(1.0, (camera.width * camera.height / (image.width * image.height)) ** 0.5)
        size = max(1, round(image.width * shrink)), max(1, round(image.height * shrink))
        # In NumPy: torch would start more OpenMP threads than cores, and all would then sleep between kernels.
        planes = np.asarray(image.resize(size, Image.Resampling.BICUBIC)).transpose(2, 0, 1).copy()
        truth = torch.from_numpy(np.array(depth.resize(size, Image.Resampling.NEAREST), np.float16)).to(self._device)
        lens = (recipe.use_focal and sample.intrinsics) or camera.intrinsics_for(*whole)
        centre = lens.cx + 0.5 - (box[0] + box[2]) / 2, lens.cy + 0.5 - (box[1] + box[3]) / 2
        return StoredFrame(
            torch.from_numpy(planes).to(self._device)[None],
            truth[None, None],
            focal * shrink,
            (centre[0] * shrink, centre[1] * shrink),
            (*sample.mount.up, sample.mount.height) if sample.mount else (0, 0, 0, 0),
            float(np.quantile(metres[::16, ::16], 0.95)),
        )
