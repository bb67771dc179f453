"""Reads YAML, JSON and OpenCV's XML as one flat list of settings, in bounded time and memory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 16
_MAX_EXPANDED = 4 * MAX_BYTES
_NOTHING = ("", "~", "null", "none")

# Text, a list of trees, or a mapping as a tuple of pairs, which keeps a key that stands twice.
_Tree = Any


class Setting(NamedTuple):
    """`Camera.fx: 5` and `Camera: {fx: 5}` both have the scope ("Camera",). A matrix is its values by rows."""

    scope: tuple[str, ...]
    key: str
    values: list[str]

    @property
    def name(self) -> str:
        return ".".join((*self.scope, self.key))


def read_settings(path: Path) -> list[Setting]:
    """Values stay text, so that a date or a tag under a key that nobody asks for does no harm."""
    with explained("cannot read it", OSError):
        if path.stat().st_size > MAX_BYTES:
            raise WordepthError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    text = read_text(path).replace("\xa0", " ")
    with explained("it is not YAML, JSON or XML", yaml.YAMLError, ElementTree.ParseError):
        if not text.lstrip().startswith("<"):
            return _Flattener().settings(list(_yaml_documents(text)))
        if "<!ENTITY" in text:
            raise WordepthError("it declares XML entities")
        return _Flattener().settings([_xml_tree(ElementTree.fromstring(text.lstrip()), 0)])


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise WordepthError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")


def _xml_tree(element: ElementTree.Element, depth: int) -> _Tree:
    _check_depth(depth)
    return tuple((child.tag, _xml_tree(child, depth + 1)) for child in element) or element.text or ""


def _yaml_documents(text: str) -> Iterator[_Tree]:
    """JSON is YAML too, but for // comments. OpenCV has a directive of its own, and needs no space after a key."""
    text = re.sub(r"(?m)^([ \t]*[\w.]+):(?=\S)", r"\1: ", re.sub(r"(?m)^(%YAML:1\.0|[ \t]*//.*)", "", text))
    # libyaml reads ahead through a run of brackets, and would fail on a limit of its own.
    _check_depth(max(map(len, re.findall(r"[\[{]+", text)), default=0))
    events = yaml.parse(text, yaml.CBaseLoader)
    anchors: dict[str | None, _Tree] = {}

    def tree(event: Any, depth: int) -> _Tree:
        _check_depth(depth)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise WordepthError(f"its alias *{event.anchor} stands for nothing")
            return anchors[event.anchor]
        value = getattr(event, "value", [])
        if isinstance(event, yaml.CollectionStartEvent):
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                value.append(tree(inner, depth + 1))
        if isinstance(event, yaml.MappingStartEvent):
            value = tuple(pair for pair in zip(value[::2], value[1::2], strict=True) if isinstance(pair[0], str))
        anchors[event.anchor] = value
        return value

    for event in events:
        if isinstance(event, yaml.NodeEvent):
            yield (document := tree(event, 0))
            # `ros2 topic echo` prints a document for each message, and is stopped anywhere.
            if isinstance(document, tuple) and "header" in dict(document):
                return


class _Flattener:
    def __init__(self) -> None:
        self._found: list[Setting] = []
        self._expanded = 0

    def settings(self, documents: list[_Tree]) -> list[Setting]:
        for document in documents:
            self._add((), document, 0)
        return self._found

    def _add(self, path: tuple[str, ...], tree: _Tree, depth: int) -> None:
        if values := self._values(path, tree, depth):
            self._found.append(Setting(path[:-1], "".join(path[-1:]), values))

    def _values(self, path: tuple[str, ...], tree: _Tree, depth: int) -> list[str]:
        """Those that belong to `path` itself. The keys of mappings below it become settings of their own."""
        _check_depth(depth)
        self._expanded += 8 + (len(tree) if isinstance(tree, str) else len(path) + sum(map(len, path)))
        if self._expanded > _MAX_EXPANDED:
            raise WordepthError(f"with its aliases written out, it passes the limit of {_MAX_EXPANDED // 2**20} MiB")
        if isinstance(tree, str):
            return [] if tree.strip().lower() in _NOTHING else [tree.strip()]
        if isinstance(tree, list):
            places = ((*path, str(at)) if isinstance(item, tuple) else path for at, item in enumerate(tree))
            parts = [self._values(place, item, depth + 1) for place, item in zip(places, tree, strict=True)]
            # A gap keeps its place, or the numbers after it would take on another meaning.
            gap = ["null"] if any(parts) else []
            return [v for item, part in zip(tree, parts, strict=True) for v in part or gap * isinstance(item, str)]
        if (fields := dict(tree)).keys() <= {"type_id", "rows", "cols", "dt", "data"} and "data" in fields:
            return self._values(path, fields["data"], depth + 1)
        for key, value in tree:
            self._expanded += len(key)
            self._add((*path, *key.strip().split(".")), value, depth + 1)
        return []
