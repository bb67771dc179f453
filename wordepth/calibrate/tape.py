"""Reads a table of tape-measured distances: an image, a pixel and a distance on each line."""

import csv
import io
import re
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text

_MAX_BYTES = 2**20
_SEPARATORS = ",;\t|"
_COLUMNS = {
    "image": ("image", "file", "filename", "photo", "picture", "frame", "path"),
    "x": ("x", "u", "column", "col"),
    "y": ("y", "v", "row"),
    "distance": ("distance", "range", "depth", "z"),
}
_ALONG_AXIS = {"depth", "z"}
_METRES_IN = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("cm", "centimetres", "centimeters"), 0.01),
    **dict.fromkeys(("mm", "millimetres", "millimeters"), 0.001),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("in", "inch", "inches"), 0.0254),
}
_NUMBER = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?)\s*([a-z]*)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Reading(NamedTuple):
    # The file and the line, for messages.
    place: str
    image: Path
    x: float
    y: float
    metres: float
    # Whether it was measured along the optical axis, and not from the lens straight to the point.
    along_axis: bool


def read_tape(path: Path) -> list[Reading]:
    """Lines above the header, empty lines and comments are passed over. Any other line has to be a reading."""
    with explained(f"cannot read {path}", OSError, csv.Error):
        if path.stat().st_size > _MAX_BYTES:
            raise WordepthError(f"{path} is larger than {_MAX_BYTES // 2**20} MB; a few dozen distances are plenty")
        text = read_text(path)
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            for _, header in rows:
                if columns := _columns(header, path):
                    return [
                        _reading(f"{path}, line {line}", path.parent, header, row, columns)
                        for line, row in rows
                        if any(row) and row != header and not _is_comment(row, path.parent)
                    ]
    raise WordepthError(f"{path} has no header line with the columns image, x, y and distance")


def _is_comment(row: list[str], folder: Path) -> bool:
    return row[0].startswith("#") and not (folder / row[0]).is_file()


def _words(heading: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def _columns(header: list[str], path: Path) -> dict[str, int] | None:
    """A heading counts by its first word, as in "Distance (cm)", or for a coordinate by its last: "pixel_x"."""
    found: dict[str, list[int]] = {name: [] for name in _COLUMNS}
    for at, words in enumerate(map(_words, header)):
        if words:
            word = words[-1] if words[-1] in ("x", "y") else words[0]
            for name in (name for name, aliases in _COLUMNS.items() if word in aliases):
                found[name].append(at)
    if not all(found.values()):
        return None
    for name, places in found.items():
        if len(places) > 1:
            raise WordepthError(f"in {path}, both {header[places[0]]!r} and {header[places[1]]!r} could be the {name}")
    return {name: places[0] for name, places in found.items()}


def _reading(place: str, folder: Path, header: list[str], row: list[str], columns: dict[str, int]) -> Reading:
    if len(row) <= max(columns.values()):
        raise WordepthError(f"{place} has fewer cells than the header")
    if any(cell and not heading for cell, heading in zip_longest(row, header)):
        raise WordepthError(f"{place} has a cell with no heading; between commas, write decimals with a point")
    cells = {name: row[at] for name, at in columns.items()}
    kind, *rest = _words(header[columns["distance"]])
    unit = rest[-1] if rest else "m"
    if unit not in _METRES_IN:
        raise WordepthError(f"the heading {header[columns['distance']]!r} ends in no unit: m, cm, mm, ft or in")
    x, y = (_number(cells[name], {"": 1, "px": 1}, place, name) for name in "xy")
    metres = _number(cells["distance"], {"": _METRES_IN[unit], **_METRES_IN}, place, "distance")
    if metres == 0:
        raise WordepthError(f"{place}: the distance is zero")
    if not cells["image"]:
        raise WordepthError(f"{place} names no image")
    return Reading(place, folder / cells["image"].replace("\\", "/"), x, y, metres, kind in _ALONG_AXIS)


def _number(cell: str, units: dict[str, float], place: str, name: str) -> float:
    match = _NUMBER.fullmatch(cell.lower())
    if not match or match[2] not in units:
        raise WordepthError(f"{place}: the {name} {cell!r} is not a number from zero up")
    # No tape reads a thousand metres, so there the comma is a decimal one.
    if _MAYBE_THOUSANDS.fullmatch(match[1]) and (name != "distance" or units[match[2]] < 0.01):
        raise WordepthError(f"{place}: the comma in the {name} {cell!r} may mark thousands or decimals; leave it out")
    return float(match[1].replace(",", ".")) * units[match[2]]
