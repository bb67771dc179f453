"""Reads a bundle: the folder that export writes and a robot runs. docs/formats.md describes it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal
from zipfile import BadZipFile

import msgspec
import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.camera import Camera
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import file_sha256, read_text
from wordepth_runtime.frames import check_frame_size, scaled_side
from wordepth_runtime.mount import Mount

FORMAT_VERSION = 2
MANIFEST, VOCABULARY, LATENTS, REFERENCE = "manifest.json", "vocabulary.txt", "latents.json", "reference.npz"
FRAME_GRAPHS = ("sampler", "decoder")
GRAPHS = ("text_vae", *FRAME_GRAPHS)
FILES = (*(f"{graph}.onnx" for graph in GRAPHS), VOCABULARY, LATENTS, REFERENCE)
_TEXT_FILES = ("text_vae.onnx", VOCABULARY)
CPU_FILES = tuple(f"{graph}.cpu.onnx" for graph in FRAME_GRAPHS)
# Before the names of the reference's second case, in which the frame comes with a mount and points.
GUIDED = "guided_"
# The bundle that comes with the package. `make ready` writes it.
READY = Path(__file__).with_name("indoor")

Tensors = dict[str, NDArray[Any]]
Precision = Literal["fp32", "fp16", "int8"]
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Size(msgspec.Struct, frozen=True):
    width: Annotated[int, msgspec.Meta(ge=1)]
    height: Annotated[int, msgspec.Meta(ge=1)]

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


class FileEntry(msgspec.Struct, frozen=True):
    sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    bytes: int


class Arithmetic(msgspec.Struct, frozen=True):
    precision: Precision
    # How far a back end's depth may be from the reference, as a mean relative difference.
    tolerance: _Positive


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    checkpoint_name: str
    checkpoint_id: str
    precision: Precision
    detail: str
    frame: Size
    grid: Size
    depth_range: tuple[_Positive, _Positive]
    training_camera: Camera
    # Applies when a call gives no intrinsics.
    camera: Camera
    # Multiplies every depth.
    scale: _Positive = 1.0
    generic_caption: str
    # Without it, the bundle takes its stored captions alone.
    text_graph: bool = True
    tolerance: _Positive
    # That of a second sampler and decoder, for the cpu back end.
    cpu: Arithmetic | None = None
    # The graphs take a mount, and give an error bound and doubts.
    robot: bool = False
    # Applies when a call gives none.
    mount: Mount | None = None
    files: dict[str, FileEntry] = {}

    @property
    def takes_points(self) -> bool:
        return self.format_version >= 2

    def check_takes_points(self) -> None:
        if not self.takes_points:
            raise WordepthError("this bundle cannot use points, because it has format 1; export it again")

    def check_takes_a_mount(self) -> None:
        if not self.robot:
            raise WordepthError(
                f"this bundle cannot use a mount, because its checkpoint ({self.checkpoint_name}) was trained without "
                "one; export today's indoor weights, or leave the mount out"
            )

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        check_frame_size(width, height)
        return (
            max(1, min(self.grid.width, scaled_side(width, height, self.grid.height))),
            max(1, min(self.grid.height, scaled_side(height, width, self.grid.width))),
        )

    @property
    def graphs(self) -> tuple[str, ...]:
        return GRAPHS if self.text_graph else FRAME_GRAPHS

    @property
    def file_names(self) -> tuple[str, ...]:
        names = tuple(name for name in FILES if self.text_graph or name not in _TEXT_FILES)
        return names + CPU_FILES if self.cpu else names

    def arithmetic(self, backend: str) -> Arithmetic:
        return self.cpu if self.cpu and backend == "cpu" else Arithmetic(self.precision, self.tolerance)


class StoredLatent(msgspec.Struct, frozen=True):
    mu: list[float]
    sigma: list[float]


class _Version(msgspec.Struct):
    format_version: int


def named_bundle(name: Path) -> Path:
    """`indoor` stands for the ready bundle, unless the working directory has a bundle of that name."""
    is_ready = name == Path(READY.name) and not any((name / file).exists() for file in (MANIFEST, *FILES))
    return READY if is_ready else name


def read_manifest(folder: Path) -> Manifest:
    folder = named_bundle(folder)
    path = folder / MANIFEST
    if not path.is_file():
        problem = (
            f"has no {MANIFEST}" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        )
        ready = "" if folder.name == READY.name else ", and `indoor` names the ready one"
        raise WordepthError(f"the bundle {folder} {problem}; `wordepth-export` writes a bundle{ready}")
    text = read_text(path)
    with explained(f"{path} is damaged", msgspec.DecodeError, RecursionError):
        version = msgspec.json.decode(text, type=_Version).format_version
    if not 1 <= version <= FORMAT_VERSION:
        raise WordepthError(
            f"{folder} has bundle format {version}; this release reads formats 1 to {FORMAT_VERSION}. Upgrade wordepth"
        )
    try:
        manifest = msgspec.json.decode(text, type=Manifest)
        _check(manifest)
    except (msgspec.DecodeError, WordepthError) as error:
        raise WordepthError(f"{path} is damaged: {error}") from error
    return manifest


def _check(manifest: Manifest) -> None:
    # The names are fixed, so a manifest can never point outside its folder.
    if odd := sorted(manifest.files.keys() ^ set(manifest.file_names)):
        raise WordepthError(f"it {'lists the foreign file' if odd[0] in manifest.files else 'lacks'} {odd[0]}")
    if manifest.mount:
        Mount(manifest.mount.height, manifest.mount.up)  # Decoding skips its checks.
        if not manifest.robot:
            raise WordepthError("it stores a mount, which its graphs cannot take")


class Bundle:
    """Every file's presence and size is checked now, and its hash when it is first needed."""

    def __init__(self, folder: str | Path) -> None:
        with explained(f"cannot open the bundle {folder}", OSError, TypeError):
            self.folder = named_bundle(Path(folder)).absolute()
            self.manifest = read_manifest(Path(folder))
        for name, entry in self.manifest.files.items():
            with explained(f"the bundle {folder} cannot give {name}", OSError):
                size = (self.folder / name).stat().st_size
            if size != entry.bytes:
                raise self._damaged(name, f"has {size} bytes instead of {entry.bytes}")

    def verified_path(self, name: str) -> Path:
        with explained(f"cannot read {self.folder / name}", OSError):
            if file_sha256(self.folder / name) != self.manifest.files[name].sha256:
                raise self._damaged(name, "does not match its hash in the manifest")
        return self.folder / name

    def graph_path(self, graph: str, backend: str) -> Path:
        for_cpu = f"{graph}.cpu.onnx"
        return self.verified_path(for_cpu if backend == "cpu" and for_cpu in self.manifest.files else f"{graph}.onnx")

    def vocabulary(self) -> list[str]:
        return read_text(self.verified_path(VOCABULARY)).split("\n")

    def latents(self) -> dict[str, StoredLatent]:
        with explained(f"{self.folder / LATENTS} is damaged", msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(read_text(self.verified_path(LATENTS)), type=dict[str, StoredLatent])

    def reference(self, names: Iterable[str] | None = None) -> Tensors:
        """Each graph's inputs for a real frame, and what the checkpoint computed from them."""
        with (
            explained(f"{self.folder / REFERENCE} is damaged", OSError, ValueError, KeyError, BadZipFile),
            np.load(self.verified_path(REFERENCE), allow_pickle=False) as archive,
        ):
            return {name: archive[name] for name in names or archive.files}

    def reference_cases(self) -> list[Tensors]:
        """The frame alone, and then guided. Points set the scale, so with them alone a wrong one would not show."""
        tensors = self.reference()
        guided = {name.removeprefix(GUIDED): tensors.pop(name) for name in list(tensors) if name.startswith(GUIDED)}
        return [tensors, tensors | guided] if guided else [tensors]

    def _damaged(self, name: str, how: str) -> WordepthError:
        return WordepthError(f"{self.folder / name} is damaged: it {how}; copy or export the bundle again")
