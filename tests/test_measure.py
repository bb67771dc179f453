"""What `measure` adds to depth. The tiny bundles have random weights, so these test the runtime and not the network."""

import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from helpers import FIXTURES, PHOTO_CAMERA, ROBOT_BUNDLE, TINY_BUNDLE, difference, photo_truth
from wordepth_runtime import DepthEstimator, Intrinsics, Mount, WordepthError, point_cloud
from wordepth_runtime.bundle import Bundle
from wordepth_runtime.bundle_writer import copy_bundle, seal

FRAME = np.load(FIXTURES / "version_1" / "expected.npz")["frame"]
LOW = Mount.from_angles(0.3, pitch=10)


@pytest.fixture(scope="module")
def robot():
    with DepthEstimator(ROBOT_BUNDLE, "cpu") as estimator:
        yield estimator


def with_manifest(bundle, folder, **changes):
    source = Bundle(bundle)
    return copy_bundle(source, folder, replace(source.manifest, **changes)).folder


def test_predict_gives_measures_depth_and_the_caption_is_optional(robot):
    result = robot.measure(FRAME, mount=LOW)
    assert (result.doubt, result.mount) == (None, LOW)
    assert result.intrinsics == robot.manifest.camera.intrinsics_for(40, 30)
    assert (result.error.shape, result.error.dtype) == (result.depth.shape, np.float32)
    assert 0 < result.error.min() < result.error.max() < np.inf
    np.testing.assert_array_equal(robot.predict(FRAME, robot.manifest.generic_caption, mount=LOW), result.depth)


def test_ranges_correct_the_whole_frame(estimator, photo):
    truth = np.where(photo_truth() > 0, photo_truth(), np.nan)
    cloud = point_cloud(truth, PHOTO_CAMERA).points

    def error(points):
        return np.nanmean(np.abs(estimator.predict(photo, intrinsics=PHOTO_CAMERA, points=points) / truth - 1))

    assert max(error(cloud), error(cloud[::2311])) < min(0.08, error(None))
    assert error(np.zeros((0, 3))) == error([[0, 0, -1], [np.nan, 0, 1], [9, 0, 1]]) == error(None)


def test_each_frame_of_a_batch_has_its_own_priors(robot):
    points = robot.measure(FRAME).cloud().points[::37] * 0.7
    each = {
        "mount": [LOW, None, Mount.from_angles(1.5, roll=90)],
        "points": [None, points, points[:3]],
        "mask": [None, FRAME[..., 2] > 0, None],
    }
    frames = [FRAME, FRAME[::-1], 255 - FRAME]
    for index, depth in enumerate(robot.predict_batch(frames, **each)):
        own = {name: values[index] for name, values in each.items()}
        assert difference(depth, robot.predict(frames[index], **own)) < 1e-4
        assert difference(depth, robot.predict(frames[index])) > 0.01
    for depth in robot.predict_batch([FRAME] * 2, mount=LOW, points=points):
        np.testing.assert_array_equal(depth, robot.predict(FRAME, mount=LOW, points=points))


def test_a_stored_mount_serves_calls_that_give_none(robot, tmp_path):
    other = Mount.from_angles(1.2)
    with DepthEstimator(with_manifest(ROBOT_BUNDLE, tmp_path, mount=LOW), "cpu") as mounted:
        for given_mount, used in [(None, LOW), (other, other), (False, None)]:
            result = mounted.measure(FRAME, mount=given_mount)
            assert result.mount == used
            np.testing.assert_array_equal(result.depth, robot.predict(FRAME, mount=used))


def test_a_bundle_says_what_it_cannot_use():
    with DepthEstimator(TINY_BUNDLE, "cpu") as old:
        with pytest.raises(WordepthError, match=r"cannot use a mount.* trained without"):
            old.measure(FRAME, mount=LOW)
        with pytest.raises(WordepthError, match=r"cannot use points.* export it again"):
            old.measure(FRAME, points=[[0, 0, 1]])
        assert np.isposinf(old.measure(FRAME).error).all()


