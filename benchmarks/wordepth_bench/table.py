"""The report as text."""

from pathlib import Path

from wordepth_bench.measure import GUIDING_POINTS, Report
from wordepth_bench.timing import Timing


def format_report(report: Report) -> str:
    rows = [
        ("predict, whole call", report.predict, f"{report.fps:.1f} frames a second"),
        *((f"  {stage}", timing, "") for stage, timing in report.stages.items()),
        *(
            (f"measure, {GUIDING_POINTS} points", timing, "with a mount and the scan, if the bundle takes one")
            for timing in filter(None, [report.guided])
        ),
        ("caption, cache hit", report.caption_hit, ""),
        *_caption_misses(report),
        *(
            (
                ", ".join(filter(None, [Path(peer.file).name, peer.runtime])),
                peer.time,
                f"ours is {peer.speedup:.2f}x as fast (its input: {', '.join(peer.inputs)})",
            )
            for peer in report.peers
        ),
        *(
            (
                row.name,
                row.time,
                f"ours is {row.speedup:.2f}x as fast (on the {row.device}; {row.difference:.3%} from eager FP32)",
            )
            for row in report.torch
        ),
    ]
    width, hardware = max(len(name) for name, _, _ in rows), report.hardware
    with_text = f", or {report.peak_memory_with_text_mb:.0f} MB with CLIP loaded" if report.caption_miss else ""
    return "\n".join(
        [
            f"{report.bundle}: {report.precision.upper()}, {report.frame} frames, working at {report.grid}",
            f"back end: {report.backend}, threads: {report.threads or 'default'}, runs: {report.runs}",
            f"hardware: {hardware['cpu']}, {hardware['cores']} cores, {hardware['gpu'] or 'no GPU in use'}",
            f"versions: {', '.join(f'{name} {version}' for name, version in report.versions.items())}",
            "",
            f"{'ms':<{width}} {'p50':>9} {'p95':>9} {'p99':>9}",
            *(
                f"{name:<{width}} {time.p50_ms:9.2f} {time.p95_ms:9.2f} {time.p99_ms:9.2f}   {note}".rstrip()
                for name, time, note in rows
            ),
            "",
            f"start to first depth: {report.startup_s:.2f} s",
            f"peak host memory: {report.peak_memory_mb:.0f} MB{with_text}",
        ]
    )


def _caption_misses(report: Report) -> list[tuple[str, Timing, str]]:
    if not (report.caption_miss and report.longest_caption_miss):
        return []
    first = f"the first, which loads CLIP: {report.first_caption_miss_ms:.0f} ms"
    return [
        ("caption, cache miss", report.caption_miss, first),
        ("  with all 77 tokens", report.longest_caption_miss, ""),
    ]
