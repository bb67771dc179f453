"""What a caller gives, as the tensors that the graphs take. docs/formats.md describes each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.backends.interface import Array
from wordepth_runtime.bundle import Tensors
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.device_arrays import device_frames, on_device
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.frames import check_batch, checked_frame
from wordepth_runtime.mount import Mount


def frame_input(frames: Any, encoding: str, stream: int | None) -> Array:
    """[N, H, W, C] bytes, from a list of frames or one array of them."""
    if on_device(frames):
        check_batch((*frames.__cuda_array_interface__["shape"], 0)[0])
        return device_frames([frames], encoding, stream, stacked=True)
    if not isinstance(frames, Sequence | np.ndarray):
        raise WordepthError(f"frames is a list of arrays, not {type(frames).__name__}")
    check_batch(len(frames))
    if all(map(on_device, frames)):
        return device_frames(list(frames), encoding, stream, stacked=False)
    if any(map(on_device, frames)):
        raise WordepthError("the frames of a batch are all on the GPU or all on the host")
    pixels = [checked_frame(frame, encoding)[0] for frame in frames]
    if len({frame.shape for frame in pixels}) > 1:
        raise WordepthError(f"the frames of a batch have one size, not {[frame.shape for frame in pixels]}")
    return pixels[0][None] if len(pixels) == 1 else np.stack(pixels)


def lens_inputs(cameras: Sequence[Intrinsics], width: int, height: int) -> Tensors:
    """`focal` and `lens`, which are relative to the frame's size. Intrinsics that cannot be the frame's are refused."""
    focals = [camera.focal_for(width, height) / max(width, height) for camera in cameras]
    lenses = np.array([(camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5) for camera in cameras], np.float64)
    return {"focal": np.array(focals, np.float32), "lens": (lenses / (width, height, width, height)).astype(np.float32)}


def mount_input(mounts: Sequence[Mount | None]) -> NDArray[np.float32]:
    return np.array([(*mount.up, mount.height) if mount else (0, 0, 0, 0) for mount in mounts], np.float32)


def points_input(points: Sequence[NDArray[np.float32]], rows: int) -> NDArray[np.float32]:
    """Each frame's usable points, padded with zeros to `rows`."""
    padded = np.zeros((len(points), rows, 3), np.float32)
    for target, own in zip(padded, points, strict=True):
        target[: len(own)] = own
    return padded
