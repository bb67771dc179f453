"""Hashing, and writes that land whole or not at all."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from wordepth_runtime.errors import WordepthError, explained

_ABANDONED_AFTER_SECONDS = 3600
_MAX_REPORT_BYTES = 2**24


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def flush_to_disk(path: Path) -> None:
    """A robot can lose power at any time, and a rename may reach the disk before the content does."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds. `durable` waits for the disk."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.partial")
    with explained(f"cannot write {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                flush_to_disk(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def remove_abandoned_scratch(folder: Path) -> None:
    """Of a killed process. A recent scratch file may belong to one that still runs."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                scratch.unlink()


def write_json(path: Path, value: Any) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def report_writer(path: Path | None, *keys: str) -> Callable[[Any], None]:
    """For `--json`. It replaces only an earlier report, a JSON object with these keys, and refuses before the work."""

    def check() -> None:
        if path and path.exists() and not _is_report(path, keys):
            raise WordepthError(f"{path} exists and is not an earlier report of this command; choose another --json")

    def write(report: Any) -> None:
        if path:
            check()
            write_json(path, report)

    check()
    return write


def _is_report(path: Path, keys: tuple[str, ...]) -> bool:
    if not path.is_file() or path.stat().st_size > _MAX_REPORT_BYTES:
        return False
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        # An empty file, as mktemp makes, has nothing to lose.
        content = path.read_bytes()
        return not content or msgspec.json.decode(content, type=dict[str, msgspec.Raw]).keys() >= set(keys)
    return False


def read_text(path: Path) -> str:
    with explained(f"cannot read {path} as UTF-8 text", OSError, UnicodeError):
        return path.read_text(encoding="utf-8-sig")
