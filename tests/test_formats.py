"""Files that earlier releases wrote. They are never regenerated: a change that fails here needs a migration."""

import numpy as np
import pytest
import torch

from helpers import FIXTURES
from wordepth.model import checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth_runtime import DepthEstimator, bundle

VERSIONS = range(1, max(checkpoint.FORMAT_VERSION, bundle.FORMAT_VERSION) + 1)


@pytest.fixture(params=VERSIONS)
def folder(request):
    return FIXTURES / f"version_{request.param}"


@pytest.mark.parametrize("network", ["vit", "swin"])
def test_a_checkpoint_gives_the_depth_that_it_gave(folder, network):
    expected, model = np.load(folder / "expected.npz"), checkpoint.load_checkpoint(folder / f"{network}.safetensors")
    depth = TorchPredictor(model, {"": torch.tensor(expected["feature"])})(expected["frame"], "", None)
    np.testing.assert_allclose(depth, expected[network], rtol=1e-4)


def test_a_bundle_gives_the_depth_that_it_gave(folder):
    expected = np.load(folder / "expected.npz")
    with DepthEstimator(folder / "bundle", "cpu") as estimator:
        depth = estimator.predict(expected["frame"], str(expected["caption"]))
    np.testing.assert_allclose(depth, expected["swin"], rtol=1e-4)
