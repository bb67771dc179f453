"""The range of shapes that a bundle's engines accept."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from wordepth_runtime.bundle import Bundle, Size, Tensors
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import MAX_CHANNELS, check_batch, check_frame_size
from wordepth_runtime.points import MAX_POINTS
from wordepth_runtime.tokenizer import MAX_TOKENS

# Takes 1080p in either orientation.
_DEFAULT_SIDE = 1920
_USUAL_TOKENS = 12


class Range(NamedTuple):
    """An input's smallest, usual and largest shape; or values, for `size`, from which the graphs work out shapes."""

    least: tuple[int, ...]
    usual: tuple[int, ...]
    most: tuple[int, ...]


class Profile(msgspec.Struct, frozen=True):
    # The engines are tuned for this frame size, and take any up to the largest.
    usual: Size
    largest: Size
    batch: int

    @classmethod
    def for_bundle(cls, bundle: Bundle, frame: Size | None = None, batch: int = 1) -> "Profile":
        usual = frame or bundle.manifest.frame
        check_frame_size(usual.width, usual.height)
        check_batch(batch)
        height, width = bundle.reference(["size"])["size"].tolist()  # The check runs the reference frame.
        floor = Size(width, height) if frame else Size(_DEFAULT_SIDE, _DEFAULT_SIDE)
        return cls(usual, Size(max(usual.width, floor.width), max(usual.height, floor.height)), batch)

    def check(self, inputs: Mapping[str, Any], bundle: Bundle) -> None:
        batch, height, width = map(max, inputs["frame"].shape, (1, *inputs["size"].tolist()))
        if batch > self.batch or height > self.largest.height or width > self.largest.width:
            raise WordepthError(
                f"the engines take batches of up to {self.batch} and frames up to {self.largest}, not {batch} of "
                f"{width}x{height}; run `wordepth build {bundle.folder} --frame {width}x{height} --batch {batch}`"
            )

    def ranges(self, reference: Tensors) -> dict[str, Range]:
        """For each tensor of the three graphs. Those not named here vary only in the batch."""
        usual, most = (self.usual.height, self.usual.width), (self.largest.height, self.largest.width)
        return {
            **{
                name: Range(*((batch, *tensor.shape[1:]) for batch in (1, self.batch, self.batch)))
                for name, tensor in reference.items()
            },
            "tokens": Range((1, 2), (1, _USUAL_TOKENS), (1, MAX_TOKENS)),
            "frame": Range((1, 1, 1, 1), (self.batch, *usual, 3), (self.batch, *most, MAX_CHANNELS)),
            "colour": Range((2, 3), (4, 3), (MAX_CHANNELS + 1, 3)),
            "points": Range((1, 1, 3), (self.batch, MAX_POINTS, 3), (self.batch, MAX_POINTS, 3)),
            "size": Range((1, 1), usual, most),
        }
