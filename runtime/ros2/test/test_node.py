import array
import io
import json
import os
import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import PIL.Image
import psutil
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan
from std_msgs.msg import Header, String

from wordepth_ros.messages import cloud_message
from wordepth_ros.newest import NewestOnly
from wordepth_ros.settings import Settings
from wordepth_runtime import DepthEstimator, Distortion, Intrinsics, Mount, PointCloud

KITCHEN = "A kitchen with a sink and a stove."
LENS = Intrinsics(400, 400, 155, 125)
BARREL = [-0.2, 0.05, 0.001, 0.002, 0.0]
# Tiny ones with random weights: the first takes a mount and points, and the second neither.
ROBOT_BUNDLE, OLD_BUNDLE = os.environ["WORDEPTH_ROBOT_BUNDLE"], os.environ["WORDEPTH_OLD_BUNDLE"]
MOUNT = Mount.from_angles(1, 12, -2)


def image_of(pixels, encoding="rgb8", padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    data = array.array("B", rows.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=rows.shape[1], data=data)


def info_of(lens, d=BARREL, width=320, height=240, **fields):
    k = np.array([lens.fx, 0, lens.cx, 0, lens.fy, lens.cy, 0, 0, 1], float)
    return CameraInfo(**{"width": width, "height": height, "k": k, "d": d, "distortion_model": "plumb_bob"} | fields)


def values_of(message):
    dtype = {"32FC1": np.float32, "16UC1": np.uint16}[message.encoding]
    assert message.step == message.width * np.dtype(dtype).itemsize
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width)


def assert_same(values, expected):
    assert np.isfinite(expected).mean() > 0.5
    assert np.isclose(values, expected, rtol=1e-4, equal_nan=True).mean() > 0.999


@pytest.fixture(scope="module")
def rig(launch, photo):
    """It has proved that it waits for intrinsics, which only a new node can."""
    rig = launch(caption=KITCHEN, hand_held=True)
    rig.logs("Waiting for a calibrated CameraInfo", image_of(photo), CameraInfo(width=320, height=240))
    rig.logs("not in millimetres", image_of(photo), info_of(Intrinsics(4.2, 4.2, 155, 125)))
    rig.logs("fits one of about 160x120", image_of(photo), info_of(Intrinsics(200, 200, 79.5, 59.5)))
    assert not rig.heard["image"]
    rig.listen("points")
    return rig


def settle(rig, frame, info):
    """Until this CameraInfo is the one in use."""
    rig.until(lambda: np.array_equal(rig.answer(info, frame)[1].k, info.k))


def test_depth_info_and_cloud_match_the_runtime_and_the_image(rig, estimator, photo):
    frame = image_of(photo[:, :, ::-1], "bgr8", padding=13)
    settle(rig, frame, info_of(LENS))
    depth, info, cloud = rig.answer(frame, topics=("image", "camera_info", "points"))
    assert depth.header == info.header == cloud.header
    assert (depth.header.frame_id, depth.header.stamp.nanosec) == ("front_optical", 123456789)
    expected = estimator.measure(photo, KITCHEN, intrinsics=LENS, distortion=Distortion("plumb_bob", BARREL))
    assert_same(values_of(depth), expected.depth)
    assert (info.width, info.height, list(info.d)) == (320, 240, BARREL)

    assert [(field.name, field.offset) for field in cloud.fields] == [("x", 0), ("y", 4), ("z", 8), ("rgb", 12)]
    assert cloud.row_step == cloud.width * cloud.point_step == len(cloud.data)
    points = np.frombuffer(cloud.data, [("xyz", "<f4", 3), ("bgr", "u1", 3), ("unused", "u1")])
    own = replace(expected, depth=values_of(depth)).cloud(frame=photo)
    np.testing.assert_allclose(points["xyz"], own.points, atol=1e-3)
    np.testing.assert_array_equal(points["bgr"][:, ::-1], own.colours)
    assert psutil.Process(rig.process.pid).net_connections() == []


def test_a_resized_frame_gets_a_camera_info_of_its_own_size(rig, photo):
    settle(rig, image_of(photo), info_of(LENS))
    depth, info = rig.answer(image_of(photo[::2, ::2]))
    assert (info.width, info.height) == (depth.width, depth.height) == (160, 120)
    assert list(info.k) == [200, 0, 77.25, 0, 200, 62.25, 0, 0, 1]


def test_bad_and_blank_frames_are_logged_and_skipped(rig, photo):
    settle(rig, image_of(photo), info_of(LENS))
    cut = image_of(photo)
    cut.data = cut.data[:1000]
    covered = np.random.default_rng(0).normal(8, 4, photo.shape).clip(0, 255).astype(np.uint8)
    skipped = set()
    for message, cause in [
        (image_of(photo[:, :, 0], "8SC1"), "'8SC1' is not supported"),
        (cut, "has 1000 bytes"),
        (image_of(photo[:100]), "lens is for 320x240"),
        (image_of(covered), "the frame is blank"),
    ]:
        skipped |= rig.logs(cause, message)
    rig.answer(image_of(photo))
    assert not skipped & rig.heard["image"].keys()


