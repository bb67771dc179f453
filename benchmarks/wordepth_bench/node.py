"""Times the ROS 2 node from publishing a frame to receiving its outputs, in turn with `measure` on that frame."""

import argparse
import array
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import rclpy
from rclpy.node import Node
from sensor_msgs.msg import Image, LaserScan, PointCloud2

from wordepth.commands.common import BUNDLE_HELP, add_backend, count, frame_size, run_command
from wordepth_bench.scenes import HEIGHT, PITCH, Scene
from wordepth_bench.timing import time_in_turn
from wordepth_runtime import DepthEstimator, Mount, WordepthError
from wordepth_runtime.bundle import Bundle

_TOPICS = {"image": Image, "scan": LaserScan, "error": Image, "points": PointCloud2}
_RESEND_SECONDS, _ATTEMPTS = 5, 12


class _Client:
    """A node of its own, with a camera and a listener to some of its topics."""

    def __init__(self, probe: Node, topics: Sequence[str], parameters: dict[str, object], stack: ExitStack) -> None:
        self._probe, self._topics, self._heard = probe, topics, set[tuple[str, int]]()
        namespace = f"/bench_{uuid.uuid4().hex}"
        settings = [part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")]
        command = [sys.executable, "-m", "wordepth_ros.node", "--ros-args", "-r", f"__ns:={namespace}", *settings]
        self._node = stack.enter_context(subprocess.Popen([*command, "--log-level", "error"]))
        stack.callback(self._node.send_signal, signal.SIGINT)
        self._camera = probe.create_publisher(Image, f"{namespace}/image", 1)
        for topic in topics:
            probe.create_subscription(_TOPICS[topic], f"{namespace}/depth/{topic}", self._listener(topic), 1)

    def _listener(self, topic: str) -> object:
        return lambda message: self._heard.add((topic, message.header.stamp.sec))

    def round_trip(self, image: Image) -> None:
        """A frame is lost while the node starts, and is then sent again."""
        for _ in range(_ATTEMPTS):
            image.header.stamp.sec += 1
            self._camera.publish(image)
            deadline = time.monotonic() + _RESEND_SECONDS
            while time.monotonic() < deadline and self._node.poll() is None:
                rclpy.spin_once(self._probe, timeout_sec=0.1)
                if all((topic, image.header.stamp.sec) in self._heard for topic in self._topics):
                    return
        raise WordepthError(f"the node did not answer on all of {', '.join(self._topics)}")


def _time_node(options: argparse.Namespace) -> None:
    bundle = Bundle(options.bundle)
    bundle.manifest.check_takes_a_mount()
    size = options.frame or bundle.manifest.frame
    frame, camera = Scene.of(bundle, size)
    image = Image(height=size.height, width=size.width, encoding="rgb8", step=3 * size.width)
    image.header.frame_id, image.data = "camera", array.array("B", frame.tobytes())
    with ExitStack() as stack:
        estimator = stack.enter_context(DepthEstimator(options.bundle, options.backend, options.threads))
        parameters = {"bundle": bundle.folder, "backend": estimator.backend, "threads": options.threads or 0}
        parameters |= {"mount_height": HEIGHT, "mount_pitch": PITCH, "follow_captions": False}
        parameters |= dict.fromkeys(["assume_intrinsics", "ignore_doubt", "reliable_input"], True)
        rclpy.init()
        stack.callback(rclpy.try_shutdown)
        probe, mount = rclpy.create_node("wordepth_bench"), Mount.from_angles(HEIGHT, PITCH)
        measure = partial(estimator.measure, frame, intrinsics=camera, mount=mount, ignore_doubt=True)
        calls: dict[str, Callable[[], object]] = {"measure": measure}
        for topics in (["image", "scan"], list(_TOPICS)):
            calls[f"node: {', '.join(topics)}"] = partial(_Client(probe, topics, parameters, stack).round_trip, image)
        times = time_in_turn(calls, options.runs, "Timing frames")
    print(f"{size} frames, {estimator.precision} on {estimator.backend}: p50 of {options.runs} runs")
    for name, timing in times.items():
        print(f"{name:34}{timing.p50_ms:10.1f} ms {timing.p50_ms / times['measure'].p50_ms:5.2f}x")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m wordepth_bench.node", description=__doc__)
    parser.add_argument("bundle", type=Path, help=BUNDLE_HELP)
    parser.add_argument("--frame", type=frame_size, metavar="WxH", help="default: the size given at export")
    parser.add_argument("--runs", type=count, default=30, metavar="N", help="default: %(default)s")
    add_backend(parser)
    return run_command(parser.prog, _time_node, parser.parse_args(argv))


if __name__ == "__main__":
    raise SystemExit(main())
