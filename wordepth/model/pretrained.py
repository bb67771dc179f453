"""Backbone weights from timm, by name."""

from typing import Any

import timm

from wordepth_runtime.errors import WordepthError, explained


def load_timm(name: str) -> Any:
    # The name comes from a checkpoint, and timm would also take a path or a repository for it.
    if name not in timm.list_pretrained():
        raise WordepthError(f"timm has no pretrained model {name!r}")
    with explained(f"cannot load {name}, which downloads from huggingface.co once", OSError, RuntimeError):
        return timm.create_model(name, pretrained=True)
