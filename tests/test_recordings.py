import io
import subprocess
import sys
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from helpers import KITCHEN, difference, error_of, wordepth
from wordepth.media.bags import open_bag
from wordepth.media.recordings import Topics
from wordepth.media.videos import open_video
from wordepth.predict.overlap import overlapped
from wordepth_runtime import Intrinsics, WordepthError

LENS = Intrinsics(400, 400, 160, 120)


@pytest.fixture
def predict(bundle, tmp_path):
    return partial(wordepth, "predict", bundle, "--caption", KITCHEN, "--out", tmp_path / "out")


@pytest.fixture(scope="module")
def views(photo):
    return [photo[:480:2, 20 * step : 20 * step + 640 : 2].copy() for step in range(4)]


def write_clip(path, frames, rotation=0):
    """Lossless, at ten frames a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", 10)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames[0].shape[:2], "rgb24"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def image(pixels, encoding="rgb8"):
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1).view(np.uint8), ((0, 0), (0, 5)))
    layout = {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": rows.shape[1]}
    return "Image", layout | {"data": rows.ravel()}


def compressed(pixels):
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
    return "CompressedImage", {"format": "rgb8; png compressed bgr8", "data": np.frombuffer(encoded.getvalue(), "u1")}


def info(focal=400):
    k, p = np.array([focal, 0, 160, 0, focal, 120, 0, 0, 1.0]), np.array([300.0, 0, 160, 0, 0, 300, 120, 0, 0, 0, 1, 0])
    matrices = {"d": np.array([-0.1, 0, 0, 0, 0]), "k": k, "r": np.eye(3).ravel(), "p": p}
    return "CameraInfo", {"height": 240, "width": 320, "distortion_model": "plumb_bob", **matrices}


def write_bag(path, messages, storage=rosbag2.StoragePlugin.MCAP):
    """Message number n has the stamp 100 + n and a quarter."""
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    types, connections = store.types, {}
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage) as writer:
        for number, (topic, (kind, fields)) in enumerate(messages):
            name, stamp = f"sensor_msgs/msg/{kind}", types["builtin_interfaces/msg/Time"](100 + number, 250_000_000)
            fields = {key.upper() if ros1 and len(key) == 1 else key: value for key, value in fields.items()}
            if kind == "CameraInfo":
                region = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
                fields |= {"binning_x": 0, "binning_y": 0, "roi": region}
            message = types[name](header=types["std_msgs/msg/Header"](*[number] * ros1, stamp, "optical"), **fields)
            connections[topic] = connections.get(topic) or writer.add_connection(topic, name, typestore=store)
            serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
            writer.write(connections[topic], number + 1, serialize(message, name))
    return path


def shots_of(path, *topics):
    with open_bag(path, Topics(*topics)) as recording:
        return [load() for load in recording.shots]


def test_a_video_gives_each_frames_depth_and_time(predict, views, estimator, tmp_path):
    clip = write_clip(tmp_path / "12:30 Küche.MOV", views)
    assert predict(clip, "--format", "npy", "--intrinsics", "400,400,160,120") == 0
    folder = tmp_path / "out" / "12:30 Küche"
    for index, view in enumerate(views):
        assert difference(np.load(folder / f"{index:06}.npy"), estimator.predict(view, KITCHEN, intrinsics=LENS)) < 1e-5
    assert np.loadtxt(folder / "frames.csv", delimiter=",", skiprows=1).tolist() == [[n, n / 10] for n in range(4)]


def test_a_phones_video_is_turned_upright(views, tmp_path):
    clip = write_clip(tmp_path / "phone.mov", views[:1], rotation=-90)
    with open_video(clip) as recording:
        np.testing.assert_array_equal(next(recording.shots)().frame, cv2.VideoCapture(str(clip)).read()[1][:, :, ::-1])


def test_the_side_by_side_video_keeps_one_scale_and_the_pace(predict, views, tmp_path):
    clip = write_clip(tmp_path / "walk.mov", [*views[:2], np.zeros_like(views[0]), views[3]])
    for _ in range(2):  # It knows its own file again.
        assert predict(clip, "--format", "mp4", "--range", "1,6") == 0
    with av.open(str(tmp_path / "out" / "walk.depth.mp4")) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3])
    pictures = np.stack([frame.to_ndarray(format="rgb24") for frame in frames]).astype(int)
    assert np.abs(pictures[1, 15:255, :320] - views[1]).mean() < 10
    assert pictures[1, 30:240, 340:630].std() > 20
    assert np.abs(pictures[2, 30:240, 340:630] - 128).mean() < 3  # The covered lens has no reading.
    scale = pictures[:, 262:, 326:]
    assert scale.std() > 50
    assert np.abs(scale - scale[0]).mean() < 3


def test_a_damaged_recording_is_named_and_the_rest_is_kept(predict, views, tmp_path, capsys):
    whole = write_clip(tmp_path / "whole.avi", views).read_bytes()
    (tmp_path / "cut.avi").write_bytes(whole[: len(whole) * 5 // 8])
    for name in ("text.mp4", "text.bag", "text.mcap", "text.db3"):
        (tmp_path / name).write_text("not a recording")
    error = error_of(predict(*tmp_path.glob("text.*"), tmp_path / "cut.avi"), capsys)
    assert all(name in error for name in ("text.mp4", "text.bag", "text.mcap", "text.db3", "cut.avi is damaged"))
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.*")) == ["000000.png", "000001.png", "frames.csv"]


@pytest.mark.parametrize("form", ["ros1", "sqlite", "mcap", "db3 file", "mcap file"])
def test_every_kind_of_bag_gives_its_colour_frames_with_their_camera(views, tmp_path, form):
    messages = [
        ("/cam/depth/camera_info", info(250)),
        ("/cam/depth/image_rect_raw", image(np.ones((240, 320), np.uint16), "16UC1")),
        ("/cam/infra1/image_raw", image(views[0][:, :, 0], "mono8")),
        ("/cam/color/image_raw", image(views[0])),
        ("/cam/color/image_raw/compressed", compressed(views[0])),
        ("/cam/color/camera_info", info(400)),
        ("/cam/color/camera_info", info(500)),
        ("/cam/color/image_raw", image(views[1])),
    ]
    storage = rosbag2.StoragePlugin.MCAP if "mcap" in form else rosbag2.StoragePlugin.SQLITE3
    path = write_bag(tmp_path / ("run.bag" if form == "ros1" else "run"), messages, storage)
    shots = shots_of(next(path.glob(f"*.{form.split()[0]}")) if "file" in form else path)
    np.testing.assert_array_equal([shot.frame for shot in shots], views[:2])
    assert [shot.calibration.intrinsics.fx for shot in shots] == [400, 500]
    assert [shot.nanoseconds for shot in shots] == [103_250_000_000, 107_250_000_000]


def test_a_doubtful_topic_is_never_guessed(views, tmp_path):
    messages = [
        ("/left/image_rect_color/compressed", compressed(views[0])),
        ("/left/camera_info", info()),
        ("/right/image_raw", image(views[1])),
    ]
    bag = write_bag(tmp_path / "stereo", messages)
    for topics, cause in [
        ((), r"several cameras.*\n.*/left/image_rect_color/compressed.*\n.*--topic /right/image_raw  \(rgb8\)"),
        (("/middle",), "no images on /middle; choose"),
        (("/right/image_raw",), "--info-topic /left/camera_info"),
    ]:
        with pytest.raises(WordepthError, match=cause):
            shots_of(bag, *topics)
    [left] = shots_of(bag, "left/image_rect_color/compressed")
    np.testing.assert_array_equal(left.frame, views[0])
    assert (left.calibration.intrinsics.fx, left.calibration.distortion) == (300, None)
    assert shots_of(bag, "/right/image_raw", "/left/camera_info")[0].calibration.intrinsics == LENS
    assert shots_of(bag, "/right/image_raw", None, False)[0].calibration is None
    with pytest.raises(WordepthError, match="only depth"):
        shots_of(write_bag(tmp_path / "depth", [("/Depth_0/image", image(np.ones((4, 4), np.uint16), "mono16"))]))


def test_a_bad_message_costs_one_frame_and_a_bad_encoding_a_few(predict, views, estimator, tmp_path, capsys):
    bayer = "/image_raw", image(views[0][:, :, 0], "bayer_rggb8")
    good = write_bag(tmp_path / "good", [("/camera_info", info()), bayer, ("/image_raw", image(views[1], "bgr8"))])
    error = error_of(predict(good, write_bag(tmp_path / "bad", [bayer] * 40), "--format", "npy"), capsys)
    assert "6 of 7 frames" in error
    assert "good, frame 0: the encoding 'bayer_rggb8'" in error
    expected = estimator.predict(views[1], KITCHEN, encoding="bgr8", intrinsics=LENS)
    assert difference(np.load(tmp_path / "out" / "good" / "000001.npy"), expected) < 1e-5
    assert not (tmp_path / "out" / "bad").exists()


def test_a_recordings_output_replaces_nothing_of_the_users(predict, views, tmp_path, capsys):
    bag = write_bag(tmp_path / "run", [("/image", image(views[0]))])
    assert "replace an input" in error_of(predict(bag, "--out", tmp_path), capsys)
    (tmp_path / "out" / "run").mkdir(parents=True)
    for theirs, kind in [("run/000007.png", "png"), ("run/frames.csv", "npy"), ("run.depth.mp4", "mp4")]:
        (tmp_path / "out" / theirs).write_text("mine")
        assert f"{theirs} exists" in error_of(predict(bag, "--format", kind), capsys)
        assert (tmp_path / "out" / theirs).read_text() == "mine"


def test_only_a_few_frames_are_read_ahead():
    read = []
    results = overlapped(lambda number: -number, (read.append(number) or number for number in range(500)), workers=2)
    for number, result in enumerate(results):
        assert result == -number
        assert len(read) <= number + 5
    assert len(read) == 500


def test_a_realsense_recording(shared):
    [shot] = shots_of(shared / "data" / "realsense.bag")
    assert (shot.frame.shape, shot.encoding) == ((480, 640, 3), "rgb8")
    assert shot.calibration.intrinsics.fx == pytest.approx(613.2, abs=0.1)  # The depth camera's is 390.


def test_the_camera_loop_example(bundle, views, estimator, tmp_path):
    clip = write_clip(tmp_path / "camera.mov", [views[0], np.zeros_like(views[0])])
    example = Path(__file__).parents[1] / "examples" / "camera_loop.py"
    result = subprocess.run(
        [sys.executable, example, bundle, clip, KITCHEN], capture_output=True, text=True, check=True
    )
    nearest, covered = result.stdout.splitlines()
    assert float(nearest.split()[2]) == pytest.approx(
        estimator.predict(views[0], KITCHEN)[80:160, 106:213].min(), abs=0.01
    )
    assert covered == "nothing to see"
