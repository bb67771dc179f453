"""Runs the ROS package's own tests with real rclpy, on Humble's Python."""

import platform
import sys

import pytest
from PIL import Image

from environments import ROOT, robot_environment, run
from helpers import ROBOT_BUNDLE, TINY_VIT_BUNDLE

PACKAGE = ROOT / "runtime" / "ros2"


@pytest.fixture(scope="module")
def python():
    return robot_environment("ros", "-r", PACKAGE / "test" / "requirements.txt") / "python"


@pytest.mark.parametrize("which", ["not ready_bundle", "ready_bundle"])
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="ROS's wheels are for Linux x86")
def test_the_node(python, which, bundle, photo, tmp_path):
    Image.fromarray(photo[:480:2, :640:2]).save(tmp_path / "photo.png")
    inputs = {
        "WORDEPTH_BUNDLE": bundle,
        "WORDEPTH_ROBOT_BUNDLE": ROBOT_BUNDLE,
        "WORDEPTH_OLD_BUNDLE": TINY_VIT_BUNDLE,
        "WORDEPTH_PHOTO": tmp_path / "photo.png",
    }
    options = "-k", which, "--basetemp", tmp_path / "ros", "-p", "no:cacheprovider", "--tb=short"
    report = run(python, "-m", "pytest", PACKAGE / "test", *options, PYTHONPATH=PACKAGE, **inputs)
    assert " passed" in report
    assert " skipped" not in report
