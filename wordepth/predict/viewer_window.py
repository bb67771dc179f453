"""Starts Rerun's window so that it stays on this machine. Rerun's own `spawn` would leave its analytics on."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import rerun as rr
from rerun_cli import __main__ as launcher

from wordepth_runtime.errors import WordepthError

LOOPBACK = "127.0.0.1"
# Past its limit the viewer forgets the oldest frames. The welcome screen would fetch Rerun's examples.
_OPTIONS = ("--bind", LOOPBACK, "--memory-limit", "1GB", "--server-memory-limit", "64MB", "--hide-welcome-screen")
# CI is the one switch for Rerun's analytics that leaves the user's settings alone.
_ENVIRONMENT = {"CI": "true", "TELEMETRY_ENABLED": "false", "RUST_LOG": "error", "NO_COLOR": "1"}
_START_SECONDS = 60


def listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
        return True
    return False


@contextmanager
def opened_window(stays: Callable[[], bool]) -> Iterator[int]:
    """Yields its port."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise WordepthError("--show needs a screen, and there is none; for a viewer on another machine, see --viewer")
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "FORCE_RERUN_ANALYTICS"}
    # A file, since a window that stays would hold the command's pipes open.
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, launcher.__file__, "--port", str(port), *_OPTIONS],
            env=environment | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while True:
                # The port opens first, and only a window that draws can answer.
                with suppress(RuntimeError, ConnectionError):
                    if listens(port) and rr.Viewer.connect(f"rerun+http://{LOOPBACK}:{port}/relay").get_state():
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise WordepthError(
                        f"Rerun's window did not open: {log.read(2000).decode(errors='replace').strip()}"
                    )
                time.sleep(0.1)
            yield port
        finally:
            if not stays() and process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # The window is a child of Rerun's launcher.
                process.wait()
