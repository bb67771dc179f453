"""Write metric depth for images and folders of images."""

import argparse
import math
import re
from pathlib import Path

from wordepth.commands.common import add_backend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="an image, or a folder of images")
    parser.add_argument("--caption", metavar="TEXT", help="a line about the scene (default: the bundle's generic one)")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("png", "npy", "color"),
        default="png",
        help="png: 16-bit millimetres (default); npy: float32 metres; color: a picture with a scale in metres",
    )
    parser.add_argument("--range", type=_limits, metavar="NEAR,FAR", help="the colour scale (default: 0.5,10 indoors)")
    lens = parser.add_mutually_exclusive_group()
    lens.add_argument("--intrinsics", metavar="FX,FY,CX,CY", help="in pixels of the images")
    lens.add_argument("--camera", type=Path, metavar="FILE", help="ROS's camera YAML, or JSON with fx, fy, cx and cy")
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth.lenses import parse_intrinsics, read_calibration
    from wordepth.outputs import SUFFIXES
    from wordepth.predict_files import find_jobs, predict_files
    from wordepth_runtime import DepthEstimator

    calibration = read_calibration(options.camera) if options.camera else None
    if options.intrinsics is not None:
        calibration = parse_intrinsics(options.intrinsics)
    jobs = find_jobs(options.inputs, options.out, SUFFIXES[options.format])
    with DepthEstimator(options.bundle, options.backend, options.threads) as estimator:
        latent = estimator.encode(estimator.manifest.generic_caption if options.caption is None else options.caption)
        predict_files(estimator, latent, jobs, calibration, options.format, options.range)
        print(
            f"Wrote {len(jobs)} depth map{'s' * (len(jobs) > 1)} to {options.out}, on the {estimator.backend} back end"
        )


def _limits(text: str) -> tuple[float, float]:
    try:
        near, far = map(float, re.split(r"[,;\s]+", text.strip()))
    except ValueError:
        near = far = math.nan
    if not 0 < near < far < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not two distances in metres, such as 0.5,6")
    return near, far
