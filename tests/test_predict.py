import json
import os

import cv2
import numpy as np
import plyfile
import pytest
from PIL import ExifTags, Image

from helpers import KITCHEN, difference, error_of, wordepth
from wordepth.media.lenses import read_calibration
from wordepth.media.outputs import write_depth
from wordepth_runtime import Distortion, Intrinsics, point_cloud

ROS_YAML = """image_width: 1482
image_height: 1000
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [1600, 0, 740, 0, 1.6e3, 500, 0, 0, 1]
"""


@pytest.fixture
def predict(bundle, tmp_path):
    return lambda *arguments, out=tmp_path / "out": wordepth(
        "predict", bundle, *arguments, "--caption", KITCHEN, "--out", out
    )


@pytest.fixture
def image(photo, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(photo).save(tmp_path / "in" / "garage.png", compress_level=0)
    return tmp_path / "in" / "garage.png"


def test_the_three_formats(predict, image, photo_depth, tmp_path, capsys):
    assert [predict(image), predict(image, "--format", "npy"), predict(image, "--format", "color")] == [0, 0, 0]
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "garage.npy"), photo_depth)
    millimetres = np.asarray(Image.open(tmp_path / "out" / "garage.png"))
    assert millimetres.dtype == np.uint16
    assert np.abs(millimetres - 1000 * photo_depth).max() < 0.501
    brightness = np.asarray(Image.open(tmp_path / "out" / "garage.color.png").convert("L"))
    assert np.corrcoef(brightness[:500].ravel(), np.log(photo_depth).ravel())[0, 1] < -0.98
    assert np.ptp(brightness[510]) > 200  # The scale.
    assert capsys.readouterr().err.count("field of view of 63 degrees") == 3


def test_a_depth_too_large_for_a_png_does_not_wrap(tmp_path):
    write_depth(tmp_path / "far.png", np.array([[1.2344, 65.535, 70]], np.float32), "png", (1, 2))
    assert np.asarray(Image.open(tmp_path / "far.png")).tolist() == [[1234, 65535, 0]]


def test_files_as_people_save_them(predict, photo, photo_depth, estimator, tmp_path, capsys):
    folder, picture, turned = tmp_path / "my photos", Image.fromarray(photo), Image.Exif()
    folder.mkdir()
    turned[ExifTags.Base.Orientation] = 6
    picture.rotate(90, expand=True).save(folder / "turned.png", exif=turned)
    picture.convert("RGBA").save(folder / "Café alpha.PNG")
    picture.convert("CMYK").save(folder / "cmyk.v2.TIF")
    picture.save(folder / "web.webp", lossless=True, method=0)
    Image.fromarray(photo[:, :, 1].astype(np.uint16) * 257).save(folder / "grey16.png")
    picture.quantize().save(folder / "palette.png", transparency=bytes(range(256)))
    (folder / "notes.txt").write_text("not an image")
    (folder / "._web.webp").write_text("a macOS twin")
    assert predict(folder, "--format", "NPY") == 0
    depths = {path.stem: np.load(path) for path in (tmp_path / "out").iterdir()}
    assert difference(depths.pop("grey16"), estimator.predict(photo[:, :, 1], KITCHEN, encoding="mono8")) < 1e-5
    assert difference(depths.pop("palette"), photo_depth) < 0.05
    assert set(depths) == {"turned", "Café alpha", "cmyk.v2", "web"}
    assert all(difference(depth, photo_depth) < 1e-5 for depth in depths.values())
    assert capsys.readouterr().err.count("field of view") == 1


def test_every_way_to_give_the_camera(predict, image, photo, estimator, tmp_path, capsys):
    expected = estimator.predict(photo, KITCHEN, intrinsics=Intrinsics(800, 800, 370, 250))
    (tmp_path / "ros.yaml").write_bytes(b"\xef\xbb\xbf" + ROS_YAML.replace("\n", "\r\n").encode())
    (tmp_path / "echo.txt").write_text("height: 500\nwidth: 741\nK: [800, 0, 370, 0, 800, 250, 0, 0, 1]\n---\n")
    (tmp_path / "camera.JSON").write_text(json.dumps({"FX": 800, "fy": "800", "cx": 370, "cy": 250}, indent="\t"))
    files = (("--camera", tmp_path / name) for name in ("ros.yaml", "echo.txt", "camera.JSON"))
    for arguments in (("--intrinsics", "800, 800,370,250"), *files):
        assert predict(image, "--format", "npy", *arguments) == 0
        assert difference(np.load(tmp_path / "out" / "garage.npy"), expected) < 1e-5

    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 39  # 806 pixels on this diagonal.
    Image.fromarray(photo).save(image.with_suffix(".webp"), exif=exif.tobytes(), lossless=True, method=0)
    assert predict(image.with_suffix(".webp"), "--format", "npy") == 0
    assert np.median(np.load(tmp_path / "out" / "garage.npy") / expected) == pytest.approx(1.006, abs=0.002)
    assert "field of view" not in capsys.readouterr().err


def test_outputs_never_replace_each_other_or_a_users_file(predict, image, photo, tmp_path, capsys):
    (tmp_path / "in" / "right").mkdir()
    others = [image.with_suffix(".jpg"), image.parent / "right" / "Garage.png", image.with_name("garage.jpg.bmp")]
    for index, path in enumerate(others):
        Image.fromarray(photo[:40, : 50 + index]).save(path)
    assert predict(image, image, *others) == 0
    assert sorted(Image.open(path).width for path in (tmp_path / "out").rglob("*.png")) == [50, 51, 52, 741]

    original = image.read_bytes()
    assert "replace an input" in error_of(predict(image, out=image.parent), capsys)
    assert "not written by wordepth" in error_of(predict(others[0], out=image.parent), capsys)
    assert image.read_bytes() == original


