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
from wordepth.images import read_image
from wordepth.model import WorDepth
from wordepth.model.lora import merge_lora
from wordepth.predictor import TorchPredictor
from wordepth.text import TextTower
from wordepth.training.probe import Probe
from wordepth.training.recipe import Recipe
from wordepth_runtime.depth_images import to_millimetres
from wordepth_runtime.files import atomic_path

_BATCH = 6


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
    generic, probe = teacher.config.generic_caption, None
    if recipe.probe:
        probe = Probe(recipe.probe, recipe, device)
        probe.fit(measured)
    merge_lora(teacher)
    features = TextTower(teacher.config.text).features([generic])
    predict = TorchPredictor(teacher.to(device), features, recipe.teacher_detail)
    for photo, image, probed in tqdm(_probed(missing, probe), "Labelling photographs", len(missing), leave=False):
        with torch.autocast(device.type, torch.bfloat16, enabled=recipe.precision == "bf16"):
            metres = predict(np.asarray(image), generic, None)
        if probe and probed is not None:
            theirs = functional.interpolate(probed[None], metres.shape, mode="bilinear")[0, 0]
            metres = torch.from_numpy(metres).log().lerp(theirs, probe.config.share).exp().numpy()
        assert photo.depth
        with atomic_path(photo.depth) as scratch:
            Image.fromarray(to_millimetres(metres)).save(scratch, "PNG", compress_level=1)
    return labelled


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
