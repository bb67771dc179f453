"""Finds the inputs of `wordepth predict` and names their outputs, refusing before anything is written."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wordepth.media.images import images_in
from wordepth.media.outputs import SUFFIXES, check_replaceable, is_our_file
from wordepth.media.recordings import is_recording
from wordepth_runtime.errors import WordepthError

STAMPS_FILE = "frames.csv"


class Plan(NamedTuple):
    """Each input with its output. A recording's is a video, or a folder with a file for each frame."""

    images: dict[Path, Path]
    recordings: dict[Path, Path]


def plan(inputs: Sequence[Path], out: Path, kind: str) -> Plan:
    # By real location, so that an input that is named twice is done once.
    sources = {source.parent.resolve() / source.name: source for path in inputs for source in _sources_in(path)}
    if out.exists() and not out.is_dir():
        raise WordepthError(f"--out names a folder, and {out} is a file")
    recordings = {place: source for place, source in sources.items() if is_recording(source)}
    images = {place: source for place, source in sources.items() if place not in recordings}
    if images and kind == "mp4":
        raise WordepthError("--format mp4 is for videos and bags; for images, use --format color")
    suffix = SUFFIXES[kind]
    image_outputs = _output_paths(list(images), out, suffix)
    recording_outputs = _output_paths(list(recordings), out, suffix if kind == "mp4" else "")
    for output in (*image_outputs, *recording_outputs):
        if output.resolve() in sources:
            raise WordepthError(f"the output {output} would replace an input; choose another --out")
    for output in image_outputs:
        check_replaceable(output)
    for output in recording_outputs:
        is_frames_folder = kind != "mp4" and output.is_dir()
        for path in (output / STAMPS_FILE, *output.glob(f"[0-9]*{suffix}")) if is_frames_folder else [output]:
            check_replaceable(path)
    return Plan(
        dict(zip(images.values(), image_outputs, strict=True)),
        dict(zip(recordings.values(), recording_outputs, strict=True)),
    )


def _sources_in(path: Path) -> list[Path]:
    if not path.exists():
        raise WordepthError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    if is_recording(path):
        return [path.resolve()]  # "." has no name to give its output.
    # Outputs of an earlier run are not photographs.
    if images := [image for image in images_in(path) if not is_our_file(image)]:
        return images
    raise WordepthError(f"{path} holds no images; a video or a bag in it has to be named")


def _output_paths(inputs: Sequence[Path], folder: Path, suffix: str) -> list[Path]:
    """`<stem><suffix>`. Inputs that share a stem keep their own suffix and folders, so that no two outputs collide."""
    if not inputs:
        return []
    whole = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolve() would rename linked files)
    common = Path(os.path.commonpath([path.parent for path in whole]))
    names = [Path(path.stem + suffix) for path in whole]
    while True:
        uses = Counter(str(name).casefold() for name in names)
        spelt_out = [
            Path(f"{path.relative_to(common)}{suffix}") if uses[str(name).casefold()] > 1 else name
            for path, name in zip(whole, names, strict=True)
        ]
        if spelt_out == names:
            return [folder / name for name in names]
        names = spelt_out
