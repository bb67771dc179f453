import hashlib
import subprocess

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from helpers import FIXTURES
from wordepth.config import VitConfig
from wordepth.model.checkpoint import SHIPPED, identity, load_checkpoint, save_checkpoint
from wordepth.model.stored_config import read_config
from wordepth_runtime import WordepthError

BIAS = "decoder.enter.bias"


def test_the_shipped_weights_are_small_and_survive_a_round_trip(tmp_path):
    assert SHIPPED.stat().st_size <= 16_000_000
    model = load_checkpoint(SHIPPED)
    save_checkpoint(model, tmp_path / "copy.safetensors")
    copy = load_checkpoint(tmp_path / "copy.safetensors")
    torch.testing.assert_close(copy.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert identity(copy) == identity(model)
    copy.learned()[BIAS].data[0] += 1
    assert identity(copy) != identity(model)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda tensors, notes: notes.update(wordepth_format="9"), "format 9.* format 2"),
        (lambda tensors, notes: notes.pop("wordepth_format"), "not a WorDepth checkpoint"),
        (lambda tensors, notes: notes.update(config='{"latent_size": -1}'), "damaged config"),
        (
            lambda tensors, notes: notes.update(config='{"network":{"type":"vit","timm_name":"hf-hub:a/b"}}'),
            "timm has no",
        ),
        (lambda tensors, notes: tensors.pop(BIAS), f"{BIAS} is missing"),
        (lambda tensors, notes: tensors.update({BIAS: torch.zeros(3)}), "has shape"),
        (lambda tensors, notes: tensors[BIAS].fill_(torch.nan), "not finite"),
    ],
)
def test_a_damaged_checkpoint_is_named(tmp_path, harm, cause):
    with safe_open(SHIPPED, "pt") as file:
        tensors, notes = {name: tensor.clone() for name, tensor in load_file(SHIPPED).items()}, file.metadata()
    harm(tensors, notes)
    save_file(tensors, tmp_path / "harmed.safetensors", notes)
    with pytest.raises(WordepthError, match=cause):
        load_checkpoint(tmp_path / "harmed.safetensors")


def test_a_truncated_checkpoint_is_named(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(SHIPPED.read_bytes()[:-100])
    with pytest.raises(WordepthError, match=r"cannot read .*cut\.safetensors"):
        load_checkpoint(tmp_path / "cut.safetensors")


def test_the_released_indoor_checkpoint_keeps_its_id(tmp_path):
    shown = subprocess.run(
        ["git", "show", "28d947e:wordepth/weights/indoor.safetensors"], cwd=FIXTURES, capture_output=True, check=False
    )
    if shown.returncode:
        pytest.skip("needs the repository's history")
    (tmp_path / "released.safetensors").write_bytes(shown.stdout)
    model = load_checkpoint(tmp_path / "released.safetensors")
    assert identity(model) == "c20bc4ddb6f7cc10faabde9efd41ff3b27041fbc948ff8861e91d941b248b8a4"


@pytest.mark.parametrize("version", [1, 2])
def test_an_id_is_the_hash_of_what_is_stored(tmp_path, version):
    model = load_checkpoint(FIXTURES / "version_1" / "vit.safetensors") if version == 1 else load_checkpoint(SHIPPED)
    save_checkpoint(model, tmp_path / "saved.safetensors")
    with safe_open(tmp_path / "saved.safetensors", "np") as file:
        config = file.metadata()["config"]
        stored = config.encode() + b"".join(file.get_tensor(name).tobytes() for name in sorted(file.keys()))
    assert identity(model) == hashlib.sha256(stored).hexdigest()
    assert ("robot" in config) == model.config.robot


def test_a_format_1_vit_has_that_formats_defaults():
    network = read_config("{}", 1).network
    assert (network.pixel_skip, network.patches) == (False, {"low": 192, "medium": 300, "high": 588})
    assert read_config("{}", 2).network == VitConfig() != network
