"""Options and error handling that the commands share."""

import argparse
import logging
import re
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from wordepth.config import Detail
from wordepth.data.protocols import DatasetName
from wordepth.interrupts import Terminated, sigterm_raises
from wordepth_runtime.backends import BACKENDS
from wordepth_runtime.bundle import Manifest, Size
from wordepth_runtime.errors import WordepthError, install_command
from wordepth_runtime.estimator import DepthEstimator
from wordepth_runtime.frames import check_frame_size
from wordepth_runtime.lens import Geometry, Lens
from wordepth_runtime.mount import Mount

if TYPE_CHECKING:
    from wordepth.data.layouts import DataSource
    from wordepth.data.samples import Sample

BUNDLE_HELP = "a bundle's folder, or `indoor` for the ready one"
_TRAIN_MODULES = {
    "accelerate",
    "onnx",
    "onnxscript",
    "open_clip",
    "safetensors",
    "skimage",
    "tensorboard",
    "timm",
    "torch",
}
_TRAIN_PYTHON = (3, 14)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run_command(name: str, command: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> int:
    """The exit status. A cause that the user can put right gets one message, and no traceback."""
    log, handler = logging.getLogger("wordepth"), logging.StreamHandler()
    log.addHandler(handler)
    try:
        with sigterm_raises():
            command(options)
    except (WordepthError, OSError) as error:
        say(f"{name}: error: {error}")
        return 1
    except (ModuleNotFoundError, SyntaxError, NameError) as error:
        missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else None
        too_old = sys.version_info < _TRAIN_PYTHON
        if not (missing in _TRAIN_MODULES if missing else too_old):
            raise
        need = "Python 3.14 and the train extra" if too_old else f"{missing}, from the train extra"
        extras = "cpu,train,render" if name.endswith(" render") else "cpu,train"
        say(f"{name}: error: this needs {need}; run {install_command(extras)}")
        return 1
    except KeyboardInterrupt as interrupt:
        say(f"{name}: interrupted")
        return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)
    finally:
        log.removeHandler(handler)
    return 0


def numbers(text: str) -> list[float]:
    """None at all if any part is no number."""
    try:
        return [float(part) for part in re.split(r"[,;\s]+", text.strip())]
    except ValueError:
        return []


def count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]*", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def frame_size(text: str) -> Size:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX*\u00d7]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640x480")
    size = Size(*map(int, match.groups()))
    try:
        check_frame_size(size.width, size.height)
    except WordepthError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return size


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=("auto", *BACKENDS), default="auto", help="default: the fastest one here")
    parser.add_argument("--threads", type=count, metavar="N", help="CPU threads (default: one for each core)")


def add_lens(parser: argparse.ArgumentParser) -> None:
    lens = parser.add_mutually_exclusive_group()
    lens.add_argument(
        "--intrinsics", metavar="FX,FY,CX,CY[,W,H]", help="in pixels of the images, or of a picture of the size given"
    )
    lens.add_argument("--camera", type=Path, metavar="FILE", help="a calibration in YAML, JSON or XML")
    parser.add_argument(
        "--image-geometry",
        type=str.lower,
        choices=get_args(Geometry),
        default="auto",
        help="default: rectified if the name of the topic, the file or its folder has the word rect",
    )


def given_lens(options: argparse.Namespace) -> Lens | None:
    from wordepth.media.lenses import parse_intrinsics, read_lens

    if options.intrinsics is not None:
        return parse_intrinsics(options.intrinsics)
    return read_lens(options.camera) if options.camera else None


def add_mount(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--mount",
        metavar="HEIGHT,PITCH[,ROLL]",
        help=f"metres above the floor and degrees down, or none for a hand-held camera (default: {default})",
    )


def given_mount(options: argparse.Namespace, manifest: Manifest) -> Mount | Literal[False] | None:
    if options.mount is None:
        return None
    if options.mount.strip().lower() == "none":
        return False
    # With decimal commas, "0,3;10" would be three numbers.
    mixed = "," in options.mount and re.search(r";|\d\s+[-+.\d]", options.mount)
    if mixed or len(values := numbers(options.mount)) not in (2, 3):
        raise WordepthError(f"--mount takes HEIGHT,PITCH[,ROLL], such as 0.3,10, or none; not {options.mount!r}")
    mount = Mount.from_angles(*values)
    manifest.check_takes_a_mount()
    return mount


def with_usable_captions(samples: "Sequence[Sample]", estimator: DepthEstimator) -> "list[Sample]":
    """A data set's own captions are seldom among those of a bundle that has no text graph."""
    generic = estimator.manifest.generic_caption
    unknown = [sample.caption for sample in samples if sample.caption and not estimator.takes_caption(sample.caption)]
    if unknown:
        frames = counted(len(unknown), "frame")
        say(f"This bundle has no text graph, so {generic!r} replaces the caption of {frames}")
    replacements: dict[str | None, str] = dict.fromkeys(unknown, generic)
    return [replace(sample, caption=replacements.get(sample.caption, sample.caption)) for sample in samples]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def add_detail(parser: argparse.ArgumentParser, default: Detail | None = "medium") -> None:
    parser.add_argument(
        "--detail", type=str.lower, choices=get_args(Detail), default=default, help="the working size (default: medium)"
    )


def add_skips(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skips",
        action=argparse.BooleanOptionalAction,
        help="for a checkpoint from the WorDepth authors' code: whether it was trained with skips (their --legacy)",
    )


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="DIR", help="see docs/data.md for the layouts")
    parser.add_argument("--dataset", type=str.lower, choices=get_args(DatasetName), help="its units and protocol")
    parser.add_argument("--list", metavar="FILE", help="a list with `image depth focal` on each line")
    parser.add_argument("--depth-root", metavar="DIR", help="where the depth lies, if apart from the images")
    parser.add_argument("--captions", metavar="DIR", help="a .txt file for each image, in the same tree")


def data_source(options: argparse.Namespace) -> "DataSource":
    from wordepth.data.layouts import DataSource

    return DataSource(options.data, options.dataset, options.list, options.depth_root, options.captions)
