import json
import os
import shutil
import subprocess

import pytest
from cpp_driver import BUILD, CppEstimator
from filelock import FileLock
from msgspec.structs import replace
from runtime_cases import replaced

from helpers import ROBOT_BUNDLE, TINY_VIT_BUNDLE
from wordepth_runtime import DepthEstimator
from wordepth_runtime.bundle import read_manifest
from wordepth_runtime.bundle_writer import seal


@pytest.fixture(scope="session")
def cpp_build():
    """Brought up to date, so that no test runs yesterday's code."""
    if not (BUILD / "cpp-tests/CMakeCache.txt").exists():
        stop = pytest.fail if os.environ.get("WORDEPTH_REQUIRE_CPP") else pytest.skip
        stop("needs the C++ build; run `make cpp-tests`")
    with FileLock(BUILD / "cpp.lock"):
        for arguments in (
            ["--build", "cpp-tests"],
            ["--build", "cpp"],
            ["--install", "cpp", "--prefix", BUILD / "prefix"],
        ):
            subprocess.run(["cmake", *arguments], cwd=BUILD, check=True)


@pytest.fixture(scope="session")
def cpp(cpp_build, bundle):
    with CppEstimator(bundle, "cpu") as estimator:
        yield estimator


@pytest.fixture(params=["python", "cpp"])
def language(request):
    if request.param == "cpp":
        request.getfixturevalue("cpp_build")
    return request.param


@pytest.fixture
def open_estimator(language):
    return CppEstimator if language == "cpp" else DepthEstimator


@pytest.fixture
def either(request, language):
    return request.getfixturevalue("cpp" if language == "cpp" else "estimator")


@pytest.fixture
def tiny_copy(tmp_path):
    return shutil.copytree(TINY_VIT_BUNDLE, tmp_path / "tiny")


@pytest.fixture
def robot_copy(tmp_path):
    """Without its INT8 graphs, which each version of ONNX Runtime rounds in its own way."""
    folder = shutil.copytree(ROBOT_BUNDLE, tmp_path / "robot")
    seal(folder, replace(read_manifest(folder), cpu=None))
    return folder


@pytest.fixture
def overflowing_bundle(bundle_copy):
    """Its caption "An overflow." has a latent that is finite, and too large for the network."""

    def with_overflow(content):
        stored = json.loads(content)
        huge = [3e38] * len(next(iter(stored.values()))["mu"])
        return json.dumps(stored | {"an overflow.": {"mu": huge, "sigma": huge}}).encode()

    replaced("latents.json", with_overflow, reseal=True)(bundle_copy)
    return bundle_copy
