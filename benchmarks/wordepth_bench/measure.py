"""One run of the benchmark."""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from wordepth_bench import machine
from wordepth_bench.peers import open_in_openvino, open_peer
from wordepth_bench.scenes import HEIGHT, PITCH, Scene
from wordepth_bench.startup import measure_startup, peak_memory_mb
from wordepth_bench.timing import Timing, time_in_turn
from wordepth_runtime import DepthEstimator, Mount, WordepthError
from wordepth_runtime.bundle import Bundle, Size
from wordepth_runtime.comparison import depth_difference

# Stages and captions take at most this many runs. The whole call and the peers take all of them.
_SIDE_RUNS = 30
# Both take two numbers of one token each. The first has ten words, and the second all of CLIP's 77 tokens.
_NEW_CAPTION = "A room with {} chairs {} tables and a window"
_LONGEST_CAPTION = "{} {}" + " a" * 73
GUIDING_POINTS = 150
_GUIDED = "with all that a robot knows"


class Rivals(NamedTuple):
    graphs: Sequence[Path] = ()
    checkpoint: Path | None = None
    skips: bool | None = None
    openvino: bool = False


class TorchResult(msgspec.Struct):
    name: str
    device: str
    time: Timing
    # Its median time over ours.
    speedup: float
    # The mean relative difference of its depth from eager FP32's.
    difference: float


class PeerResult(msgspec.Struct):
    file: str
    # If it is not our back end.
    runtime: str | None
    inputs: list[str]
    time: Timing
    # Its median time over ours.
    speedup: float


class Report(msgspec.Struct):
    bundle: str
    precision: str
    detail: str
    grid: str
    frame: str
    backend: str
    threads: int | None
    runs: int
    hardware: dict[str, str | int | None]
    versions: dict[str, str]
    predict: Timing
    fps: float
    # `measure` with points and, if the bundle takes one, with a mount and the scan.
    guided: Timing | None
    stages: dict[str, Timing]
    caption_hit: Timing
    # These three, and the memory with text, need a text graph.
    caption_miss: Timing | None
    longest_caption_miss: Timing | None
    first_caption_miss_ms: float | None
    startup_s: float
    peak_memory_mb: float
    peak_memory_with_text_mb: float | None
    peers: list[PeerResult]
    torch: list[TorchResult]


def measure(bundle: Path, backend: str, threads: int | None, size: Size | None, runs: int, rivals: Rivals) -> Report:
    for graph in rivals.graphs:
        if not graph.is_file():
            raise WordepthError(f"the ONNX file {graph} does not exist")
    with ExitStack() as stack:
        estimator = stack.enter_context(DepthEstimator(bundle, backend, threads))
        manifest, size = estimator.manifest, size or estimator.manifest.frame
        frame, camera = scene = Scene.of(Bundle(bundle), size)
        caption, side_runs = manifest.generic_caption, min(runs, _SIDE_RUNS)
        predict = partial(estimator.predict, frame, intrinsics=camera, ignore_doubt=True)
        predict()
        startup, memory = measure_startup(bundle, estimator.backend, threads, size)
        stages = [estimator.time_stages(frame, **predict.keywords) for _ in range(side_runs)]

        encodings, first_miss_ms = {"hit": lambda: estimator.encode(caption)}, None
        if manifest.text_graph:
            numbers, start = itertools.product(range(10), repeat=2), time.perf_counter()
            estimator.encode(_NEW_CAPTION.format(*next(numbers)))
            first_miss_ms = 1000 * (time.perf_counter() - start)
            encodings["miss"] = lambda: estimator.encode(_NEW_CAPTION.format(*next(numbers)))
            encodings["longest"] = lambda: estimator.encode(_LONGEST_CAPTION.format(*next(numbers)))
        captions, memory_with_text = time_in_turn(encodings, side_runs, "Timing captions"), peak_memory_mb()

        peers = {str(graph): open_peer(graph, estimator.backend, threads, stack) for graph in rivals.graphs}
        if rivals.openvino:
            peers |= {f"{graph} in OpenVINO": open_in_openvino(graph, threads) for graph in rivals.graphs}
        calls: dict[str, Callable[[], object]] = {"": predict}
        if manifest.takes_points:
            calls[_GUIDED] = _guided_call(estimator, scene)
        calls |= {name: peer.call for name, peer in peers.items()}
        device, rows = "", {}
        if rivals.checkpoint:
            from wordepth_bench.torch_rows import device_name, torch_rows

            latent, device = estimator.encode(caption), device_name()
            rows = torch_rows(rivals.checkpoint, rivals.skips, manifest, frame, latent, threads)
        times, depths = time_in_turn(calls | rows, runs, "Timing frames"), [row() for row in rows.values()]
    ours = times.pop("")
    return Report(
        bundle=str(bundle),
        precision=estimator.precision,
        detail=manifest.detail,
        grid=str(manifest.grid),
        frame=str(size),
        backend=estimator.backend,
        threads=threads,
        runs=runs,
        hardware=machine.hardware(estimator.backend),
        versions=machine.versions(estimator.backend),
        predict=ours,
        fps=1000 / ours.mean_ms,
        guided=times.get(_GUIDED),
        stages={stage: Timing.of([run[stage] for run in stages]) for stage in stages[0]},
        caption_hit=captions["hit"],
        caption_miss=captions.get("miss"),
        longest_caption_miss=captions.get("longest"),
        first_caption_miss_ms=first_miss_ms,
        startup_s=startup,
        peak_memory_mb=memory,
        peak_memory_with_text_mb=memory_with_text if manifest.text_graph else None,
        peers=[
            PeerResult(
                str(peer.graph),
                peer.runtime,
                [f"{'x'.join(map(str, array.shape))} {array.dtype}" for array in peer.inputs.values()],
                times[name],
                times[name].p50_ms / ours.p50_ms,
            )
            for name, peer in peers.items()
        ],
        torch=[
            TorchResult(name, device, times[name], times[name].p50_ms / ours.p50_ms, depth_difference(depth, depths[0]))
            for name, depth in zip(rows, depths, strict=True)
        ],
    )


def _guided_call(estimator: DepthEstimator, scene: Scene) -> Callable[[], object]:
    points = scene.points(estimator, GUIDING_POINTS)
    measure = partial(estimator.measure, scene.frame, intrinsics=scene.camera, points=points, ignore_doubt=True)
    mount = Mount.from_angles(HEIGHT, PITCH)
    return (lambda: measure(mount=mount).scan()) if estimator.manifest.robot else measure
