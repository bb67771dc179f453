"""Runs an estimator over image files."""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from wordepth.images import images_in, read_image
from wordepth.lenses import Calibration, exif_intrinsics
from wordepth.outputs import check_replaceable, is_our_png, output_paths, write_depth
from wordepth_runtime import DepthEstimator, Latent, WordepthError
from wordepth_runtime.errors import raise_together

# While one thread is in the network, the others decode and write.
_THREADS = 3


def find_jobs(inputs: Sequence[Path], out: Path, suffix: str) -> dict[Path, Path]:
    """Each image with its output. It refuses before anything is written if an output would replace a user's file."""
    images: dict[Path, Path] = {}
    for path in inputs:
        if not path.exists():
            raise WordepthError(f"{path} does not exist")
        found = [path]
        if path.is_dir():  # Outputs of an earlier run are not photographs.
            found = [image for image in images_in(path) if image.suffix != ".png" or not is_our_png(image)]
        if not found:
            raise WordepthError(f"{path} holds no images")
        images |= {image.parent.resolve() / image.name: image for image in found}
    if out.exists() and not out.is_dir():
        raise WordepthError(f"--out names a folder, and {out} is a file")
    outputs = output_paths(list(images), out, suffix)
    for output in outputs:
        if output.resolve() in images:
            raise WordepthError(f"the output {output} would replace an input; choose another --out")
        check_replaceable(output)
    return dict(zip(images.values(), outputs, strict=True))


def predict_files(
    estimator: DepthEstimator,
    latent: Latent,
    jobs: Mapping[Path, Path],
    calibration: Calibration | None,
    kind: str,
    colour_limits: tuple[float, float] | None,
) -> None:
    """A file that fails does not stop the others. The failures are raised together at the end."""

    near, far = estimator.manifest.depth_range

    def process(source: Path) -> WordepthError | bool:
        """The failure, or else whether the bundle's camera had to be assumed."""
        try:
            image = read_image(source)
            intrinsics = calibration.for_frame(*image.size) if calibration else exif_intrinsics(image)
            depth = estimator.predict(np.asarray(image), latent, intrinsics=intrinsics)
            write_depth(jobs[source], depth, kind, colour_limits or (max(near, far / 20), far))
        except WordepthError as error:
            return error if str(source) in str(error) else WordepthError(f"{source}: {error}")
        return intrinsics is None

    @cache
    def say_assumption() -> None:
        tqdm.write(
            f"Assuming a field of view of {estimator.manifest.camera.field_of_view:.0f} degrees across the long side. "
            "For another lens the metres are off in proportion: give --intrinsics or --camera.",
            sys.stderr,
        )

    faults, pool = [], ThreadPoolExecutor(_THREADS)
    try:
        for result in tqdm(pool.map(process, jobs), "Predicting", len(jobs), unit="frame", delay=1, leave=False):
            if isinstance(result, WordepthError):
                faults.append(result)
            elif result:
                say_assumption()
    finally:
        pool.shutdown(cancel_futures=True)
    raise_together(faults, len(jobs))
