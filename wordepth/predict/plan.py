"""Finds the inputs of `wordepth predict` and names their outputs, refusing before anything is written."""

import os
import re
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from wordepth.addresses import Address
from wordepth.media.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, files_in
from wordepth.media.marks import Source, check_replaceable, is_our_file
from wordepth.media.recordings import is_recording
from wordepth.predict.formats import STAMPS_FILE, SUFFIXES, has_frame_files
from wordepth_runtime.errors import WordepthError

_FRAME_FILE = re.compile(rf"(\d{{6,}})({'|'.join(map(re.escape, SUFFIXES.values()))})")


class Plan(NamedTuple):
    """Each input with the stem of its outputs. A recording's is also the folder with a file for each frame."""

    images: dict[Path, Path]
    recordings: dict[Path, Path]
    # Recordings that lie in a folder of images.
    passed_over: list[Path]


def output_path(stem: Path, kind: str) -> Path:
    return stem.with_name(stem.name + SUFFIXES[kind])


def camera_in(inputs: Sequence[Address | Path]) -> Address | Path | None:
    cameras = [path for path in inputs if isinstance(path, Address) or path.is_char_device()]
    if cameras and len(inputs) > 1:
        raise WordepthError(f"{cameras[0]} is live and has no end, so it has to be the only input")
    if cameras and isinstance(address := cameras[0], Address):
        if not address.startswith(("rtsp:", "rtsps:")):
            raise WordepthError(f"cannot open {address}: an address has to start with rtsp:// or rtsps://")
        if not address.host:
            raise WordepthError(
                "an address is rtsp://[USER:PASSWORD@]HOST[:PORT]/PATH, in quotes for the shell. "
                "In a password, write / ? # [ ] @ as %2F %3F %23 %5B %5D %40"
            )
    return cameras[0] if cameras else None


def claim_camera_stem(camera: Address | Path, out: Path) -> Path:
    """What a camera saw cannot be had again, so each run gets a new folder."""
    name = re.sub(r"[^\w.-]", "-", str(camera.host) if isinstance(camera, Address) else camera.name)
    name += time.strftime("_%Y%m%d-%H%M%S")
    out.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        stem = out / (name if number == 1 else f"{name}_{number}")
        with suppress(FileExistsError):
            if not output_path(stem, "mp4").exists():
                stem.mkdir()
                break
    return stem


def plan(inputs: Sequence[Path], out: Path, kinds: Collection[str]) -> Plan:
    # By real location, so that an input that is named twice is done once.
    sources = {_place(source): source for path in inputs for source in _sources_in(path)}
    if kinds and out.exists() and not out.is_dir():
        raise WordepthError(f"--out names a folder, and {out} is a file")
    recordings = _output_stems([source for source in sources.values() if is_recording(source)], out, kinds)
    images = _output_stems([source for source in sources.values() if source not in recordings], out, kinds)
    if images and "mp4" in kinds:
        raise WordepthError("--format mp4 is for videos and bags; for images, use --format color")
    outputs = [(output_path(stem, kind), Source(image)) for image, stem in images.items() for kind in kinds]
    folders = recordings.values() if has_frame_files(kinds) else ()
    videos = [output_path(stem, "mp4") for stem in recordings.values() if "mp4" in kinds]
    for output in (*(output for output, _ in outputs), *folders, *videos):
        if output.resolve() in sources:
            raise WordepthError(f"the output {output} would replace an input; choose another --out")
    for output, source in outputs:
        check_replaceable(output, source)
    beside = [file for path in inputs if path.is_dir() and not is_recording(path) for file in files_in(path)]
    passed_over = [file for file in beside if is_recording(file) and _place(file) not in sources]
    return Plan(images, recordings, [file for file in passed_over if not is_our_file(file)])


def check_recording(source: Source, stem: Path, kinds: Collection[str]) -> None:
    """Only an open bag tells its topic. Another input's frames are refused in any format, or the two would mix."""
    if "mp4" in kinds:
        check_replaceable(output_path(stem, "mp4"), source)
    if has_frame_files(kinds):
        if stem.is_file():
            raise WordepthError(f"the frames of {source.path} need a folder, and {stem} is a file")
        check_replaceable(stem / STAMPS_FILE)
        for path, (_, suffix) in _frame_files(stem).items():
            if suffix in map(SUFFIXES.get, kinds) or is_our_file(path):
                check_replaceable(path, source)


def remove_frames_from(folder: Path, first: int, kinds: Collection[str]) -> None:
    """Those that a longer recording of the same name left, which would pass for the end of this one."""
    for path, (number, suffix) in _frame_files(folder).items():
        if number >= first and suffix in map(SUFFIXES.get, kinds) and is_our_file(path):
            path.unlink()


def _frame_files(folder: Path) -> dict[Path, tuple[int, str]]:
    matches = {path: _FRAME_FILE.fullmatch(path.name) for path in folder.glob("*")}
    return {path: (int(match[1]), match[2]) for path, match in matches.items() if match}


def _place(source: Path) -> Path:
    return source.parent.resolve() / source.name


def _sources_in(path: Path) -> list[Path]:
    if not path.exists():
        raise WordepthError(
            f"{path} does not exist{f'; a camera is named as in /dev/video{path}' * str(path).isdecimal()}"
        )
    if not path.is_dir():
        return [path]
    if is_recording(path):
        return [path.resolve()]  # "." has no name to give its output.
    pictures = [file for file in files_in(path) if file.suffix.lower() in IMAGE_SUFFIXES | UNREAD_SUFFIXES]
    # Outputs of an earlier run are not photographs.
    if images := [image for image in pictures if not is_our_file(image)]:
        return images
    raise WordepthError(f"{path} holds no images; a video or a bag in it has to be named")


def _output_stems(inputs: Sequence[Path], folder: Path, kinds: Collection[str]) -> dict[Path, Path]:
    """Inputs whose outputs would collide keep their own suffix and folders."""
    if not inputs:
        return {}
    whole = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolve() would rename linked files)
    common = Path(os.path.commonpath([path.parent for path in whole]))
    stems = [Path(re.sub(r"\.zstd$", "", path.name) or path.name).stem for path in whole]
    # A picture that is only there to be named has no output, so a raw twin does not rename its JPEG's.
    suffixes = [[SUFFIXES[kind] for kind in kinds if path.suffix.lower() not in UNREAD_SUFFIXES] for path in whole]
    while True:
        names = [[(stem + suffix).casefold() for suffix in own] for stem, own in zip(stems, suffixes, strict=True)]
        uses = Counter(name for own in names for name in own)
        spelt_out = [
            str(path.relative_to(common)) if not own or any(uses[name] > 1 for name in own) else stem
            for path, stem, own in zip(whole, stems, names, strict=True)
        ]
        if spelt_out == stems:
            return {path: folder / stem for path, stem in zip(inputs, stems, strict=True)}
        stems = spelt_out
