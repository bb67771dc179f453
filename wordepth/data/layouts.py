"""Finds the samples in a folder: by a list in the format of BTS, by `views.json`, or as `rgb/` and `depth/` folders."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from wordepth.config import Config
from wordepth.data.protocols import PROTOCOLS, DatasetName, Protocol
from wordepth.data.samples import Sample
from wordepth.data.views import VIEWS_FILE, read_views
from wordepth.media.images import image_size, images_in, is_depth_image
from wordepth.media.lenses import read_lens
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text

Split = Literal["train", "test"]
# A quoted field, a last number with a decimal comma, or whatever lies between separators.
_FIELD = re.compile(r'"[^"]*"|\d+,\d+(?=[\s;]*$)|[^\s,;]+')


class DataSource(Config, frozen=True):
    """Where a data set lies. All but `root` are found inside it when they are not given."""

    root: str
    dataset: DatasetName | None = None
    list_file: str | None = None
    depth_root: str | None = None
    captions: str | None = None


def find_samples(source: DataSource, split: Split, *, read_captions: bool = True) -> list[Sample]:
    root = Path(source.root)
    if not root.is_dir():
        raise WordepthError(f"the data folder {root} does not exist")
    list_file = Path(source.list_file or root / f"{split}_files.txt")
    if source.list_file or list_file.exists():
        part = split if (root / split).is_dir() else ""
        samples, captions = _listed_samples(source, root / part, list_file), root / "text" / part
    elif (root / VIEWS_FILE).exists():
        protocol = PROTOCOLS[source.dataset or "folder"]
        samples, captions = read_views(root, Path(source.depth_root or root), protocol), root / "text"
    elif (root / "rgb").is_dir():
        samples, captions = _folder_samples(source), root / "text"
    else:
        raise WordepthError(
            f"{root} holds neither {list_file.name} nor {VIEWS_FILE} nor an rgb/ folder; name a list with --list"
        )
    if not samples:
        raise WordepthError(f"{root} has no {split} frames with depth")
    if not read_captions or not (source.captions or captions.is_dir()):
        return samples
    return [replace(sample, caption=_read_caption(Path(source.captions or captions), sample)) for sample in samples]


def find_photos(folder: Path) -> list[Sample]:
    """Photographs without depth, with their captions if `wordepth caption` has written any."""
    photos = [
        Sample(path.relative_to(folder).as_posix(), path, None, None, None, "", PROTOCOLS["folder"])
        for path in images_in(folder, recursive=True)
        if not is_depth_image(path)
    ]
    if not photos:
        raise WordepthError(f"{folder} holds no photographs")
    if not (folder / "text").is_dir():
        return photos
    return [replace(photo, caption=_read_caption(folder / "text", photo)) for photo in photos]


def _read_caption(folder: Path, sample: Sample) -> str:
    path = (folder / sample.name).with_suffix(".txt")
    if caption := read_text(path).strip():
        return caption
    raise WordepthError(f"the caption file {path} is empty")


def _listed_samples(source: DataSource, image_root: Path, list_file: Path) -> list[Sample]:
    depth_root = Path(source.depth_root or image_root)
    protocol = PROTOCOLS[source.dataset or "nyu"]
    samples = []
    for number, line in enumerate(read_text(list_file).splitlines(), 1):
        fields = [field.strip('"') for field in _FIELD.findall(line)]
        if not any(fields) or fields[1:2] == ["None"]:  # KITTI's lists say None for a frame without depth.
            continue
        with explained(f"{list_file}, line {number}, is not `image depth focal`", ValueError):
            image, depth = (field.replace("\\", "/").lstrip("/") for field in fields[:2])
            focal = float(" ".join(fields[2:]).replace(",", ".")) if any(fields[2:]) else None
            if focal is not None and not 0 < focal < float("inf"):
                raise ValueError(f"the focal length is {focal:g}")
        lens = _sunrgbd_lens(image_root / image) if protocol.name == "sunrgbd" else None
        if focal and not lens:
            lens = _centred_lens(focal, image_root / image, protocol)
        scene = Path(image).parent.as_posix()
        samples.append(Sample(image, image_root / image, depth_root / depth, lens, None, scene, protocol))
    unknown = [sample.name for sample in samples if sample.intrinsics is None]
    if 0 < len(unknown) < len(samples):
        raise WordepthError(f"{list_file} gives no focal length for {unknown[0]}; give one on every line or on none")
    return samples


def _centred_lens(focal: float, image: Path, protocol: Protocol) -> Intrinsics:
    width, height = protocol.frame_size or image_size(image)
    return Intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2)


def _sunrgbd_lens(image: Path) -> Intrinsics | None:
    """Its lists give no true focal length for its four cameras, but each frame's folder does."""
    path = image.parent.parent / "intrinsics.txt"
    if not path.exists():
        return None
    with explained(f"{path} is not a camera matrix", ValueError):
        fx, _, cx, _, fy, cy, *_ = map(float, read_text(path).split())
    return Intrinsics(fx, fy, cx, cy)


def _folder_samples(source: DataSource) -> list[Sample]:
    root = Path(source.root)
    camera = read_lens(root / "camera.json")
    protocol = replace(PROTOCOLS[source.dataset or "folder"], depth_units_per_metre=camera.depth_units_per_metre)
    depth_root = Path(source.depth_root or root / "depth")
    depths = {path.relative_to(depth_root).with_suffix(""): path for path in images_in(depth_root, recursive=True)}
    samples = []
    for image in images_in(root / "rgb", recursive=True):
        name = image.relative_to(root / "rgb")
        depth = depths.get(name.with_suffix(""))
        if depth is None:
            raise WordepthError(f"{image} has no depth image of the same name in {depth_root}")
        lens = camera.for_frame(*image_size(image)) if camera.size else camera.intrinsics
        samples.append(Sample(name.as_posix(), image, depth, lens, None, str(name.parent), protocol))
    return samples
