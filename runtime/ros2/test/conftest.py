"""The node runs as a process of its own, and the tests are its camera and its listener."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np
import PIL.Image
import psutil
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan, PointCloud2
from std_msgs.msg import String

from wordepth_runtime import DepthEstimator

PATIENCE_SECONDS = 60
OUTPUTS = {"image": Image, "camera_info": CameraInfo, "points": PointCloud2, "scan": LaserScan, "error": Image}


class Rig:
    """A node in a namespace of its own, with all that it has published, by topic and by the stamp's seconds."""

    def __init__(self, probe, log, image, parameters):
        self.probe, self._log, self._namespace = probe, log, f"/rig_{uuid.uuid4().hex}"
        arguments = ["-r", f"__ns:={self._namespace}", "-r", f"image:=camera/{image}"]
        arguments += [part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")]
        with log.open("w") as output:
            command = [sys.executable, "-m", "wordepth_ros.node", "--ros-args", *arguments]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        self.heard = defaultdict(dict)
        self._publishers = {
            kind: probe.create_publisher(kind, f"{self._namespace}/{topic}", qos)
            for kind, topic, qos in [
                (Image, f"camera/{image}", qos_profile_sensor_data),
                (CompressedImage, f"camera/{image}/compressed", qos_profile_sensor_data),
                (CameraInfo, "camera/camera_info", qos_profile_sensor_data),
                (LaserScan, "lidar", qos_profile_sensor_data),
                (PointCloud2, "tof", qos_profile_sensor_data),
                (String, "caption", 1),
            ]
        }
        self._stamp = 0

    @property
    def log(self):
        return self._log.read_text()

    def listen(self, *topics):
        def keeper(topic):
            return lambda message: self.heard[topic].update({message.header.stamp.sec: message})

        for topic in topics:
            self.probe.create_subscription(OUTPUTS[topic], f"{self._namespace}/depth/{topic}", keeper(topic), 100)

    def diagnosis(self, wanted, *messages):
        """The first status that is `wanted`, as its level, its message and its values."""
        found = []

        def keep(report):
            for status in report.status:
                fields = {"level": status.level, "message": status.message} | {v.key: v.value for v in status.values}
                if status.name == f"{self._namespace}/wordepth" and wanted(fields):
                    found.append(fields)

        subscription = self.probe.create_subscription(DiagnosticArray, "/diagnostics", keep, 100)
        self.until(lambda: found, *messages)
        self.probe.destroy_subscription(subscription)
        return found[0]

    def send(self, message):
        """A message with a header gets the next stamp, a second after the last, which is returned."""
        if hasattr(message, "header"):
            self._stamp += 1
            message.header.stamp.sec, message.header.stamp.nanosec = self._stamp, 123456789
            default = "info_frame" if isinstance(message, CameraInfo) else "front_optical"
            message.header.frame_id = message.header.frame_id or default
        self._publishers[type(message)].publish(message)
        return self._stamp

    def until(self, condition, *messages):
        """Sends the messages over and over, as a camera does, since best effort may lose any of them."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            for message in messages:
                self.send(message)
            pause = time.monotonic() + 0.1
            while time.monotonic() < pause:
                rclpy.spin_once(self.probe, timeout_sec=0.01)
        return result

    def answer(self, *messages, topics=("image", "camera_info")):
        """What the node publishes for one of these frames."""
        earlier = self._stamp

        def complete():
            stamps = [stamp for stamp in self.heard["image"] if stamp > earlier]
            stamps = [stamp for stamp in stamps if all(stamp in self.heard[topic] for topic in topics)]
            return stamps and [self.heard[topic][stamps[-1]] for topic in topics]

        return self.until(complete, *messages)

    def logs(self, text, *messages):
        """Returns the stamps of what it sent."""
        earlier = self._stamp
        self.until(lambda: text in self.log, *messages)
        return set(range(earlier + 1, self._stamp + 1))

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    profile = str(Path(__file__).with_name("shared_memory_only.xml"))
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        FASTDDS_DEFAULT_PROFILES_FILE=profile,
        FASTRTPS_DEFAULT_PROFILES_FILE=profile,
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # Any other value may add UDP to the profile.
        ROS_DOMAIN_ID=str(1 + os.getpid() % 100),
        ROS_LOG_DIR=str(tmp_path_factory.mktemp("ros_log")),
    )
    rclpy.init()
    node = rclpy.create_node("probe")
    assert psutil.Process().net_connections() == []
    yield node
    node.destroy_node()
    rclpy.shutdown()


@pytest.fixture(scope="session")
def bundle():
    return Path(os.environ["WORDEPTH_BUNDLE"])


@pytest.fixture(scope="session")
def estimator(bundle):
    with DepthEstimator(bundle, "cpu") as estimator:
        yield estimator


@pytest.fixture(scope="session")
def photo():
    return np.asarray(PIL.Image.open(os.environ["WORDEPTH_PHOTO"]))


@pytest.fixture(scope="session")
def launch(probe, bundle, tmp_path_factory):
    rigs = []

    def start(image="image_raw", **parameters):
        log = tmp_path_factory.mktemp("node") / "log.txt"
        parameters = {"bundle": bundle, "backend": "cpu", **parameters}
        rigs.append(Rig(probe, log, image, {name: value for name, value in parameters.items() if value is not None}))
        rigs[-1].listen("image", "camera_info")
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.stop()
