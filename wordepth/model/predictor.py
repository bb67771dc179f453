"""Runs a model in torch, the way the runtime runs its bundle."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from wordepth.config import Detail, ModelConfig
from wordepth.model import WorDepth
from wordepth.model.graphs import frame_graphs, run_in_torch
from wordepth_runtime import Intrinsics, Measurement, Mount, WordepthError
from wordepth_runtime.blank import is_blank
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.frames import COLOUR_MATRICES
from wordepth_runtime.graph_inputs import lens_inputs, mount_input
from wordepth_runtime.no_reading import BLANK, doubt_of
from wordepth_runtime.points import usable_points


def frame_inputs(
    config: ModelConfig,
    frame: NDArray[np.uint8],
    intrinsics: Intrinsics | None = None,
    mount: Mount | None = None,
    points: ArrayLike | None = None,
) -> Tensors:
    """All that the frame's graphs take, but for the caption's prior."""
    height, width = frame.shape[:2]
    intrinsics = intrinsics or config.camera.intrinsics_for(width, height)
    return {
        "frame": frame[None],
        "colour": COLOUR_MATRICES["rgb8"],
        "size": np.array([height, width], np.int32),
        "scale": np.ones(1, np.float32),
        **lens_inputs([intrinsics], width, height),
        "points": usable_points(points, intrinsics, width, height)[None],
        **({"mount": mount_input([mount])} if config.robot else {}),
    }


class TorchPredictor:
    """`features` holds the CLIP feature of each caption. The grid has this `aspect`, or else each frame's."""

    def __init__(
        self, model: WorDepth, features: Mapping[str, Tensor], detail: Detail = "medium", aspect: float | None = None
    ) -> None:
        self.model, self.features, self.detail, self.aspect = model, features, detail, aspect

    def __call__(self, frame: NDArray[np.uint8], caption: str, intrinsics: Intrinsics | None) -> NDArray[np.float32]:
        return self.measure(frame, caption, intrinsics=intrinsics, ignore_doubt=True).depth

    @torch.no_grad()
    def measure(
        self,
        frame: NDArray[np.uint8],
        caption: str | None = None,
        *,
        intrinsics: Intrinsics | None = None,
        mount: Mount | Literal[False] | None = None,
        points: ArrayLike | None = None,
        ignore_doubt: bool = False,
    ) -> Measurement:
        config, device = self.model.config, next(self.model.parameters()).device
        height, width = frame.shape[:2]
        if mount and not config.robot:
            raise WordepthError("this checkpoint cannot use a mount; it was not trained with the robot preset")
        intrinsics, mount = intrinsics or config.camera.intrinsics_for(width, height), mount or None
        prior = self.model.text_vae(
            self.features[config.generic_caption if caption is None else caption][None].to(device)
        )
        inputs = {name: part.float().cpu().numpy() for name, part in prior._asdict().items()}
        graphs = frame_graphs(self.model, config.network.grid(self.aspect or width / height, self.detail))
        outputs = run_in_torch(
            {name: graph.to(device) for name, graph in graphs.items()},
            inputs | frame_inputs(config, frame, intrinsics, mount, points),
        )
        if not np.isfinite(outputs["mean_log_depth"]).all():
            raise WordepthError("the network's output is not finite")
        depth = outputs["depth"][0]
        error = outputs["error"][0] if config.robot else depth * np.inf
        doubt = BLANK if is_blank(frame) else doubt_of(outputs["doubt"][0]) if config.robot else None
        if doubt and not ignore_doubt:
            depth[:] = error[:] = np.nan
        return Measurement(depth, error, doubt, intrinsics, mount)
