"""The `wordepth-bench` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from wordepth.commands.common import BUNDLE_HELP, add_backend, add_skips, count, frame_size, run_command
from wordepth_runtime.files import report_writer


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="wordepth-bench", description="Measure a bundle on this machine.")
    parser.add_argument("bundle", type=Path, help=BUNDLE_HELP)
    parser.add_argument(
        "--vs",
        action="append",
        default=[],
        type=Path,
        metavar="OTHER.onnx",
        help="time it in turn with ours; repeatable",
    )
    parser.add_argument("--openvino", action="store_true", help="time each --vs graph in OpenVINO too, on the CPU")
    parser.add_argument(
        "--torch",
        nargs="?",
        const=Path("indoor"),
        type=Path,
        metavar="CHECKPOINT",
        help="time the bundle's checkpoint in torch too (default: the indoor weights in this package)",
    )
    add_skips(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the report here too")
    parser.add_argument("--frame", type=frame_size, metavar="WxH", help="default: the size given at export")
    parser.add_argument("--runs", type=count, default=100, metavar="N", help="default: %(default)s")
    add_backend(parser)
    return run_command(parser.prog, _bench, parser.parse_args(argv))


def _bench(options: argparse.Namespace) -> None:
    from wordepth_bench.measure import Rivals, measure
    from wordepth_bench.table import format_report

    write_report = report_writer(options.json, "predict", "fps", "stages")
    rivals = Rivals(options.vs, options.torch, options.skips, options.openvino)
    report = measure(options.bundle, options.backend, options.threads, options.frame, options.runs, rivals)
    print(format_report(report))
    write_report(report)