@pytest.mark.parametrize("bundle", [TINY_BUNDLE, ROBOT_BUNDLE])
def test_a_limit_of_the_range_is_no_reading(bundle, tmp_path):
    with DepthEstimator(bundle, "cpu") as plain:
        depth, far = plain.predict(FRAME), plain.manifest.depth_range[1]
    with DepthEstimator(with_manifest(bundle, tmp_path, scale=far / np.median(depth).item()), "cpu") as scaled:
        result = scaled.measure(FRAME)
    assert 0.3 < np.isnan(result.depth).mean() < 0.8
    assert np.nanmax(result.depth) < far
    np.testing.assert_array_equal(np.isnan(result.error), np.isnan(result.depth))


@given(st.integers(0, 39), st.sampled_from(["frame", "working"]))
def test_a_mask_takes_away_its_own_pixels_and_no_others(robot, columns, size):
    mask = np.zeros(FRAME.shape[:2], bool)
    mask[15:, :columns] = True
    result, whole = robot.measure(FRAME, mask=mask, size=size), robot.predict(FRAME, size=size)
    gaps = np.isnan(result.depth)
    assert gaps.mean() == pytest.approx(mask.mean(), abs=0.02)
    assert not gaps[: len(gaps) // 2].any()
    np.testing.assert_array_equal(np.isnan(result.error), gaps)
    np.testing.assert_array_equal(result.depth[~gaps], whole[~gaps])


@pytest.mark.parametrize("bundle", [TINY_BUNDLE, ROBOT_BUNDLE])
def test_a_blank_frame_has_no_reading(bundle):
    grey = np.full_like(FRAME, 90)
    with DepthEstimator(bundle, "cpu") as estimator:
        result, kept = estimator.measure(grey), estimator.measure(grey, ignore_doubt=True)
        batch = estimator.predict_batch([FRAME, grey])
    assert result.doubt == kept.doubt == "the frame is blank"
    assert np.isnan([result.depth, result.error, batch[1]]).all()
    assert np.isfinite([kept.depth, batch[0]]).all()


@pytest.mark.parametrize(
    ("scores", "reason"),
    [([1, 1, 1], "the lens is covered"), ([-1, 1, 9], "the frame is turned"), ([-1, -1, 1], "the scene is outdoors")],
)
def test_the_networks_doubt_takes_every_reading_away(robot, tmp_path, scores, reason):
    folder = shutil.copytree(ROBOT_BUNDLE, tmp_path / "bundle")
    sampler, reference = onnx.load(folder / "sampler.cpu.onnx"), dict(np.load(folder / "reference.npz"))
    [maker] = (node for node in sampler.graph.node if "doubt" in node.output)
    reference["doubt"] = reference["guided_doubt"] = np.array([scores], np.float32)
    maker.CopyFrom(
        onnx.helper.make_node("Constant", [], ["doubt"], value=onnx.numpy_helper.from_array(reference["doubt"]))
    )
    onnx.save(sampler, folder / "sampler.cpu.onnx")
    np.savez(folder / "reference.npz", **reference)
    seal(folder, robot.manifest)
    with DepthEstimator(folder, "cpu") as doubting:
        result, kept = doubting.measure(FRAME), doubting.measure(FRAME, ignore_doubt=True)
    assert result.doubt == kept.doubt == reason
    assert np.isnan([result.depth, result.error]).all()
    np.testing.assert_array_equal(kept.depth, robot.predict(FRAME))


def test_it_says_once_that_it_assumes_a_lens(caplog, tmp_path):
    with DepthEstimator(TINY_BUNDLE, "cpu") as estimator:
        estimator.predict(FRAME, intrinsics=Intrinsics(30, 30, 20, 15))
        assert not caplog.records
        for _ in range(2):
            estimator.predict(FRAME)
    calibrated = with_manifest(TINY_BUNDLE, tmp_path, camera=replace(estimator.manifest.camera, focal=400.0))
    with DepthEstimator(calibrated, "cpu") as estimator:
        estimator.predict(FRAME)
    [message] = caplog.messages
    assert "Assuming a field of view of 63 degrees" in message
