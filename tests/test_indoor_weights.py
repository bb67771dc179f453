"""What the shipped weights do, through the ready bundle. The floors lie a little under the model card's figures."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from helpers import KNEE_HIGH, difference
from wordepth.data.layouts import DataSource, find_samples
from wordepth.scoring.evaluate import evaluate
from wordepth_runtime import DepthEstimator, Intrinsics, Mount


@pytest.fixture(scope="module")
def indoor():
    with DepthEstimator() as estimator:
        yield estimator


@pytest.fixture(scope="module")
def frames_of(shared):
    return lambda name: find_samples(DataSource(str(shared / "data" / name)), "test", read_captions=False)


@pytest.fixture(scope="module")
def low_view(frames_of):
    sample = frames_of("views/low")[0]
    return np.asarray(sample.load()[0]), sample.intrinsics, sample.mount


@pytest.mark.parametrize(
    ("name", "use_mount", "floor"),
    [
        ("views/low", True, 0.87),
        ("views/wide", True, 0.64),
        ("views/ibims", False, 0.68),
        ("hololens", False, 0.83),
    ],
)
def test_other_cameras_get_true_metres_within_the_bound(indoor, frames_of, name, use_mount, floor):
    scores = evaluate(indoor.measure, frames_of(name), use_mount=use_mount)
    assert scores["d1"] > floor
    assert scores["coverage"] > 0.85
    assert scores["mean_bound"] < 1
    assert scores["doubted"] < 0.1


def test_a_mount_that_is_two_degrees_off_still_helps(indoor, frames_of):
    def tilted(mount):
        x, y, z = mount.up
        cos, sin = np.cos(np.radians(2)), np.sin(np.radians(2))
        return Mount(mount.height, (x, cos * y - sin * z, sin * y + cos * z))

    views = frames_of("views/low")[::3]
    wrong = evaluate(indoor.measure, [replace(view, mount=tilted(view.mount)) for view in views])
    assert wrong["abs_rel"] < evaluate(indoor.measure, views, use_mount=False)["abs_rel"]


def test_a_caption_that_gives_the_height_helps_a_low_camera(indoor, frames_of):
    views = frames_of("views/low")[::2]
    generic, told = (
        evaluate(indoor.measure, [replace(view, caption=caption) for view in views], use_mount=False)["abs_rel"]
        for caption in (None, KNEE_HIGH)
    )
    assert told < 0.7 * generic


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_turned_frame_needs_its_mount(indoor, low_view, quarters):
    frame, lens, mount = low_view
    upright = indoor.predict(frame, intrinsics=lens, mount=mount)
    for _ in range(quarters):
        lens = Intrinsics(lens.fy, lens.fx, lens.cy, frame.shape[1] - 1 - lens.cx)
        frame, mount = np.rot90(frame), Mount(mount.height, (mount.up[1], -mount.up[0], mount.up[2]))
    assert indoor.measure(frame, intrinsics=lens).doubt == "the frame is turned"
    assert difference(np.rot90(indoor.predict(frame, intrinsics=lens, mount=mount), -quarters), upright) < 0.1


def test_a_street_has_no_reading(indoor, frames_of):
    for sample in frames_of("kitti"):
        result = indoor.measure(np.asarray(sample.load()[0]), intrinsics=sample.intrinsics)
        assert result.doubt == "the scene is outdoors"
        assert np.isnan(result.depth).all()


def test_black_borders_and_mist_have_no_reading_but_a_dark_room_has(indoor, low_view):
    frame, lens, _ = low_view
    bar, boxed = len(frame) // 8, frame.copy()
    boxed[:bar] = boxed[-bar:] = 0
    unread = np.isnan(indoor.predict(boxed, intrinsics=lens))
    assert unread[:bar].mean() > 0.9
    assert unread[bar:-bar].mean() < 0.05

    misted = np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(60))) // 2 + 100
    assert np.isnan(indoor.predict(misted, intrinsics=lens)).mean() > 0.9
    assert np.isnan(indoor.predict(frame // 8, intrinsics=lens)).mean() < 0.02
