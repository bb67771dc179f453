"""Write metric depth or point clouds for images, videos and ROS bags."""

import argparse
import math
import re
from pathlib import Path

from wordepth.commands.common import add_backend, add_lens, counted, given_calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path)
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="an image, a folder of images, a video or a ROS bag"
    )
    parser.add_argument("--caption", metavar="TEXT", help="a line about the scene (default: the bundle's generic one)")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("png", "npy", "ply", "color", "mp4"),
        default="png",
        help="png: 16-bit millimetres (default); npy: float32 metres; ply: a coloured point cloud; "
        "color: a picture with a scale in metres; mp4: a recording and its depth side by side",
    )
    parser.add_argument("--range", type=_limits, metavar="NEAR,FAR", help="the colour scale (default: 0.5,10 indoors)")
    add_lens(parser)
    parser.add_argument("--topic", help="a bag's image topic (default: its only colour topic)")
    parser.add_argument("--info-topic", metavar="TOPIC", help="its CameraInfo topic (default: the one beside it)")
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth.media.recordings import Topics
    from wordepth.predict.files import PredictRun
    from wordepth.predict.overlap import share_cores
    from wordepth.predict.plan import plan
    from wordepth_runtime import DepthEstimator

    calibration = given_calibration(options)
    images, recordings = plan(options.inputs, options.out, options.format)
    workers, threads = share_cores(options.threads, None if recordings else len(images))
    with DepthEstimator(options.bundle, options.backend, threads) as estimator:
        latent = estimator.encode(estimator.manifest.generic_caption if options.caption is None else options.caption)
        job = PredictRun(estimator, latent, calibration, options.format, options.range, workers)
        job.write_images(images)
        for source, output in recordings.items():
            job.write_recording(source, output, Topics(options.topic, options.info_topic, needs_info=not calibration))
    if job.written:
        print(f"Wrote depth for {counted(job.written, 'frame')} to {options.out}, on the {estimator.backend} back end")
    job.finish()


def _limits(text: str) -> tuple[float, float]:
    try:
        near, far = map(float, re.split(r"[,;\s]+", text.strip()))
    except ValueError:
        near = far = math.nan
    if not 0 < near < far < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not two distances in metres, such as 0.5,6")
    return near, far
