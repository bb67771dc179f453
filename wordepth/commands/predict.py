"""Write metric depth or point clouds for images, videos, ROS bags and live cameras."""

import argparse
import math
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from wordepth.addresses import Address
from wordepth.commands.common import (
    BUNDLE_HELP,
    add_backend,
    add_lens,
    add_mount,
    count,
    counted,
    given_lens,
    given_mount,
    numbers,
    say,
)
from wordepth.interrupts import deferred_interrupts
from wordepth.predict.formats import SUFFIXES, has_frame_files
from wordepth_runtime.errors import WordepthError, install_command

if TYPE_CHECKING:
    from wordepth.predict.viewer import Viewer

_USUAL_OUT = Path("predictions")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, help=BUNDLE_HELP)
    parser.add_argument(
        "inputs",
        nargs="+",
        type=lambda text: text if isinstance(text, Address) else Path(text),
        metavar="INPUT",
        help="an image, a folder of images, a video, a ROS bag, a camera such as /dev/video0, or an rtsp:// address",
    )
    parser.add_argument("--caption", metavar="TEXT", help="a line about the scene (default: the bundle's generic one)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"without it or --show, png and color are written to {_USUAL_OUT}/"
    )
    parser.add_argument(
        "--format",
        action="append",
        type=str.lower,
        choices=SUFFIXES,
        help="repeatable. png: 16-bit millimetres (default); npy: float32 metres; error: their float32 error bound; "
        "ply: a coloured point cloud; color: a picture with a scale in metres; mp4: a recording beside its depth",
    )
    parser.add_argument("--show", action="store_true", help="show frame, depth, cloud and scan in a Rerun window")
    parser.add_argument("--viewer", type=_port, metavar="PORT", help="show them in the Rerun that listens on 127.0.0.1")
    parser.add_argument("--frames", type=count, metavar="N", help="stop a live camera after N (default: at Ctrl-C)")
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
    from wordepth.predict.plan import camera_in, output_path, plan
    from wordepth.predict.tally import Tally
    from wordepth_runtime import DepthEstimator
    from wordepth_runtime.bundle import read_manifest

    # Whoever names no folder is trying it out, and millimetres in 16 bits look black.
    out, usual_kinds = (options.out, ["png"]) if options.out else (_USUAL_OUT, ["png", "color"])
    show = options.show or bool(options.viewer)
    if show and not options.out:
        usual_kinds = []
    kinds, lens = tuple(dict.fromkeys(options.format or usual_kinds)), given_lens(options)
    mask = read_mask(options.mask) if options.mask else None
    camera = camera_in(options.inputs)
    images, recordings, passed_over = plan([] if camera else options.inputs, out, kinds)
    if options.frames and not camera:
        raise WordepthError("--frames is for a live camera alone")
    manifest = read_manifest(options.bundle)
    mount = given_mount(options, manifest)
    if (options.points_topic or options.floor_frame) and (camera or images or not all(map(is_bag, recordings))):
        raise WordepthError("--points-topic and --floor-frame are for bags alone")
    if options.points_topic:
        manifest.check_takes_points()
    if options.floor_frame:
        manifest.check_takes_a_mount()
    for path in passed_over:
        say(f"Passing over {path}: a recording in a folder has to be named.")
    topics = Topics(options.topic, options.info_topic, not lens, options.encoding, options.points_topic)
    workers, threads = share_cores(options.threads, 1 if camera else None if recordings else len(images))
    limits, tally = options.range or usual_colour_limits(manifest.depth_range), Tally()
    with DepthEstimator(options.bundle, options.backend, threads) as estimator:
        latent = estimator.encode(manifest.generic_caption if options.caption is None else options.caption)
        settings = Settings(
            kinds, latent, lens, options.image_geometry, mount, mask, options.ignore_doubt, limits, show
        )
        with (
            _viewer(options.viewer, live=bool(camera)) if show else nullcontext() as viewer,
            deferred_interrupts() as stopping,
        ):
            job = PredictRun(estimator, settings, workers, tally, stopping, viewer)
            job.write_images(images, vouched=options.encoding == "mono16")
            for path, stem in recordings.items():
                job.write_recording(path, stem, topics, options.floor_frame)
            if camera:
                stem = job.write_camera(camera, out, options.frames)
                out = stem if has_frame_files(kinds) else output_path(stem, "mp4")
            if tally.written:
                frames = counted(tally.written, "frame")
                deed = f"Wrote depth for {frames} to {out}" if kinds else f"Measured {frames}"
                print(f"{deed}, on the {estimator.backend} back end")
                if "color" in kinds and len(images) == 1 and not recordings:
                    print(f"The picture is {output_path(next(iter(images.values())), 'color')}")
            tally.say_remarks()
            if (failure := tally.failure()) and stopping():
                say(str(failure))
    if failure:
        raise failure


def _viewer(port: int | None, *, live: bool) -> "AbstractContextManager[Viewer]":
    if not find_spec("rerun_cli"):
        raise WordepthError(f"--show needs Rerun; run {install_command('show')}")
    from wordepth.predict.viewer import open_viewer

    return open_viewer(port, live=live)


def _port(text: str) -> int:
    if (port := count(text)) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return port


def _limits(text: str) -> tuple[float, float]:
    values = numbers(text)
    if not (len(values) == 2 and 0 < values[0] < values[1] < math.inf):
        raise argparse.ArgumentTypeError(f"{text!r} is not two distances in metres, such as 0.5,6")
    return values[0], values[1]
