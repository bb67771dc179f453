"""Sample depth maps from a caption alone, as files and as one sheet."""

import argparse
import math
from pathlib import Path

from wordepth.commands.common import add_detail, add_skips, count, say
from wordepth.config import SwinConfig
from wordepth_runtime.errors import WordepthError

_MAX_COUNT = 100
_MAX_SEED = 2**32 - 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", nargs="?", type=Path, help="default: the indoor weights in this package")
    parser.add_argument("--caption", required=True, metavar="TEXT")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--count", type=count, default=8, metavar="N", help=f"up to {_MAX_COUNT} (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--format", type=str.lower, choices=("png", "npy"), default="png", help="16-bit millimetres, or float32 metres"
    )
    add_detail(parser)
    add_skips(parser)


def run(options: argparse.Namespace) -> None:
    if options.count > _MAX_COUNT or not 0 <= options.seed <= _MAX_SEED:
        raise WordepthError(f"--count is at most {_MAX_COUNT}, and --seed is from 0 to {_MAX_SEED}")
    import numpy as np

    from wordepth.media.marks import check_replaceable
    from wordepth.media.outputs import write_depth, write_png
    from wordepth.media.pictures import depth_picture, limits_of, sheet
    from wordepth.model.checkpoint import SHIPPED, load_checkpoint, named_checkpoint
    from wordepth.model.generate import generate
    from wordepth.model.text import TextTower

    paths = [options.out / f"seed{options.seed}_{index:02}.{options.format}" for index in range(options.count)]
    sheet_path = options.out / f"seed{options.seed}_sheet.png"
    for path in (*paths, sheet_path):
        check_replaceable(path)
    model = load_checkpoint(named_checkpoint(options.checkpoint or SHIPPED), options.skips)
    if options.skips and isinstance(model.config.network, SwinConfig):
        say("With --legacy the authors' text branch saw the image's skips, so from a caption alone expect little.")
    [feature] = TextTower(model.config.text).features([options.caption]).values()
    depths = list(generate(model, feature, options.count, options.seed, options.detail))
    limits = limits_of(np.stack(depths))
    for path, depth in zip(paths, depths, strict=True):
        write_depth(path, depth, options.format, limits)
    panels = [(path.stem, depth_picture(depth, limits)) for path, depth in zip(paths, depths, strict=True)]
    write_png(sheet_path, sheet(panels, math.ceil(math.sqrt(len(panels)))), options.caption)
    print(f"Wrote {len(depths)} depth maps and {sheet_path}")
