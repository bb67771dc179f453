"""For the same priors, C++ gives the measurement, the scan and the cloud that Python gives."""

from dataclasses import asdict, astuple
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from cpp_driver import CppEstimator
from hypothesis import example, given
from hypothesis import strategies as st
from runtime_cases import FRAME, assert_same_maps, manifest_with, replaced, scattered_points

from helpers import PHOTO_CAMERA, ROBOT_BUNDLE, TINY_VIT_BUNDLE, difference
from wordepth_runtime import DepthEstimator, Intrinsics, Measurement, Mount, WordepthError
from wordepth_runtime.scans import level_axes

MOUNT = Mount.from_angles(0.3, pitch=10, roll=2)


@pytest.fixture(scope="module")
def tiny_cpp(cpp_build):
    with CppEstimator(TINY_VIT_BUNDLE, "cpu") as estimator:
        yield estimator


def assert_same_measurement(ours, expected, rtol=1e-5):
    assert_same_maps(ours.depth, expected.depth, rtol)
    assert_same_maps(1 + ours.error, 1 + expected.error, rtol)
    np.testing.assert_array_equal(np.isnan(ours.error), np.isnan(ours.depth))
    assert astuple(ours.intrinsics) == pytest.approx(astuple(expected.intrinsics))
    assert ours.doubt == expected.doubt
    assert (ours.mount and ours.mount.up) == (expected.mount and pytest.approx(expected.mount.up))


def test_with_no_priors(cpp, estimator, photo):
    assert_same_measurement(cpp.measure(photo), estimator.measure(photo))


@pytest.mark.parametrize("size", ["frame", "working"])
def test_a_mask(cpp, estimator, photo, size):
    mask = np.random.default_rng(0).random(photo.shape[:2]) < 0.3
    ours, expected = (one.measure(photo, intrinsics=PHOTO_CAMERA, mask=mask, size=size) for one in (cpp, estimator))
    assert_same_measurement(ours, expected)
    assert np.isnan(ours.depth).mean() > 0.29


@pytest.mark.parametrize("count", [0, 200, 600, 300_000])
def test_points(cpp, estimator, photo, photo_depth, count):
    priors = {"intrinsics": PHOTO_CAMERA, "points": scattered_points(count)}
    ours = cpp.measure(photo, **priors)
    assert_same_measurement(ours, estimator.measure(photo, **priors), 1e-3)
    assert difference(ours.depth, photo_depth) > 0.01


def test_a_mount_that_is_given_stored_or_left(cpp_build, robot_copy, photo):
    manifest_with(mount=asdict(MOUNT))(robot_copy)
    frame, mounts = photo[::4, ::4], [None, False, Mount.from_angles(0.7, pitch=25, roll=90)]
    priors = {"intrinsics": PHOTO_CAMERA.scaled(1 / 4, 1 / 4), "ignore_doubt": True}
    with CppEstimator(robot_copy, "cpu") as cpp, DepthEstimator(robot_copy, "cpu") as python:
        results = [cpp.measure(frame, mount=mount, **priors) for mount in mounts]
        for ours, mount in zip(results, mounts, strict=True):
            assert_same_measurement(ours, python.measure(frame, mount=mount, **priors), 5e-3)
        batch = cpp.predict_batch([frame] * 3, mount=mounts, **priors)
        for height, up, cause in [
            (30, (0, -1, 0), "height is from"),
            (1, (0, 10, 0), "unit"),
            (1, [np.nan] * 3, "finite"),
        ]:
            with pytest.raises(WordepthError, match=cause):
                cpp.measure(frame, mount=SimpleNamespace(height=height, up=up))
    np.testing.assert_array_equal(batch, [result.depth for result in results])
    assert [result.mount and result.mount.height for result in results] == [0.3, None, 0.7]
    assert min(difference(batch[index], batch[1]) for index in (0, 2)) > 0.05
    assert np.isfinite(results[0].error).any()


def test_the_default_bundle_runs_in_int8(cpp_build, photo):
    priors = {"mount": MOUNT, "points": scattered_points(20), "ignore_doubt": True}
    with CppEstimator(ROBOT_BUNDLE, "cpu") as cpp, DepthEstimator(ROBOT_BUNDLE, "cpu") as python:
        assert cpp.precision == python.precision == "int8"
        assert difference(cpp.predict(photo, **priors), python.predict(photo, **priors)) < 0.02


def with_doubts(scores):
    def change(content):
        model = onnx.load_from_string(content)
        for node in model.graph.node:
            for names in (node.input, node.output):
                names[:] = ["own" if name == "doubt" else name for name in names]
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(scores), "scores"))
        model.graph.node.append(onnx.helper.make_node("Add", ["own", "scores"], ["doubt"]))
        return model.SerializeToString()

    return replaced("sampler.onnx", change, reseal=True)


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ((99, 99, 99), "the lens is covered"),
        ((-99, 99, 99), "the frame is turned"),
        ((-99, -99, 99), "the scene is outdoors"),
        ((-99, -99, -99), None),
    ],
)
def test_the_networks_doubts(open_estimator, robot_copy, photo, scores, reason):
    manifest_with(tolerance=0.2)(robot_copy)  # The self-test would notice the doubts.
    with_doubts(scores)(robot_copy)
    with open_estimator(robot_copy, "cpu") as runtime:
        doubted, kept = (runtime.measure(photo[::9, ::9], ignore_doubt=ignore) for ignore in (False, True))
    assert doubted.doubt == kept.doubt == reason
    assert np.isnan([doubted.depth, doubted.error]).all() == bool(reason)
    assert np.isfinite(kept.depth + kept.error).any()


