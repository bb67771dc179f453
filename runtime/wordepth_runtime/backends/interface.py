"""What the estimator asks of a back end."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from wordepth_runtime.bundle import Size, Tensors
from wordepth_runtime.device_arrays import DeviceArray
from wordepth_runtime.errors import WordepthError

StageDone = Callable[[str], None]
Array = NDArray[Any] | DeviceArray
Arrays = Mapping[str, Array]


class UnavailableError(WordepthError):
    """This machine lacks what a back end needs."""


class Backend(Protocol):
    """Each graph takes the tensors that it declares, from the graph before it or else from `inputs`."""

    name: str
    # The frame size that it is tuned for, whose first call costs extra.
    usual_frame: Size | None

    def encode(self, inputs: Tensors) -> Tensors:
        """The text graph's outputs. It loads on the first call, and calls come one at a time."""

    def infer(self, inputs: Arrays, outputs: Arrays, stage_done: StageDone | None = None) -> None:
        """Run the sampler and the decoder, and fill `outputs`. `stage_done` is told as each stage finishes."""

    def close(self) -> None: ...


def those_on_device(arrays: Arrays) -> dict[str, DeviceArray]:
    return {name: array for name, array in arrays.items() if isinstance(array, DeviceArray)}
