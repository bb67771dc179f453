"""Fit the depth's scale for your camera from measured distances, and write a bundle with both."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from wordepth.commands.common import add_backend, add_lens, counted, given_calibration
from wordepth_runtime import DepthEstimator, WordepthError

if TYPE_CHECKING:
    from wordepth.calibrate.measurements import Survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path)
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
    add_backend(parser)


def run(options: argparse.Namespace) -> None:
    from msgspec.structs import replace

    from wordepth.calibrate.scale_fit import fit_scale
    from wordepth_runtime.bundle import Bundle
    from wordepth_runtime.bundle_writer import copy_bundle, staged_bundle

    source = Bundle(options.bundle)
    if options.out.resolve().is_relative_to(source.folder.resolve()):
        raise WordepthError(f"calibrate leaves {options.bundle} as it is; choose an --out apart from it")
    with staged_bundle(options.out) as folder:
        (measurements, camera), old = _survey(options), source.manifest
        fit = fit_scale(measurements, old.scale, old.depth_range)
        helps = fit.after < fit.before
        scale = old.scale * fit.factor if helps else old.scale
        copy_bundle(source, folder, replace(old, camera=camera, scale=scale))
    used = counted(len(measurements), "frame" if options.data.is_dir() else "distance")
    print(f"Fitted a factor of {fit.factor:.3f} to {used}.")
    print(
        f"Mean relative error on data left out of the fit ({fit.parts} parts, each in turn), with your camera's lens:"
    )
    print(f"  before  {fit.before:.1%}\n  after   {fit.after:.1%}")
    if not helps:
        print("That is no better, so the scale stays as it was.")
    print(
        f"Wrote {options.out}: scale {scale:.3f}, and a focal length of {camera.focal:.1f} pixels at "
        f"{camera.width}x{camera.height}."
    )


def _survey(options: argparse.Namespace) -> "Survey":
    from wordepth.calibrate.measurements import survey_frames, survey_tape

    calibration = given_calibration(options)
    if not options.data.exists():
        raise WordepthError(f"{options.data} does not exist")
    if options.data.is_dir() and calibration:
        raise WordepthError("a folder of RGB-D frames has its own camera; --intrinsics and --camera are for a table")
    with DepthEstimator(options.bundle, options.backend, options.threads) as estimator:
        if options.data.is_dir():
            return survey_frames(estimator, options.data, options.caption)
        return survey_tape(estimator, options.data, options.caption, calibration, assume=options.assume_intrinsics)
