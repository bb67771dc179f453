"""One call of the estimator: from the caller's arguments to tensors, and from the graphs' outputs to measurements."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.backends.cuda import on_host
from wordepth_runtime.backends.interface import Array
from wordepth_runtime.blank import pixels_are_blank
from wordepth_runtime.bundle import Manifest
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.device_arrays import DeviceArray, device_depth, on_device
from wordepth_runtime.distortion import Distortion
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import colour_matrix
from wordepth_runtime.graph_inputs import frame_input, lens_inputs, mount_input, points_input
from wordepth_runtime.latents import Latent
from wordepth_runtime.measurement import Measurement
from wordepth_runtime.mount import Mount
from wordepth_runtime.no_reading import BLANK, DOUBTS, at_limits, doubt_of, fitted_mask
from wordepth_runtime.points import MAX_POINTS, usable_points

OutputSize = Literal["frame", "working"]


class Job:
    """`inputs` and `outputs` are for a back end. Once it has run, `finish` makes the outputs the caller's."""

    def __init__(
        self,
        manifest: Manifest,
        encode: Callable[[Any], Latent],
        frames: Any,
        captions: Any,
        *,
        few_shapes: bool,
        batch: bool = False,
        with_error: bool = False,
        encoding: str = "rgb8",
        intrinsics: Any = None,
        distortion: Any = None,
        mount: Any = None,
        points: Any = None,
        mask: Any = None,
        ignore_doubt: bool = False,
        size: OutputSize = "frame",
        out: Any = None,
        stream: int | None = None,
    ) -> None:
        if size not in get_args(OutputSize):
            raise WordepthError(f'size is "frame" or "working", not {size!r}')
        self._manifest, self._encoding, self._ignore_doubt = manifest, encoding, ignore_doubt
        pixels = frame_input(frames if batch else [frames], encoding, stream)
        count, height, width, _ = pixels.shape
        shape = (height, width) if size == "frame" else manifest.working_size(width, height)[::-1]

        def each(value: Any, name: str) -> Sequence[Any]:
            return _for_each_frame(value, name, count) if batch else [value]

        given = [
            _checked(camera, Intrinsics, "Intrinsics(fx, fy, cx, cy)") for camera in each(intrinsics, "intrinsics")
        ]
        self.assumes_a_lens = None in given
        self._cameras = [camera or manifest.camera.intrinsics_for(width, height) for camera in given]
        self._distortions = [
            _checked(one, Distortion, "Distortion(model, coefficients)") for one in each(distortion, "distortion")
        ]
        self._mounts = [self._mount(one) for one in each(mount, "mount")]
        self._masks = [one if one is None else fitted_mask(one, (height, width), shape) for one in each(mask, "mask")]
        lenses = lens_inputs(self._cameras, width, height)
        latents = [encode(caption) for caption in each(captions, "caption")]
        self.inputs: dict[str, Array] = {
            "frame": pixels,
            "colour": colour_matrix(encoding),
            "size": np.array(shape, np.int32),
            "mu": np.stack([latent.mu for latent in latents]),
            "sigma": np.stack([latent.sigma for latent in latents]),
            "scale": np.full(count, manifest.scale, np.float32),
            "mount": mount_input(self._mounts),
            "points": self._points(each(points, "points"), width, height, few_shapes),
            **lenses,
        }
        self.depth, depth = _output(out, (count, *shape) if batch else shape, stream)
        self.outputs: dict[str, Any] = {"depth": depth, "mean_log_depth": np.empty(count, np.float32)}
        if manifest.robot:
            self.outputs["doubt"] = np.empty((count, len(DOUBTS)), np.float32)
            if with_error:
                self.outputs["error"] = np.empty(depth.shape, np.float32)

    def finish(self, precision: str) -> None:
        # An overflow could pass for a limit of the range in the depth itself. It shows in the mean.
        finite = all(np.isfinite(self.outputs.get(name, 0)).all() for name in ("mean_log_depth", "doubt"))
        self._doubts = self._find_doubts()
        spoilt = [not finite or (doubt and not self._ignore_doubt) for doubt in self._doubts]
        gaps = [np.True_ if whole else mask for whole, mask in zip(spoilt, self._masks, strict=True)]
        clamped = self._manifest.format_version == 1
        if clamped or any(gap is not None for gap in gaps):
            with on_host(self.outputs["depth"], np.float32, write_back=True) as depth:
                if clamped:
                    depth[at_limits(depth, self._manifest.depth_range)] = np.nan
                for maps in (depth, self.outputs.get("error", ())):
                    for values, gap in zip(maps, gaps, strict=False):
                        if gap is not None:
                            np.copyto(values, np.nan, where=gap)
        if not finite:
            remedy = "; an FP32 bundle has more range" if precision == "fp16" else ""
            raise WordepthError(f"the network's output for this frame is not finite{remedy}")

    def measurement(self) -> Measurement:
        """Of a finished job that is no batch."""
        (_, height, width, _), (_, rows, columns) = self.inputs["frame"].shape, self.outputs["depth"].shape
        if "error" in self.outputs:
            error = self.outputs["error"][0]
        else:  # No bound, and NaN stays NaN.
            error = np.full((rows, columns), np.inf, np.float32) if on_device(self.depth) else self.depth * np.inf
        camera = self._cameras[0]
        camera = camera if (rows, columns) == (height, width) else camera.scaled(columns / width, rows / height)
        return Measurement(self.depth, error, self._doubts[0], camera, self._mounts[0], self._distortions[0])

    def _mount(self, mount: Any) -> Mount | None:
        if mount is False:
            return None
        if _checked(mount, Mount, "Mount(height, up) or Mount.from_angles(height, pitch, roll)"):
            self._manifest.check_takes_a_mount()
        return mount or self._manifest.mount

    def _points(self, given: Sequence[Any], width: int, height: int, few_shapes: bool) -> NDArray[np.float32]:
        if any(points is not None for points in given):
            self._manifest.check_takes_points()
        usable = [
            usable_points(points, camera, width, height, distortion)
            for points, camera, distortion in zip(given, self._cameras, self._distortions, strict=True)
        ]
        rows = max(map(len, usable))
        return points_input(usable, MAX_POINTS if few_shapes and any(map(np.any, usable)) else rows)

    def _find_doubts(self) -> list[str | None]:
        frames, scores = self.inputs["frame"], self.outputs.get("doubt")
        doubts = [None if scores is None else doubt_of(scores[index]) for index in range(frames.shape[0])]
        if isinstance(frames, DeviceArray) and scores is not None:  # The network's word spares a download.
            return doubts
        with on_host(frames, np.uint8) as pixels:
            blanks = [pixels_are_blank(frame, self._encoding) for frame in pixels]
        return [BLANK if blank else doubt for blank, doubt in zip(blanks, doubts, strict=True)]


def _for_each_frame(value: Any, name: str, count: int) -> Sequence[Any]:
    listed = isinstance(value, Sequence) and not isinstance(value, str)
    if not (listed or (isinstance(value, np.ndarray) and value.ndim == 3)):
        return [value] * count
    if len(value) != count:
        raise WordepthError(f"{count} frames need one {name} argument for all or a list of {count}, not {len(value)}")
    return list(value)


def _checked(value: Any, kind: type, how: str) -> Any:
    if not (value is None or isinstance(value, kind)):
        raise WordepthError(f"{kind.__name__.lower()} must be given as {how}, not as {type(value).__name__}")
    return value


def _output(out: Any, shape: tuple[int, ...], stream: int | None) -> tuple[Any, Array]:
    """The array that the caller gets, and the same as [N, H, W]."""
    if on_device(out):
        return out, device_depth(out, shape, stream)
    if out is None:
        out = np.empty(shape, np.float32)
    if not (isinstance(out, np.ndarray) and out.dtype == np.float32 and out.shape == shape and out.flags.carray):
        raise WordepthError(f"out is a writable, C-contiguous float32 array of shape {shape}")
    return out, out.reshape(-1, *shape[-2:])
