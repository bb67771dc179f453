"""What the estimator makes of one frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.clouds import PointCloud, cloud_bands, joined
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.frames import Frame
from wordepth_runtime.mount import Mount
from wordepth_runtime.scans import MAX_HEIGHT, MIN_HEIGHT, Scan, scan


@dataclass(frozen=True, eq=False)
class Measurement:
    # Metres along the optical axis, and NaN where there is no reading. It is the call's `out`, if that had one.
    depth: NDArray[np.float32]
    # For 90% of pixels the truth lies between depth / (1 + error) and depth * (1 + error). +Inf is no bound.
    error: NDArray[np.float32]
    # Why the whole frame has no reading, or would have none but for `ignore_doubt`.
    doubt: str | None
    # Those of the depth map, which may be smaller than the frame.
    intrinsics: Intrinsics
    mount: Mount | None = None
    distortion: Distortion | None = None

    def cloud(self, *, frame: Frame | None = None, encoding: str = "rgb8", stride: int = 1) -> PointCloud:
        """A point for each reading but the veil behind edges, with its colour if `frame` is given."""
        return joined(self.cloud_bands(frame=frame, encoding=encoding, stride=stride))

    def cloud_bands(
        self, *, frame: Frame | None = None, encoding: str = "rgb8", stride: int = 1
    ) -> Iterator[PointCloud]:
        """The cloud a few rows at a time, in bounded memory."""
        return cloud_bands(
            self.depth,
            self.intrinsics,
            error=self.error,
            distortion=self.distortion,
            frame=frame,
            encoding=encoding,
            stride=stride,
        )

    def scan(self, min_height: float = MIN_HEIGHT, max_height: float = MAX_HEIGHT) -> Scan:
        """The nearest obstacle between these heights above the floor, in each direction. It needs a mount."""
        return scan(
            self.depth,
            self.error,
            self.intrinsics,
            self.mount,
            distortion=self.distortion,
            min_height=min_height,
            max_height=max_height,
        )