def test_diagnostics_tell_the_rate_the_back_end_and_doubts(rig, photo):
    settle(rig, image_of(photo), info_of(LENS))
    well = rig.diagnosis(lambda status: status["level"] == DiagnosticStatus.OK, image_of(photo))
    assert (well["back end"], well["doubts"]) == ("cpu", "")
    assert float(well["rate (Hz)"]) > 0
    assert float(well["latency (ms)"]) / 1000 == pytest.approx(time.time(), rel=1e-5)  # Our stamps start in 1970.
    blind = rig.diagnosis(lambda status: status["level"] == DiagnosticStatus.ERROR, image_of(0 * photo))
    assert (blind["doubts"], blind["rate (Hz)"]) == ("the frame is blank", "0.0")


def test_it_waits_for_a_mount_unless_the_bundle_takes_none(launch, photo):
    new, old = (launch(follow_captions=False, bundle=bundle) for bundle in (ROBOT_BUNDLE, OLD_BUNDLE))
    new.logs("waiting for the camera's mount", info_of(LENS), image_of(photo))
    assert not new.heard["image"]
    old.answer(info_of(LENS), image_of(photo))
    assert "cannot use a mount" in old.log


def test_a_mount_a_mask_and_points_give_the_runtimes_depth_error_and_scan(launch, photo, tmp_path):
    estimator = DepthEstimator(ROBOT_BUNDLE, "cpu")
    mask = np.zeros(photo.shape[:2], bool)
    mask[220:, :60] = True
    PIL.Image.fromarray(mask).save(tmp_path / "body.png")
    rig = launch(
        bundle=ROBOT_BUNDLE,
        follow_captions=False,
        ignore_doubt=True,
        mask=tmp_path / "body.png",
        mount_height=1,
        mount_pitch=12,
        mount_roll=-2.0,
        points_from_cloud="tof",
        points_from_scan="lidar",
        points_max_age=3.5,
        scan_min_height=0.2,
    )
    rig.listen("scan", "error")
    frame, outputs = image_of(photo), ("image", "error", "scan")
    known = {"intrinsics": LENS, "mount": MOUNT, "mask": mask, "ignore_doubt": True}
    settle(rig, frame, info_of(LENS, d=[]))
    depth, error, scan = rig.answer(frame, topics=outputs)
    plain = estimator.measure(photo, **known)
    assert_same(values_of(depth), plain.depth)
    assert_same(values_of(error), plain.error)
    expected = plain.scan(min_height=0.2)
    assert (scan.header.stamp, scan.header.frame_id) == (depth.header.stamp, "front_optical_scan")
    assert (scan.angle_min, scan.angle_max) == pytest.approx((expected.angle_min, expected.angle_max))
    assert np.isfinite(expected.ranges).any()
    np.testing.assert_allclose(scan.ranges, expected.ranges, rtol=1e-3)

    points = 1.3 * plain.cloud(stride=30).points
    cloud = cloud_message(Header(), PointCloud(points, np.zeros(points.shape, np.uint8)))
    guided = estimator.measure(photo, points=points, **known).depth
    assert np.nanmedian(guided / plain.depth) > 1.2
    rig.until(lambda: np.nanmedian(values_of(rig.answer(cloud, frame)[0]) / guided) == pytest.approx(1, abs=1e-4))
    lidar = LaserScan(header=Header(frame_id="laser"), range_max=9.0, ranges=[1.0])
    rig.logs("Measured without lidar: TF has no way from 'laser' to 'front_optical'", lidar, frame)
    for _ in range(4):
        rig.answer(frame)
    assert_same(values_of(rig.answer(frame)[0]), plain.depth)  # By now the points are stale.


def test_a_burst_is_skipped_to_its_newest_frame(rig, photo):
    frame = image_of(photo)
    settle(rig, frame, info_of(LENS))
    burst = {rig.send(frame) for _ in range(100)}
    rig.answer(frame)
    assert len(burst & rig.heard["image"].keys()) < 50
    assert list(rig.heard["image"]) == sorted(rig.heard["image"])


def test_work_that_is_overtaken_is_dropped():
    done, started, release, finished = [], threading.Event(), threading.Event(), threading.Event()

    def work(item):
        started.set()
        release.wait(60)
        done.append(item)
        if item == 9:
            finished.set()

    worker = NewestOnly(work, done.append)
    worker.offer(0)
    assert started.wait(60)
    for item in range(1, 10):
        worker.offer(item)
    release.set()
    assert finished.wait(60)
    worker.stop()
    assert done == [0, 9]


