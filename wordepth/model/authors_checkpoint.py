"""Translates the checkpoints that the WorDepth authors' code saves."""

import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from wordepth.config import PAPER_KITTI, PAPER_NYU, ModelConfig
from wordepth_runtime.errors import WordepthError, explained

_POSITION_MAP = "sampler.backbone.positions"
_CONFIG_BY_POSITION_GRID = {(120, 160): PAPER_NYU, (88, 304): PAPER_KITTI}
# Indices that follow from the window's size, and a branch whose result their network never uses.
_UNUSED = re.compile(r"relative_position_index$|^ref_2\.fw\.")
_RENAMES = {
    r"^backbone\.absolute_pos_embed": _POSITION_MAP,
    r"^backbone\.patch_embed\.proj": "sampler.backbone.embed",
    r"^backbone\.patch_embed\.norm": "sampler.backbone.embed_norm",
    r"^backbone\.layers\.(\d)\.blocks": r"sampler.backbone.stages.\1",
    **{rf"^backbone\.layers\.{stage}\.downsample": f"sampler.backbone.merges.{stage + 1}" for stage in range(3)},
    r"^backbone\.norm(\d)": r"sampler.backbone.norms.\1",
    r"\.conv\.conv1\.0": ".grouped",
    r"\.conv\.conv2\.0": ".mix",
    r"\.conv\.bt": ".shortcut",
    r"^up_4": "sampler.up",
    r"^up_3": "decoder.up_middle",
    r"^up_2": "decoder.up_fine",
    r"^eps_layer\.eps_net": "sampler.epsilon.0",
    r"^eps_layer\.post": "sampler.epsilon.1",
    r"^ref_4\.fw": "decoder.coarse_features",
    r"^ref_4\.dw": "decoder.coarse_depth",
    r"^ref_3\.fw": "decoder.middle_features",
    r"^ref_3\.dw": "decoder.middle_depth",
    r"^ref_2\.dw": "decoder.fine_depth",
    r"^outc\.conv": "decoder.output",
    r"^mlayer\.1\.ln": "decoder.scale_and_shift",
    r"^text_encoder\.mean": "text_vae.mean",
    r"^text_encoder\.deviation": "text_vae.log_variance",
}


def read_authors_checkpoint(path: Path, skips: bool | None) -> tuple[ModelConfig, dict[str, Tensor]]:
    saved = _unpickle_data(path)
    weights = saved.get("model", saved) if isinstance(saved, dict) else None
    if not isinstance(weights, dict):
        raise WordepthError(f"{path} is a torch file, but not a checkpoint of the WorDepth authors")
    theirs = {str(name).removeprefix("module."): value for name, value in weights.items() if isinstance(value, Tensor)}
    tensors = {_renamed(name): tensor for name, tensor in theirs.items() if not _UNUSED.search(name)}
    if _POSITION_MAP not in tensors:
        raise WordepthError(f"{path} is a torch file, but not a checkpoint of the WorDepth authors")
    grid = tuple(tensors[_POSITION_MAP].shape[2:])
    if grid not in _CONFIG_BY_POSITION_GRID:
        raise WordepthError(f"{path} has a position map of {grid}, which is neither NYU's nor KITTI's")
    if skips is None:
        raise WordepthError(
            f"{path} comes from the WorDepth authors' code, whose files do not record whether the decoder was trained "
            "with skip connections, and the wrong choice gives plausible but wrong depth. Add --skips if it was "
            "trained with their --legacy flag, or --no-skips if without. If unsure, `wordepth eval` both ways"
        )
    config = _CONFIG_BY_POSITION_GRID[grid]
    network = msgspec.structs.replace(config.network, skips=skips)
    return msgspec.structs.replace(config, network=network, text_noise="per_patch"), tensors


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _unpickle_data(path: Path) -> Any:
    """Tensors and plain containers only, plus the numeric NumPy arrays in which they keep their best steps."""
    rebuild_array = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [
        *((rebuild_array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),  # NumPy 1 and 2
        np.ndarray,
        np.dtype,
        *(type(np.dtype(name)) for name in ("int32", "int64", "float32", "float64")),
    ]
    with (
        explained(f"cannot read {path}", Exception),
        torch.serialization.safe_globals(allowed),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # torch's own message advises loading the file unsafely.
            raise WordepthError(f"{path} is damaged, or holds objects that could run code; it was not loaded") from None
