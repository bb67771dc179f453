import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from filelock import FileLock
from hypothesis import settings

from helpers import KITCHEN, export, write_rgbd_folder
from wordepth_runtime import DepthEstimator
from wordepth_runtime.backends.gpu import gpu_name

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each of xdist's workers keeps to its own cores, since torch's and ONNX Runtime's threads spin as they wait."""
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        if own := cores[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]]:
            os.sched_setaffinity(0, own)
            torch.set_num_threads(len(own))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_name():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def engine_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("engines")
    monkeypatch.setenv("WORDEPTH_CACHE", str(folder))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("WORDEPTH_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("needs the research data; set WORDEPTH_SHARED to its folder")
    return folder


@pytest.fixture(scope="session")
def photo():
    frame = skimage.data.stereo_motorcycle()[0]
    frame.flags.writeable = False
    return frame


@pytest.fixture(scope="session")
def rgbd(tmp_path_factory):
    return write_rgbd_folder(tmp_path_factory.mktemp("rgbd"))


@pytest.fixture(scope="session")
def exported(tmp_path_factory, worker_id):
    """An export takes a minute, so the workers share them."""
    own = tmp_path_factory.getbasetemp()
    folder = Path(os.environ.get("WORDEPTH_TEST_BUNDLES") or (own if worker_id == "master" else own.parent) / "bundles")

    def bundle(name, *options):
        with FileLock(folder / f"{name}.lock"):
            return folder / name if (folder / name).exists() else export(folder / name, *options)

    return bundle


@pytest.fixture(scope="session")
def bundle(exported, tmp_path_factory):
    """The shipped weights in FP32."""
    captions = tmp_path_factory.mktemp("captions") / "captions.txt"
    captions.write_bytes(b"\xef\xbb\xbfA long corridor.\r\n\r\nAn office.\r\n")
    return exported("fp32", "--fp32", "--caption", KITCHEN, "--captions", captions)


@pytest.fixture(scope="session")
def fp16_bundle(exported):
    return exported("fp16", "--fp16", "--detail", "low", "--frame", "1280x720")


@pytest.fixture(scope="session")
def int8_bundle(exported):
    return exported("int8", "--int8", "--detail", "low", "--caption", KITCHEN, "--no-text-graph")


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    """Its graphs are hard links: replace one, never write into it."""
    copy = shutil.copytree(bundle, tmp_path / "bundle", copy_function=os.link)
    (copy / "manifest.json").unlink()
    shutil.copy(bundle / "manifest.json", copy)
    return copy


@pytest.fixture(scope="session")
def estimator(bundle):
    with DepthEstimator(bundle, backend="cpu") as estimator:
        yield estimator


@pytest.fixture(scope="session")
def photo_depth(estimator, photo):
    result = estimator.measure(photo, KITCHEN)
    assert result.doubt is None, "the shipped weights doubt the demo's photograph"
    assert np.nanmax(result.depth) - np.nanmin(result.depth) > 0.5
    return result.depth
