"""Writes views in the `views.json` layout, a scene at a time, so that a stopped run can go on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image
from tqdm import tqdm

from wordepth.rooms.rays import View
from wordepth_runtime.depth_images import to_millimetres
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import atomic_path, read_text, write_json

# Gives the scene's name, its caption and its views.
type Job = Callable[[], tuple[str, str | None, Iterable[View]]]


def write_views(folder: Path, settings: Mapping[str, Any], jobs: Mapping[str, Job]) -> int:
    """Runs the jobs that the folder lacks, and gives the number of views."""
    _claim(folder, settings)
    rows = []
    for name, job in tqdm(jobs.items(), "Rendering", unit="scene", mininterval=2):
        part = folder / "scenes" / f"{name}.json"
        if not part.exists():
            scene, caption, views = job()
            extra = {"scene": scene, "caption": caption}
            write_json(part, [_write_view(folder, f"{name}_{k:02}", view) | extra for k, view in enumerate(views)])
        rows += msgspec.json.decode(read_text(part))
    write_json(folder / "views.json", rows)
    return len(rows)


def _claim(folder: Path, settings: Mapping[str, Any]) -> None:
    record = folder / "render.json"
    if record.exists():
        if msgspec.json.decode(read_text(record)) != settings:
            raise WordepthError(
                f"{folder} was rendered with other settings (see its render.json); choose another --out"
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise WordepthError(f"{folder} is not empty and holds no rendered views; choose another --out")
    write_json(record, settings)


def _write_view(folder: Path, name: str, view: View) -> dict[str, Any]:
    image, depth = f"rgb/{name}.jpg", f"depth/{name}.png"
    with atomic_path(folder / image, durable=False) as scratch:
        Image.fromarray(view.image).save(scratch, "JPEG", quality=92)
    with atomic_path(folder / depth, durable=False) as scratch:
        Image.fromarray(to_millimetres(view.depth)).save(scratch, "PNG", compress_level=1)
    lens = astuple(view.viewpoint.intrinsics(*view.depth.shape[::-1]))
    return {"image": image, "depth": depth, "floor": view.viewpoint.mount} | dict(
        zip(("fx", "fy", "cx", "cy"), lens, strict=True)
    )
