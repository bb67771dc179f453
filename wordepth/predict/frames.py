"""Measures one frame, and writes it in each format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wordepth.media.images import short_name
from wordepth.media.marks import Source
from wordepth.media.outputs import write_depth, write_npy, write_ply
from wordepth.media.pictures import side_by_side
from wordepth.media.recordings import Shot
from wordepth.predict.plan import output_path
from wordepth_runtime import DepthEstimator, Latent, Mount
from wordepth_runtime.frames import frame_size, to_rgb
from wordepth_runtime.lens import Geometry, Lens

if TYPE_CHECKING:
    from wordepth.predict.viewer import Scene

# Indoors, a scale that reached further would leave few colours for a room.
_INDOOR_RANGE, _INDOOR_COLOURS = 20, 10.0


@dataclass(frozen=True)
class Settings:
    kinds: tuple[str, ...]
    latent: Latent
    lens: Lens | None
    geometry: Geometry
    # None leaves it to the bag or the bundle, and False is a camera with no mount.
    mount: Mount | Literal[False] | None
    mask: NDArray[np.bool_] | None
    ignore_doubt: bool
    colour_limits: tuple[float, float]
    show: bool


class Job(NamedTuple):
    source: Source
    # In its recording.
    number: int | None
    load: Callable[[], Shot]
    stem: Path

    @property
    def name(self) -> str:
        return f"{self.source.path}" if self.number is None else f"{self.source.path}, frame {self.number}"


class Done(NamedTuple):
    name: str
    stem: Path
    nanoseconds: int
    doubt: str | None
    had_points: bool
    # Only for a video, whose pictures have to be written in order.
    picture: Image.Image | None
    scene: "Scene | None"


def usual_colour_limits(depth_range: tuple[float, float]) -> tuple[float, float]:
    near, far = depth_range
    far = min(far, _INDOOR_COLOURS) if far <= _INDOOR_RANGE else far
    return max(near, far / 20), far


def process(estimator: DepthEstimator, settings: Settings, job: Job) -> Done:
    frame, encoding, own_lens, nanoseconds, points = job.load()
    path, topic = job.source
    lens = settings.lens or own_lens
    lens = lens and lens.for_images(topic or short_name(path), settings.geometry)
    result = estimator.measure(
        frame,
        settings.latent,
        encoding=encoding,
        intrinsics=lens.for_frame(*frame_size(frame, encoding)) if lens else None,
        distortion=lens.distortion if lens else None,
        mount=settings.mount,
        points=points,
        mask=settings.mask,
        ignore_doubt=settings.ignore_doubt,
    )
    picture = None
    for kind in settings.kinds:
        output = output_path(job.stem, kind)
        if kind == "mp4":
            picture = side_by_side(to_rgb(frame, encoding), result, settings.colour_limits, settings.latent.caption)
        elif kind == "ply":
            write_ply(output, result.cloud_bands(frame=frame, encoding=encoding), job.source)
        elif kind == "error":
            write_npy(output, result.error, job.source)
        else:
            write_depth(output, result.depth, kind, settings.colour_limits, job.source)
    shown = None
    if settings.show:
        from wordepth.predict.viewer import scene

        shown = scene(job.name, to_rgb(frame, encoding), result, settings.colour_limits)
    return Done(job.name, job.stem, nanoseconds, result.doubt, points is not None, picture, shown)
