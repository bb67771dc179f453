"""Makes a run of the indoor recipe the package's weights: `python -m wordepth.training.ship CHECKPOINT DATA`."""

import sys
from pathlib import Path

import torch

from wordepth.data.layouts import DataSource, find_samples
from wordepth.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from wordepth.training.preparation import hold_out
from wordepth.training.presets import PRESETS
from wordepth.training.zoom_fit import fit_zoom


def ship(checkpoint: Path, data: str) -> None:
    recipe = PRESETS["indoor"]
    _, held_out = hold_out(find_samples(DataSource(data), "train"), recipe.validation_share)
    model = fit_zoom(load_checkpoint(checkpoint), held_out, recipe.augmentation)
    save_checkpoint(model, SHIPPED, torch.float16)
    print(f"Wrote {SHIPPED}, with a zoom exponent of {model.config.zoom_exponent}")


if __name__ == "__main__":
    ship(Path(sys.argv[1]), sys.argv[2])
