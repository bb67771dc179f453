"""Picks a bag's topics of images, CameraInfo and points, or lists the choices."""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from wordepth_runtime.errors import WordepthError

# RealSense's own recorder stores depth as mono16, so the topic's name counts as well.
_DEPTH_FORMAT = re.compile("16UC1|32FC1|compressedDepth")
_GREY_FORMAT = re.compile(r"^(mono|8UC1)")


def image_topic(formats: Mapping[str, str], wanted: str | None) -> str:
    """`formats` has each image topic's encoding or compressed format."""
    choices = "".join(f"\n  --topic {topic}  ({kind})" for topic, kind in formats.items())
    if not formats:
        raise WordepthError("it has no Image or CompressedImage messages")
    if wanted is not None:
        return _named(wanted, formats, "images", choices)
    originals = {topic: kind for topic, kind in formats.items() if _raw_twin(topic) not in formats}
    pictures = {topic: kind for topic, kind in originals.items() if not _DEPTH_FORMAT.search(kind)}
    colour = [topic for topic, kind in pictures.items() if not _GREY_FORMAT.search(kind)]
    candidates = colour or [
        topic for topic, kind in pictures.items() if kind != "mono16" or "depth" not in topic.lower()
    ]
    if len(candidates) != 1:
        raise WordepthError(f"it has {'several cameras' if candidates else 'only depth images'}; choose one:{choices}")
    return candidates[0]


def info_topic(infos: Collection[str], image: str, images: Collection[str], wanted: str | None) -> str | None:
    """None if the bag has none. Another camera's would give wrong metres, so a doubtful one is never taken."""
    choices = "".join(f"\n  --info-topic {topic}" for topic in infos)
    if wanted is not None:
        return _named(wanted, infos, "CameraInfo", choices)
    base = PurePosixPath(_raw_twin(image) or image)
    # ROS's two conventions, and that of RealSense's recorder.
    for usual in (base / "camera_info", base.parent / "camera_info", base.parent.parent / "info/camera_info"):
        if str(usual) in infos:
            return str(usual)
    if not infos:
        return None
    only = next(iter(infos))
    # As /camera/camera_info is for /camera/color/image, and /front_info for /front_image.
    if len(infos) == len(images) == 1 and image.startswith(re.sub("(camera_?)?info$", "", only)):
        return only
    raise WordepthError(f"no CameraInfo lies beside {image}; give --intrinsics, --camera or one of:{choices}")


def points_topic(ranges: Collection[str], wanted: str) -> str:
    choices = "".join(f"\n  --points-topic {topic}" for topic in ranges)
    return _named(wanted, ranges, "LaserScan or PointCloud2", choices)


def _raw_twin(topic: str) -> str | None:
    return topic.removesuffix("/compressed") if topic.endswith("/compressed") else None


def _named(wanted: str, topics: Collection[str], content: str, choices: str) -> str:
    for topic in topics:
        if topic.strip("/") == wanted.strip("/"):
            return topic
    raise WordepthError(f"it has no {content} on {wanted}{'; choose one of:' * bool(choices)}{choices}")
