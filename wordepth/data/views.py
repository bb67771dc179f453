"""`views.json`: a row for each view, with its own lens and its floor."""

from pathlib import Path

import msgspec

from wordepth.data.protocols import Protocol
from wordepth.data.samples import Sample
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text
from wordepth_runtime.mount import Mount

VIEWS_FILE = "views.json"


class Floor(msgspec.Struct):
    up: tuple[float, float, float]
    height: float


class View(msgspec.Struct):
    image: str
    depth: str
    fx: float
    fy: float
    cx: float
    cy: float
    # Only a crop, whose principal point is far from its centre, has to state them.
    width: int | None = None
    height: int | None = None
    floor: Floor | None = None
    caption: str | None = None
    scene: str | int | None = None


def read_views(root: Path, depth_root: Path, protocol: Protocol) -> list[Sample]:
    path = root / VIEWS_FILE
    with explained(f"cannot use {path}", msgspec.DecodeError, RecursionError):
        views = msgspec.json.decode(read_text(path), type=list[View], strict=False)
    samples = []
    for view in views:
        try:
            size = (view.width, view.height) if view.width and view.height else None
            lens = Intrinsics(view.fx, view.fy, view.cx, view.cy, size)
            mount = Mount(view.floor.height, view.floor.up) if view.floor else None
        except WordepthError as error:
            raise WordepthError(f"{path}, the row of {view.image}: {error}") from None
        image, depth = (name.replace("\\", "/").lstrip("/") for name in (view.image, view.depth))
        scene = Path(image).parent.as_posix() if view.scene is None else str(view.scene)
        caption = (view.caption or "").strip() or None
        samples.append(Sample(image, root / image, depth_root / depth, lens, caption, scene, protocol, mount))
    return samples
