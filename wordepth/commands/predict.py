"""Write metric depth or point clouds for images, videos and ROS bags."""

import argparse
import math
from pathlib import Path

from wordepth.commands.common import (
    BUNDLE_HELP,
    add_backend,
    add_lens,
    add_mount,
    counted,
    given_lens,
    given_mount,
    numbers,
    say,
)
from wordepth.interrupts import deferred_interrupts
from wordepth.predict.formats import SUFFIXES

_USUAL_OUT = Path("predictions")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, help=BUNDLE_HELP)
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="an image, a folder of images, a video or a ROS bag"
    )
    parser.add_argument("--caption", metavar="TEXT", help="a line about the scene (default: the bundle's generic one)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"without it, png and color are written to {_USUAL_OUT}/"
    )
    parser.add_argument(
        "--format",
        action="append",
        type=str.lower,
        choices=SUFFIXES,
        help="repeatable. png: 16-bit millimetres (default); npy: float32 metres; error: their float32 error bound; "
        "ply: a coloured point cloud; color: a picture with a scale in metres; mp4: a recording beside its depth",
    )
    parser.add_argument("--range", type=_limits, metavar="NEAR,FAR", help="the colour scale (default: 0.5,10 indoors)")
    add_lens(parser)
    add_mount(parser, "a bag's /tf_static, or else the bundle's")
    parser.add_argument("--mask", type=Path, metavar="IMAGE", help="white on the robot's own body: no reading there")
    parser.add_argument("--ignore-doubt", action="store_true", help="keep the depth of a frame that is doubted")
    parser.add_argument(
        "--encoding", help="what a bag's raw images really hold, such as bgr8; mono16 vouches for 16-bit grey files too"
    )
    bag = parser.add_argument_group("for a bag")
    bag.add_argument("--topic", help="the images (default: the only colour topic)")
    bag.add_argument("--info-topic", metavar="TOPIC", help="their CameraInfo (default: the one beside them)")
    bag.add_argument("--points-topic", metavar="TOPIC", help="a LaserScan or PointCloud2 to fit the depth to")
    bag.add_argument("--floor-frame", metavar="FRAME", help="the frame on the floor (default: base_footprint)")
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth.media.images import read_mask
    from wordepth.media.recordings import Topics, is_bag
    from wordepth.predict.files import PredictRun
    from wordepth.predict.frames import Settings, usual_colour_limits
    from wordepth.predict.overlap import share_cores
    from wordepth.predict.plan import output_path, plan
    from wordepth.predict.tally import Tally
    from wordepth_runtime import DepthEstimator, WordepthError
    from wordepth_runtime.bundle import read_manifest

    # Whoever names no folder is trying it out, and millimetres in 16 bits look black.
    out, usual_kinds = (options.out, ["png"]) if options.out else (_USUAL_OUT, ["png", "color"])
    kinds, lens = tuple(dict.fromkeys(options.format or usual_kinds)), given_lens(options)
    mask = read_mask(options.mask) if options.mask else None
    images, recordings, passed_over = plan(options.inputs, out, kinds)
    manifest = read_manifest(options.bundle)
    mount = given_mount(options, manifest)
    if (options.points_topic or options.floor_frame) and (images or not all(map(is_bag, recordings))):
        raise WordepthError("--points-topic and --floor-frame are for bags alone")
    if options.points_topic:
        manifest.check_takes_points()
    if options.floor_frame:
        manifest.check_takes_a_mount()
    for path in passed_over:
        say(f"Passing over {path}: a recording in a folder has to be named.")
    topics = Topics(options.topic, options.info_topic, not lens, options.encoding, options.points_topic)
    workers, threads = share_cores(options.threads, None if recordings else len(images))
    limits, tally = options.range or usual_colour_limits(manifest.depth_range), Tally()
    with DepthEstimator(options.bundle, options.backend, threads) as estimator:
        latent = estimator.encode(manifest.generic_caption if options.caption is None else options.caption)
        settings = Settings(kinds, latent, lens, options.image_geometry, mount, mask, options.ignore_doubt, limits)
        with deferred_interrupts() as stopping:
            job = PredictRun(estimator, settings, workers, tally, stopping)
            job.write_images(images, vouched=options.encoding == "mono16")
            for path, stem in recordings.items():
                job.write_recording(path, stem, topics, options.floor_frame)
            if tally.written:
                frames = counted(tally.written, "frame")
                print(f"Wrote depth for {frames} to {out}, on the {estimator.backend} back end")
                if "color" in kinds and len(images) == 1 and not recordings:
                    print(f"The picture is {output_path(next(iter(images.values())), 'color')}")
            tally.say_remarks()
            if (failure := tally.failure()) and stopping():
                say(str(failure))
    if failure:
        raise failure


def _limits(text: str) -> tuple[float, float]:
    values = numbers(text)
    if not (len(values) == 2 and 0 < values[0] < values[1] < math.inf):
        raise argparse.ArgumentTypeError(f"{text!r} is not two distances in metres, such as 0.5,6")
    return values[0], values[1]
