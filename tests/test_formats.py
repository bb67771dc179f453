"""Files that earlier releases wrote. They are never regenerated: a change that fails here needs a migration."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from helpers import FIXTURES
from wordepth.model import checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth_runtime import DepthEstimator, bundle
from wordepth_runtime.bundle_writer import copy_bundle

VERSIONS = range(1, max(checkpoint.FORMAT_VERSION, bundle.FORMAT_VERSION) + 1)


@pytest.fixture(params=VERSIONS)
def folder(request):
    return FIXTURES / f"version_{request.param}"


@pytest.mark.parametrize("network", ["vit", "swin"])
def test_a_checkpoint_gives_the_depth_that_it_gave(folder, network):
    expected, model = np.load(folder / "expected.npz"), checkpoint.load_checkpoint(folder / f"{network}.safetensors")
    depth = TorchPredictor(model, {"": torch.tensor(expected["feature"])})(expected["frame"], "", None)
    np.testing.assert_allclose(depth, expected[network], rtol=1e-4)


@pytest.mark.parametrize("name", ["bundle", "vit_bundle"])
def test_a_bundle_gives_the_depth_that_it_gave_also_once_it_is_rewritten(folder, name, tmp_path):
    stored, source = np.load(folder / "expected.npz"), bundle.Bundle(folder / name)
    expected = stored["swin"] if name == "bundle" else np.load(folder / "vit_bundle_depth.npy")
    halved = copy_bundle(source, tmp_path, replace(source.manifest, scale=0.5))
    assert f"version_{halved.manifest.format_version}" == folder.name
    for each in (source, halved):
        with DepthEstimator(each.folder, "cpu") as estimator:
            depth = estimator.predict(stored["frame"], str(stored["caption"]))
        limit = 1e-4 if each.manifest.precision == "fp32" else 2e-3
        np.testing.assert_allclose(depth, each.manifest.scale * expected, rtol=limit)
