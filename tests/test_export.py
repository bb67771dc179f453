import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import wordepth_export.export
from cuda_provider import assert_the_cuda_provider_gets_right
from helpers import KITCHEN, ROBOT_BUNDLE, TINY_BUNDLE, difference, error_of, listing, run_export, tiny_model
from tensorrt_10_3 import assert_tensorrt_10_3_accepts
from tiny_parts import SETTINGS, tiny_clip, tiny_vit
from wordepth.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth_export.export import export_bundle
from wordepth_runtime import DepthEstimator, Intrinsics, Mount, WordepthError
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.bundle import GRAPHS, read_manifest
from wordepth_runtime.bundle_writer import staged_bundle


@pytest.mark.parametrize(("which", "detail", "limit"), [("bundle", "medium", 1e-4), ("fp16_bundle", "low", 5e-3)])
def test_the_bundle_matches_the_checkpoint_on_a_frame_that_export_never_saw(request, photo, which, detail, limit):
    frame = np.ascontiguousarray(photo[20:500, :640][:, ::-1] if which == "bundle" else photo[100:460, 60:700] // 5)
    camera = Intrinsics(700, 700, 300, len(frame) / 2)
    model, caption = load_checkpoint(SHIPPED), "A workshop with a red motorbike."
    expected = TorchPredictor(model, TextTower(model.config.text).features([caption]), detail)(frame, caption, camera)
    with DepthEstimator(request.getfixturevalue(which), "cpu") as estimator:
        assert difference(estimator.predict(frame, caption, intrinsics=camera, ignore_doubt=True), expected) < limit


def test_stored_latents_are_the_text_graphs(bundle, fp16_bundle):
    with DepthEstimator(bundle, "cpu") as stored, DepthEstimator(fp16_bundle, "cpu") as computed:
        np.testing.assert_allclose(stored.encode(KITCHEN).mu, computed.encode(KITCHEN).mu, atol=3e-3)
        assert computed.manifest.grid.width / computed.manifest.grid.height == pytest.approx(16 / 9, rel=0.05)
    assert set(json.loads((bundle / "latents.json").read_text())) == {
        "an indoor scene.",
        KITCHEN.lower(),
        "a long corridor.",
        "an office.",
    }


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("which", ["bundle", "fp16_bundle"])
def test_graphs_suit_tensorrt_10_3_and_the_cuda_provider(request, which, graph):
    path = request.getfixturevalue(which) / f"{graph}.onnx"
    assert_tensorrt_10_3_accepts(path)
    assert_the_cuda_provider_gets_right(path)
    assert str(Path(torch.__file__).parent).encode() not in path.read_bytes()


@pytest.mark.parametrize("graph", GRAPHS)
def test_fp16_graphs_compute_in_fp16_but_for_norms_and_geometry(fp16_bundle, graph):
    model = onnx.shape_inference.infer_shapes(onnx.load(fp16_bundle / f"{graph}.onnx"), strict_mode=True).graph
    types = {tensor.name: tensor.type.tensor_type.elem_type for tensor in (*model.value_info, *model.output)}
    steps = [(node.op_type, types[node.output[0]] == onnx.TensorProto.FLOAT16) for node in model.node]
    heavy = [index for index, (op, _) in enumerate(steps) if op in ("Conv", "Gemm", "MatMul", "Softmax")]
    halves = [index for index in heavy if steps[index][1]]
    assert halves == [index for index in heavy if halves[0] <= index <= halves[-1]]
    assert not {op for op, half in steps if half} & {"LayerNormalization", "ReduceL2", "Exp", "Log"}
    if graph == "decoder":
        assert steps[halves[-1]][0] == "Conv"
        assert not any(half for _, half in steps[halves[-1] + 1 :])
    else:  # All but the colour matrix and the turn upright.
        assert len(heavy) - len(halves) <= 2


def test_a_compiler_is_told_the_grids_size(bundle):
    graph = onnx.shape_inference.infer_shapes(onnx.load(bundle / "sampler.onnx")).graph
    shapes = {tensor.name: tensor.type.tensor_type.shape.dim for tensor in graph.value_info}
    pixels = shapes[next(node for node in graph.node if node.op_type == "Conv").input[0]]
    grid = read_manifest(bundle).grid
    assert [side.dim_value for side in pixels[1:]] == [3, grid.height, grid.width]


@pytest.fixture
def tiny_parts():
    with tiny_clip(), tiny_vit():
        yield


def test_with_no_text_graph_it_takes_the_stored_captions_alone(tiny_parts, photo, tmp_path):
    save_checkpoint(model := tiny_model(*SETTINGS), tmp_path / "tiny.safetensors")
    out = shutil.copytree(ROBOT_BUNDLE, tmp_path / "bundle")
    assert run_export(tmp_path / "tiny.safetensors", "--no-text-graph", "--caption", "A hall.", "--out", out) == 0
    assert not {"text_vae.onnx", "vocabulary.txt"} & {file.name for file in out.iterdir()}
    expected = TorchPredictor(model, TextTower(model.config.text).features(["A hall."]))(photo, "A hall.", None)
    with DepthEstimator(out, "cpu") as estimator:
        assert difference(estimator.predict(photo, "A hall."), expected) < 0.02
        with pytest.raises(WordepthError, match=r"'a hall\.' 'an indoor scene\.'\n`wordepth-export CHECKPOINT"):
            estimator.predict(photo, KITCHEN)


def test_a_precision_that_fails_is_refused_or_by_default_replaced(tiny_parts, tmp_path, capsys):
    model = tiny_model(*SETTINGS, "model.network.widths=[64,8,8]")
    with torch.no_grad():
        # One huge channel, which the next layer ignores, overflows FP16 and takes INT8's range from all the others.
        first, second = model.decoder.refine_coarse[0].first, model.decoder.refine_coarse[0].second
        first.bias[0], second.weight[:, 0] = 6e4, 0
        second.weight *= 30
    save_checkpoint(model, tmp_path / "spiky.safetensors")
    out = shutil.copytree(ROBOT_BUNDLE, tmp_path / "bundle")
    before = listing(tmp_path)
    message = error_of(run_export(tmp_path / "spiky.safetensors", "--fp16", "--out", out), capsys)
    assert all(part in message for part in ("in the decoder graph", "overflows FP16", "export without --fp16"))
    assert listing(tmp_path) == before

    assert run_export(tmp_path / "spiky.safetensors", "--out", out) == 0
    assert re.search("FP32 for GPUs.*overflows FP16.*\n *FP32 for CPUs.*in INT8", capsys.readouterr().out)
    with DepthEstimator(out, "cpu") as estimator:
        assert (estimator.manifest.precision, estimator.precision) == ("fp32", "fp32")


def test_a_bundle_that_departs_from_the_checkpoint_never_lands(tiny_parts, tmp_path, monkeypatch):
    rewritten = wordepth_export.export.rewritten

    def faulty(model, grid):
        model = rewritten(model, grid)
        model.decoder.log_depth_prior += 0.0003
        return model

    monkeypatch.setattr(wordepth_export.export, "rewritten", faulty)
    with pytest.raises(WordepthError, match=r"depth is 0\.030% from the checkpoint's"):
        export_bundle(tiny_model(*SETTINGS), tmp_path / "bundle", precision="fp32")
    assert listing(tmp_path) == {}


@pytest.mark.skipif(bool(gpu_name()), reason="describes a machine with no GPU")
def test_the_default_bundle_serves_gpus_and_cpus(tiny_parts, tmp_path, photo, engine_cache):
    pytest.importorskip("tensorrt_rtx")
    model, out = tiny_model(*SETTINGS, "model.robot=true"), shutil.copytree(TINY_BUNDLE, tmp_path / "bundle")
    save_checkpoint(model, tmp_path / "tiny.safetensors")
    assert run_export(tmp_path / "tiny.safetensors", "--out", out, "--engines") == 0
    assert len(list(engine_cache.glob("*.engine"))) == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle", "tiny.safetensors"]
    for graph in ("sampler", "decoder"):
        assert_tensorrt_10_3_accepts(out / f"{graph}.onnx")
        assert_the_cuda_provider_gets_right(out / f"{graph}.onnx")
        assert "If" in {node.op_type for node in onnx.load(out / f"{graph}.cpu.onnx").graph.node}
    in_torch = TorchPredictor(
        model, TextTower(model.config.text).features([model.config.generic_caption]), aspect=4 / 3
    )
    with DepthEstimator(out) as estimator:
        assert (estimator.manifest.precision, estimator.precision) == ("fp16", "int8")
        for roll in (0, 90, 180):
            priors = {"mount": Mount.from_angles(0.5, 10, roll), "points": [[0.1, 0.2, 2], [-0.3, 0, 1.5]]}
            ours, theirs = (each.measure(photo, **priors) for each in (estimator, in_torch))
            assert max(difference(ours.depth, theirs.depth), difference(ours.error, theirs.error)) < 1e-3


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
