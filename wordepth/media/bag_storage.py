"""The messages of a ROS 1 or ROS 2 bag, however its files were left."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from wordepth.media.recordings import ros2_files_in
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.files import read_text

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MCAP_MAGIC, _ZSTD_MAGIC = b"\x89MCAP0\r\n", b"\x28\xb5\x2f\xfd"
_REINDEX = "it was never closed, or is cut short; run `rosbag reindex` on it, and end its name in .bag"


class Stored(NamedTuple):
    topic: str
    kind: str
    # When it was recorded.
    nanoseconds: int
    data: bytes


class Bag:
    def __init__(self, reader: AnyReader) -> None:
        self._reader = reader
        self.topics = {name: topic for name, topic in reader.topics.items() if topic.msgcount}

    def topics_of(self, *kinds: str) -> list[str]:
        """`kinds` are without their package, as in "Image"."""
        return [name for name, topic in self.topics.items() if str(topic.msgtype).rpartition("/")[2] in kinds]

    def stored(self, topics: Collection[str | None]) -> Generator[Stored, None, None]:
        """One file after another, so that memory does not grow with their number."""
        for part in self._reader.readers:
            if connections := [connection for connection in part.connections if connection.topic in topics]:
                for connection, nanoseconds, data in part.messages(connections):
                    yield Stored(connection.topic, connection.msgtype, nanoseconds, data)

    def decoded(self, stored: Stored) -> Any:
        # Only the metadata says that each message is compressed, but no plain one of ROS 2 starts this way.
        packed = self._reader.is2 and stored.data[:4] == _ZSTD_MAGIC
        return self._reader.deserialize(zstd.decompress(stored.data) if packed else stored.data, stored.kind)

    def messages(self, topic: str) -> Generator[Any, None, None]:
        return (self.decoded(stored) for stored in self.stored([topic]))


@contextmanager
def open_storage(path: Path) -> Iterator[Bag]:
    """It opens the files themselves, because a bag's metadata.yaml is often missing, or wrong about its storage."""
    with ExitStack() as stack:
        files = [_readable(file, stack) for file in (_files_of(path) if path.is_dir() else [path])]
        # Bags from before ROS 2 Iron do not carry their message definitions.
        reader = AnyReader(files, default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        try:
            reader.open()
        except AnyReaderError as error:
            raise WordepthError(_REINDEX if not reader.is2 and "index" in str(error) else str(error)) from error
        yield Bag(stack.enter_context(closing(reader)))


def _files_of(folder: Path) -> list[Path]:
    listed = []
    with suppress(WordepthError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        metadata = yaml.safe_load(read_text(folder / "metadata.yaml"))["rosbag2_bagfile_information"]
        listed = [folder / Path(name).name for name in metadata["relative_file_paths"]]
    if missing := [file.name for file in listed if not file.exists()]:
        raise WordepthError(f"its metadata.yaml lists {missing[0]}, which is not there; name the files that are")
    files = listed or ros2_files_in(folder)
    # The recorder numbers the parts of one bag: run_0.mcap, run_1.mcap, and so on to run_10.mcap.
    parts = [re.fullmatch(r"(.*_)(0|[1-9]\d*)(\.[a-z3.]+)", file.name) for file in files]
    if listed or len(files) == 1:
        return files
    numbered = {int(part[2]): file for part, file in zip(parts, files, strict=True) if part}
    if set(numbered) != set(range(len(files))) or len({part and part.group(1, 3) for part in parts}) > 1:
        raise WordepthError(f"it has no metadata.yaml, and {files[0].name} and the rest are not one bag; name each")
    return [numbered[number] for number in range(len(files))]


def _readable(file: Path, stack: ExitStack) -> Path:
    name = file.name
    if file.suffix == ".active":
        raise WordepthError(_REINDEX)
    if file.suffix == ".zstd":
        packed, file = file, Path(stack.enter_context(TemporaryDirectory()), file.stem)
        with zstd.open(packed) as source, file.open("wb") as target:
            shutil.copyfileobj(source, target)
    with file.open("rb") as content:
        if content.read(len(_MCAP_MAGIC)) == _MCAP_MAGIC:
            content.seek(-len(_MCAP_MAGIC), os.SEEK_END)
            if content.read() != _MCAP_MAGIC:
                raise WordepthError(f"{name} was never closed, or is cut short; run `mcap recover` on it")
    return file