def test_a_new_caption_takes_over_and_a_bad_one_does_not(rig, estimator, photo):
    caption, frame = "A bathroom: tiles, a mirror and a tub.", image_of(photo)
    settle(rig, frame, info_of(LENS))
    rig.logs(f"now {caption.lower()!r}", String(data=caption), frame)
    rig.logs("Kept the last caption", String(data=" "))
    expected, old = (estimator.predict(photo, text, intrinsics=LENS) for text in (caption, KITCHEN))
    assert not np.allclose(expected, old, rtol=1e-4, equal_nan=True)
    assert_same(values_of(rig.answer(frame)[0]), expected)
    rig.logs(f"now {KITCHEN.lower()!r}", String(data=KITCHEN))


def test_the_ready_bundle_is_the_default_and_follows_its_stored_captions(launch, photo):
    rig, caption, frame = launch(bundle=None, hand_held=True), "A workshop, seen from knee height.", image_of(photo)
    settle(rig, frame, info_of(LENS))
    rig.logs(f"now {caption.lower()!r}", String(data=caption), frame)
    rig.logs("takes only its stored captions", String(data=KITCHEN))
    with DepthEstimator() as ready:
        assert_same(values_of(rig.answer(frame)[0]), ready.predict(photo, caption, intrinsics=LENS))


def test_compressed_rectified_millimetres_and_assumed_intrinsics(launch, bundle, estimator, photo, tmp_path):
    """This bundle's scale brings the nearest part of the photograph below the model's range."""
    plain, near = estimator.predict(photo, KITCHEN), estimator.manifest.depth_range[0]
    scale = near / float(np.nanmedian(plain))
    shutil.copytree(bundle, tmp_path / "small", copy_function=os.symlink)
    (tmp_path / "small" / "manifest.json").unlink()
    manifest = json.loads((bundle / "manifest.json").read_text()) | {"scale": scale}
    (tmp_path / "small" / "manifest.json").write_text(json.dumps(manifest))
    rig = launch(
        "image_rect_color",
        bundle=tmp_path / "small",
        caption=KITCHEN,
        compressed=True,
        assume_intrinsics=True,
        hand_held=True,
        follow_captions=False,
        depth_encoding="16UC1",
        cloud_stride=4,
    )
    PIL.Image.fromarray(photo).save(encoded := io.BytesIO(), "PNG")
    frame = CompressedImage(format="rgb8; png compressed bgr8", data=array.array("B", encoded.getvalue()))
    depth, info = rig.answer(frame)
    with DepthEstimator(tmp_path / "small", "cpu") as small:
        expected = np.nan_to_num(small.predict(photo, KITCHEN) * 1000)
    assert 0.1 < np.mean(expected == 0) < 0.9
    assert np.mean(np.abs(values_of(depth) - expected) > 0.51) < 1e-3
    assert info.k[0] == pytest.approx(estimator.manifest.camera.focal_for(320, 240))

    rig.listen("points")
    settle(rig, frame, info_of(LENS, p=np.array([300.0, 0, 160, 0, 0, 300, 120, 0, 0, 0, 1, 0])))
    depth, cloud = rig.answer(frame, topics=("image", "points"))
    points = np.frombuffer(cloud.data, np.float32).reshape(-1, 4)
    pixels = 300 * points[:, :2] / points[:, 2:3] + (160, 120)
    assert len(pixels) > 100
    np.testing.assert_allclose(pixels, 4 * np.rint(pixels / 4), atol=1e-2)

    rig.logs("cannot decode", CompressedImage(format="jpeg", data=array.array("B", b"no picture")))
    assert rig.stop() == 0
    assert "Traceback" not in rig.log


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"bundle": "nowhere"}, "nowhere does not exist"),
        ({"depth_encoding": "8UC1"}, "depth_encoding"),
        ({"mount_height": 30}, "metres, not 30"),
        ({"mount_height": 0.3, "bundle": OLD_BUNDLE}, "cannot use mount_height"),
        ({"points_from_scan": "depth/scan", "bundle": ROBOT_BUNDLE}, "this node's own output"),
    ],
)
def test_a_wrong_parameter_stops_the_node_with_its_cause(launch, parameters, cause):
    rig = launch(**parameters)
    assert rig.process.wait(60) == 1
    assert cause in rig.log
    assert "Traceback" not in rig.log


def test_the_parameter_file_holds_the_defaults():
    text = (Path(__file__).parents[1] / "config" / "depth.yaml").read_text()
    assert yaml.safe_load(text)["/**"]["ros__parameters"].items() <= msgspec.structs.asdict(Settings()).items()
