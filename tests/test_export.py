import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import wordepth_export.export
from helpers import KITCHEN, PHOTO_CAMERA, difference, error_of, listing, run_export, tiny_model
from tensorrt_10_3 import assert_tensorrt_10_3_accepts
from wordepth.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth_export.export import export_bundle
from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.bundle_writer import staged_bundle

GRAPHS = ("text_vae", "sampler", "decoder")


@pytest.mark.parametrize(("which", "detail", "limit"), [("bundle", "medium", 1e-4), ("fp16_bundle", "low", 5e-3)])
def test_the_bundle_matches_the_checkpoint_on_a_frame_that_export_never_saw(request, photo, which, detail, limit):
    frame = np.ascontiguousarray(photo[20:500, :640][:, ::-1] if which == "bundle" else photo[100:460, 60:700] // 5)
    model, caption = load_checkpoint(SHIPPED), "A workshop with a red motorbike."
    expected = TorchPredictor(model, TextTower(model.config.text).features([caption]), detail)(
        frame, caption, PHOTO_CAMERA
    )
    with DepthEstimator(request.getfixturevalue(which), "cpu") as estimator:
        assert difference(estimator.predict(frame, caption, intrinsics=PHOTO_CAMERA), expected) < limit


def test_stored_latents_are_the_text_graphs(bundle, fp16_bundle):
    with DepthEstimator(bundle, "cpu") as stored, DepthEstimator(fp16_bundle, "cpu") as computed:
        np.testing.assert_allclose(stored.encode(KITCHEN).mu, computed.encode(KITCHEN).mu, atol=3e-3)
        assert (str(stored.manifest.grid), str(computed.manifest.grid)) == ("280x210", "224x126")
    assert set(json.loads((bundle / "latents.json").read_text())) == {
        "an indoor scene.",
        KITCHEN.lower(),
        "a long corridor.",
        "an office.",
    }


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("which", ["bundle", "fp16_bundle"])
def test_graphs_suit_tensorrt_10_3(request, which, graph):
    path = request.getfixturevalue(which) / f"{graph}.onnx"
    assert_tensorrt_10_3_accepts(path)
    assert str(Path(torch.__file__).parent).encode() not in path.read_bytes()


@pytest.mark.parametrize("graph", GRAPHS)
def test_fp16_graphs_compute_in_fp16_but_for_norms_and_metres(fp16_bundle, graph):
    model = onnx.shape_inference.infer_shapes(onnx.load(fp16_bundle / f"{graph}.onnx"), strict_mode=True).graph
    types = {tensor.name: tensor.type.tensor_type.elem_type for tensor in (*model.value_info, *model.output)}
    in_fp32 = [node.op_type for node in model.node if types[node.output[0]] == onnx.TensorProto.FLOAT]
    in_fp16 = {node.op_type for node in model.node if types[node.output[0]] == onnx.TensorProto.FLOAT16}
    heavy = {"Conv", "Gemm", "MatMul", "Softmax"}
    assert in_fp16 & heavy
    assert [op for op in in_fp32 if op in heavy] == (["MatMul"] if graph == "sampler" else [])  # The colour matrix.
    assert not in_fp16 & {"LayerNormalization", "ReduceL2", "Exp", "Log"}


def test_an_overflow_that_the_cpu_hides_stops_the_export(bundle_copy, tmp_path, capsys):
    model = tiny_model()
    with torch.no_grad():  # The next layer undoes the gain, so the depth is as before and every weight fits FP16.
        first, second = model.decoder.refine_coarse[0].first, model.decoder.refine_coarse[0].second
        first.weight *= 2**17
        first.bias *= 2**17
        second.weight /= 2**17
    save_checkpoint(model, tmp_path / "overflowing.safetensors")
    before = listing(tmp_path)
    message = error_of(run_export(tmp_path / "overflowing.safetensors", "--fp16", "--out", bundle_copy), capsys)
    assert "in the decoder graph" in message
    assert "overflows FP16" in message
    assert listing(tmp_path) == before


def test_a_bundle_that_departs_from_the_checkpoint_never_lands(tmp_path, monkeypatch):
    rewritten = wordepth_export.export.rewritten

    def faulty(model, grid):
        model = rewritten(model, grid)
        model.decoder.log_depth_prior += 0.0003
        return model

    monkeypatch.setattr(wordepth_export.export, "rewritten", faulty)
    with pytest.raises(WordepthError, match=r"depth is 0\.030% from the checkpoint's"):
        export_bundle(tiny_model(), tmp_path / "bundle")
    assert listing(tmp_path) == {}


@pytest.mark.skipif(bool(gpu_name()), reason="describes a machine with no GPU")
def test_export_replaces_a_bundle_and_compiles_engines_when_asked(bundle_copy, tmp_path, capsys, engine_cache):
    pytest.importorskip("tensorrt_rtx")
    save_checkpoint(tiny_model(), tmp_path / "tiny.safetensors")
    assert run_export(tmp_path / "tiny.safetensors", "--out", bundle_copy) == 0
    assert f"`wordepth build {bundle_copy}` does so on the device" in capsys.readouterr().out
    assert not list(engine_cache.iterdir())
    assert run_export(tmp_path / "tiny.safetensors", "--out", bundle_copy, "--fp16", "--engines") == 0
    assert len(list(engine_cache.glob("*.engine"))) == 3
    with DepthEstimator(bundle_copy) as estimator:
        assert (estimator.manifest.checkpoint_name, estimator.manifest.precision) == ("tiny", "fp16")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle", "tiny.safetensors"]


def test_export_never_replaces_what_it_did_not_write(bundle_copy, tmp_path, capsys):
    (bundle_copy / "notes.txt").write_text("mine")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "manifest.json").write_text("{}")
    before = listing(tmp_path)
    for out in (bundle_copy, tmp_path / "site", bundle_copy / "notes.txt"):
        assert "another --out" in error_of(run_export("--out", out), capsys)
    assert listing(tmp_path) == before


@pytest.mark.parametrize("moment", ["writing", "between the renames"])
def test_a_killed_export_loses_nothing(bundle_copy, moment):
    script = """
import os, sys, pathlib
from wordepth_runtime.bundle_writer import staged_bundle
rename = pathlib.Path.rename
pathlib.Path.rename = lambda path, target: (rename(path, target), os._exit(9))
with staged_bundle(pathlib.Path(sys.argv[1])) as folder:
    (folder / "sampler.onnx").write_text("half")
    if sys.argv[2] == "writing":
        os._exit(9)
"""
    before = listing(bundle_copy)
    assert subprocess.run([sys.executable, "-c", script, bundle_copy, moment]).returncode == 9
    with pytest.raises(ZeroDivisionError), staged_bundle(bundle_copy):
        raise ZeroDivisionError
    assert listing(bundle_copy) == before
    assert list(bundle_copy.parent.iterdir()) == [bundle_copy]


def test_bad_arguments_get_one_message(tmp_path, capsys):
    (tmp_path / "notes.safetensors").write_text("not a checkpoint")
    for arguments, cause in [
        ([tmp_path / "missing.safetensors"], "No such file"),
        ([tmp_path / "notes.safetensors"], "not a checkpoint"),
        (["--captions", tmp_path / "missing.txt"], "missing.txt"),
        (["--caption", ""], "empty"),
        (["--no-skips"], "records its own"),
    ]:
        assert cause in error_of(run_export(*arguments, "--out", tmp_path / "bundle"), capsys)
    assert not (tmp_path / "bundle").exists()
