"""Score a checkpoint or a bundle on frames with measured depth, with no scale alignment."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from wordepth.commands.common import (
    add_backend,
    add_data,
    add_detail,
    add_skips,
    count,
    data_source,
    say,
    with_usable_captions,
)
from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.bundle import named_bundle
from wordepth_runtime.errors import install_command
from wordepth_runtime.files import report_writer

if TYPE_CHECKING:
    from wordepth.data.samples import Sample
    from wordepth.scoring.evaluate import Measure, ScoredFrame
    from wordepth.scoring.range_sensor import Pattern

# Those of the papers, which have the first line to themselves.
_USUAL_SCORES = 9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="CHECKPOINT_OR_BUNDLE",
        help="`indoor` is the ready bundle (default: the indoor weights in this package, in torch)",
    )
    add_data(parser)
    parser.add_argument("--caption", metavar="TEXT", help="use this caption for every frame")
    parser.add_argument(
        "--ignore-focal", action="store_true", help="assume the training camera for every frame, as the paper does"
    )
    parser.add_argument("--ignore-mount", action="store_true", help="tell the model no mount, even where one is known")
    parser.add_argument("--ignore-doubt", action="store_true", help="score the depth of doubted frames too")
    parser.add_argument(
        "--points", type=_pattern, metavar="N|row", help="give the model noisy points drawn from the measured depth"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores here too")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="draw each frame, its depth, truth and error")
    add_detail(parser, default=None)
    add_skips(parser)
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth.data.layouts import find_samples
    from wordepth.scoring.evaluate import evaluate

    write_report = report_writer(options.json, "d1", "protocol")
    samples = find_samples(data_source(options), "test", read_captions=options.caption is None)
    if options.caption is not None:
        samples = [replace(sample, caption=options.caption) for sample in samples]
    with ExitStack() as stack:
        measure: Measure
        if options.model and named_bundle(options.model).is_dir():
            estimator = _bundle(options, stack)
            measure, manifest = estimator.measure, estimator.manifest
            generic, takes_a_mount = manifest.generic_caption, manifest.robot
            samples = with_usable_captions(samples, estimator)
        else:
            measure, generic, takes_a_mount = _checkpoint(options, samples)
        if not any(sample.caption for sample in samples):
            say(f"The data has no captions, so every frame gets {generic!r}")
        if any(sample.mount for sample in samples) and not (takes_a_mount or options.ignore_mount):
            say("This model takes no mount, so it is not told the data's floors")
        scores = evaluate(
            partial(measure, ignore_doubt=options.ignore_doubt),
            samples,
            use_focal=not options.ignore_focal,
            use_mount=takes_a_mount and not options.ignore_mount,
            points=options.points,
            on_frame=partial(_draw, options.pictures) if options.pictures else None,
        )
    protocol, frames = samples[0].protocol.name, scores.pop("frames")
    print(f"{frames} frames, {protocol} protocol, no scale alignment")
    names = list(scores)
    for row in (names[:_USUAL_SCORES], names[_USUAL_SCORES:]):
        print("".join(f"  {name:>8}" for name in row))
        print("".join(f"  {scores[name]:>{max(8, len(name))}.4f}" for name in row))
    write_report({**scores, "frames": frames, "protocol": protocol})


def _pattern(text: str) -> "Pattern":
    return "row" if text.strip().lower() == "row" else count(text)


def _bundle(options: argparse.Namespace, stack: ExitStack) -> DepthEstimator:
    estimator = stack.enter_context(DepthEstimator(options.model, options.backend, options.threads))
    manifest = estimator.manifest
    if options.detail not in (None, manifest.detail) or options.skips is not None:
        raise WordepthError(f"a bundle's detail ({manifest.detail}) and skips are fixed at export")
    estimator.encode(options.caption)  # One that the user chose is never replaced.
    return estimator


def _checkpoint(options: argparse.Namespace, samples: "Sequence[Sample]") -> "tuple[Measure, str, bool]":
    if options.model and not options.model.exists():
        raise WordepthError(f"{options.model} does not exist")
    if not (options.model or find_spec("torch")):
        raise WordepthError(
            "`wordepth eval indoor` scores the ready bundle. The shipped checkpoint needs torch, from the train extra; "
            f"run {install_command('cpu,train')}"
        )
    import torch

    from wordepth.model.checkpoint import SHIPPED, load_checkpoint
    from wordepth.model.predictor import TorchPredictor
    from wordepth.model.text import TextTower

    if options.backend == "tensorrt" or (options.backend == "cuda" and not torch.cuda.is_available()):
        raise WordepthError(f"a checkpoint runs in torch, which has no {options.backend} back end here")
    if options.threads:
        torch.set_num_threads(options.threads)
    model = load_checkpoint(options.model or SHIPPED, options.skips)
    generic = model.config.generic_caption
    features = TextTower(model.config.text).features(sample.caption or generic for sample in samples)
    device = "cuda" if options.backend != "cpu" and torch.cuda.is_available() else "cpu"
    return (
        TorchPredictor(model.to(device), features, options.detail or "medium").measure,
        generic,
        bool(model.config.robot),
    )


def _draw(folder: Path, scored: "ScoredFrame") -> None:
    from wordepth.media.outputs import write_png
    from wordepth.media.pictures import comparison

    name = Path(*(part for part in Path(scored.sample.name).parts if part != ".."))
    picture = comparison(scored.frame, scored.depth, scored.truth, scored.counts, scored.sample.caption or "frame")
    write_png(folder / f"{name}.png", picture, "Frame, depth, truth and error")
