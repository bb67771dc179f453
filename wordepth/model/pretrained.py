"""Frozen weights from huggingface.co, by name."""

from contextlib import AbstractContextManager
from typing import Any

import timm
from huggingface_hub import constants

from wordepth_runtime.errors import WordepthError, explained

_A_DAY = 86_400


def downloading(name: str) -> AbstractContextManager[None]:
    # Mirrors set a timeout of years to mean none, and the hub's client then overflows as it connects.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _A_DAY)
    return explained(f"cannot load {name}, which downloads from huggingface.co once", OSError, RuntimeError)


def load_timm(name: str) -> Any:
    # The name comes from a checkpoint, and timm would also take a path or a repository for it.
    if name not in timm.list_pretrained():
        raise WordepthError(f"timm has no pretrained model {name!r}")
    with downloading(name):
        return timm.create_model(name, pretrained=True)
