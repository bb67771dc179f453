"""Distillation: a teacher, helped by a probe of a larger ViT, gives depth to photographs that have none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from wordepth.config import Grid
from wordepth.data.samples import Sample
from wordepth.media.images import read_image
from wordepth.model import WorDepth
from wordepth.model.lora import merge_lora
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth.training.probe import Probe
from wordepth.training.recipe import Recipe
from wordepth_runtime.depth_images import to_millimetres
from wordepth_runtime.files import atomic_path

_BATCH = 6
# An edge: log depth changes by more than this within five cells, of which the long side has 160.
_EDGE_STEP, _EDGE_CELLS, _CELLS = 0.12, 5, 160


def label_photos(
    photos: Sequence[Sample],
    teacher: WorDepth,
    measured: Sequence[Sample],
    recipe: Recipe,
    folder: Path,
    device: torch.device,
) -> list[Sample]:
    """The photographs with their depth, which is written to `folder` unless an earlier start of the run left it."""
    labelled = [replace(photo, depth=folder / f"{photo.name}.png") for photo in photos]
    missing = [photo for photo in labelled if photo.depth and not photo.depth.exists()]
    if not missing:
        return labelled
    generic = teacher.config.generic_caption
    probe = Probe(recipe.probe, measured, recipe, device) if recipe.probe else None
    merge_lora(teacher)
    features = TextTower(teacher.config.text).features([generic])
    predict = TorchPredictor(teacher.to(device), features, recipe.teacher_detail)
    for photo, image, probed in tqdm(_probed(missing, probe), "Labelling photographs", len(missing), leave=False):
        with torch.autocast(device.type, torch.bfloat16, enabled=recipe.precision == "bf16"):
            log_depth = torch.from_numpy(predict(np.asarray(image), generic, None)).log()[None, None]
        if probe and probed is not None:
            theirs = functional.interpolate(probed[None], log_depth.shape[2:], mode="bilinear")
            log_depth = log_depth.lerp(theirs, probe.config.share)
        metres = (log_depth.exp() * _clear_of_edges(log_depth))[0, 0].numpy()
        assert photo.depth
        # Not `write_depth`, which does not wait for the disk: a resumed run trusts each label that exists.
        with atomic_path(photo.depth) as scratch:
            Image.fromarray(to_millimetres(metres)).save(scratch, "PNG", compress_level=1)
    return labelled


def _clear_of_edges(log_depth: Tensor) -> Tensor:
    """A label's edges are soft, so they are left without a reading, and measured frames alone teach edges."""
    size = log_depth.shape[2:]
    cells = functional.interpolate(log_depth, [max(1, side * _CELLS // max(size)) for side in size])
    highest, lowest = (sign * functional.max_pool2d(sign * cells, _EDGE_CELLS, 1, _EDGE_CELLS // 2) for sign in (1, -1))
    return functional.interpolate(highest - lowest, size) < _EDGE_STEP


def _probed(photos: Iterable[Sample], probe: Probe | None) -> Iterator[tuple[Sample, Image.Image, Tensor | None]]:
    """Each photograph and the probe's log depth. Those of one shape wait for each other, since a batch is faster."""
    if probe is None:
        yield from ((photo, read_image(photo.image), None) for photo in photos)
        return
    waiting: dict[Grid, dict[Sample, Image.Image]] = defaultdict(dict)
    for photo in photos:
        image = read_image(photo.image)
        grid = probe.grid(*image.size)
        waiting[grid][photo] = image
        if len(waiting[grid]) == _BATCH:
            batch = waiting.pop(grid)
            yield from zip(batch, batch.values(), probe(list(batch.values())), strict=True)
    for batch in waiting.values():
        yield from zip(batch, batch.values(), probe(list(batch.values())), strict=True)
