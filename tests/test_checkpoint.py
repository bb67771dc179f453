import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from wordepth.model.checkpoint import SHIPPED, identity, load_checkpoint, save_checkpoint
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
