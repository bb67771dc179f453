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
        prog="wordepth-export", description="Split a checkpoint into verified ONNX graphs that a robot can run."
    )
    parser.add_argument("checkpoint", nargs="?", type=Path, help="default: the indoor weights in this package")
    parser.add_argument("--out", type=Path, default=Path("bundle"), metavar="DIR", help="default: %(default)s")
    precision = parser.add_argument_group("precision (default: FP16 for GPUs and INT8 for CPUs, in one bundle)")
    one = precision.add_mutually_exclusive_group()
    for name, serves in [("fp16", "for GPUs"), ("int8", "for CPUs only"), ("fp32", "for any back end")]:
        one.add_argument(f"--{name}", action="store_const", const=name, dest="precision", help=f"this alone, {serves}")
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
    parser.add_argument(
        "--no-text-graph",
        action="store_false",
        dest="text_graph",
        help="leave CLIP out, which is most of the size; the bundle then takes its stored captions alone",
    )
    parser.add_argument("--engines", action="store_true", help="compile TensorRT engines even without a GPU")
    add_skips(parser)
    return run_command(parser.prog, _export, parser.parse_args(argv))


def _export(options: argparse.Namespace) -> None:
    lines = read_text(options.captions).splitlines() if options.captions else []
    require_onnx_runtime("cpu")
    if options.engines and options.precision == "int8":
        raise WordepthError("an INT8 bundle runs on the CPU only, so it has no engines; leave out --engines")
    if options.engines:
        load_tensorrt()  # Fail now rather than after the export.
    say("Loading the checkpoint (its frozen parts download once)")
    from wordepth.model.checkpoint import SHIPPED, load_checkpoint, named_checkpoint
    from wordepth_export.export import export_bundle

    report = export_bundle(
        load_checkpoint(named_checkpoint(options.checkpoint or SHIPPED), options.skips),
        options.out,
        name=options.checkpoint.stem if options.checkpoint else "indoor",
        precision=options.precision,
        detail=options.detail,
        frame=options.frame,
        captions=[*options.caption, *filter(str.strip, lines)],
        text_graph=options.text_graph,
        on_step=say,
    )
    print(f"Wrote {options.out}, working at {report.manifest.grid}:")
    for written, serves in [(report.main, " for GPUs" if report.cpu else ""), (report.cpu, " for CPUs")]:
        if written:
            peak = f"; its largest value is {written.fp16_peak:.0f} of 65504" if written.fp16_peak else ""
            reason = f". It stands in for a faster precision, because {written.fallback}" if written.fallback else ""
            print(f"  {written.precision.upper()}{serves}: {written.difference:.4%} from the checkpoint{peak}{reason}")
    if options.precision == "int8":
        print("It runs on the CPU only.")
    elif options.engines or not why_unavailable("tensorrt"):
        try:
            build_and_report(Bundle(options.out))
        except WordepthError as error:
            raise WordepthError(f"the bundle is written, but its engines are not: {error}") from error
    else:
        print(f"No engines were compiled here; `wordepth build {shlex.quote(str(options.out))}` does so on the device.")
