import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import plyfile
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from helpers import KITCHEN, TINY_VIT_BUNDLE, difference, error_of, listing, wordepth
from stream_server import hear_ctrl_c
from wordepth.media.bags import open_bag
from wordepth.media.recordings import Topics, is_bag
from wordepth.media.videos import open_video
from wordepth.predict.overlap import overlapped
from wordepth_runtime import Intrinsics, WordepthError
from wordepth_runtime.frames import to_rgb

LENS = Intrinsics(400, 400, 160, 120)


@pytest.fixture
def predict(bundle, tmp_path):
    return partial(wordepth, "predict", bundle, "--caption", KITCHEN, "--out", tmp_path / "out")


@pytest.fixture
def quick(tmp_path):
    return partial(wordepth, "predict", TINY_VIT_BUNDLE, "--out", tmp_path / "out")


@pytest.fixture(scope="module")
def views(photo):
    return [photo[:480:2, 20 * step : 20 * step + 640 : 2].copy() for step in range(4)]


def write_clip(path, frames, codec="png", pixels="rgb24", turn=None, aspect=None, sound=0, **options):
    """At ten frames a second, and by default lossless. `sound` is in seconds."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], pixels
        if turn:
            stream.set_display_rotation(*turn)
        if aspect:
            context.sample_aspect_ratio = aspect
        audio = sound and container.add_stream("aac", 8000)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def frames_of(clip):
    with open_video(clip) as recording:
        return [load().frame for load in recording.shots]


def image(pixels, encoding="rgb8"):
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1 if height else 0).view(np.uint8), ((0, 0), (0, 5)))
    layout = {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": rows.shape[1]}
    return "Image", layout | {"data": rows.ravel()}


def compressed(pixels):
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
    return "CompressedImage", {"format": "rgb8; png compressed bgr8", "data": np.frombuffer(encoded.getvalue(), "u1")}


def info(focal=400):
    k, p = np.array([focal, 0, 160, 0, focal, 120, 0, 0, 1.0]), np.array([300.0, 0, 160, 0, 0, 300, 120, 0, 0, 0, 1, 0])
    matrices = {"d": np.array([-0.1, 0, 0, 0, 0]), "k": k, "r": np.eye(3).ravel(), "p": p * bool(focal)}
    return "CameraInfo", {"height": 240, "width": 320, "distortion_model": "plumb_bob", **matrices}


def write_bag(path, messages, storage=rosbag2.StoragePlugin.MCAP, packing=None):
    """Message number n has the stamp 100 + n and a quarter."""
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    types, connections = store.types, {}
    writer = rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage)
    if packing:
        writer.set_compression(packing, rosbag2.CompressionFormat.ZSTD)
    with writer:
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
    times = np.loadtxt(folder / "frames.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    assert times.tolist() == [[n, n / 10] for n in range(4)]


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_phones_video_is_turned_and_mirrored_as_a_player_shows_it(views, tmp_path, degrees, mirrored):
    clip = write_clip(tmp_path / "phone.mov", views[:2], turn=(degrees, mirrored))
    np.testing.assert_array_equal(frames_of(clip)[1], np.rot90(views[1], degrees // 90)[:, :: -1 if mirrored else 1])
    if not mirrored:  # OpenCV turns, and does not mirror.
        np.testing.assert_array_equal(frames_of(clip)[0], cv2.VideoCapture(str(clip)).read()[1][:, :, ::-1])


def test_wide_pixels_are_made_square(views, tmp_path):
    squeezed = np.asarray(Image.fromarray(views[0]).resize((240, 240)))
    [frame] = frames_of(write_clip(tmp_path / "dv.mp4", [squeezed], "libx264", "yuv420p", aspect=Fraction(4, 3)))
    assert np.abs(frame.astype(int) - views[0]).mean() < 12


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mkv", "libx264", {}),
        ("a.mkv", "mpeg4", {"sound": 3}),
        ("a.webm", "libvpx", {}),
        ("a.mp4", "libx264", {"movflags": "faststart", "sound": 3}),
        ("a.avi", "mpeg4", {}),
        ("a.flv", "libx264", {}),
    ],
)
def test_a_cut_video_is_told_from_a_whole_one(photo, tmp_path, name, codec, options):
    frames = [photo[20 * step :, 30 * step :][:48, :64].copy() for step in range(20)]
    clip = write_clip(tmp_path / name, frames, codec, "yuv420p", **options)
    assert len(frames_of(clip)) == 20
    with av.open(str(clip)) as container:
        place = [packet.pos for packet in container.demux(video=0)][12]
    os.truncate(clip, place)
    with pytest.raises(WordepthError, match="cut short"), open_video(clip) as recording:
        list(recording.shots)


def test_tags_that_are_not_utf_8_do_no_harm(views, tmp_path):
    clip = write_clip(tmp_path / "old.avi", views[:1])
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    np.testing.assert_array_equal(frames_of(clip), views[:1])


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
    assert [shot.lens.intrinsics.fx for shot in shots] == [400, 500]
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
    assert left.lens.intrinsics == LENS
    assert shots_of(bag, "/right/image_raw", "/left/camera_info")[0].lens.intrinsics == LENS
    assert shots_of(bag, "/right/image_raw", None, False)[0].lens is None
    with pytest.raises(WordepthError, match="only depth"):
        shots_of(write_bag(tmp_path / "depth", [("/Depth_0/image", image(np.ones((4, 4), np.uint16), "mono16"))]))


def test_frames_that_fail_are_named_and_the_good_ones_after_them_are_written(quick, views, tmp_path, capsys):
    frames = [*[image(np.zeros((0, 0), np.uint8), "")] * 40, image(views[0], "hsv8"), image(views[1])]
    messages = [("/camera_info", info(0)), *(("/image_raw", frame) for frame in frames), ("/camera_info", info())]
    bag = write_bag(tmp_path / "run", messages)
    error = error_of(quick(bag, "--format", "npy"), capsys)
    assert "41 of 42 frames" in error
    assert "run, frames 0 to 39: the image message is empty" in error
    assert "run, frame 40: the encoding 'hsv8'" in error
    assert sorted(path.name for path in (tmp_path / "out" / "run").iterdir()) == ["000041.npy", "frames.csv"]


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_topics_are_demosaiced(views, tmp_path, pattern):
    rgb = views[0][:239, :319]
    mosaic = np.empty(rgb.shape[:2], np.uint8)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        mosaic[row::2, column::2] = rgb[row::2, column::2, "rgb".index(colour)]
    packed = "CompressedImage", compressed(mosaic)[1] | {"format": f"bayer_{pattern}8; png compressed "}
    raw = [image(mosaic, f"bayer_{pattern}8"), image(mosaic.astype(np.uint16) << 4, f"bayer_{pattern}16")]
    bag = write_bag(tmp_path / "run", [("/a", raw[0]), ("/a", raw[1]), ("/b", packed)])
    eight, twelve, unpacked = [*shots_of(bag, "/a"), *shots_of(bag, "/b")]
    assert np.abs(eight.frame.astype(int) - rgb).mean() < 9
    np.testing.assert_array_equal([twelve.frame, unpacked.frame], [eight.frame] * 2)


def test_plain_channels_are_read_or_asked_about(quick, views, tmp_path, capsys):
    grey = views[0][:, :, 1]
    greys = [("/image", image(grey, "8UC1")), ("/image", image(grey.astype(np.uint16) << 2, "mono16"))]
    for shot in shots_of(write_bag(tmp_path / "grey", greys)):
        np.testing.assert_array_equal(to_rgb(shot.frame, shot.encoding), np.dstack([grey] * 3))
    bag = write_bag(tmp_path / "colour", [("/image", image(views[0][:, :, ::-1].copy(), "8UC3"))])
    assert "--encoding bgr8" in error_of(quick(bag), capsys)
    assert quick(bag, "--encoding", "bgr8", "--format", "ply") == 0
    red = plyfile.PlyData.read(tmp_path / "out" / "colour" / "000000.ply")["vertex"]["red"]
    np.testing.assert_array_equal(red, views[0][:, :, 0].ravel())


def test_a_bags_lens_is_the_cameras_own_or_is_refused(quick, views, tmp_path, capsys):
    def depth(name, topics, *options):
        bag = write_bag(tmp_path / name, zip(topics, [image(views[0]), info()], strict=True))
        assert quick(bag, "--format", "npy", *options) == 0
        return np.load(tmp_path / "out" / name / "000000.npy")

    matrices = {"camera_matrix": info()[1]["k"].tolist(), "projection_matrix": info()[1]["p"].tolist()}
    (tmp_path / "lens.json").write_text(json.dumps(matrices))
    raw, rectified = ("/cam/color/image_raw", "/cam/camera_info"), ("/cam/image_rect", "/cam/camera_info")
    by_p = depth("p", raw, "--intrinsics", "300,300,160,120")
    assert difference(depth("raw", raw), by_p) > 0.1
    np.testing.assert_array_equal(depth("own", rectified), by_p)
    np.testing.assert_array_equal(depth("file", rectified, "--camera", tmp_path / "lens.json"), by_p)
    np.testing.assert_array_equal(depth("told", raw, "--image-geometry", "rectified"), by_p)
    for name, topic, message, cause in [
        ("rear", "/rear/camera_info", info(), "--info-topic /rear/camera_info"),
        ("half", "/front/camera_info", ("CameraInfo", info()[1] | {"width": 640, "height": 480}), "321x241"),
    ]:
        bag = write_bag(tmp_path / name, [("/front/image_raw", image(views[0])), (topic, message)])
        assert cause in error_of(quick(bag), capsys)


def test_bags_are_read_however_their_files_were_left(views, tmp_path):
    def bag(name, view=0, **options):
        return write_bag(tmp_path / name, [("/camera_info", info()), ("/image", image(views[view]))], **options)

    (bag("bare") / "metadata.yaml").unlink()
    metadata = bag("unnamed") / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("storage_identifier: mcap", "storage_identifier: ''"))
    by_file = bag("file", packing=rosbag2.CompressionMode.FILE)
    by_message = bag("message", storage=rosbag2.StoragePlugin.SQLITE3, packing=rosbag2.CompressionMode.MESSAGE)
    alone = [*by_file.glob("*.zstd"), *by_message.glob("*.db3")]
    for path in (tmp_path / "bare", metadata.parent, by_file, by_message, *alone):
        assert is_bag(path)
        [shot] = shots_of(path)
        np.testing.assert_array_equal(shot.frame, views[0])
        assert shot.lens.intrinsics == LENS

    (split := tmp_path / "split").mkdir()
    parts = [next(bag(f"part{view}", view).glob("*.mcap")) for view in range(4)]
    for number in range(11):
        shutil.copy(parts[number % 4], split / f"run_{number}.mcap")
    np.testing.assert_array_equal([shot.frame for shot in shots_of(split)], (views * 3)[:11])
    os.truncate(split / "run_10.mcap", 5000)
    with pytest.raises(WordepthError, match=r"run_10\.mcap was never closed.*mcap recover"):
        shots_of(split)
    (split / "run_10.mcap").rename(split / "other.mcap")
    with pytest.raises(WordepthError, match="not one bag"):
        shots_of(split)
    os.truncate(bag("old.bag"), 50_000)
    with pytest.raises(WordepthError, match="rosbag reindex"):
        shots_of(tmp_path / "old.bag")


@pytest.mark.parametrize("kinds", [("png", "png"), ("png", "npy"), ("mp4", "mp4")])
def test_two_topics_or_two_recordings_with_one_stem_never_share_an_output(quick, views, tmp_path, capsys, kinds):
    bag = write_bag(tmp_path / "run.bag", [("/left", image(views[0])), ("/right", image(views[1]))])
    for topic in ("/left", "left"):
        assert quick(bag, "--topic", topic, "--format", kinds[0]) == 0
    before = listing(tmp_path / "out")
    for other in ([bag, "--topic", "/right"], [write_clip(tmp_path / "run.mov", views[:2])]):
        assert "another input" in error_of(quick(*other, "--format", kinds[1]), capsys)
    assert listing(tmp_path / "out") == before


def test_a_shorter_recording_of_the_same_name_leaves_no_old_frames(quick, views, tmp_path):
    for frames in (views, [views[0], np.zeros_like(views[0])]):
        assert quick(write_clip(tmp_path / "run.mov", frames), "--format", "png", "--format", "mp4") == 0
    names = sorted(path.name for path in (tmp_path / "out").rglob("*.*"))
    assert names == ["000000.png", "000001.png", "frames.csv", "run.depth.mp4"]
    rows = (tmp_path / "out" / "run" / "frames.csv").read_text().splitlines()
    assert rows == ["wordepth_frame,seconds,doubt", "000000,0.000000000,", "000001,0.100000000,the frame is blank"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_lists_its_frames_and_leaves_no_part_of_a_file(views, tmp_path, number):
    clip = write_clip(tmp_path / "long.mp4", [views[0][:48, :64].copy()] * 2000, "mpeg4", "yuv420p")
    out, formats = tmp_path / "out", ("--format", "npy", "--format", "mp4")
    process = subprocess.Popen(
        [sys.executable, "-m", "wordepth", "predict", TINY_VIT_BUNDLE, clip, *formats, "--out", out],
        preexec_fn=hear_ctrl_c,
    )
    while process.poll() is None and not (out / "long" / "000020.npy").exists():
        time.sleep(0.01)
    for _ in range(2):
        process.send_signal(number)
    assert process.wait() == 128 + number
    with (out / "long" / "frames.csv").open() as file:
        listed = [f"{row['wordepth_frame']}.npy" for row in csv.DictReader(file)]
    assert 0 < len(listed) < 2000
    assert sorted(path.name for path in out.rglob("*")) == [*listed, "frames.csv", "long"]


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
    assert shot.lens.intrinsics.fx == pytest.approx(613.2, abs=0.1)  # The depth camera's is 390.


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
    assert covered == "the frame is blank"
