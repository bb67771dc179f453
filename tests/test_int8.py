import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest

from helpers import KITCHEN, difference, error_of, export, run_export, wordepth
from wordepth.model.checkpoint import SHIPPED, load_checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth_runtime import DepthEstimator, WordepthError


def test_it_is_near_the_checkpoint_on_a_frame_that_export_never_saw(int8_bundle, photo):
    frame, model = np.ascontiguousarray(photo[20:, :640][:, ::-1]), load_checkpoint(SHIPPED)
    expected = TorchPredictor(model, TextTower(model.config.text).features([KITCHEN]), "low")(frame, KITCHEN, None)
    with DepthEstimator(int8_bundle) as estimator:
        assert estimator.backend == "cpu"
        assert 1e-4 < difference(estimator.predict(frame, KITCHEN, ignore_doubt=True), expected) < 0.02
    assert (int8_bundle / "sampler.onnx").stat().st_size < 30e6


def test_a_frames_depth_does_not_depend_on_its_batch(int8_bundle, photo):
    frames = [photo, np.random.default_rng(0).integers(0, 256, photo.shape, np.uint8), photo // 9]
    with DepthEstimator(int8_bundle) as estimator:
        for depth, frame in zip(estimator.predict_batch(frames, ignore_doubt=True), frames, strict=True):
            np.testing.assert_array_equal(depth, estimator.predict(frame, ignore_doubt=True))


@pytest.mark.parametrize("graph", ["sampler", "decoder"])
def test_no_two_neighbouring_products_can_overflow_16_bits(int8_bundle, graph):
    constants = map(onnx.numpy_helper.to_array, onnx.load(int8_bundle / f"{graph}.onnx").graph.initializer)
    weights = [weight.astype(int) for weight in constants if weight.dtype == np.int8 and weight.ndim == 2]
    assert 255 * 120 < max(255 * np.abs(weight[1:] + weight[:-1]).max() for weight in weights) < 2**15


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind, whose CPU has AVX2 and no VNNI")
def test_a_cpu_without_vnni_passes_the_bundles_own_check(int8_bundle):
    script = "import sys, wordepth_runtime; wordepth_runtime.DepthEstimator(sys.argv[1], threads=1)"
    subprocess.run(["valgrind", "--tool=none", "-q", sys.executable, "-c", script, int8_bundle], check=True)


def test_it_runs_on_the_cpu_only(int8_bundle, tmp_path, capsys):
    for backend in ("tensorrt", "cuda"):
        with pytest.raises(WordepthError, match="CPU only"):
            DepthEstimator(int8_bundle, backend)
    assert "CPU only" in error_of(wordepth("build", int8_bundle), capsys)
    assert "CPU only" in error_of(run_export("--int8", "--engines", "--out", tmp_path / "bundle"), capsys)


def test_every_rewrite_finds_what_it_looks_for(int8_bundle):
    sampler, decoder = (onnx.load(int8_bundle / f"{graph}.onnx").graph for graph in ("sampler", "decoder"))
    counts, blocks = Counter(node.op_type for node in sampler.node), max(load_checkpoint(SHIPPED).config.network.taps)
    assert (counts["QAttention"], counts["Softmax"]) == (blocks, 0)
    assert counts["DynamicQuantizeMatMul"] >= 3 * blocks
    assert sum(node.op_type == "LayerNormalization" and len(node.input) == 2 for node in sampler.node) >= 2 * blocks
    assert not any(node.op_type == "Cast" and "frame" in node.input for node in sampler.node)
    assert sum(node.op_type == "MatMulIntegerToFloat" for node in decoder.node) >= 8


@pytest.mark.slow
@pytest.mark.parametrize("detail", ["low", "medium", "high"])
def test_it_costs_little_accuracy(shared, tmp_path, detail):
    scores = []
    for model in ([SHIPPED, "--detail", detail], [export(tmp_path / "bundle", "--int8", "--detail", detail)]):
        assert wordepth("eval", *model, "--data", shared / "data" / "nyu", "--json", tmp_path / "scores.json") == 0
        scores.append(json.loads((tmp_path / "scores.json").read_text())["d1"])
    assert scores[0] - scores[1] < 0.005
