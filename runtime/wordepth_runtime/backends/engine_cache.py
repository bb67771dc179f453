"""Compiled engines on disk: plain `.engine` files that `trtexec` can read, each with a JSON record beside it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock

from wordepth_runtime.backends.engine_profile import Profile
from wordepth_runtime.bundle import Bundle
from wordepth_runtime.errors import explained
from wordepth_runtime.files import atomic_path, file_sha256, write_json


class Check(msgspec.Struct, frozen=True):
    difference: float
    tolerance: float


class EngineRecord(msgspec.Struct, frozen=True):
    graph: str
    graph_sha256: str
    engine_sha256: str
    gpu: str | None
    tensorrt: str
    profile: Profile
    fusions_broken: bool
    # None for an engine that was compiled without a GPU. Such an engine is never run.
    check: Check | None


def cache_folder() -> Path:
    return Path(os.environ.get("WORDEPTH_CACHE") or "~/.cache/wordepth").expanduser()


class EngineCache:
    """The engines of one bundle for one GPU model and one TensorRT version."""

    def __init__(self, bundle: Bundle, gpu: str | None, tensorrt: str) -> None:
        self.bundle, self.gpu, self.tensorrt, self.folder = bundle, gpu, tensorrt, cache_folder()

    def path(self, graph: str) -> Path:
        key = hashlib.sha256(f"{self._graph_sha256(graph)}\n{self.gpu}\n{self.tensorrt}".encode()).hexdigest()
        return self.folder / f"{graph}-{key[:20]}.engine"

    def record(self, graph: str) -> EngineRecord | None:
        """None unless the engine is there, whole, and made from this graph for this machine."""
        try:
            record = msgspec.json.decode(self.path(graph).with_suffix(".json").read_bytes(), type=EngineRecord)
            found = (record.graph_sha256, record.gpu, record.tensorrt, record.engine_sha256)
            wanted = (self._graph_sha256(graph), self.gpu, self.tensorrt, file_sha256(self.path(graph)))
        except (OSError, msgspec.DecodeError):
            return None
        return record if found == wanted and (record.check or self.gpu is None) else None

    def plan(self, graph: str) -> bytes:
        with explained(f"cannot read {self.path(graph)}; `wordepth build` makes it again", OSError):
            return self.path(graph).read_bytes()

    def store(
        self, graph: str, plan: bytes, profile: Profile, fusions_broken: bool, check: Check | None
    ) -> EngineRecord:
        hashes = self._graph_sha256(graph), hashlib.sha256(plan).hexdigest()
        record = EngineRecord(graph, *hashes, self.gpu, self.tensorrt, profile, fusions_broken, check)
        with atomic_path(self.path(graph)) as scratch:
            scratch.write_bytes(plan)
        write_json(self.path(graph).with_suffix(".json"), record)
        return record

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second process waits here, and then finds the first one's engines."""
        with explained(f"cannot use the engine cache {self.folder}, which WORDEPTH_CACHE can move", OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path("sampler").with_suffix(".lock")):
                yield

    def _graph_sha256(self, graph: str) -> str:
        return self.bundle.manifest.files[f"{graph}.onnx"].sha256
