"""An unlucky user: full disks, no network, no permission, two processes at once, and kills."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from helpers import KITCHEN, TINY_BUNDLE, TINY_SWIN, listing, sets, tiny_model
from wordepth.model.checkpoint import load_checkpoint, save_checkpoint
from wordepth_runtime import DepthEstimator
from wordepth_runtime.files import file_sha256

WORDEPTH = [sys.executable, "-m", "wordepth"]
EXPORT = [sys.executable, "-c", "import sys, wordepth_export.cli as cli; sys.exit(cli.main())"]


def start(*command, **options):
    return subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def failure_of(process):
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "Traceback" not in errors
    return errors.partition(": error: ")[2]


def succeeds(process):
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return errors


@pytest.fixture
def old_bundle(tmp_path):
    return shutil.copytree(TINY_BUNDLE, tmp_path / "bundle")


@pytest.fixture
def jobs(old_bundle, rgbd, tmp_path, engine_cache, request):
    """Each command that writes, and the folder that it writes to."""
    save_checkpoint(tiny_model(preset="paper-nyu"), tmp_path / "tiny.safetensors")
    training = sets(*TINY_SWIN, "epochs=40", "save_every=2", "validate_every=4")
    out = tmp_path / "out"
    return {
        "export": ([*EXPORT, tmp_path / "tiny.safetensors", "--out", old_bundle], old_bundle),
        "build": ([*WORDEPTH, "build", old_bundle], engine_cache),
        "predict": ([*WORDEPTH, "predict", old_bundle, rgbd / "rgb", "--format", "npy", "--out", out], out),
        "train": ([*WORDEPTH, "train", "--data", rgbd, "--preset", "paper-nyu", *training, "--out", out], out),
    }


@pytest.mark.parametrize("job", ["export", "build", "predict", "train"])
def test_a_full_disk_is_named_and_leaves_no_part_of_a_file(jobs, old_bundle, tmp_path, job):
    if job == "build":
        pytest.importorskip("tensorrt_rtx")
    (command, out), before = jobs[job], listing(old_bundle)
    process = start(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    message = failure_of(process)
    assert f"cannot write {'the bundle ' * (job == 'export')}{out}" in message
    assert "File too large" in message
    assert listing(old_bundle) == before
    assert not [path for folder in (tmp_path, out) for path in folder.rglob("*.partial*")]


def test_export_without_a_network_says_what_it_needs(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    assert "downloads from huggingface.co" in failure_of(start(*EXPORT, "--out", tmp_path / "bundle", env=offline))
    assert not (tmp_path / "bundle").exists()


def test_a_bundle_runs_read_only_and_with_no_network(old_bundle, rgbd, tmp_path):
    script = """
import os, sys
def watch(event, arguments):
    opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if event in ("socket.connect", "socket.getaddrinfo") or (opens_to_write and bundle in str(arguments[0])):
        os._exit(7)
    if event == "import" and arguments[0] == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        os._exit(8)
bundle, data, out = sys.argv[1:]
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(watch)
from wordepth.cli import main
from wordepth_bench.cli import main as bench
assert main(["predict", bundle, data + "/rgb", "--caption", "New.", "--out", out]) == 0
assert main(["info", bundle]) == main(["eval", bundle, "--data", data]) == bench([bundle, "--runs", "1"]) == 0
"""
    for path in (*old_bundle.iterdir(), old_bundle):
        path.chmod(0o555)
    before = listing(old_bundle)
    succeeds(start(sys.executable, "-c", script, old_bundle, rgbd, tmp_path / "out"))
    assert listing(old_bundle) == before
    old_bundle.chmod(0o755)


def test_two_processes_build_one_bundle_once_and_show_their_progress(jobs, engine_cache):
    pytest.importorskip("tensorrt_rtx")
    progress = "".join([succeeds(process) for process in [start(*jobs["build"][0]) for _ in range(2)]])
    assert_whole(engine_cache)
    assert len(list(engine_cache.glob("*.engine"))) == 3
    assert "sampler" in progress
    before = listing(engine_cache)
    assert "sampler" not in succeeds(start(*jobs["build"][0]))
    assert listing(engine_cache) == before


def test_processes_that_open_one_bundle_at_once_give_the_same_depth(bundle, photo, photo_depth, tmp_path):
    Image.fromarray(photo).save(tmp_path / "photo.bmp")
    command = [*WORDEPTH, "predict", bundle, tmp_path / "photo.bmp", "--caption", KITCHEN, "--format", "npy", "--out"]
    for process in [start(*command, tmp_path / name) for name in "ab"]:
        succeeds(process)
    first, second = (np.load(tmp_path / name / "photo.npy") for name in "ab")
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, photo_depth, rtol=1e-5)


def assert_whole(folder):
    if (folder / "manifest.json").exists():
        with DepthEstimator(folder, "cpu") as estimator:
            estimator.encode("A caption that loads the text graph.")
    for depth in folder.glob("*.npy"):
        assert np.isfinite(np.load(depth)).any()
    for name in ("best", "last"):
        if (path := folder / f"{name}.safetensors").exists():
            load_checkpoint(path)
    for record in folder.glob("*-*.json"):
        assert json.loads(record.read_text())["engine_sha256"] == file_sha256(record.with_suffix(".engine"))


@pytest.mark.slow
@pytest.mark.parametrize("job", ["export", "build", "calibrate", "predict", "train"])
def test_kills_at_random_moments_lose_nothing(jobs, bundle, rgbd, tmp_path, job):
    calibrating = [*WORDEPTH, "calibrate", bundle, "--data", rgbd, "--caption", KITCHEN, "--out", tmp_path / "out"]
    command, out = (calibrating, tmp_path / "out") if job == "calibrate" else jobs[job]
    began = time.monotonic()
    succeeds(start(*command))
    seconds, finished = time.monotonic() - began, {path.name for path in out.iterdir()}
    for share in np.random.default_rng(0).uniform(0.4, 1, 5):
        if job in ("build", "train"):  # Or they would find their work done.
            shutil.rmtree(out)
        process = start(*command)
        time.sleep(share * seconds)
        process.kill()
        process.communicate()
        assert_whole(out)
        assert job in ("build", "train") or finished <= {path.name for path in out.iterdir()}
        succeeds(start(*command))
        assert_whole(out)
        assert finished <= {path.name for path in out.iterdir()}
