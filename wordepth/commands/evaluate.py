"""Score a checkpoint or a bundle on frames with measured depth, with no scale alignment."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wordepth.commands.common import add_backend, add_data, add_detail, add_skips, data_source, say
from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.files import write_json

if TYPE_CHECKING:
    from wordepth.data.samples import Sample
    from wordepth.scoring.evaluate import Predict, ScoredFrame


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="CHECKPOINT_OR_BUNDLE",
        help="default: the indoor weights in this package",
    )
    add_data(parser)
    parser.add_argument("--caption", metavar="TEXT", help="use this caption for every frame")
    parser.add_argument(
        "--ignore-focal", action="store_true", help="assume the training camera for every frame, as the paper does"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores here too")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="draw each frame, its depth, truth and error")
    add_detail(parser, default=None)
    add_skips(parser)
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth.data.layouts import find_samples
    from wordepth.scoring.evaluate import evaluate

    samples = find_samples(data_source(options), "test", read_captions=options.caption is None)
    if options.caption is not None:
        samples = [replace(sample, caption=options.caption) for sample in samples]
    with ExitStack() as stack:
        if options.model and options.model.is_dir():
            predict, generic = _bundle(options, stack)
        else:
            predict, generic = _checkpoint(options, samples)
        if samples[0].caption is None:
            say(f"The data has no captions, so every frame gets {generic!r}")
        on_frame = partial(_draw, options.pictures) if options.pictures else None
        scores = evaluate(predict, samples, generic, use_focal=not options.ignore_focal, on_frame=on_frame)
    protocol, frames = samples[0].protocol.name, scores.pop("frames")
    print(f"{frames} frames, {protocol} protocol, no scale alignment")
    print("".join(f"{name:>10}" for name in scores))
    print("".join(f"{score:>10.4f}" for score in scores.values()))
    if options.json:
        write_json(options.json, {**scores, "frames": frames, "protocol": protocol})


def _bundle(options: argparse.Namespace, stack: ExitStack) -> "tuple[Predict, str]":
    estimator = stack.enter_context(DepthEstimator(options.model, options.backend, options.threads))
    if options.detail not in (None, estimator.manifest.detail) or options.skips is not None:
        raise WordepthError(f"a bundle's detail ({estimator.manifest.detail}) and skips are fixed at export")
    return (
        lambda frame, caption, intrinsics: estimator.predict(frame, caption, intrinsics=intrinsics),
        estimator.manifest.generic_caption,
    )


def _checkpoint(options: argparse.Namespace, samples: "Sequence[Sample]") -> "tuple[Predict, str]":
    if options.model and not options.model.exists():
        raise WordepthError(f"{options.model} does not exist")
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
    return TorchPredictor(model.to(device), features, options.detail or "medium"), generic


def _draw(folder: Path, scored: "ScoredFrame") -> None:
    from wordepth.media.outputs import write_png
    from wordepth.media.pictures import comparison

    name = Path(*(part for part in Path(scored.sample.name).parts if part != ".."))
    picture = comparison(scored.frame, scored.depth, scored.truth, scored.counts, scored.sample.caption or "frame")
    write_png(folder / f"{name}.png", picture, "Frame, depth, truth and error")
