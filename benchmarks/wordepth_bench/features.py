"""Times each feature of a bundle in turn, in Python and, with --cpp, in C++ too."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordepth.commands.common import BUNDLE_HELP, add_backend, count, run_command
from wordepth_bench.scenes import HEIGHT, PITCH, Scene
from wordepth_bench.timing import time_in_turn
from wordepth_runtime import DepthEstimator, Mount, WordepthError
from wordepth_runtime.bundle import Bundle, Manifest, Size
from wordepth_runtime.errors import explained

_VGA, _4K = Size(640, 480), Size(3840, 2160)


class Feature(NamedTuple):
    call: Literal["predict", "working", "measure", "scan", "cloud"]
    size: Size = _VGA
    # That of the mount, if there is one.
    roll: float | None = None
    points: int = 0
    darkening: int = 1

    def suits(self, manifest: Manifest) -> bool:
        return (manifest.robot or self.roll is None) and (manifest.takes_points or not self.points)


FEATURES = {
    "predict": Feature("predict"),
    "a dark frame": Feature("predict", darkening=12),
    "320x240": Feature("predict", Size(320, 240)),
    "1920x1080": Feature("predict", Size(1920, 1080)),
    "4K": Feature("predict", _4K),
    "4K, depth at the working size": Feature("working", _4K),
    "measure with a mount": Feature("measure", roll=0),
    "a sideways camera": Feature("measure", roll=90),
    "1 point": Feature("measure", points=1),
    "150 points": Feature("measure", points=150),
    "300,000 points": Feature("measure", points=300_000),
    "a mount, 150 points and the scan": Feature("scan", roll=0, points=150),
    "the same at 4K": Feature("scan", _4K, roll=0, points=150),
    "a cloud": Feature("cloud"),
    "a cloud at 4K": Feature("cloud", _4K),
}


def _in_python(estimator: DepthEstimator, feature: Feature, scene: Scene, points: NDArray[np.float32]) -> object:
    result = (estimator.predict if feature.call in ("predict", "working") else estimator.measure)(
        scene.frame,
        intrinsics=scene.camera,
        mount=feature.roll is not None and Mount.from_angles(HEIGHT, PITCH, feature.roll),
        points=points if feature.points else None,
        ignore_doubt=True,
        size="working" if feature.call == "working" else "frame",
    )
    return getattr(result, feature.call)() if feature.call in ("scan", "cloud") else result


class _Cpp:
    """runtime/cpp/tools/time_frames.cpp. The round trip through its pipes counts against it."""

    def __init__(self, command: Sequence[object], stack: ExitStack) -> None:
        self._folder, self._calls = Path(stack.enter_context(tempfile.TemporaryDirectory())), 0
        with explained(f"cannot run {command[0]}", OSError):
            self._process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, cwd=self._folder
            )
        stack.enter_context(self._process)

    def call(self, feature: Feature, scene: Scene, points: NDArray[np.float32]) -> Callable[[], None]:
        self._calls += 1
        scene.frame.tofile(self._folder / f"{self._calls}.rgb")
        points.tofile(self._folder / f"{self._calls}.xyz")
        mount = () if feature.roll is None else (HEIGHT, PITCH, feature.roll)
        words = feature.call, self._calls, feature.size.width, feature.size.height, *mount
        return partial(self._ask, " ".join(map(str, words)))

    def _ask(self, line: str) -> None:
        assert self._process.stdin and self._process.stdout
        with explained("the C++ program has stopped", OSError):
            self._process.stdin.write(f"{line}\n".encode())
        if not self._process.stdout.read(1):
            raise WordepthError("the C++ program has stopped")


def _time_features(options: argparse.Namespace) -> None:
    bundle, calls = Bundle(options.bundle), dict[str, Callable[[], object]]()
    features = {name: each for name, each in FEATURES.items() if each.suits(bundle.manifest)}
    with ExitStack() as stack:
        estimator = stack.enter_context(DepthEstimator(options.bundle, options.backend, options.threads))
        settings = bundle.folder.resolve(), estimator.backend, options.threads or 0
        cpp = options.cpp and _Cpp([options.cpp.resolve(), *settings], stack)
        for name, feature in features.items():
            scene = Scene.of(bundle, feature.size)
            points = scene.points(estimator, feature.points) if feature.points else np.zeros((0, 3), np.float32)
            scene = scene._replace(frame=scene.frame // feature.darkening)
            calls[f"Python {name}"] = partial(_in_python, estimator, feature, scene, points)
            if cpp:
                calls[f"C++ {name}"] = cpp.call(feature, scene, points)
        times = time_in_turn(calls, options.runs, "Timing features")
    languages, plain = ["Python", "C++"] if cpp else ["Python"], times["Python predict"].p50_ms
    print(f"{estimator.precision} on {estimator.backend}: p50 of {options.runs} runs, and against Python's predict")
    print(f"{'':34}{''.join(f'{language:>20}' for language in languages)}")
    for name in features:
        medians = (times[f"{language} {name}"].p50_ms for language in languages)
        print(f"{name:34}{''.join(f'{median:10.1f} ms {median / plain:5.2f}x' for median in medians)}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m wordepth_bench.features", description=__doc__)
    parser.add_argument("bundle", type=Path, help=BUNDLE_HELP)
    parser.add_argument("--cpp", type=Path, metavar="PROGRAM", help="the built time_frames")
    parser.add_argument("--runs", type=count, default=30, metavar="N", help="default: %(default)s")
    add_backend(parser)
    return run_command(parser.prog, _time_features, parser.parse_args(argv))


if __name__ == "__main__":
    raise SystemExit(main())
