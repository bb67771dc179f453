"""Measure a checkpoint under other sizes, cameras, light and captions, as the model card does."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from wordepth.commands.common import add_data, add_skips, data_source
from wordepth.config import Detail, VitConfig
from wordepth_runtime.files import report_writer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", nargs="?", type=Path, help="default: the indoor weights in this package")
    add_data(parser)
    parser.add_argument("--baseline", type=Path, metavar="CHECKPOINT", help="one trained with model.language=false")
    parser.add_argument("--clip", type=Path, metavar="DIR", help="consecutive frames of a video, to measure flicker")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    add_skips(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth.data.layouts import find_samples
    from wordepth.model.checkpoint import SHIPPED, load_checkpoint, named_checkpoint
    from wordepth.model.predictor import TorchPredictor
    from wordepth.model.text import TextTower
    from wordepth.scoring.evaluate import evaluate
    from wordepth.studies import cameras, language, light

    write_report = report_writer(options.json, "bad light", "change of scale")
    # A mount would settle the scale that captions and cameras are measured by.
    samples = [replace(sample, mount=None) for sample in find_samples(data_source(options), "test")]
    model = load_checkpoint(named_checkpoint(options.checkpoint or SHIPPED), options.skips)
    baseline = load_checkpoint(options.baseline) if options.baseline else None
    config, generic = model.config, model.config.generic_caption
    variants = language.caption_variants(samples, generic)
    features = TextTower(config.text).features(s.caption or generic for variant in variants.values() for s in variant)
    # One grid for frames of every shape, as in a bundle.
    predictor = TorchPredictor(model, features, aspect=config.camera.width / config.camera.height)
    figures: dict[str, Any] = {}

    def report(name: str, values: dict[str, float]) -> None:
        figures[name] = values
        shown = {key: values[key] for key in ("d1", "abs_rel", "rmse")} if "d1" in values else values
        print(f"{name}: {'; '.join(f'{key} {value:.4f}' for key, value in shown.items())}", flush=True)

    if options.clip:
        report("flicker", cameras.flicker(predictor.measure, options.clip))
    for kind, variant in variants.items():
        report(f"{kind} caption", evaluate(predictor.measure, variant))
    if baseline:
        report("without language", evaluate(TorchPredictor(baseline, features).measure, samples))
    if config.language:
        report("caption alone", {"variance explained": language.variance_explained(model, samples)})
    for detail in get_args(Detail) if isinstance(config.network, VitConfig) else ():
        if detail != predictor.detail:
            report(f"{detail} detail", evaluate(TorchPredictor(model, features, detail).measure, samples))
    report("bad light", light.in_bad_light(predictor.measure, samples))
    report("change of scale", cameras.scale_changes(predictor.measure, samples))
    write_report(figures)
