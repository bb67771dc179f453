"""`wordepth predict` on a live camera."""

import csv
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import av
import numpy as np
import pytest

from helpers import ROBOT_BUNDLE, error_of, wordepth
from stream_server import Camera, free_port, number_of, rtsp_server, running, wait_until
from wordepth.media import cameras
from wordepth_runtime import DepthEstimator

PREDICT = sys.executable, "-m", "wordepth", "predict", ROBOT_BUNDLE
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("server")) as port:
        yield port


@pytest.fixture
def camera(port, photo):
    with closing(Camera(port, photo[:480:2, :640:2])) as camera:
        yield camera


@pytest.fixture
def on_frame(monkeypatch):
    """Calls a function with each frame, before the real estimator gets it."""

    def watch(function, measure=DepthEstimator.measure):
        def watched(self, frame, *arguments, **options):
            function(frame)
            return measure(self, frame, *arguments, **options)

        monkeypatch.setattr(DepthEstimator, "measure", watched)

    return watch


def predict(source, out, *options):
    return wordepth("predict", ROBOT_BUNDLE, source, "--out", out, "--ignore-doubt", *options)


def listed(out):
    [path] = out.glob("*/frames.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [row["wordepth_frame"] for row in rows] == sorted(file.stem for file in path.parent.glob("*.npy"))
    assert not list(out.rglob("*.partial"))
    return rows


def test_a_stream_gives_the_depth_of_its_frames_and_never_replaces_an_earlier_run(camera, on_frame, tmp_path):
    frames, start = [], time.time()
    on_frame(frames.append)
    assert predict(camera.address, tmp_path, "--frames", 3, "--format", "npy", "--mount", "0.3,10") == 0
    times = [float(row["seconds"]) for row in listed(tmp_path)]
    assert start < times[0] < times[1] < times[2] < time.time()
    assert predict(camera.address, tmp_path, "--frames", 1, "--format", "npy") == 0
    first, second = sorted(tmp_path.iterdir())
    assert len(list(first.glob("*.npy"))) == 3
    with DepthEstimator(ROBOT_BUNDLE, "cpu") as estimator:
        expected = estimator.predict(frames[3], ignore_doubt=True)
    np.testing.assert_allclose(np.load(second / "000000.npy"), expected, rtol=1e-4)
    assert np.isfinite(expected).any()


def test_a_slow_network_gets_the_newest_frame_and_not_the_next(camera, on_frame, tmp_path):
    numbers = []

    def dawdle(frame):
        numbers.append(number_of(frame))
        wait_until(lambda: camera.sent >= numbers[-1] + 45)

    on_frame(dawdle)
    assert predict(camera.address, tmp_path, "--frames", 4) == 0
    assert len(numbers) == 4
    assert np.diff(numbers).min() > 15


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_frames_their_list_and_the_video(camera, tmp_path, number):
    with running(*PREDICT, camera.address, "--out", tmp_path, "--format", "npy", "--format", "mp4", **PIPES) as process:
        wait_until(lambda: list(tmp_path.glob("*/000003.npy")))
        process.send_signal(number)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 128 + number
    with av.open(next(tmp_path.glob("*.depth.mp4"))) as video:
        assert len(list(video.decode(video=0))) == len(listed(tmp_path)) > 3
    assert "Traceback" not in output
    assert "hunter2" not in output
    for path in tmp_path.rglob("*"):
        assert "hunter2" not in path.name
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def test_a_signal_ends_the_wait_for_a_server_that_never_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        address = f"rtsp://127.0.0.1:{server.getsockname()[1]}/front"
        with running(*PREDICT, address, "--out", tmp_path, **PIPES) as process, server.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "wordepth predict: interrupted\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("silent", "cause"), [(False, "lost rtsp://127.0.0.1"), (True, "has sent no picture")])
def test_a_camera_that_is_lost_is_named_and_its_frames_stay(
    camera, on_frame, monkeypatch, tmp_path, capsys, silent, cause
):
    def lose(_):
        if silent:
            camera.silent = True
            monkeypatch.setattr(cameras, "PATIENCE_SECONDS", 1)
        else:
            camera.close()

    on_frame(lose)
    assert cause in error_of(predict(camera.address, tmp_path, "--format", "npy"), capsys)
    assert listed(tmp_path)


def test_a_lens_of_another_size_ends_the_run_at_once(camera, tmp_path, capsys):
    assert "320x240" in error_of(predict(camera.address, tmp_path, "--intrinsics", "130,130,79.5,59.5"), capsys)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict {bundle} rtsp://admin:hunter2@{server}/front", "another user or password"),
        ("predict {bundle} RTSP://admin:hunter2@{nobody}/front", "rtsp://127.0.0.1: Connection refused"),
        ("predict {bundle} rtsp://{nobody}/user=admin&password=hunter2", "Connection refused"),
        ("predict {bundle} rtsp://{nobody}/front?password=x@hunter2", "%40"),
        ("predict {bundle} rtsp://admin:hunter2#1@{nobody}/front", "%23"),
        ("predict {bundle} rtsp://admin:12/hunter2@{nobody}/front", "%2F"),
        ("predict {bundle} rtsp://admin:hunter2", "in quotes"),
        ("predict {bundle} rtsp:/admin:hunter2@{nobody}/front", "an address is"),
        ("predict {bundle} http://admin:hunter2@{nobody}/front", "has to start with rtsp://"),
        ("predict {bundle} rtsp://admin:hunter2@{nobody}/front photo.jpg", "the only input"),
        ("predict {bundle} photo.jpg --camera=rtsp://admin:hunter2@{nobody}/front", "127.0.0.1"),
        ("predict rtsp://admin:hunter2@{nobody}/front /dev/null", "127.0.0.1"),
        ("info {bundle} rtsp://admin:hunter2@{nobody}/front", "unrecognized arguments"),
        ("rtsp://admin:hunter2@{nobody}/front", "invalid choice"),
        ("predict {bundle} /dev/null", "cannot open /dev/null: it is no V4L2 camera"),
        ("predict {bundle} 0", "/dev/video0"),
        ("predict {bundle} {bundle}/manifest.json --frames 3", "for a live camera"),
    ],
)
def test_a_refusal_names_its_cause_and_no_password(port, tmp_path, monkeypatch, capfd, arguments, cause):
    monkeypatch.chdir(tmp_path)
    names = {"bundle": ROBOT_BUNDLE, "server": f"127.0.0.1:{port}", "nobody": f"127.0.0.1:{free_port()}"}
    try:
        status = wordepth(*(part.format(**names) for part in arguments.split()))
    except SystemExit as refusal:
        status = refusal.code
    output = "".join(capfd.readouterr())
    assert status in (1, 2)
    assert cause in output
    assert "hunter2" not in output
    assert not list(tmp_path.glob("*/*"))