def test_the_self_test_covers_the_doubts(open_estimator, robot_copy):
    manifest_with(tolerance=0.02)(robot_copy)
    with_doubts((99, -99, 99))(robot_copy)
    with pytest.raises(WordepthError, match="from the bundle's reference"):
        open_estimator(robot_copy, "cpu")


def test_a_blank_frame_has_no_reading_unless_the_doubt_is_ignored(open_estimator):
    with open_estimator(TINY_VIT_BUNDLE, "cpu") as runtime:
        doubted, kept = (runtime.measure(FRAME, ignore_doubt=ignore) for ignore in (False, True))
    assert doubted.doubt == kept.doubt == "the frame is blank"
    assert np.isnan([doubted.depth, doubted.error]).all()
    assert np.isfinite(kept.depth).all()
    assert np.isposinf(kept.error).all()


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_version_1_has_no_reading_at_the_limits_of_its_range(open_estimator, tiny_copy, photo, scale):
    manifest_with(scale=scale)(tiny_copy)
    with open_estimator(tiny_copy, "cpu") as runtime:
        result = runtime.measure(photo[::9, ::9])
    assert result.doubt is None
    assert np.isnan([result.depth, result.error]).all()


def test_version_1_says_what_it_cannot_use(open_estimator):
    with open_estimator(TINY_VIT_BUNDLE, "cpu") as runtime:
        for call, cause in [
            (lambda: runtime.measure(FRAME, mount=MOUNT), r"cannot use a mount, because its checkpoint \(\w+\)"),
            (lambda: runtime.measure(FRAME, points=np.ones((1, 3))), "cannot use points, because it has format 1"),
            (lambda: runtime.measure(FRAME).scan(), "a scan needs the camera's mount"),
            (lambda: runtime.measure(FRAME).cloud(stride=0), "stride is a whole number"),
        ]:
            with pytest.raises(WordepthError, match=cause):
                call()


@given(st.floats(0, 11), st.floats(-100, 100), st.floats(-400, 400))
def test_a_mount_from_angles(tiny_cpp, height, pitch, roll):
    angles = {"height": height, "pitch": pitch, "roll": roll}
    try:
        expected = Mount.from_angles(**angles)
    except WordepthError as error:
        with pytest.raises(WordepthError, match=str(error).split(", not")[0]):
            tiny_cpp.call("from_angles", **angles)
    else:
        assert tiny_cpp.call("from_angles", **angles) == {"height": height, "up": pytest.approx(expected.up)}


def cluttered_floor(shape, camera, mount, seed):
    """Depth and error of a hall with boxes in it, whose edges have a veil, and with patches that have no reading."""
    random, (rows, columns) = np.random.default_rng(seed), np.indices(shape)
    rays = np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(shape)], -1)
    depth = mount.height / np.maximum(-rays @ level_axes(mount)[2], mount.height / 30)
    for metres in (1.1, 2.3, 3.7, np.nan):
        top, left = (random.integers(side) for side in shape)
        box = np.s_[top : top + shape[0] // 3, left : left + shape[1] // 8]
        depth[box] = np.minimum(depth[box], metres)
    cell = max(1, max(shape) // 200)
    soft = sum(np.roll(depth, step, axis) for step in range(-cell, cell + 1) for axis in (0, 1)) / (4 * cell + 2)
    error = 0.1 + abs(soft / depth - 1) + random.uniform(0, 0.04, shape)
    return soft.astype(np.float32), error.astype(np.float32)


@given(
    st.tuples(st.integers(1, 450), st.integers(1, 450)),
    st.builds(Mount.from_angles, st.floats(0.05, 1.5), st.floats(-10, 40), st.floats(-20, 20)),
    st.integers(0, 99),
)
@example((480, 640), MOUNT, 0)
@example((120, 160), Mount.from_angles(1, pitch=90), 0)
@example((160, 120), Mount.from_angles(0.3, roll=90), 0)
def test_scans_and_clouds(tiny_cpp, shape, mount, seed):
    camera = Intrinsics(0.7 * max(shape), 0.71 * max(shape), 0.513 * shape[1], 0.491 * shape[0], shape[::-1])
    depth, error = cluttered_floor(shape, camera, mount, seed)
    expected = Measurement(depth, error, None, camera, mount)
    ours = tiny_cpp.measure(np.zeros((*shape, 3), np.uint8), intrinsics=camera)
    ours.overwrite(depth, error, mount)
    for heights in ({}, {"min_height": 0.25, "max_height": 0.4}):
        scan, expected_scan = ours.scan(**heights), expected.scan(**heights)
        np.testing.assert_allclose(scan.ranges, expected_scan.ranges, rtol=1e-5)
        np.testing.assert_allclose(scan.angles, expected_scan.angles, atol=1e-9)
    for stride in (1, 7, 2**31 - 1):
        np.testing.assert_allclose(ours.cloud(stride=stride).points, expected.cloud(stride=stride).points, rtol=1e-5)
    if shape == (480, 640):  # The scene has every kind of beam, and a veil.
        assert all(kind(ours.scan().ranges).any() for kind in (np.isfinite, np.isposinf, np.isnan))
        assert len(ours.cloud().points) < np.isfinite(depth).sum()
        with pytest.raises(WordepthError, match="0 < min_height < max_height"):
            ours.scan(min_height=1, max_height=0.1)
