"""The mount and the robot's own ranges, in `wordepth predict` and `wordepth calibrate`."""

import json
import math
from dataclasses import asdict
from functools import partial

import av
import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from helpers import ROBOT_BUNDLE, TINY_VIT_BUNDLE, difference, error_of, wordepth
from test_recordings import LENS, image, info, shots_of, write_clip
from wordepth.calibrate.choice import choose
from wordepth.calibrate.measurements import Survey, fitting_samples
from wordepth.calibrate.mount_fit import fit_mount
from wordepth.calibrate.scale_fit import Pairs
from wordepth.media.pictures import scan_picture
from wordepth_runtime import DepthEstimator, Mount, Scan, WordepthError
from wordepth_runtime.bundle import read_manifest

STORE = get_typestore(Stores.ROS2_HUMBLE)
MOUNT = Mount.from_angles(0.4, 10)
OPTICAL = (-0.5, 0.5, -0.5, 0.5)
# The camera is 0.4 m up and looks 10 degrees down. The lidar is 0.2 m below it.
LINKS = [
    ("/base_footprint", "base_link", (0, 0, 0.1), (0, 0, 0, 1)),
    ("base_link", "laser", (0.2, 0, 0.1), (0, 0, 0, 1)),
    ("base_link", "camera_link", (0.2, 0, 0.3), (0, math.sin(math.radians(5)), 0, math.cos(math.radians(5)))),
    ("camera_link", "optical", (0, 0, 0), OPTICAL),
]


def made(kind, *values, **fields):
    return STORE.types[kind.replace("/", "/msg/")](*values, **fields)


def header(seconds, frame):
    return made("std_msgs/Header", made("builtin_interfaces/Time", *divmod(round(seconds * 1e9), 10**9)), frame)


def laser(seconds, metres):
    beams = -0.2, 0.2, 0.1, 0, 0, 0.1, 20, np.full(5, metres, np.float32), np.zeros(0, np.float32)
    return "/scan", made("sensor_msgs/LaserScan", header(seconds, "laser"), *beams)


