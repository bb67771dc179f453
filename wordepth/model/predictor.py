"""Runs a model in torch, the way the runtime runs its bundle."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordepth.config import Detail
from wordepth.model import WorDepth
from wordepth.model.framing import Framing
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import COLOUR_MATRICES


class TorchPredictor:
    """`features` holds the CLIP feature of each caption. The grid has this `aspect`, or else each frame's."""

    def __init__(
        self, model: WorDepth, features: Mapping[str, Tensor], detail: Detail = "medium", aspect: float | None = None
    ) -> None:
        self.model, self.features, self.detail, self.aspect = model, features, detail, aspect

    @torch.no_grad()
    def __call__(self, frame: NDArray[np.uint8], caption: str, intrinsics: Intrinsics | None) -> NDArray[np.float32]:
        config, device = self.model.config, next(self.model.parameters()).device
        height, width = frame.shape[:2]
        framing = Framing(config, config.network.grid(self.aspect or width / height, self.detail)).to(device)
        colour = torch.tensor(COLOUR_MATRICES["rgb8"], device=device)
        pixels = framing.to_grid(torch.tensor(frame[None], device=device), colour, height, width)
        log_depth, _ = self.model(pixels, self.model.text_vae(self.features[caption][None].to(device)))
        if not log_depth.isfinite().all():
            raise WordepthError("the network's output is not finite")
        focal = (intrinsics or config.camera).focal_for(width, height) / max(width, height)
        log_depth = log_depth + framing.log_zoom(torch.tensor(focal), height, width).item()
        return framing.to_frame(log_depth, height, width)[0].cpu().numpy()
