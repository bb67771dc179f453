"""The `wordepth-export` command."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from wordepth.commands.build import build_and_report
from wordepth.commands.common import add_detail, add_skips, frame_size, run_command, say
from wordepth_runtime.backends import why_unavailable
from wordepth_runtime.backends.engine_compiler import load_tensorrt
from wordepth_runtime.backends.onnx_runtime import require_onnx_runtime
from wordepth_runtime.bundle import Bundle
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import read_text


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="wordepth-export", description="Split a checkpoint into three verified ONNX graphs that a robot can run."
    )
    parser.add_argument("checkpoint", nargs="?", type=Path, help="default: the indoor weights in this package")
    parser.add_argument("--out", type=Path, default=Path("bundle"), metavar="DIR", help="default: %(default)s")
    precision = parser.add_mutually_exclusive_group()
    precision.add_argument("--fp16", action="store_true", help="compute in FP16, for GPUs (default: FP32)")
    precision.add_argument("--int8", action="store_true", help="compute in INT8, for CPUs only")
    add_detail(parser)
    parser.add_argument(
        "--frame",
        type=frame_size,
        metavar="WxH",
        help="your camera's size, whose aspect the working grid takes "
        "(default: the training camera's, 640x480 for the indoor weights)",
    )
    parser.add_argument("--caption", action="append", default=[], metavar="TEXT", help="store its latent; repeatable")
    parser.add_argument("--captions", type=Path, metavar="FILE", help="likewise, with a caption on each line")
    parser.add_argument("--engines", action="store_true", help="compile TensorRT engines even without a GPU")
    add_skips(parser)
    return run_command(parser.prog, _export, parser.parse_args(argv))


def _export(options: argparse.Namespace) -> None:
    lines = read_text(options.captions).splitlines() if options.captions else []
    require_onnx_runtime("cpu")
    if options.engines and options.int8:
        raise WordepthError("an INT8 bundle runs on the CPU only, so it has no engines; leave out --engines")
    if options.engines:
        load_tensorrt()  # Fail now rather than after the export.
    say("Loading the checkpoint (its frozen parts download once)")
    from wordepth.model.checkpoint import SHIPPED, load_checkpoint
    from wordepth_export.export import export_bundle

    report = export_bundle(
        load_checkpoint(options.checkpoint or SHIPPED, options.skips),
        options.out,
        name=options.checkpoint.stem if options.checkpoint else "indoor",
        precision="fp16" if options.fp16 else "int8" if options.int8 else "fp32",
        detail=options.detail,
        frame=options.frame,
        captions=[*options.caption, *filter(str.strip, lines)],
        on_step=say,
    )
    manifest = report.manifest
    print(f"Wrote {options.out}: {manifest.precision.upper()}, working at {manifest.grid}")
    print(f"  mean difference from the checkpoint: {report.difference:.4%}")
    if report.fp16_peak:
        print(f"  largest FP16 value: {report.fp16_peak.magnitude:.0f} of 65504")
    if options.int8:
        print("It runs on the CPU only.")
    elif options.engines or not why_unavailable("tensorrt"):
        try:
            build_and_report(Bundle(options.out))
        except WordepthError as error:
            raise WordepthError(f"the bundle is written, but its engines are not: {error}") from error
    else:
        print(f"No engines were compiled here; `wordepth build {shlex.quote(str(options.out))}` does so on the device.")
