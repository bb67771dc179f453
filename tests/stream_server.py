"""A real RTSP server on 127.0.0.1, MediaMTX, and a camera that sends it H.264."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from urllib.parse import quote

import av
import numpy as np
import pytest

from environments import ROOT

PASSWORD = "hunter2@#"
_RATE, _BITS, _CELL = 30, 16, 20


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return not client.connect_ex(("127.0.0.1", port))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def hear_ctrl_c():
    """A background job inherits it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), preexec_fn=hear_ctrl_c, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def rtsp_server(folder):
    """Yields its port. Reading takes a password."""
    program = shutil.which("mediamtx", path=f"{ROOT / 'build/mediamtx/bin'}{os.pathsep}{os.environ['PATH']}")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs MediaMTX; run `make stream-server`")
    port = free_port()
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "rtspAuthMethods": ["digest"],
        "readTimeout": "10m",
        "authInternalUsers": [
            {"user": "camera", "pass": "camera", "permissions": [{"action": "publish"}]},
            {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": None},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with running(program, folder / "mediamtx.yml", cwd=folder):
        wait_until(lambda: listens(port))
        yield port


class Camera:
    """Each frame is `view`, 320 wide, with its number in black and white along the top."""

    def __init__(self, port, view):
        name = f"127.0.0.1:{port}/front{time.monotonic_ns()}"
        self.address = f"rtsp://admin:{quote(PASSWORD)}@{name}"
        self.sent, self.silent, self._ended = 0, False, threading.Event()
        self._thread = threading.Thread(target=self._send, args=(f"rtsp://camera:camera@{name}", view.copy()))
        self._thread.start()
        wait_until(lambda: self.sent)

    def _send(self, address, view):
        with av.open(address, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as container:
            stream = container.add_stream("libx264", _RATE, {"preset": "ultrafast", "tune": "zerolatency", "g": "10"})
            stream.codec_context.height, stream.codec_context.width = view.shape[:2]
            for number in count():
                if self._ended.wait(1 / _RATE):
                    return
                if not self.silent:
                    view[:_CELL] = np.repeat(255 * (number >> np.arange(_BITS) & 1), _CELL)[:, None]
                    frame = av.VideoFrame.from_ndarray(view)
                    frame.pts, frame.time_base = number, Fraction(1, _RATE)
                    container.mux(stream.encode(frame))
                    self.sent = number

    def close(self):
        self._ended.set()
        self._thread.join()


def number_of(frame):
    return int((frame[_CELL // 2, _CELL // 2 :: _CELL, 1] > 127) @ (1 << np.arange(_BITS)))
