"""Compile a bundle's TensorRT engines for this device, and check them against its reference."""

import argparse
from pathlib import Path

from wordepth.commands.common import count, frame_size
from wordepth_runtime.bundle import Bundle, Size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--frame", type=frame_size, metavar="WxH", help="the largest frame (default: 1920 on a side)")
    parser.add_argument("--batch", type=count, default=1, metavar="N", help="the largest batch (default: 1)")


def run(options: argparse.Namespace) -> None:
    build_and_report(Bundle(options.bundle), options.frame, options.batch)


def build_and_report(bundle: Bundle, frame: Size | None = None, batch: int = 1) -> None:
    from wordepth_runtime.backends.engine_builder import build_engines
    from wordepth_runtime.backends.engine_profile import Profile

    profile = Profile.for_bundle(bundle, frame, batch)
    cache, records = build_engines(bundle, profile)
    print(f"Engines from {cache.tensorrt}, for frames up to {profile.largest} in batches of up to {profile.batch}:")
    for graph in bundle.manifest.graphs:
        record, verdict = records[graph], "compiles; unchecked"
        if record.check:
            verdict = f"{record.check.difference:.3%} from the reference, of {record.check.tolerance:.1%} allowed"
        print(f"  {cache.path(graph)}: {verdict}{', with fusions broken' if record.fusions_broken else ''}")
    if cache.gpu is None:
        print("There is no GPU here, so these engines will not be used; run `wordepth build` on the device.")
