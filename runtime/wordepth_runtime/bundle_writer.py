"""Writes a bundle beside its destination, and moves it there only once it is whole."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from wordepth_runtime.bundle import CPU_FILES, FILES, MANIFEST, Bundle, FileEntry, Manifest
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import file_sha256, flush_to_disk, write_json


@contextmanager
def staged_bundle(destination: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `destination` if the block succeeds, and vanishes if it does not."""
    with explained(f"cannot write the bundle {destination}", OSError):
        destination = destination.resolve()
        _check_replaceable(destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        prefix = f".{destination.name}.partial-"
        for abandoned in destination.parent.glob(f"{glob.escape(prefix)}*"):
            with suppress(Timeout), FileLock(abandoned / "lock", timeout=0):
                _clear(abandoned, destination)
        workspace = Path(tempfile.mkdtemp(prefix=prefix, dir=destination.parent))
        try:
            with FileLock(workspace / "lock"):
                (workspace / "new").mkdir()
                yield workspace / "new"
                _check_replaceable(destination)
                if destination.exists():
                    destination.rename(workspace / "old")
                (workspace / "new").rename(destination)
        finally:
            _clear(workspace, destination)


def seal(folder: Path, manifest: Manifest) -> Bundle:
    """Add the manifest, with each file's hash, to a folder that holds the rest of a bundle."""
    files = {}
    for name in manifest.file_names:
        flush_to_disk(folder / name)
        files[name] = FileEntry(file_sha256(folder / name), (folder / name).stat().st_size)
    write_json(folder / MANIFEST, msgspec.structs.replace(manifest, files=files))
    return Bundle(folder)


def copy_bundle(source: Bundle, folder: Path, manifest: Manifest) -> Bundle:
    """The same files under another manifest. They are verified first, or new hashes would vouch for damage."""
    for name in source.manifest.files:
        shutil.copyfile(source.verified_path(name), folder / name)
    return seal(folder, manifest)


def _clear(workspace: Path, destination: Path) -> None:
    if (workspace / "old").exists() and not destination.exists():  # Stopped between the two renames.
        (workspace / "old").rename(destination)
    shutil.rmtree(workspace, ignore_errors=True)


def _check_replaceable(destination: Path) -> None:
    if not destination.exists():
        return
    if not destination.is_dir():
        raise WordepthError(f"{destination} is a file; a bundle is a folder, so choose another --out")
    names = {entry.name for entry in destination.iterdir()}
    if foreign := sorted(names - {MANIFEST, *FILES, *CPU_FILES}):
        raise WordepthError(f"{destination} holds {foreign[0]}, which is no part of a bundle; choose another --out")
    if names and not (MANIFEST in names and b'"checkpoint_id"' in (destination / MANIFEST).read_bytes()):
        raise WordepthError(f"{destination} is not empty and is not a bundle; choose another --out")
