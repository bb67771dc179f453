"""Runs an estimator over images and recordings. A frame that fails does not stop the others."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from wordepth.media.images import read_image
from wordepth.media.lenses import exif_calibration
from wordepth.media.outputs import STAMPS_HEADER, SUFFIXES, write_depth, write_ply
from wordepth.media.pictures import side_by_side
from wordepth.media.recordings import Recording, Shot, Topics, is_bag
from wordepth.predict.overlap import overlapped
from wordepth.predict.plan import STAMPS_FILE
from wordepth_runtime import DepthEstimator, Latent, WordepthError, is_blank, point_cloud
from wordepth_runtime.calibration import Calibration
from wordepth_runtime.errors import raise_together
from wordepth_runtime.files import atomic_path, remove_abandoned_scratch
from wordepth_runtime.frames import frame_size, to_rgb

# A recording that starts with this many failures has the wrong encoding or calibration, and is given up.
_HOPELESS_AFTER = 5


class _Job(NamedTuple):
    name: str
    load: Callable[[], Shot]
    output: Path


class _Done(NamedTuple):
    name: str
    output: Path
    nanoseconds: int
    blank: bool
    assumed_camera: bool
    # Only for a video, whose pictures have to be written in order.
    picture: Image.Image | None


class PredictRun:
    def __init__(
        self,
        estimator: DepthEstimator,
        latent: Latent,
        calibration: Calibration | None,
        kind: str,
        colour_limits: tuple[float, float] | None,
        workers: int,
    ) -> None:
        self._estimator, self._latent, self._calibration = estimator, latent, calibration
        self._kind, self._workers = kind, workers
        near, far = estimator.manifest.depth_range
        self._colour_limits = colour_limits or (max(near, far / 20), far)
        self._faults: list[WordepthError] = []
        self._said_assumption = False
        self._blanks, self._first_blank = 0, ""
        self.written = 0

    def write_images(self, outputs: Mapping[Path, Path]) -> None:
        for folder in {output.parent for output in outputs.values()}:
            remove_abandoned_scratch(folder)
        jobs = (_Job(str(source), partial(_image_shot, source), output) for source, output in outputs.items())
        for _ in self._results(jobs, "Predicting", len(outputs)):
            pass

    def write_recording(self, source: Path, output: Path, topics: Topics) -> None:
        from wordepth.media.videos import write_video

        remove_abandoned_scratch(output.parent if self._kind == "mp4" else output)
        written_before = self.written
        try:
            with _open_recording(source, topics) as recording:
                jobs = self._recording_jobs(source, recording, output)
                with closing(self._results(jobs, source.name, recording.frames, _HOPELESS_AFTER)) as results:
                    if self._kind == "mp4":
                        write_video(output, ((done.nanoseconds, done.picture) for done in results if done.picture))
                    else:
                        _write_stamps(output / STAMPS_FILE, results)
        except WordepthError as error:
            self._faults.append(error)
            if self._kind == "mp4":  # A video lands whole or not at all.
                self.written = written_before

    def finish(self) -> None:
        """Raises the failures together."""
        if self._blanks:
            others = f" and {self._blanks - 1} more" if self._blanks > 1 else ""
            _say(f"Nothing to see in {self._first_blank}{others} (a covered lens, or glare): written as no reading.")
        raise_together(self._faults, self.written + len(self._faults))

    def _recording_jobs(self, source: Path, recording: Recording, folder: Path) -> Iterator[_Job]:
        index = -1
        try:
            for index, load in enumerate(recording.shots):
                yield _Job(f"{source}, frame {index}", load, folder / f"{index:06}{SUFFIXES[self._kind]}")
            if index < 0:
                raise WordepthError(f"{source} has no frames")
        except WordepthError as error:  # What came before the damage is kept.
            self._faults.append(error)

    def _results(
        self, jobs: Iterable[_Job], title: str, total: int | None, hopeless_after: int | None = None
    ) -> Generator[_Done, None, None]:
        written_before = self.written
        with (
            closing(overlapped(self._attempt, jobs, self._workers)) as results,
            tqdm(results, title, total, unit="frame", leave=False, disable=total in (0, 1)) as progress,
        ):
            for tried, result in enumerate(progress, 1):
                if isinstance(result, _Done):
                    self._note(result)
                    yield result
                    continue
                self._faults.append(result)
                if tried == hopeless_after and self.written == written_before:
                    _say(f"Giving up on {title}, because its first {tried} frames all fail.")
                    return

    def _attempt(self, job: _Job) -> _Done | WordepthError:
        try:
            return self._process(job)
        except WordepthError as error:  # A new error, since the caught one's traceback holds the frame.
            return WordepthError(str(error) if job.name in str(error) else f"{job.name}: {error}")

    def _process(self, job: _Job) -> _Done:
        frame, encoding, own_calibration, nanoseconds = job.load()
        width, height = frame_size(frame, encoding)
        manifest, known = self._estimator.manifest, self._calibration or own_calibration
        intrinsics = known.for_frame(width, height) if known else None
        if blank := is_blank(frame, encoding=encoding):
            depth = np.full((height, width), np.nan, np.float32)
        else:
            depth = self._estimator.predict(frame, self._latent, encoding=encoding, intrinsics=intrinsics)
        picture = None
        if self._kind == "mp4":
            picture = side_by_side(to_rgb(frame, encoding), depth, self._colour_limits, self._latent.caption)
        elif self._kind == "ply":
            lens = intrinsics or manifest.camera.intrinsics_for(width, height)
            distortion = known.distortion if known else None
            cloud = point_cloud(
                depth, lens, manifest.depth_range, distortion=distortion, frame=frame, encoding=encoding
            )
            write_ply(job.output, cloud)
        else:
            write_depth(job.output, depth, self._kind, self._colour_limits)
        return _Done(job.name, job.output, nanoseconds, blank, known is None, picture)

    def _note(self, done: _Done) -> None:
        self.written += 1
        if done.blank:
            self._blanks, self._first_blank = self._blanks + 1, self._first_blank or done.name
        if done.assumed_camera and not self._said_assumption:
            self._said_assumption = True
            _say(
                f"Assuming a field of view of {self._estimator.manifest.camera.field_of_view:.0f} degrees across the "
                "long side. For another lens the metres are off in proportion: give --intrinsics or --camera."
            )


def _say(message: str) -> None:
    tqdm.write(message, sys.stderr)


def _image_shot(path: Path) -> Shot:
    image = read_image(path)
    return Shot(np.asarray(image), "rgb8", exif_calibration(image))


def _open_recording(path: Path, topics: Topics) -> AbstractContextManager[Recording]:
    # Imported here, so that a run on images does not wait for these libraries.
    if is_bag(path):
        from wordepth.media.bags import open_bag

        return open_bag(path, topics)
    from wordepth.media.videos import open_video

    return open_video(path)


def _write_stamps(path: Path, results: Iterator[_Done]) -> None:
    if (first := next(results, None)) is None:
        return
    with atomic_path(path) as scratch, scratch.open("w", newline="") as file:
        file.write(STAMPS_HEADER)
        for done in chain([first], results):
            file.write(f"{done.output.name.partition('.')[0]},{Decimal(done.nanoseconds).scaleb(-9):.9f}\n")
