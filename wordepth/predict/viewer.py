"""Shows each frame with its depth, cloud and scan in Rerun."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import rerun as rr
import rerun.blueprint as views
from numpy.typing import NDArray

from wordepth.media.pictures import MAX_SCAN_METRES, scan_picture
from wordepth.predict.tally import say
from wordepth.predict.viewer_window import LOOPBACK, listens, opened_window
from wordepth_runtime import Measurement, Mount, WordepthError
from wordepth_runtime.depth_images import to_millimetres
from wordepth_runtime.scans import level_axes

Scene = dict[str, rr.AsComponents]
# Along the long side. The network resolves fewer.
_PIXELS, _POINTS = 960, 320
_SCAN_SIZE = (640, 480)
_OBSTACLE = (255, 40, 40)
_FLUSH_SECONDS, _RETRY_SECONDS, _CLOSING_SECONDS = 2.0, 0.01, 5.0
# The viewer plays at the timeline's rate, and would fall behind a camera that is faster.
_LIVE_RATE = 1000


def scene(name: str, frame: NDArray[np.uint8], result: Measurement, limits: tuple[float, float]) -> Scene:
    """In metres, with x ahead, y left and z up: from the floor under the camera, or with no mount, from the camera."""
    mount, step = result.mount, -(-max(result.depth.shape) // _PIXELS)
    points, colours = result.cloud(frame=frame, stride=-(-max(result.depth.shape) // _POINTS))
    level = points @ level_axes(mount or Mount.from_angles(1)).T + (0, 0, mount.height if mount else 0)
    notes = [name, result.doubt, None if mount else "the scan needs a mount"]
    parts: Scene = {
        "notes": rr.TextDocument("; ".join(filter(None, notes)).encode(errors="replace").decode()),
        "frame": rr.Image(frame[::step, ::step]).compress(jpeg_quality=85),
        "depth": rr.DepthImage(
            to_millimetres(result.depth[::step, ::step]), meter=1000, depth_range=[1000 * limit for limit in limits]
        ),
        "world/cloud": rr.Points3D(level, colors=colours),
        "world/scan": rr.Clear(recursive=False),
        "scan": rr.Clear(recursive=False),
    }
    if mount:
        scan = result.scan()
        hits = np.isfinite(scan.ranges)
        angles = scan.angles[hits]
        obstacles = scan.ranges[hits, None] * np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)
        parts["world/scan"] = rr.Points3D(obstacles, colors=_OBSTACLE, radii=0.02)
        parts["scan"] = rr.Image(scan_picture(scan, _SCAN_SIZE, min(limits[1], MAX_SCAN_METRES))).compress(90)
    return parts


def _layout(live: bool) -> views.Blueprint:
    behind_the_camera = views.EyeControls3D(position=(-1.5, 0, 2), look_target=(2.5, 0, 0), eye_up=(0, 0, 1))
    panels = views.Grid(
        views.Spatial2DView(origin="frame", name="frame"),
        views.Spatial2DView(origin="depth", name="depth"),
        views.Spatial3DView(origin="world", name="cloud", eye_controls=behind_the_camera),
        views.Spatial2DView(origin="scan", name="obstacles from above"),
        grid_columns=2,
    )
    return views.Blueprint(
        views.Vertical(panels, views.TextDocumentView(origin="notes", name="input"), row_shares=[9, 1]),
        views.TimePanel(timeline="frame", fps=_LIVE_RATE if live else None, state="collapsed"),
        collapse_panels=True,
    )


class Viewer:
    def __init__(self, port: int, *, live: bool) -> None:
        self.shown, self.closed = 0, False
        self._behind, self._missed = False, 0
        self._stream = rr.RecordingStream("wordepth")
        self._stream.connect_grpc(f"rerun+http://{LOOPBACK}:{port}/relay")
        self._stream.send_blueprint(_layout(live))
        self._stream.log("world", rr.ViewCoordinates.FLU, static=True)

    def show(self, parts: Scene) -> None:
        """Frames are left out while the viewer takes none, so that they cannot pile up here."""
        if self.closed or (self._behind and not self._flush(_RETRY_SECONDS)):
            self._missed += not self.closed
            return
        self._stream.set_time("frame", sequence=self.shown)
        for entity, part in parts.items():
            self._stream.log(entity, part)
        self.shown += 1
        self._flush(_FLUSH_SECONDS)

    def _flush(self, seconds: float) -> bool:
        try:
            self._stream.flush(timeout_sec=seconds)
            self._behind = False
        except RuntimeError as error:  # Rerun has one type for a time-out and for a connection that is gone.
            self._behind, self.closed = True, "severed" in str(error)
            if self.closed:
                say("The viewer was closed.")
        return not self._behind

    def close(self) -> None:
        if self._missed:
            say(f"The viewer fell behind, and missed {self._missed} of the frames.")
        # Rerun would wait for ever for a frozen viewer, here and again at exit.
        closing = threading.Thread(target=self._stream.disconnect, daemon=True)
        closing.start()
        closing.join(_CLOSING_SECONDS)
        if closing.is_alive():
            rr.unregister_shutdown()


@contextmanager
def open_viewer(port: int | None, *, live: bool) -> Iterator[Viewer]:
    """With no port it opens a window, which outlives the command if it has files to show."""
    if port and not listens(port):
        raise WordepthError(f"no viewer listens on {LOOPBACK}:{port}; start one with `rerun --port {port}`")
    viewer = None
    with nullcontext(port) if port else opened_window(lambda: bool(not live and viewer and viewer.shown)) as port:
        viewer = Viewer(port, live=live)
        try:
            yield viewer
        finally:
            viewer.close()
