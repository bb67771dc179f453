"""The installed package, as another project uses it."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from cpp_driver import BUILD, ROOT
from PIL import Image

from helpers import KITCHEN, KNEE_HIGH
from wordepth_runtime import DepthEstimator, Intrinsics


@pytest.fixture(scope="module")
def prefix(cpp_build, tmp_path_factory):
    """Moved away from the checkout, as it is when it goes to a robot."""
    return shutil.copytree(BUILD / "prefix", tmp_path_factory.mktemp("robot") / "word depth", symlinks=True)


def build(source, folder, *prefixes):
    flags = (
        f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}",
        "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wconversion -Werror",
    )
    subprocess.run(["cmake", "-S", source, "-B", folder, *flags], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder


def program_of(manual, folder, prefix):
    for language, name in [("cmake", "CMakeLists.txt"), ("cpp", "main.cpp")]:
        (folder / name).write_text("\n".join(re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)))
    return build(folder, folder / "build", prefix) / "robot"


def test_the_manuals_code_builds_and_runs(prefix, bundle, estimator, photo, tmp_path):
    program = program_of((ROOT / "docs/cpp.md").read_text(), tmp_path, prefix)
    assert str(BUILD) not in subprocess.check_output(["ldd", program], text=True)

    (tmp_path / "bundle").symlink_to(bundle)
    frame, camera = photo[:480, :640], Intrinsics(525, 525, 320, 240)
    metres = float(subprocess.check_output(program, cwd=tmp_path, input=frame.tobytes()).split()[0])
    assert metres == pytest.approx(estimator.predict(frame, KITCHEN, intrinsics=camera)[240, 320], rel=1e-4)


@pytest.mark.parametrize("argument", ["", '("indoor")'])
def test_the_ready_bundle_moves_with_the_library(argument, prefix, photo, tmp_path):
    manual = (ROOT / "docs/cpp.md").read_text().replace('("bundle")', argument).replace(KITCHEN, KNEE_HIGH)
    program, frame = program_of(manual, tmp_path, prefix), photo[:480, :640]
    (tmp_path / "indoor").mkdir()
    metres = float(subprocess.check_output(program, cwd=tmp_path, input=frame.tobytes()).split()[0])
    with DepthEstimator() as ready:
        expected = ready.predict(frame, KNEE_HIGH, intrinsics=Intrinsics(525, 525, 320, 240))
    # Each version of ONNX Runtime rounds INT8 in its own way.
    assert metres == pytest.approx(expected[240, 320], rel=0.05)


def test_the_package_has_one_header_that_needs_only_the_standard_library(prefix):
    [header] = (path for path in (prefix / "include").rglob("*") if path.is_file())
    assert all(re.fullmatch(r"<\w+>", name) for name in re.findall(r"#include (.*)", header.read_text()))


def test_the_opencv_example_writes_millimetres(prefix, bundle, photo, photo_depth, tmp_path):
    program = build(ROOT / "runtime/cpp/examples", tmp_path, prefix, BUILD / "opencv") / "depth_from_mat"
    Image.fromarray(photo).save(tmp_path / "photo.png")
    subprocess.run([program, bundle, tmp_path / "photo.png", KITCHEN, tmp_path / "depth.png"], check=True)
    np.testing.assert_allclose(
        np.asarray(Image.open(tmp_path / "depth.png")), 1000 * np.nan_to_num(photo_depth), atol=0.6
    )
