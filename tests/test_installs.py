"""The installs that users make, and the Python that `make` picks for them."""

import os
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from environments import ROOT, robot_environment, run
from helpers import KITCHEN
from test_recordings import compressed, info, write_bag, write_clip
from wordepth_runtime import Intrinsics

ROBOT_PACKAGES = (
    "wordepth_runtime",
    *(f"wordepth.{name}" for name in ["calibrate", "commands", "data", "media", "predict", "scoring"]),
)
VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture(scope="module")
def robot():
    """JetPack 6 has NumPy 1.21.5, and ONNX Runtime asks for the release after it."""
    folder = robot_environment("robot", "numpy==1.21.6")
    warnings = "error::DeprecationWarning,error::FutureWarning"
    return lambda program, *arguments, **options: run(folder / program, *arguments, PYTHONWARNINGS=warnings, **options)


def test_a_robot_imports_all_its_modules_and_has_no_torch(robot):
    program = f"""
import importlib, importlib.util, pkgutil, sys
for package in map(importlib.import_module, {ROBOT_PACKAGES}):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if ".viewer" not in module.name:  # It needs its extra.
            print(importlib.import_module(module.name).__name__)
print(sys.version_info[:2], importlib.util.find_spec("torch"))
"""
    assert {"wordepth.media.videos", "(3, 10) None"} <= set(robot("python", "-c", program).splitlines())
    assert "needs Python 3.14 and the train extra" in robot("wordepth-export", status=1)


def test_a_robot_measures_images_videos_and_bags(robot, bundle, estimator, photo, tmp_path):
    view = photo[:480:2, :640:2].copy()
    Image.fromarray(view).save(tmp_path / "still.png")
    (tmp_path / "camera.yaml").write_text("{fx: 400, fy: 400, cx: 160, cy: 120}")
    clip = write_clip(tmp_path / "clip.mov", [view, view])
    bag = write_bag(tmp_path / "bag", [("/front/camera_info", info()), ("/front/image/compressed", compressed(view))])

    def predict(*arguments):
        robot("wordepth", "predict", bundle, *arguments, "--caption", KITCHEN, "--out", "out", cwd=tmp_path)

    predict("still.png", clip, "--camera", "camera.yaml", "--format", "npy", "--format", "ply")
    predict(bag, "--format", "npy", "--format", "mp4")
    expected = estimator.predict(view, KITCHEN, intrinsics=Intrinsics(400, 400, 160, 120))
    for name in ("still", "clip/000001", "bag/000000"):
        assert np.isclose(np.load(tmp_path / "out" / f"{name}.npy"), expected, rtol=0.05).mean() > 0.9
    with av.open(tmp_path / "out" / "bag.depth.mp4") as video:
        assert len(list(video.decode(video=0))) == 1


def test_a_robot_needs_no_export_for_its_first_picture(robot, photo, rgbd, tmp_path):
    Image.fromarray(photo).save(tmp_path / "photo.jpg")
    picture = robot("wordepth", "predict", "indoor", "photo.jpg", cwd=tmp_path).split("The picture is ")[1].split()[0]
    assert np.asarray(Image.open(tmp_path / picture)).std() > 20
    assert "abs_rel" in robot("wordepth", "eval", "indoor", "--data", rgbd)
    assert "`wordepth eval indoor`" in robot("wordepth", "eval", "--data", rgbd, status=1)


def test_a_robot_checks_scores_and_benches(robot, bundle, rgbd):
    assert "reproduces the bundle's reference" in robot("wordepth", "info", bundle)
    assert "absrel" in robot("wordepth", "eval", bundle, "--data", rgbd).lower().replace("_", "")
    assert "frames a second" in robot("wordepth-bench", bundle, "--runs", "2")


@pytest.fixture
def make(tmp_path):
    """Makes `.venv` in a copy of the build files, on a machine whose `python3.14` is a shim that does not run."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tools := tmp_path / "tools").mkdir()
    for name in ("make", "cat", "dirname", "mv"):
        (tools / name).symlink_to(shutil.which(name))
    for name in ("python3", f"python{VERSION}"):
        (tools / name).symlink_to(shutil.which("false"))

    def make_venv(*folders, status=0):
        path = os.pathsep.join(map(str, [tools, *folders]))
        return run("make", ".venv/pyvenv.cfg", cwd=tmp_path, PATH=path, PYTHON="", status=status)

    return make_venv


def test_make_finds_its_python_or_names_it_and_loses_no_environment(make, tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "pyvenv.cfg").write_text("version = 3.9.0")
    assert f"Install Python {VERSION}" in make(status=2)
    assert not list(tmp_path.glob(".venv.old-*"))
    (found := tmp_path / "with a space").mkdir()
    (found / f"python{VERSION}").symlink_to(sys.executable)
    make(found)
    assert f"Python {VERSION}." in run(tmp_path / ".venv/bin/python", "--version", cwd=tmp_path)
    assert [path.read_text() for path in tmp_path.glob(".venv.old-*/pyvenv.cfg")] == ["version = 3.9.0"]
    assert "Making" not in make()


@pytest.mark.slow
def test_the_last_commit_installs_from_its_url_for_a_robot_and_then_a_workstation(bundle, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    url = f"git+file://localhost{ROOT}"

    def call(program, *arguments, status=0):
        return run(tmp_path / "venv" / "bin" / program, *arguments, cwd=tmp_path, status=status)

    call("pip", "install", f"wordepth @ {url}")
    assert 'pip install ".[cpu]"' in call("wordepth-bench", bundle, "--backend", "cpu", status=1)
    call("pip", "install", f"wordepth[cpu,train] @ {url}")
    call("wordepth-export")
    assert "reproduces the bundle's reference" in call("wordepth", "info", "bundle")
    shutil.rmtree(tmp_path)  # Gigabytes, with torch.
