"""What the estimator asks of a back end."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.bundle import Tensors
from wordepth_runtime.errors import WordepthError

# What the host gives the sampler and the decoder. All else passes between them on the device.
FRAME_INPUTS = ("frame", "colour", "size", "mu", "sigma", "focal", "scale")
StageDone = Callable[[str], None]


class UnavailableError(WordepthError):
    """This machine lacks what a back end needs. `auto` then tries the next one."""


class Backend(Protocol):
    name: str

    def encode(self, inputs: Tensors) -> Tensors:
        """Run the text graph, loading it on the first call. Calls come one at a time."""

    def infer(self, inputs: Tensors, depth: NDArray[np.float32], stage_done: StageDone | None) -> NDArray[np.float32]:
        """Fill `depth`, and return each frame's mean log depth. `stage_done` is told as each stage finishes."""

    def close(self) -> None: ...