def robots_bag(path, view, links=LINKS, scans=(), frame="optical"):
    """Frames at 10 and 11 seconds. The transforms come last, one a message, as several publishers leave them."""
    region = made("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    lens = info()[1] | {"d": np.zeros(5), "binning_x": 0, "binning_y": 0, "roi": region}
    messages = [("/camera_info", made("sensor_msgs/CameraInfo", header(10, frame), **lens)), *scans]
    messages += [("/image", made("sensor_msgs/Image", header(at, frame), **image(view)[1])) for at in (10, 11)]
    timed = [(one.header.stamp.sec * 10**9 + one.header.stamp.nanosec, topic, one) for topic, one in messages]
    for parent, child, shift, turn in links:
        pose = made("geometry_msgs/Vector3", *shift), made("geometry_msgs/Quaternion", *turn)
        link = made("geometry_msgs/TransformStamped", header(0, parent), child, made("geometry_msgs/Transform", *pose))
        timed.append((12 * 10**9, "/tf_static", made("tf2_msgs/TFMessage", [link])))
    with rosbag2.Writer(path, version=9) as writer:
        kinds = {topic: message.__msgtype__ for _, topic, message in timed}
        connections = {topic: writer.add_connection(topic, kind, typestore=STORE) for topic, kind in kinds.items()}
        for nanoseconds, topic, message in timed:
            writer.write(connections[topic], nanoseconds, STORE.serialize_cdr(message, kinds[topic]))
    return path


@pytest.fixture(scope="module")
def view(photo):
    return photo[:480:2, :640:2].copy()


@pytest.fixture(scope="module")
def robot():
    with DepthEstimator(ROBOT_BUNDLE, "cpu") as estimator:
        yield partial(estimator.predict, intrinsics=LENS, ignore_doubt=True)


@pytest.fixture
def predict(tmp_path):
    return partial(wordepth, "predict", ROBOT_BUNDLE, "--ignore-doubt", "--format", "npy", "--out", tmp_path / "out")


def test_the_mount_comes_from_the_option_or_else_the_bag(predict, robot, view, tmp_path, capsys):
    bag, other = robots_bag(tmp_path / "run", view), Mount.from_angles(0.8, -5, 3)
    assert min(difference(robot(view, mount=MOUNT), robot(view, mount=mount)) for mount in (other, None)) > 0.01
    for options, mount in [
        ([], MOUNT),
        (["--floor-frame", "base_link"], Mount.from_angles(0.3, 10)),
        (["--mount", "0.8,-5,3"], other),
        (["--mount", "none"], None),
    ]:
        assert predict(bag, *options) == 0
        assert difference(np.load(tmp_path / "out" / "run" / "000000.npy"), robot(view, mount=mount)) < 1e-4
    assert "0.400 m, pitch 10.0" in capsys.readouterr().err


def test_a_mount_that_cannot_be_had_or_used_is_named(predict, view, tmp_path, capsys):
    bag = robots_bag(tmp_path / "run", view)
    assert "no static transforms link the camera to odom" in error_of(predict(bag, "--floor-frame", "odom"), capsys)
    assert "no optical frame" in error_of(predict(robots_bag(tmp_path / "body", view, frame="camera_link")), capsys)
    loop = [("a", "optical", (0, 0, 0), OPTICAL), ("optical", "a", (0, 0, 0), OPTICAL)]
    assert "loop" in error_of(predict(robots_bag(tmp_path / "loop", view, loop)), capsys)
    assert predict(robots_bag(tmp_path / "loose", view, LINKS[1:])) == 0
    assert "--floor-frame" in capsys.readouterr().err
    old = partial(wordepth, "predict", TINY_VIT_BUNDLE, bag, "--out", tmp_path / "old")
    assert "mount" in error_of(old("--mount", "0.4,10"), capsys)
    assert old() == 0
    assert "cannot use one" in capsys.readouterr().err


def test_each_frame_takes_the_points_nearest_in_time(predict, robot, view, tmp_path, capsys):
    scans = [laser(9.9, 1), laser(10.03, 2), laser(10.15, 3), laser(10.5, 4)]
    bag = robots_bag(tmp_path / "run", view, scans=scans)
    first, second = shots_of(bag, None, None, True, None, "scan")
    sine, cosine = math.sin(math.radians(10)), math.cos(math.radians(10))
    np.testing.assert_allclose(first.points[2], [0, 0.2 * cosine - 2 * sine, 2 * cosine + 0.2 * sine], atol=1e-5)
    assert first.points[0, 0] > 0  # A scan starts on the right.
    assert second.points is None

    assert predict(bag, "--points-topic", "/scan") == 0
    fitted, plain = (np.load(tmp_path / "out" / "run" / f"00000{number}.npy") for number in (0, 1))
    assert difference(fitted, robot(view, mount=MOUNT, points=first.points)) < 1e-4
    assert difference(plain, robot(view, mount=MOUNT)) < 1e-4 < difference(fitted, plain)
    assert "frame 1, no points" in capsys.readouterr().err
    assert "--points-topic /scan" in error_of(predict(bag, "--points-topic", "/lidar"), capsys)
    unlinked = robots_bag(tmp_path / "unlinked", view, [], scans)
    assert "link 'laser'" in error_of(predict(unlinked, "--points-topic", "/scan"), capsys)


def test_with_a_mount_the_video_shows_the_scan(predict, view, tmp_path):
    clip, widths = write_clip(tmp_path / "walk.mov", [view]), []
    for mount in ("none", "0.4,10"):
        assert predict(clip, "--format", "mp4", "--mount", mount) == 0
        with av.open(str(tmp_path / "out" / "walk.depth.mp4")) as container:
            widths.append(next(container.decode(video=0)).width // 320)
    assert widths == [2, 3]


def test_the_scans_picture_tells_clear_from_unknown():
    """From the right: clear, unknown, and a wall 2 m away."""
    scan = Scan(np.repeat(np.float32([np.inf, np.nan, 2]), 20), math.radians(-29.5), math.radians(1))
    picture = scan_picture(scan, (400, 412), 4)

    def colour(degrees, metres):
        angle = math.radians(degrees)
        return picture.getpixel((200 - 100 * metres * math.sin(angle), 406 - 100 * metres * math.cos(angle)))

    assert colour(-20, 3.5) == colour(20, 1.5) == (255, 255, 255)
    assert colour(2, 1.5) == colour(20, 2.5) == (128, 128, 128)
    assert colour(20, 2) == (200, 20, 20)


def rgbd_of(folder, view, mounts):
    """A floor and a wall 4 m ahead, through each mount."""
    rows, columns = np.indices(view.shape[:2])
    rays = np.dstack([(columns - LENS.cx) / LENS.fx, (rows - LENS.cy) / LENS.fy, np.ones(rows.shape)])
    for part in ("rgb", "depth"):
        (folder / part).mkdir(parents=True)
    for index, mount in enumerate(mounts):
        depth = 1 / np.maximum(-rays @ mount.up / mount.height, 1 / 4)
        Image.fromarray(view).save(folder / "rgb" / f"{index}.png")
        Image.fromarray(np.rint(depth * 1000).astype(np.uint16)).save(folder / "depth" / f"{index}.png")
    (folder / "camera.json").write_text(json.dumps(asdict(LENS)))
    return fitting_samples(folder, read_captions=False)


def test_a_mount_is_fitted_to_a_fixed_camera_alone(view, tmp_path):
    rolled, table = Mount.from_angles(0.6, 15, -4), Mount.from_angles(0.2, 15, -4)
    fit = fit_mount(rgbd_of(tmp_path / "fixed", view, [rolled, table, rolled, rolled]))
    assert (fit.mount.height, fit.mount.pitch, fit.mount.roll) == pytest.approx((0.6, 15, -4), rel=0.01)
    assert (fit.floors, fit.agreeing) == (4, 3)
    held = [Mount.from_angles(1.2, pitch) for pitch in (15, 22, 30, 36)]
    assert fit_mount(rgbd_of(tmp_path / "held", view, held)).camera_moves


def test_a_calibrated_bundle_stores_its_mount_and_uses_it(robot, view, tmp_path, capsys):
    """The measured depth is the model's own with the mount, so that it passes the checks of the fit."""
    rgbd_of(tmp_path / "data", view, [MOUNT] * 2)
    depth = robot(view, mount=MOUNT)
    for path in (tmp_path / "data" / "depth").iterdir():
        Image.fromarray(np.rint(np.nan_to_num(depth) * 1000).astype(np.uint16)).save(path)
    calibrate = partial(wordepth, "calibrate", "--data", tmp_path / "data", "--ignore-doubt", "--out")
    assert calibrate(tmp_path / "new", ROBOT_BUNDLE, "--mount", "0.4,10") == 0
    assert "after   0.0%" in capsys.readouterr().out
    with DepthEstimator(tmp_path / "new", "cpu") as estimator:
        assert difference(estimator.predict(view, intrinsics=LENS, ignore_doubt=True), depth) < 1e-5


def test_a_fitted_mount_has_to_prove_itself():
    old, depth = read_manifest(ROBOT_BUNDLE), np.linspace(1, 3, 50, dtype=np.float32)

    def chosen(without, mounted, *, fitted=True):
        """The model reads so many times too far, without the mount and with it."""

        def survey(mount, _):
            return Survey(
                [Pairs(name, name, depth * (mounted if mount else without), depth) for name in "ab"], old.camera
            )

        new = choose(survey, old, MOUNT, fitted=fitted).manifest
        return new.mount, round(new.scale, 3)

    assert chosen(1.6, 1.01) == chosen(3, 1.1) == chosen(1.6, 1.2, fitted=False) == (MOUNT, 1)
    assert chosen(1.6, 1.2) == (None, 0.625)
    with pytest.raises(WordepthError, match="unit"):  # The mount would make depth in fifths of a millimetre look right.
        chosen(0.2, 1)
