"""Reads a table of tape-measured distances: an image, a pixel and a distance on each line."""

import csv
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text

_MAX_BYTES, _MAX_LINES, _MAX_COLUMNS = 2**20, 10_000, 256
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
    **dict.fromkeys(("yd", "yds", "yard", "yards"), 0.9144),
}
_UNITS = "m, cm, mm, ft, in or yd"
_ALSO_WORDS = {"in", "foot", "yard"}
_UNIT_HEADINGS = {"unit", "units", "uom"}
_NUMBER = re.compile(r"\+?((?:\d{1,30}(?:[.,]\d{0,30})?|[.,]\d+)(?:e[-+]?\d{1,2})?)\s*([a-z]*)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_SURELY_DECIMAL = re.compile(r"\d\.(\d{1,2}|\d{4,})(?!\d)")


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
    with explained(f"cannot read {path}", OSError):
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise WordepthError(f"{path} is not a file of up to {_MAX_BYTES // 2**20} MB; a few dozen lines are plenty")
    text = read_text(path)
    for separator in _SEPARATORS:
        rows, remarks = _rows(path, text, separator), []
        for _, header in rows:
            if columns := _columns(header, path):
                break
            remarks += header
        else:
            continue
        lines = []
        for place, row in rows:
            # A note may have several lines, but a quote that was never closed swallows the readings after it.
            if any(line.count(separator) >= len(_COLUMNS) - 1 for cell in row for line in cell.split("\n")[1:]):
                raise WordepthError(f"{place} opens a quote and does not close it")
            if any(row) and _is_comment(row, path.parent):
                remarks += row
            elif any(row) and row != header:
                lines.append((place, row))
        # Not after a number, as in "35 mm lens".
        words = set(re.findall(r"(?<![\d.])(?<!\d )\b[a-z]+", " ".join(remarks).lower())) - _ALSO_WORDS
        units = {_METRES_IN[word] for word in words & _METRES_IN.keys()}
        places = {at for name, at in columns.items() if name != "image"}
        # Where the decimal mark is a comma, spreadsheets group thousands with a point.
        numbers = " ".join(cell for _, row in lines for at, cell in enumerate(row) if at in places)
        unsure = "," if separator == "," or _SURELY_DECIMAL.search(numbers) else ",."
        return [_reading(place, path.parent, header, row, columns, units, unsure) for place, row in lines]
    raise WordepthError(f"{path} has no header line with the columns image, x, y and distance")


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[str, list[str]]]:
    """Each with the place where it starts."""
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            if line > _MAX_LINES:
                raise WordepthError(f"{path} has more than {_MAX_LINES} lines; a few dozen are plenty")
            yield f"{path}, line {line}", [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise WordepthError(f"{path}, line {line} cannot be read, and may have an open quote: {error}") from None


def _is_comment(row: list[str], folder: Path) -> bool:
    return row[0].startswith("#") and not (folder / row[0]).is_file()


def _words(heading: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def _columns(header: list[str], path: Path) -> dict[str, int] | None:
    """A heading counts by its first word, as in "Distance (cm)", or for a coordinate by its last: "pixel_x"."""
    found: dict[str, list[int]] = {name: [] for name in _COLUMNS}
    for at, words in enumerate(map(_words, header)):
        if words and _UNIT_HEADINGS.isdisjoint(words[-1:]):
            word = words[-1] if words[-1] in ("x", "y") else words[0]
            for name in (name for name, aliases in _COLUMNS.items() if word in aliases):
                found[name].append(at)
    if not all(found.values()):
        return None
    if len(header) > _MAX_COLUMNS:
        raise WordepthError(f"{path} has more than {_MAX_COLUMNS} columns")
    for name, places in found.items():
        if len(places) > 1:
            raise WordepthError(f"in {path}, both {header[places[0]]!r} and {header[places[1]]!r} could be the {name}")
    return {name: places[0] for name, places in found.items()}


def _reading(
    place: str,
    folder: Path,
    header: list[str],
    row: list[str],
    columns: dict[str, int],
    remarked: set[float],
    unsure: str,
) -> Reading:
    """`remarked` has the units that a title or a comment speaks of, in metres. `unsure` marks may group thousands."""
    if len(row) <= max(columns.values()):
        raise WordepthError(f"{place} has fewer cells than the header")
    if any(cell and not heading for cell, heading in zip(row, chain(header, repeat("")), strict=False)):
        raise WordepthError(f"{place} has a cell with no heading; between commas, write decimals with a point")
    cells, heading = {name: row[at] for name, at in columns.items()}, header[columns["distance"]]
    kind, *rest = _words(heading)
    if rest and rest[-1] not in _METRES_IN:
        raise WordepthError(f"the heading {heading!r} ends in no unit: {_UNITS}")
    stated, hinted = {_METRES_IN[unit] for unit in rest[-1:]}, set(remarked)
    for at, (title, cell) in enumerate(zip(header, row, strict=False)):
        unit = cell.lower().rstrip(".")
        if _is_unit_heading(title):
            if unit not in _METRES_IN:
                raise WordepthError(f"{place}: the unit {cell!r} is not {_UNITS}")
            stated.add(_METRES_IN[unit])
        elif unit in _METRES_IN and at not in columns.values():
            hinted.add(_METRES_IN[unit])
    if len(stated) > 1:
        raise WordepthError(f"{place}: its unit is not that of the heading {heading!r}")
    if not stated and hinted - {1} and not cells["distance"][-1:].isalpha():
        raise WordepthError(
            f"{place}: the table speaks of a unit other than metres; put the unit in the heading, as in distance_cm"
        )
    x, y = (_number(cells[name], {"": 1, "px": 1}, place, name, unsure) for name in "xy")
    metres = _number(cells["distance"], {"": max(stated, default=1), **_METRES_IN}, place, "distance", unsure)
    if metres == 0:
        raise WordepthError(f"{place}: the distance is zero")
    if not cells["image"]:
        raise WordepthError(f"{place} names no image")
    return Reading(place, folder / cells["image"].replace("\\", "/"), x, y, metres, kind in _ALONG_AXIS)


@lru_cache(_MAX_COLUMNS)
def _is_unit_heading(heading: str) -> bool:
    return not _UNIT_HEADINGS.isdisjoint(_words(heading))


def _number(cell: str, units: dict[str, float], place: str, name: str, unsure: str) -> float:
    match = _NUMBER.fullmatch(cell.lower())
    if not match or match[2] not in units:
        raise WordepthError(f"{place}: the {name} {cell!r} is not a number from zero up")
    # No tape reads a thousand metres, so there the mark is a decimal one.
    grouped = _MAYBE_THOUSANDS.fullmatch(match[1])
    if grouped and grouped[1] in unsure and (name != "distance" or units[match[2]] <= 0.01):
        mark = "comma" if grouped[1] == "," else "point"
        raise WordepthError(f"{place}: the {mark} in the {name} {cell!r} may mark thousands or decimals; leave it out")
    return float(match[1].replace(",", ".")) * units[match[2]]
