"""Runs an estimator over images, recordings and cameras. A frame that fails does not stop the others."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image
from tqdm import tqdm

from wordepth.addresses import Address
from wordepth.media.images import read_photograph
from wordepth.media.marks import STAMPS_START, Source
from wordepth.media.recordings import Recording, Shot, Topics, is_bag
from wordepth.predict.formats import STAMPS_FILE, has_frame_files
from wordepth.predict.frames import Done, Job, Settings, process
from wordepth.predict.overlap import overlapped
from wordepth.predict.plan import check_recording, claim_camera_stem, output_path, remove_frames_from
from wordepth.predict.tally import Fault, Tally, say
from wordepth_runtime import DepthEstimator, Mount, WordepthError
from wordepth_runtime.files import atomic_path, remove_abandoned_scratch

if TYPE_CHECKING:
    from wordepth.predict.viewer import Viewer

_USUAL_FLOOR_FRAME = "base_footprint"
# After so many failures from the start, the cause is told at once: the rest may take an hour to fail too.
_WARN_AFTER = 30


class _Stopped(Exception):
    """Drops the video that was being written, which would replace a whole one."""


class PredictRun:
    """Once `stopping` is true, it ends the frames that it has begun and begins no more."""

    def __init__(
        self,
        estimator: DepthEstimator,
        settings: Settings,
        workers: int,
        tally: Tally,
        stopping: Callable[[], bool],
        viewer: "Viewer | None",
    ) -> None:
        self._estimator, self._settings, self._workers = estimator, settings, workers
        self._tally, self._interrupted, self._viewer = tally, stopping, viewer

    def _stopping(self) -> bool:
        return self._interrupted() or bool(self._viewer and self._viewer.closed and not self._settings.kinds)

    def write_images(self, stems: Mapping[Path, Path], *, vouched: bool) -> None:
        def shot(path: Path) -> Shot:
            frame, lens = read_photograph(path, self._settings.lens, vouched=vouched)
            return Shot(frame, "rgb8", lens)

        for folder in {stem.parent for stem in stems.values() if self._settings.kinds}:
            remove_abandoned_scratch(folder)
        jobs = (Job(Source(path), None, partial(shot, path), stem) for path, stem in stems.items())
        deque(self._results(jobs, self._settings, "Predicting", len(stems)), 0)

    def write_recording(self, path: Path, stem: Path, topics: Topics, floor_frame: str | None) -> None:
        tally, kinds, written_before = self._tally, self._settings.kinds, self._tally.written
        if self._stopping():
            return
        try:
            with suppress(_Stopped), _open_recording(path, topics) as recording:
                source = Source(path, recording.topic)
                check_recording(source, stem, kinds)
                settings = self._settings
                if settings.mount is None:
                    settings = replace(settings, mount=self._mount_in(path, recording, floor_frame))
                for folder in (stem, stem.parent) if kinds else ():
                    remove_abandoned_scratch(folder)
                self._write_frames(source, recording, stem, settings, expects_points=bool(topics.points))
                return
        except WordepthError as error:
            tally.fail(Fault(str(error)))
        if kinds == ("mp4",):  # A video lands whole or not at all.
            tally.written = written_before

    def write_camera(self, camera: Address | Path, out: Path, frames: int | None) -> Path:
        """One frame at a time, since one that waited for a worker would be old. It returns the outputs' stem."""
        from wordepth.media.cameras import open_camera

        source, settings = Source(Path(str(camera.host)) if isinstance(camera, Address) else camera), self._settings
        stem = claim_camera_stem(camera, out) if settings.kinds else out

        def results(recording: Recording) -> Generator[Done, None, None]:
            shots = islice(recording.shots, frames)
            try:
                with tqdm(shots, str(camera), frames, unit="frame", leave=False, disable=None, miniters=1) as progress:
                    for number, load in enumerate(progress):
                        done = process(self._estimator, settings, Job(source, number, load, stem / f"{number:06}"))
                        yield self._noted(done)
            except WordepthError as error:  # A wrong lens or a full disk would fail every later frame too.
                self._tally.fail(Fault(str(error)))

        try:
            with open_camera(camera, self._stopping) as recording:
                self._write_results(source, stem, results(recording), live=True)
        finally:
            if settings.kinds and not any(stem.iterdir()):
                stem.rmdir()
        return stem

    def _write_frames(
        self, source: Source, recording: Recording, stem: Path, settings: Settings, *, expects_points: bool
    ) -> None:
        count, damage = 0, None

        def jobs() -> Iterator[Job]:
            nonlocal count, damage
            try:
                for count, load in enumerate(recording.shots, 1):
                    yield Job(source, count - 1, load, stem / f"{count - 1:06}")
            except WordepthError as error:  # What came before the damage is kept.
                damage = str(error)

        def results() -> Generator[Done, None, None]:
            with closing(self._results(jobs(), settings, source.path.name, recording.frames)) as all_done:
                for done in all_done:
                    if expects_points and not done.had_points:
                        self._tally.remark("no points lie close enough in time, so none were used", done.name)
                    yield done

        self._write_results(source, stem, results(), live=False)
        if damage or not count:
            self._tally.fail(Fault(damage or f"{source.path} has no frames"))
        elif has_frame_files(settings.kinds):
            remove_frames_from(stem, count, settings.kinds)

    def _write_results(self, source: Source, stem: Path, results: Generator[Done, None, None], *, live: bool) -> None:
        from wordepth.media.videos import write_video

        def pictures() -> Iterator[tuple[int, Image.Image]]:
            yield from ((done.nanoseconds, done.picture) for done in results if done.picture)
            if self._stopping() and not live:
                raise _Stopped

        with ExitStack() as stack:
            stack.enter_context(closing(results))
            if has_frame_files(self._settings.kinds):
                results = stack.enter_context(closing(_listed(stem / STAMPS_FILE, results)))
            write_video(output_path(stem, "mp4"), pictures(), source, endless=live)

    def _noted(self, done: Done) -> Done:
        self._tally.written += 1
        if done.doubt:
            kept = self._settings.ignore_doubt
            outcome = "kept, as asked" if kept else "written as no reading (--ignore-doubt keeps it)"
            self._tally.remark(f"{done.doubt}: its depth is {outcome}", done.name)
        if self._viewer and done.scene:
            self._viewer.show(done.scene)
        return done

    def _mount_in(self, path: Path, recording: Recording, floor_frame: str | None) -> Mount | None:
        if not self._estimator.manifest.robot:
            with suppress(WordepthError):
                if recording.mount_above(_USUAL_FLOOR_FRAME):
                    say(f"{path} gives the camera's mount, but this bundle cannot use one.")
            return None
        if mount := recording.mount_above(floor_frame or _USUAL_FLOOR_FRAME):
            say(f"{path} gives the mount: {mount.height:.3f} m, pitch {mount.pitch:.1f}, roll {mount.roll:.1f}.")
        elif floor_frame:
            raise WordepthError(f"in {path}, no static transforms link the camera to {floor_frame}; give --mount")
        elif recording.topic and not self._estimator.manifest.mount:
            say(f"{path} does not link the camera to {_USUAL_FLOOR_FRAME}; for a robot, give --mount or --floor-frame.")
        return mount

    def _results(
        self, jobs: Iterable[Job], settings: Settings, title: str, total: int | None
    ) -> Generator[Done, None, None]:
        def attempt(job: Job) -> Done | Fault | None:
            try:
                return None if self._stopping() else process(self._estimator, settings, job)
            except WordepthError as error:  # Only its text is kept, since its traceback holds the frame.
                frames = None if job.number is None else range(job.number, job.number + 1)
                return Fault(str(error), job.source.path, frames)

        written_before = self._tally.written
        with (
            closing(overlapped(attempt, takewhile(lambda _: not self._stopping(), jobs), self._workers)) as results,
            tqdm(results, title, total, unit="frame", leave=False, disable=total in (0, 1)) as progress,
        ):
            for tried, result in enumerate(progress, 1):
                if isinstance(result, Fault):
                    self._tally.fail(result)
                    if tried == _WARN_AFTER and self._tally.written == written_before:
                        say(f"Every frame so far has failed: {self._tally.faults[-1]}")
                elif result:
                    yield self._noted(result)


def _open_recording(path: Path, topics: Topics) -> AbstractContextManager[Recording]:
    # Imported here, so that a run on images does not wait for these libraries.
    if is_bag(path):
        from wordepth.media.bags import open_bag

        return open_bag(path, topics)
    from wordepth.media.videos import open_video

    return open_video(path)


def _listed(path: Path, results: Iterator[Done]) -> Generator[Done, None, None]:
    """Passes each frame on. The list lands with those that have passed, even if the taker gives up."""
    if (first := next(results, None)) is None:
        return
    with atomic_path(path) as scratch, scratch.open("w", newline="") as file, suppress(GeneratorExit):
        file.write(f"{STAMPS_START},doubt\n")
        for done in chain([first], results):
            file.write(f"{done.stem.name},{Decimal(done.nanoseconds).scaleb(-9):.9f},{done.doubt or ''}\n")
            yield done
