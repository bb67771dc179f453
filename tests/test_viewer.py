"""`wordepth predict --show`, into the real Rerun."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from helpers import ROBOT_BUNDLE, error_of, wordepth
from stream_server import Camera, free_port, listens, rtsp_server, running, wait_until
from test_recordings import write_clip
from wordepth_runtime import DepthEstimator, Mount

rr = pytest.importorskip("rerun", reason="needs the show extra")
pytestmark = pytest.mark.filterwarnings("ignore:RRD file has no footer")
RERUN = Path(rr.__file__).parents[1] / "rerun_cli" / "rerun"
PREDICT = sys.executable, "-m", "wordepth", "predict", ROBOT_BUNDLE


@pytest.fixture
def view(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(view := photo[:480:2, :640:2]).save("view.png")
    return view


@pytest.fixture
def camera(view, tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("server")) as port, closing(Camera(port, view)) as camera:
        yield camera


@contextmanager
def recorder(path):
    """Rerun with a file in place of its window."""
    port = free_port()
    with running(RERUN, "--port", port, "--save", path, env=os.environ | {"CI": "true"}) as process:
        wait_until(lambda: listens(port))
        yield port, process


def received(path, entity, component):
    chunks = [chunk for chunk in rr.chunk.RrdReader(path).stream() if chunk.entity_path == entity]
    batches = [batch for batch in (chunk.to_record_batch() for chunk in chunks) if component in batch.schema.names]
    return [row for batch in batches for row in batch[component].to_pylist()]


def test_the_viewer_gets_frame_depth_cloud_and_scan_and_nothing_is_written(view, tmp_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("viewer") / "seen.rrd"
    with recorder(path) as (port, process):
        assert (
            wordepth("predict", ROBOT_BUNDLE, "view.png", "--viewer", port, "--mount", "0.5,0", "--ignore-doubt") == 0
        )
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert [path.name for path in tmp_path.iterdir()] == ["view.png"]
    with DepthEstimator(ROBOT_BUNDLE, "cpu") as estimator:
        result = estimator.measure(view, mount=Mount.from_angles(0.5), ignore_doubt=True)

    def only(entity, component):
        [row] = received(path, entity, component)
        return row

    frame = np.asarray(Image.open(io.BytesIO(bytes(only("/frame", "EncodedImage:blob")[0]))))
    assert np.abs(frame.astype(int) - view).mean() < 8
    millimetres = np.frombuffer(bytes(only("/depth", "DepthImage:buffer")[0]), np.uint16)
    np.testing.assert_allclose(millimetres / 1000, np.nan_to_num(result.depth).ravel(), atol=2e-3)
    right, down, ahead = result.cloud().points.T
    cloud = only("/world/cloud", "Points3D:positions")
    np.testing.assert_allclose(cloud, np.stack([ahead, -right, 0.5 - down], 1), atol=2e-3)
    x, y, _ = np.transpose(only("/world/scan", "Points3D:positions"))
    scan = result.scan()
    np.testing.assert_allclose(np.hypot(x, y), scan.ranges[np.isfinite(scan.ranges)], atol=2e-3)
    np.testing.assert_allclose(np.arctan2(y, x), scan.angles[np.isfinite(scan.ranges)], atol=1e-4)
    assert only("/scan", "EncodedImage:blob")


def test_a_recording_is_shown_and_written_too(view, tmp_path):
    clip = write_clip(tmp_path / "clip.mov", [view] * 3)
    with recorder("seen.rrd") as (port, process):
        assert wordepth("predict", ROBOT_BUNDLE, clip, "--viewer", port, "--out", "out") == 0
        process.send_signal(signal.SIGINT)
        process.wait(60)
    notes = [note for [note] in received("seen.rrd", "/notes", "TextDocument:text")]
    assert [re.search(r"frame (\d).*needs a mount", note)[1] for note in notes] == ["0", "1", "2"]
    assert len(list(tmp_path.glob("out/clip/*.png"))) == 3


def test_closing_the_viewer_ends_a_live_run_that_writes_nothing(camera):
    with (
        recorder("seen.rrd") as (port, viewer),
        running(
            *PREDICT, camera.address, "--viewer", port, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process,
    ):
        wait_until(lambda: Path("seen.rrd").exists() and Path("seen.rrd").stat().st_size > 2e6)
        viewer.kill()
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert b"The viewer was closed" in output
    assert b"hunter2" not in output + Path("seen.rrd").read_bytes()


def test_a_frozen_viewer_holds_up_neither_the_files_nor_the_exit_and_memory_stays_flat(camera, tmp_path):
    def memory_at(frame):
        wait_until(lambda: list(tmp_path.glob(f"out/*/{frame:06}.png")))
        return psutil.Process(process.pid).memory_info().rss / 1e6

    with (
        recorder("seen.rrd") as (port, viewer),
        running(*PREDICT, camera.address, "--viewer", port, "--out", "out", "--ignore-doubt") as process,
    ):
        memory_at(5)
        viewer.send_signal(signal.SIGSTOP)
        before = memory_at(30)
        assert memory_at(130) - before < 30  # Each frame's cloud alone is over 1 MB.
        process.terminate()
        assert process.wait(60) == 143


def test_a_missing_screen_or_viewer_is_named(view, monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "needs a screen" in error_of(wordepth("predict", ROBOT_BUNDLE, "view.png", "--show"), capsys)
    assert "no viewer listens" in error_of(
        wordepth("predict", ROBOT_BUNDLE, "view.png", "--viewer", free_port()), capsys
    )


def test_the_window_opens_closes_with_a_live_run_and_uses_only_loopback(camera, tmp_path):
    if not (shutil.which("xvfb-run") and shutil.which("strace")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs xvfb-run, strace and Mesa's Vulkan driver")
    # As a user has it. Whatever the window tried to send would go to this absent proxy, and show in the trace.
    proxy = free_port()
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": os.environ.get("PYTHONPATH", ""), "HOME": str(tmp_path)}
    environment |= {"ALL_PROXY": f"http://127.0.0.1:{proxy}"}
    # strace ends only when every process has, so a window that stayed would be a time-out.
    traced = "strace", "--follow-forks", "--seccomp-bpf", "--output=calls", "--trace=bind,connect,sendto,sendmmsg"
    command = "timeout", "240", "xvfb-run", "-a", *traced, *PREDICT, camera.address, "--show", "--frames", "3"
    assert "Measured 3 frames" in subprocess.check_output(command, env=environment, text=True)
    calls = [line for line in Path("calls").read_text().splitlines() if "AF_INET" in line]
    assert any("bind(" in call for call in calls)
    assert [call for call in calls if '"127.0.0.1"' not in call or f"htons({proxy})" in call] == []
