"""Checkpoints: one safetensors file with the learned tensors, the model's config and a format version."""

import hashlib
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from wordepth.config import ModelConfig
from wordepth.model import WorDepth
from wordepth.model.authors_checkpoint import read_authors_checkpoint
from wordepth.model.stored_config import read_config, stored_config
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.files import atomic_path

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parents[1] / "weights" / "indoor.safetensors"


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with atomic_path(path) as scratch, explained(f"cannot write {path}", SafetensorError):
        save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, scratch, metadata)
        scratch.chmod(scratch.parent.stat().st_mode & 0o664)  # safetensors leaves it readable by its owner alone.


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    with explained(f"cannot read {path}", OSError, SafetensorError), safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def save_checkpoint(model: WorDepth, path: Path, dtype: torch.dtype = torch.float32) -> None:
    metadata = {"wordepth_format": str(FORMAT_VERSION), "config": stored_config(model.config).decode()}
    write_tensors(path, {name: tensor.to(dtype) for name, tensor in model.learned().items()}, metadata)


def named_checkpoint(name: Path) -> Path:
    """On a command line, `indoor` stands for the shipped weights."""
    return SHIPPED if name == Path("indoor") else name


def load_checkpoint(path: Path, skips: bool | None = None) -> WorDepth:
    """Ours, or one from the WorDepth authors' code, for which `skips` says how it was trained."""
    with explained(f"cannot read the checkpoint {path}", OSError), path.open("rb") as file:
        start = file.read(9)
    if start.endswith(b"{"):  # safetensors: a length, then JSON.
        config, tensors = _read_ours(path)
        if skips not in (None, getattr(config.network, "skips", True)):
            raise WordepthError(f"{path} records its own use of skips; leave out --skips and --no-skips")
    elif start.startswith((b"PK", b"\x80")):  # torch.save: a zip archive, or a bare pickle.
        config, tensors = read_authors_checkpoint(path, skips)
    else:
        raise WordepthError(f"{path} is not a checkpoint: it is neither a safetensors file nor a torch file")
    model = WorDepth(config)
    load_learned(model, tensors, path)
    return model.eval()


def _read_ours(path: Path) -> tuple[ModelConfig, dict[str, Tensor]]:
    tensors, metadata = read_tensors(path)
    version = metadata.get("wordepth_format")
    if version is None:
        raise WordepthError(f"{path} is a safetensors file, but not a WorDepth checkpoint")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise WordepthError(
            f"{path} has checkpoint format {version}, and this release reads up to format {FORMAT_VERSION}; "
            "upgrade wordepth"
        )
    with explained(f"{path} has a damaged config", msgspec.DecodeError):
        return read_config(metadata.get("config", ""), int(version)), tensors


def load_learned(model: WorDepth, tensors: dict[str, Tensor], source: Path) -> None:
    """Set every learned tensor. A missing one would stay random, and give plausible, wrong depth."""
    learned = model.learned()
    if odd := sorted(learned.keys() ^ tensors.keys()):
        raise WordepthError(
            f"{source} does not match its config: {odd[0]} is {'missing' if odd[0] in learned else 'extra'}"
        )
    for name, tensor in tensors.items():
        if tensor.shape != learned[name].shape:
            raise WordepthError(f"{source}: {name} has shape {list(tensor.shape)}, not {list(learned[name].shape)}")
        if not tensor.isfinite().all():
            raise WordepthError(f"{source}: {name} holds values that are not finite")
    model.load_state_dict(tensors, strict=False)


def identity(model: WorDepth) -> str:
    """A hash of what a checkpoint stores: the same for the same model, whichever file or release it came from."""
    digest = hashlib.sha256(stored_config(model.config))
    for _, tensor in sorted(model.learned().items()):
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
