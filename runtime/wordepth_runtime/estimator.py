"""The runtime's one object: frames and what is known of them in, metres out."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordepth_runtime.backends import open_backend
from wordepth_runtime.backends.interface import Backend, StageDone
from wordepth_runtime.bundle import READY, Bundle, Manifest, Precision
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.device_arrays import CudaArray
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.forks import never_free_in_a_child
from wordepth_runtime.frames import Frame
from wordepth_runtime.job import Job, OutputSize
from wordepth_runtime.latents import Latent, LatentCache
from wordepth_runtime.measurement import Measurement
from wordepth_runtime.mount import Mount

Depth = NDArray[np.float32]
Caption = str | Latent | None
_log = logging.getLogger("wordepth")


class DepthEstimator:
    """Runs a bundle, by default the ready one, which `"indoor"` also names. Any thread may call it.

    `backend` is "auto", "tensorrt", "cuda" or "cpu". `threads` limits the CPU threads, and `cache_size` the number
    of captions whose latents are kept. With TensorRT, the constructor builds the engines that are missing.
    """

    def __init__(
        self, bundle: str | Path = READY, backend: str = "auto", threads: int | None = None, cache_size: int = 1024
    ) -> None:
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise WordepthError(f"threads is a whole number from 1 up, not {threads!r}")
        if not (isinstance(cache_size, int) and cache_size >= 0):
            raise WordepthError(f"cache_size is a whole number from 0 up, not {cache_size!r}")
        self._bundle, self._threads, self._cache_size = Bundle(bundle), threads, cache_size
        # A lens that `wordepth calibrate` stored is no assumption.
        self._warn_of_the_lens = self.manifest.camera == self.manifest.training_camera
        self._backend: Backend | None = None
        self._process = os.getpid()
        self._start(backend)

    @property
    def manifest(self) -> Manifest:
        return self._bundle.manifest

    @property
    def precision(self) -> Precision:
        """That of the graphs that this back end runs."""
        return self.manifest.arithmetic(self.backend).precision

    def encode(self, caption: str | None = None) -> Latent:
        """The caption's latent, from the cache if it is there. The default is the generic caption."""
        self._running_backend()
        return self._latents.get(self.manifest.generic_caption if caption is None else caption)

    def takes_caption(self, caption: str) -> bool:
        """Whether it is stored, or the bundle has a text graph to encode it."""
        return self._latents.takes(caption)

    def measure(
        self,
        frame: Frame | CudaArray,
        caption: Caption = None,
        *,
        encoding: str = "rgb8",
        intrinsics: Intrinsics | None = None,
        distortion: Distortion | None = None,
        mount: Mount | Literal[False] | None = None,
        points: ArrayLike | None = None,
        mask: NDArray[np.bool_] | None = None,
        ignore_doubt: bool = False,
        size: OutputSize = "frame",
        out: Depth | CudaArray | None = None,
        stream: int | None = None,
    ) -> Measurement:
        """Depth, its error bound, and any doubt of the whole frame.

        With no intrinsics or no mount, the bundle's apply; `mount=False` is none at all. `points` are N by 3 metres in
        the optical frame, and `mask` is true on the robot's own body. The depth has the frame's size, or its
        `working_size`. On a GPU back end, `frame` and `out` may be GPU arrays: the call then comes after the work
        queued on `stream`, and `out` is complete when it returns.
        """
        return self._run(
            frame,
            caption,
            with_error=True,
            encoding=encoding,
            intrinsics=intrinsics,
            distortion=distortion,
            mount=mount,
            points=points,
            mask=mask,
            ignore_doubt=ignore_doubt,
            size=size,
            out=out,
            stream=stream,
        ).measurement()

    def predict(self, frame: Frame | CudaArray, caption: Caption = None, **options: Any) -> Depth:
        """The depth alone of `measure`, whose options it takes."""
        return self._run(frame, caption, **options).depth

    def predict_batch(
        self,
        frames: Sequence[Frame | CudaArray] | Frame | CudaArray,
        captions: Sequence[Caption] | Caption = None,
        **options: Any,
    ) -> Depth:
        """[N, H, W] for frames of one size. A caption, lens, mount, mask or points serve all, or come as a list."""
        return self._run(frames, captions, batch=True, **options).depth

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height at which the network sees such a frame. A larger depth map holds no more detail."""
        return self.manifest.working_size(width, height)

    def working_intrinsics(self, width: int, height: int, intrinsics: Intrinsics | None = None) -> Intrinsics:
        """Those of the depth that `size="working"` gives, for a frame of this size with these, or the bundle's."""
        columns, rows = self.working_size(width, height)
        return (intrinsics or self.manifest.camera.intrinsics_for(width, height)).scaled(columns / width, rows / height)

    def time_stages(self, frame: Frame, caption: Caption = None, **options: Any) -> dict[str, float]:
        """Seconds for each stage of one `predict`. On a GPU, waiting for each stage makes their sum longer."""
        seconds, last = {}, time.perf_counter()

        def stage_done(stage: str) -> None:
            nonlocal last
            seconds[stage], last = time.perf_counter() - last, time.perf_counter()

        self._run(frame, caption, stage_done=stage_done, **options)
        stage_done("finish")
        return seconds

    def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend and self._process == os.getpid():
            backend.close()

    def __enter__(self) -> "DepthEstimator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, name: str) -> None:
        backend = open_backend(self._bundle, name, self._threads)
        never_free_in_a_child(backend)
        try:
            self._latents = LatentCache(self._bundle, backend.encode, self._cache_size)
            self._backend, self._process = backend, os.getpid()
            self.backend: str = backend.name
            if size := backend.usual_frame:  # So that the camera's first frame is as quick as the rest.
                camera = self.manifest.camera.intrinsics_for(size.width, size.height)
                for call in (self.predict, self.measure):
                    call(np.zeros((size.height, size.width, 3), np.uint8), intrinsics=camera)
        except BaseException:
            backend.close()
            raise

    def _running_backend(self) -> Backend:
        if self._backend and self._process != os.getpid():
            if self.backend != "cpu":
                raise WordepthError("CUDA does not survive a fork; spawn the process, and open the estimator in it")
            self._start("cpu")
        if self._backend is None:
            raise WordepthError("this DepthEstimator is closed")
        return self._backend

    def _latent(self, caption: Caption) -> Latent:
        latent = caption if isinstance(caption, Latent) else self.encode(caption)
        if latent.checkpoint_id != self.manifest.checkpoint_id:
            raise WordepthError("that latent was encoded with another checkpoint; encode its caption again")
        return latent

    def _run(self, frames: Any, captions: Any, *, stage_done: StageDone | None = None, **options: Any) -> Job:
        backend = self._running_backend()
        # On a GPU each new shape has to be set up, which costs more than padding does.
        job = Job(self.manifest, self._latent, frames, captions, few_shapes=backend.name != "cpu", **options)
        if job.assumes_a_lens and self._warn_of_the_lens:
            self._warn_of_the_lens = False
            _log.warning(
                "Assuming a field of view of %.0f degrees across the long side. For another lens the metres are off "
                "in proportion: give the camera's intrinsics.",
                self.manifest.camera.field_of_view,
            )
        if stage_done:
            stage_done("prepare")
        backend.infer(job.inputs, job.outputs, stage_done)
        job.finish(self.precision)
        return job
