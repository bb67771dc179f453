"""Options and error handling that the commands share."""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from wordepth.config import Detail
from wordepth.data.protocols import DatasetName
from wordepth_runtime.backends import BACKENDS
from wordepth_runtime.bundle import Size
from wordepth_runtime.errors import WordepthError, install_command
from wordepth_runtime.frames import check_frame_size

if TYPE_CHECKING:
    from wordepth.data.layouts import DataSource
    from wordepth_runtime.calibration import Calibration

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
_INTERRUPTED = 130


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run_command(name: str, command: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> int:
    """The exit status. A cause that the user can put right gets one message, and no traceback."""
    try:
        command(options)
    except (WordepthError, OSError) as error:
        say(f"{name}: error: {error}")
        return 1
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_MODULES:
            raise
        say(f"{name}: error: this needs {error.name}, from the train extra; run {install_command('cpu,train')}")
        return 1
    except KeyboardInterrupt:
        say(f"{name}: interrupted")
        return _INTERRUPTED
    return 0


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
    lens.add_argument("--intrinsics", metavar="FX,FY,CX,CY", help="in pixels of the images")
    lens.add_argument("--camera", type=Path, metavar="FILE", help="ROS's camera YAML, or JSON with fx, fy, cx and cy")


def given_calibration(options: argparse.Namespace) -> "Calibration | None":
    from wordepth.media.lenses import parse_intrinsics, read_calibration

    if options.intrinsics is not None:
        return parse_intrinsics(options.intrinsics)
    return read_calibration(options.camera) if options.camera else None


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
