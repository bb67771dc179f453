"""What the estimator makes of one frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.clouds import PointCloud, point_cloud
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.mount import Mount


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

    def cloud(self, **options: Any) -> PointCloud:
        """A point for each reading. It takes `point_cloud`'s `frame` and `encoding` for colours, and its `stride`."""
        return point_cloud(self.depth, self.intrinsics, (0, np.inf), distortion=self.distortion, **options)
