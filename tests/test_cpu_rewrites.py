"""The graphs for CPUs, left in FP32 so that INT8's rounding cannot hide a mistake."""

from unittest.mock import patch

import numpy as np
import onnx
import pytest

from helpers import difference, tiny_model
from tiny_parts import SETTINGS, tiny_clip, tiny_vit
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth_export.export import export_bundle
from wordepth_runtime import DepthEstimator, Mount

POINTS = [[0.1, 0.2, 2], [-0.3, 0, 1.5]]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A tiny robot's bundle, and the same model in torch."""
    folder = tmp_path_factory.mktemp("rewritten") / "bundle"
    with tiny_clip(), tiny_vit(), patch("wordepth_export.export.to_int8", lambda model: model):
        model = tiny_model(*SETTINGS, "model.robot=true")
        export_bundle(model, folder, precision="int8", text_graph=False)
        features = TextTower(model.config.text).features([model.config.generic_caption])
    return folder, TorchPredictor(model, features, aspect=4 / 3)


@pytest.mark.parametrize("shape", [(480, 640), (1081, 1923), (700, 301), (42, 56), (23, 31)])
@pytest.mark.parametrize(
    ("darkening", "priors"),
    [(1, {}), (20, {}), (1, {"points": POINTS}), (1, {"points": POINTS, "mount": Mount.from_angles(0.5, 10, 90)})],
)
def test_they_give_the_checkpoints_result_whichever_branch_runs(pair, shape, darkening, priors):
    frame = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8) // darkening
    with DepthEstimator(pair[0], threads=1) as estimator:
        ours, theirs = (each.measure(frame, ignore_doubt=True, **priors) for each in (estimator, pair[1]))
    assert max(difference(ours.depth, theirs.depth), difference(ours.error, theirs.error)) < 5e-5


def test_a_plain_frame_skips_the_smoothing_the_turn_and_the_fit(pair):
    sampler, decoder = (onnx.load(pair[0] / f"{graph}.onnx").graph for graph in ("sampler", "decoder"))
    assert not {"AveragePool", "GridSample"} & {node.op_type for node in sampler.node}
    assert not {"Softmax", "GridSample"} & {node.op_type for node in decoder.node}
    assert {node.op_type for node in sampler.node if "frame" in node.input} == {"Reshape", "Shape"}


def test_depth_and_the_robots_maps_share_a_convolution(pair):
    decoder = onnx.load(pair[0] / "decoder.onnx").graph
    *_, last = (node for node in decoder.node if node.op_type == "Conv")
    weights = {tensor.name: tensor for tensor in decoder.initializer}
    assert weights[last.input[1]].dims[0] == 4 + 12
