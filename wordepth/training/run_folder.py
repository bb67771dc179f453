"""What a training run keeps on disk, so that it can go on after being killed."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from wordepth.config import TextConfig
from wordepth.model import WorDepth
from wordepth.model.checkpoint import load_learned, read_tensors, write_tensors
from wordepth.model.text import TextTower
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import read_text, write_json


class Progress(msgspec.Struct):
    step: int = 0
    best_abs_rel: float | None = None
    best_step: int = 0
    # FP16 training's loss scale, which adapts as the run goes.
    scaler: dict[str, Any] = {}

    def improves(self, abs_rel: float) -> bool:
        return abs_rel < (math.inf if self.best_abs_rel is None else self.best_abs_rel)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.safetensors", path / "last.safetensors"
        self.labels = path / "labels"
        self._state = path / "state.safetensors"

    def claim(self, description: Any) -> None:
        """Start a run here, or make sure that the one found here is the same run."""
        record = self.path / "run.json"
        if record.exists():
            if msgspec.json.decode(read_text(record)) != msgspec.json.decode(msgspec.json.encode(description)):
                raise WordepthError(
                    f"{self.path} holds a run with other settings or data (see its run.json); "
                    "repeat that run's command to resume it, or choose another --out"
                )
        elif self.path.exists() and any(not entry.name.endswith(".partial") for entry in self.path.iterdir()):
            raise WordepthError(f"{self.path} is not empty and holds no training run; choose another --out")
        else:
            write_json(record, description)
        for unfinished in self.path.glob(".*.partial"):  # From a save that was killed.
            unfinished.unlink(missing_ok=True)

    def clip_features(self, config: TextConfig, captions: Iterable[str]) -> dict[str, Tensor]:
        """Computed once for a run, so that CLIP takes no part in its steps."""
        path, distinct = self.path / "clip_features.safetensors", sorted(set(captions))
        metadata = {"captions": msgspec.json.encode(distinct).decode()}
        if not path.exists() or read_tensors(path)[1] != metadata:
            features = TextTower(config).features(distinct)
            write_tensors(path, {"features": torch.stack([features[caption] for caption in distinct])}, metadata)
        return dict(zip(distinct, read_tensors(path)[0]["features"], strict=True))

    def save_state(self, model: WorDepth, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
        tensors: dict[str, Tensor] = {f"model/{name}": tensor for name, tensor in model.learned().items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
        write_tensors(self._state, tensors, {"progress": msgspec.json.encode(progress).decode()})

    def restore_state(self, model: WorDepth, optimiser: torch.optim.Optimizer) -> Progress:
        if not self._state.exists():
            return Progress()
        tensors, metadata = read_tensors(self._state)
        owners: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            owner, name = key.split("/")
            owners.setdefault(owner, {})[name] = tensor
        load_learned(model, owners.pop("model"), self._state)
        optimiser.load_state_dict({**optimiser.state_dict(), "state": {int(i): state for i, state in owners.items()}})
        return msgspec.json.decode(metadata["progress"], type=Progress)
