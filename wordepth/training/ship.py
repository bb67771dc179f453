"""Makes a checkpoint the package's weights, in FP16: `python -m wordepth.training.ship CHECKPOINT [SCALE]`."""

import math
import sys
from pathlib import Path

import msgspec
import torch

from wordepth.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint


def ship(checkpoint: str, scale: str = "1") -> None:
    model = load_checkpoint(Path(checkpoint))
    prior = round(model.config.log_depth_prior + math.log(float(scale)), 3)
    save_checkpoint(model.grown(msgspec.structs.replace(model.config, log_depth_prior=prior)), SHIPPED, torch.float16)
    print(f"Wrote {SHIPPED}")


if __name__ == "__main__":
    ship(*sys.argv[1:])
