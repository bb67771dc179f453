"""Metric depth from a bundle, a frame and a caption. Nothing here imports torch."""

from wordepth_runtime.blank import is_blank
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.clouds import PointCloud, point_cloud
from wordepth_runtime.depth_images import mark_limits, to_millimetres
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.estimator import DepthEstimator
from wordepth_runtime.frames import frame_from_buffer
from wordepth_runtime.latents import Latent
from wordepth_runtime.measurement import Measurement
from wordepth_runtime.mount import Mount
from wordepth_runtime.scans import Scan

__all__ = [
    "DepthEstimator",
    "Distortion",
    "Intrinsics",
    "Latent",
    "Measurement",
    "Mount",
    "PointCloud",
    "Scan",
    "WordepthError",
    "frame_from_buffer",
    "is_blank",
    "mark_limits",
    "point_cloud",
    "to_millimetres",
]
