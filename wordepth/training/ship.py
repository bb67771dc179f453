"""Makes a checkpoint the package's weights, in FP16: `python -m wordepth.training.ship CHECKPOINT`."""

import sys
from pathlib import Path

import torch

from wordepth.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint

if __name__ == "__main__":
    save_checkpoint(load_checkpoint(Path(sys.argv[1])), SHIPPED, torch.float16)
    print(f"Wrote {SHIPPED}")
