"""A real frame, and what the plain model computes from it. Bundles and engines are judged against this."""

import inspect
from collections.abc import Mapping

import numpy as np
import skimage.data
import torch
from torch import Tensor

from wordepth.config import ModelConfig
from wordepth.model.text import clip_vocabulary
from wordepth_export.split import Graph
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.frames import COLOUR_MATRICES
from wordepth_runtime.tokenizer import Tokenizer

CAPTION = "A red motorcycle parked in a garage, in front of shelves with boxes."


def reference_inputs(config: ModelConfig) -> Tensors:
    frame = skimage.data.stereo_motorcycle()[0]  # It comes inside scikit-image, so it needs no download.
    height, width = frame.shape[:2]
    return {
        "tokens": np.array([Tokenizer(clip_vocabulary())(CAPTION)], np.int32),
        "frame": frame[None],
        "colour": COLOUR_MATRICES["rgb8"],
        "size": np.array([height, width], np.int32),
        # The training camera, so that the depth stays clear of the range's limits, where clamping hides errors.
        "focal": np.array([config.camera.focal_for(width, height) / max(width, height)], np.float32),
        "scale": np.ones(1, np.float32),
    }


def other_views() -> list[Tensors]:
    """More real frames: a near view, a dark one, a table and a person."""
    garage = skimage.data.stereo_motorcycle()[1]
    frames = garage[:300, :400], garage[200:, 341:] // 6, skimage.data.coffee(), skimage.data.astronaut()[:384]
    return [{"frame": frame[None], "size": np.array(frame.shape[:2], np.int32)} for frame in frames]


def arguments(graph: Graph, tensors: Tensors) -> dict[str, Tensor]:
    return {
        name: torch.empty(tensors[name].tolist()) if name == "size" else torch.tensor(tensors[name])
        for name in inspect.signature(graph.forward).parameters
    }


@torch.no_grad()
def run_in_torch(graphs: Mapping[str, Graph], inputs: Tensors) -> Tensors:
    """The inputs, together with every graph's outputs."""
    tensors = dict(inputs)
    for graph in graphs.values():
        outputs = graph(**arguments(graph, tensors))
        tensors |= {name: output.contiguous().numpy() for name, output in zip(graph.outputs, outputs, strict=True)}
    return tensors
