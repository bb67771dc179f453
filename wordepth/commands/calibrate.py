"""Fit your camera's scale or mount to measured distances, and write a bundle that holds it and the lens."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from wordepth.commands.common import (
    BUNDLE_HELP,
    add_backend,
    add_lens,
    add_mount,
    counted,
    given_lens,
    given_mount,
    say,
    with_usable_captions,
)
from wordepth_runtime import DepthEstimator, Mount, WordepthError

if TYPE_CHECKING:
    from wordepth.calibrate.choice import Choice
    from wordepth.data.samples import Sample
    from wordepth_runtime.bundle import Manifest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, help=BUNDLE_HELP)
    parser.add_argument(
        "--data",
        required=True,
        type=Path,
        metavar="DIR_OR_CSV",
        help="a folder of RGB-D frames, or a table with the columns image, x, y and distance",
    )
    parser.add_argument("--caption", metavar="TEXT", help="the one that you will run with")
    parser.add_argument("--out", required=True, type=Path, metavar="NEW_BUNDLE")
    add_lens(parser)
    parser.add_argument(
        "--assume-intrinsics",
        action="store_true",
        help="for a table's images of unknown lens, keep the bundle's camera",
    )
    add_mount(parser, "fitted to RGB-D frames, or else the bundle's")
    parser.add_argument("--ignore-doubt", action="store_true", help="use the frames that are doubted too")
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from wordepth_runtime.bundle import Bundle
    from wordepth_runtime.bundle_writer import copy_bundle, staged_bundle

    source = Bundle(options.bundle)
    if options.out.resolve().is_relative_to(source.folder.resolve()):
        raise WordepthError(f"calibrate leaves {options.bundle} as it is; choose an --out apart from it")
    with staged_bundle(options.out) as folder:
        new, survey, report = _calibrate(options, source.manifest)
        copy_bundle(source, folder, new)
    for frame in survey.left_out:
        say(f"Left out {frame}")
    print(f"Used {counted(len(survey.pairs), 'frame' if options.data.is_dir() else 'distance')}.", *report, sep="\n")
    print(
        f"Wrote {options.out}: scale {new.scale:.3f}, {_described(new.mount) if new.mount else 'no mount'}, and a "
        f"focal length of {new.camera.focal:.1f} pixels at {new.camera.width}x{new.camera.height}."
    )


def _calibrate(options: argparse.Namespace, old: "Manifest") -> "Choice":
    from wordepth.calibrate.choice import choose
    from wordepth.calibrate.measurements import Survey, fitting_samples, survey_frames, survey_tape

    lens, given, data, caption = given_lens(options), given_mount(options, old), options.data, options.caption
    if not data.exists():
        raise WordepthError(f"{data} does not exist")
    if data.is_dir() and lens:
        raise WordepthError("a folder of RGB-D frames has its own camera; --intrinsics and --camera are for a table")
    samples = fitting_samples(data, read_captions=caption is None) if data.is_dir() else []
    mount = given or None
    if given is None:
        mount = _mount_of(samples, old) if samples else old.mount

    def survey(mount: Mount | Literal[False], ignore_doubt: bool) -> Survey:
        measure = partial(estimator.measure, mount=mount, ignore_doubt=ignore_doubt or options.ignore_doubt)
        if samples:
            return survey_frames(measure, samples, caption)
        assumed = old.camera if options.assume_intrinsics else None
        return survey_tape(measure, data, caption, lens, options.image_geometry, assumed)

    with DepthEstimator(options.bundle, options.backend, options.threads) as estimator:
        estimator.encode(caption)  # One message for a caption that is refused, and not one for each frame.
        samples = with_usable_captions(samples, estimator)
        return choose(survey, old, mount, fitted=mount not in (given, old.mount))


def _mount_of(samples: "list[Sample]", old: "Manifest") -> Mount | None:
    from wordepth.calibrate.mount_fit import fit_mount

    fit = fit_mount(samples)
    print(f"Found a floor in {fit.floors} of {counted(len(samples), 'frame')}", end="")
    if fit.mount:
        unusable = "" if old.robot else ", which this bundle cannot use"
        print(f", and {fit.agreeing} agree on {_described(fit.mount)}{unusable}.")
        return fit.mount if old.robot else None
    print(", and they disagree, as a hand-held camera's do." if fit.camera_moves else ", too few to fit a mount.")
    return None if fit.camera_moves else old.mount


def _described(mount: Mount) -> str:
    return f"the mount {mount.height:.3f},{mount.pitch:.1f},{mount.roll:.1f}"
