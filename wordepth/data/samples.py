"""One frame with its measured depth."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wordepth.data.protocols import Protocol
from wordepth.media.images import UNREADABLE, read_image
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.mount import Mount


@dataclass(frozen=True)
class Sample:
    name: str
    image: Path
    # None for a photograph that only a teacher gives depth to.
    depth: Path | None
    # In pixels of the image, where they are known. A list gives a focal length alone, so its centre is assumed.
    intrinsics: Intrinsics | None
    caption: str | None
    # Frames of one scene look alike, so they stay on one side of a validation split.
    scene: str
    protocol: Protocol
    mount: Mount | None = None

    @property
    def focal(self) -> float | None:
        return math.sqrt(self.intrinsics.fx * self.intrinsics.fy) if self.intrinsics else None

    def load(self) -> tuple[Image.Image, NDArray[np.float32]]:
        """The whole image, and its depth in metres with 0 for no reading."""
        image = read_image(self.image)
        depth = self._read_depth(self.depth) if self.depth else np.zeros((image.height, image.width), np.float32)
        if depth.shape != (image.height, image.width):
            raise WordepthError(
                f"{self.depth} is {depth.shape[1]}x{depth.shape[0]}, but its image is {image.width}x{image.height}"
            )
        size, crop = self.protocol.frame_size, self.protocol.input_crop
        if (size and image.size != size) or (crop and (image.width < crop[0] or image.height < crop[1])):
            raise WordepthError(
                f"{self.image} is {image.width}x{image.height}, which is no {self.protocol.name} frame; "
                "name the data set with --dataset"
            )
        try:
            if self.intrinsics:
                self.intrinsics.focal_for(*image.size)
        except WordepthError as error:
            raise WordepthError(f"{self.image}: {error}") from None
        return image, depth

    def input_box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the part that the network is shown."""
        crop_width, crop_height = self.protocol.input_crop or (width, height)
        left = (width - crop_width) // 2
        return left, height - crop_height, left + crop_width, height

    def _read_depth(self, path: Path) -> NDArray[np.float32]:
        with explained(f"cannot read the depth {path}", *UNREADABLE), Image.open(path) as image:
            if not image.mode.startswith("I"):
                raise WordepthError(f"{path} is not a 16-bit depth image (its mode is {image.mode})")
            units = np.asarray(image).astype(np.uint16)
        if self.protocol.name == "sunrgbd":  # Its files hold millimetres rotated left by three bits.
            units = ((units >> 3) | (units << 13)).astype(np.uint16)
        return units.astype(np.float32) / np.float32(self.protocol.depth_units_per_metre)
