"""The inputs that are timed: a real photograph, and what a robot would know of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wordepth_runtime import DepthEstimator, Intrinsics
from wordepth_runtime.bundle import Bundle, Size

# In metres and degrees.
HEIGHT, PITCH = 1.0, 15.0


class Scene(NamedTuple):
    frame: NDArray[np.uint8]
    camera: Intrinsics

    @classmethod
    def of(cls, bundle: Bundle, size: Size) -> "Scene":
        photograph = Image.fromarray(bundle.reference(["frame"])["frame"][0]).resize((size.width, size.height))
        return cls(np.asarray(photograph), bundle.manifest.camera.intrinsics_for(size.width, size.height))

    def points(self, estimator: DepthEstimator, count: int) -> NDArray[np.float32]:
        """Of the surfaces that the estimator sees."""
        cloud = estimator.measure(self.frame, intrinsics=self.camera, ignore_doubt=True).cloud()
        return np.random.default_rng(0).choice(cloud.points, count)