@pytest.mark.parametrize("kind", ["npy", "ply"])
def test_a_users_depth_or_cloud_is_never_replaced(predict, image, tmp_path, capsys, kind):
    (tmp_path / "out").mkdir()
    with (theirs := tmp_path / "out" / f"garage.{kind}").open("wb") as file:
        np.save(file, np.ones((500, 741), np.float32))
    original = theirs.read_bytes()
    assert "not written by wordepth" in error_of(predict(image, "--format", kind), capsys)
    assert theirs.read_bytes() == original


def test_a_run_after_a_crash_works_and_tidies_up(predict, image, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("garage.png", f".{'a' * 16}.partial", f".{'b' * 16}.partial"):
        (tmp_path / "out" / name).touch()
    os.utime(tmp_path / "out" / f".{'a' * 16}.partial", (0, 0))
    assert predict(image) == 0
    assert sorted(os.listdir(tmp_path / "out")) == [f".{'b' * 16}.partial", "garage.png"]  # noqa: PTH208
    assert Image.open(tmp_path / "out" / "garage.png").size == (741, 500)


def test_a_cloud_opens_in_another_reader(predict, image, photo, estimator, tmp_path):
    coefficients, lens = [-0.2, 0.05, 0.001, 0, 0], Intrinsics(800, 800, 369.75, 249.75)
    (tmp_path / "ros.yaml").write_text(f"{ROS_YAML}distortion_coefficients:\n  data: {coefficients}\n")
    for _ in range(2):  # It knows its own file again.
        assert predict(image, "--format", "ply", "--camera", tmp_path / "ros.yaml") == 0
    vertices = plyfile.PlyData.read(tmp_path / "out" / "garage.ply")["vertex"].data
    assert vertices.dtype.descr[:3] == [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]
    depth, distortion = estimator.predict(photo, KITCHEN, intrinsics=lens), Distortion("plumb_bob", coefficients)
    points, colours = point_cloud(depth, lens, estimator.manifest.depth_range, distortion=distortion, frame=photo)
    np.testing.assert_allclose(np.stack([vertices[axis] for axis in "xyz"], 1), points, atol=1e-4)
    np.testing.assert_array_equal(np.stack([vertices[name] for name in ("red", "green", "blue")], 1), colours)


def test_a_blank_image_gets_no_made_up_depth(predict, tmp_path, capsys):
    Image.new("RGB", (64, 48), "white").save(tmp_path / "glare.jpg")
    assert [predict(tmp_path / "glare.jpg", "--format", kind) for kind in ("png", "npy", "ply")] == [0, 0, 0]
    assert not np.asarray(Image.open(tmp_path / "out" / "glare.png")).any()
    assert np.isnan(np.load(tmp_path / "out" / "glare.npy")).all()
    assert plyfile.PlyData.read(tmp_path / "out" / "glare.ply")["vertex"].count == 0
    assert "Nothing to see in" in capsys.readouterr().err


def test_opencvs_file_and_a_binned_window(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "opencv.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", np.array([[800.0, 0, 370], [0, 810, 250], [0, 0, 1]]))
    storage.write("distortion_coefficients", np.array([[-0.25, 0, 0, 0, 1e-5]]))
    storage.release()
    calibration = read_calibration(tmp_path / "opencv.yml")
    assert calibration.intrinsics == Intrinsics(800, 810, 370, 250)
    assert calibration.distortion == Distortion("plumb_bob", [-0.25, 0, 0, 0, 1e-5])
    (tmp_path / "echo.yaml").write_text(
        "height: 1000\nwidth: 1482\nk: [1600., 0., 740.5, 0., 1600., 500.5, 0., 0., 1.]\nbinning_x: 2\nbinning_y: 2\n"
        "roi: {x_offset: 100, y_offset: 20, height: 960, width: 1280, do_rectify: false}\n---\n"
    )
    assert read_calibration(tmp_path / "echo.yaml").for_frame(640, 480) == Intrinsics(800, 800, 320, 240)


def test_one_bad_image_is_named_and_the_rest_are_written(predict, image, tmp_path, capsys):
    image.with_name("cut.png").write_bytes(image.read_bytes()[:5000])
    assert "cut.png" in error_of(predict(image.parent), capsys)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["garage.png"]


def test_bad_arguments_get_one_message(predict, image, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "wide.yaml").write_text(ROS_YAML.replace("1482", "1920"))
    (tmp_path / "other.yaml").write_text("name: front")
    for arguments, cause in [
        ([tmp_path / "missing.jpg"], "missing.jpg does not exist"),
        ([tmp_path / "empty"], "no images"),
        ([image, "--intrinsics", "800,370,250"], "four numbers"),
        ([image, "--intrinsics", "4.2,4.2,370,250"], "millimetres"),
        ([image, "--camera", tmp_path / "wide.yaml"], "calibration is for 1920x1000"),
        ([image, "--camera", tmp_path / "other.yaml"], "camera_matrix"),
        ([image, "--camera", image], "UTF-8"),
        ([image, "--format", "mp4"], "videos and bags"),
    ]:
        assert cause in error_of(predict(*arguments), capsys)
    assert not (tmp_path / "out").exists()
