"""Train a model. Repeating the command resumes a run that was stopped."""

import argparse
from pathlib import Path

from wordepth.commands.common import add_data, add_skips, data_source, say
from wordepth.training.presets import PRESETS, as_robot, configured, preset_for
from wordepth_runtime.errors import WordepthError, explained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the run's folder")
    parser.add_argument("--preset", choices=PRESETS, help="the recipe (default: indoor, or the one that suits --init)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="change the recipe, as in text_ratio=0.5"
    )
    parser.add_argument(
        "--init", type=Path, metavar="CHECKPOINT", help="start from this model; `indoor` names the shipped one"
    )
    add_skips(parser)
    parser.add_argument("--val-list", metavar="FILE", help="validate on these frames (default: held-out scenes)")
    parser.add_argument("--val-data", metavar="DIR", help="where they lie, if apart from --data")
    parser.add_argument("--val-captions", metavar="DIR", help="their captions")
    parser.add_argument(
        "--teacher", type=Path, metavar="CHECKPOINT", help="this model, or `indoor`, labels the --photos"
    )
    parser.add_argument("--photos", type=Path, metavar="DIR", help="also train on these photographs without depth")
    parser.add_argument(
        "--views", action="append", default=[], metavar="DIR", help="also train on what `wordepth render` wrote here"
    )
    parser.add_argument("--outdoors", type=Path, metavar="DIR", help="photographs of scenes that are to be doubted")
    parser.add_argument("--indoors", type=Path, metavar="DIR", help="upright photographs that are not to be doubted")
    parser.add_argument(
        "--workers",
        type=int,
        choices=range(1, 65),
        default=4,
        metavar="N",
        help="threads that read frames (default: 4)",
    )
    parser.add_argument(
        "--cache-gb", type=float, default=2, metavar="GB", help="decoded frames kept on the device (default: 2)"
    )


def run(options: argparse.Namespace) -> None:
    import msgspec
    import torch

    from wordepth.data.layouts import DataSource, find_photos, find_samples
    from wordepth.model import WorDepth
    from wordepth.model.checkpoint import load_checkpoint, named_checkpoint
    from wordepth.training.loop import TrainingData, train
    from wordepth.training.preparation import hold_out

    if bool(options.photos) != bool(options.teacher):
        raise WordepthError("--photos and --teacher go together: the teacher gives depth to the photographs")
    if not 0 <= options.cache_gb < 1e6:
        raise WordepthError(f"--cache-gb is a size in gigabytes, not {options.cache_gb}")
    source, start = data_source(options), None
    samples = find_samples(source, "train")
    if options.init:
        start = load_checkpoint(named_checkpoint(options.init), options.skips)
    recipe = PRESETS[options.preset or (preset_for(start.config) if start else "indoor")]
    if start:
        if recipe.model.robot and not start.config.robot:
            with explained(f"--preset {options.preset} cannot go on from {options.init}", ValueError):
                config = as_robot(start.config)
            torch.manual_seed(recipe.seed)
            start = start.grown(config)
        recipe = msgspec.structs.replace(recipe, model=start.config)
    recipe = configured(recipe, options.set)
    if start and recipe.model != start.config:
        raise WordepthError("--init fixes the model, so --set cannot change model.*")

    if options.val_list or options.val_data:
        changes = {
            "root": options.val_data or source.root,
            "list_file": options.val_list,
            "captions": options.val_captions,
        }
        validation = find_samples(msgspec.structs.replace(source, **changes), "test")
    else:
        samples, validation = hold_out(samples, recipe.validation_share)
    photos, outdoors, indoors = (
        find_photos(folder) if folder else [] for folder in (options.photos, options.outdoors, options.indoors)
    )
    if (outdoors or indoors) and not recipe.model.robot:
        raise WordepthError("--outdoors and --indoors teach a robot's model its doubts, and this model has none")
    # A view that was made from a held-out frame would give its scene away.
    held = {sample.scene for sample in validation} - {sample.scene for sample in samples}
    views = [
        view for folder in options.views for view in find_samples(DataSource(folder), "train") if view.scene not in held
    ]
    say(
        f"{len(samples)} training frames, {len(validation)} for validation"
        + f", {len(views)} rendered views" * bool(views)
        + f", {len(photos)} photographs" * bool(photos)
    )
    if samples[0].caption is None and recipe.model.language:
        say(f"The data has no captions, so every frame gets {recipe.model.generic_caption!r}; see `wordepth caption`")

    teacher = load_checkpoint(named_checkpoint(options.teacher)) if options.teacher else None
    data = TrainingData(samples, validation, photos, teacher, views, outdoors, indoors)
    torch.manual_seed(recipe.seed)
    train(start or WorDepth.untrained(recipe.model), recipe, data, options.out, options.workers, options.cache_gb)
