import json
import os
import tracemalloc

import numpy as np
import plyfile
import pytest
from PIL import ExifTags, Image

from helpers import KITCHEN, TINY_VIT_BUNDLE, difference, error_of, wordepth
from wordepth.media.marks import Source
from wordepth.media.outputs import write_depth, write_ply
from wordepth.media.pictures import sheet
from wordepth_runtime import Distortion, Intrinsics, Measurement

ROS_YAML = """image_width: 1482
image_height: 1000
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [1600, 0, 740.5, 0, 1.6e3, 500.5, 0, 0, 1]
"""


@pytest.fixture
def predict(bundle, tmp_path):
    return lambda *arguments, out=tmp_path / "out": wordepth(
        "predict", bundle, *arguments, "--caption", KITCHEN, "--out", out
    )


@pytest.fixture
def quick(tmp_path):
    return lambda *arguments, out=tmp_path / "out": wordepth("predict", TINY_VIT_BUNDLE, *arguments, "--out", out)


@pytest.fixture
def image(photo, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(photo).save(tmp_path / "in" / "garage.png", compress_level=0)
    return tmp_path / "in" / "garage.png"


def test_several_formats_at_once(predict, image, photo_depth, tmp_path, capsys):
    assert [predict(image), predict(image, "--format", "npy", "--format", "color", "--format", "ply")] == [0, 0]
    assert len(list((tmp_path / "out").iterdir())) == 4
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "garage.npy"), photo_depth)
    millimetres = np.asarray(Image.open(tmp_path / "out" / "garage.png"))
    assert millimetres.dtype == np.uint16
    assert np.abs(millimetres - 1000 * np.nan_to_num(photo_depth)).max() < 0.501
    brightness = np.asarray(Image.open(tmp_path / "out" / "garage.color.png").convert("L"))
    read = np.isfinite(photo_depth)
    assert np.corrcoef(brightness[:500][read], np.log(photo_depth[read]))[0, 1] < -0.98
    assert np.ptp(brightness[510]) > 200  # The scale.
    assert capsys.readouterr().err.count("field of view of 63 degrees") == 2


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
    assert predict(image.with_suffix(".webp"), "--format", "npy", out=tmp_path / "exif") == 0
    assert difference(np.load(tmp_path / "exif" / "garage.npy"), expected) < 0.015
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
    coefficients, lens = [-0.2, 0.05, 0.001, 0, 0], Intrinsics(800, 800, 370, 250)
    (tmp_path / "ros.yaml").write_text(f"{ROS_YAML}distortion_coefficients:\n  data: {coefficients}\n")
    for _ in range(2):  # It knows its own file again.
        assert predict(image, "--format", "ply", "--camera", tmp_path / "ros.yaml") == 0
    vertices = plyfile.PlyData.read(tmp_path / "out" / "garage.ply")["vertex"].data
    assert vertices.dtype.descr[:3] == [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]
    result = estimator.measure(photo, KITCHEN, intrinsics=lens, distortion=Distortion("plumb_bob", coefficients))
    points, colours = result.cloud(frame=photo)
    np.testing.assert_allclose(np.stack([vertices[axis] for axis in "xyz"], 1), points, atol=1e-4)
    np.testing.assert_array_equal(np.stack([vertices[name] for name in ("red", "green", "blue")], 1), colours)


def test_a_blank_image_gets_no_made_up_depth(predict, tmp_path, capsys):
    Image.new("RGB", (64, 48), "white").save(tmp_path / "glare.jpg")
    assert [predict(tmp_path / "glare.jpg", "--format", kind) for kind in ("png", "npy", "ply")] == [0, 0, 0]
    assert not np.asarray(Image.open(tmp_path / "out" / "glare.png")).any()
    assert np.isnan(np.load(tmp_path / "out" / "glare.npy")).all()
    assert plyfile.PlyData.read(tmp_path / "out" / "glare.ply")["vertex"].count == 0
    assert "glare.jpg, the frame is blank" in capsys.readouterr().err


def test_a_doubt_can_be_overridden_and_is_still_told(quick, tmp_path, capsys):
    Image.new("RGB", (64, 48), "white").save(tmp_path / "glare.jpg")
    assert quick(tmp_path / "glare.jpg", "--format", "npy", "--ignore-doubt") == 0
    assert np.isfinite(np.load(tmp_path / "out" / "glare.npy")).all()
    assert "the frame is blank" in capsys.readouterr().err


def test_the_robots_body_has_no_reading_in_any_format(predict, image, photo, estimator, tmp_path, capsys):
    body = np.zeros(photo.shape[:2], bool)
    body[400:, 100:300] = True
    Image.fromarray(body.astype(np.uint8)).save(mask := tmp_path / "mask.png")  # As labelling tools save it: 0 and 1.
    kinds = [part for kind in ("png", "npy", "error", "ply") for part in ("--format", kind)]
    assert predict(image, "--mask", mask, *kinds) == 0
    out, expected = tmp_path / "out", estimator.measure(photo, KITCHEN, mask=body)
    assert np.isnan(expected.depth[body]).all()
    np.testing.assert_array_equal(np.load(out / "garage.npy"), expected.depth)
    np.testing.assert_array_equal(np.load(out / "garage.error.npy"), expected.error)
    np.testing.assert_array_equal(np.asarray(Image.open(out / "garage.png")) == 0, np.isnan(expected.depth))
    assert 0 < plyfile.PlyData.read(out / "garage.ply")["vertex"].count <= (~body).sum()
    capsys.readouterr()
    assert "is no mask" in error_of(predict(image, "--mask", image), capsys)


@pytest.mark.parametrize("kind", ["png", "npy", "ply", "color"])
def test_another_inputs_result_is_never_replaced(quick, photo, tmp_path, capsys, kind):
    for side, view in (("left", photo[:48, :64]), ("right", photo[100:160, :64])):
        (tmp_path / "a" / side).mkdir(parents=True)
        Image.fromarray(view).save(tmp_path / "a" / side / "0001.png")
    assert quick(tmp_path / "a" / "left", "--format", kind, out=tmp_path / "a" / "out") == 0
    [result] = (tmp_path / "a" / "out").iterdir()
    first = result.read_bytes()
    assert "another input" in error_of(quick(tmp_path / "a" / "right", "--format", kind, out=result.parent), capsys)
    assert result.read_bytes() == first
    # The same command still runs, after the project has moved and the picture has been taken again.
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (moved / "right" / "0001.png").replace(moved / "left" / "0001.png")
    assert quick(moved / "left", "--format", kind, out=moved / "out") == 0
    assert (moved / "out" / result.name).read_bytes() != first


def test_a_result_that_names_no_input_is_replaced(quick, image, tmp_path):
    """The first release wrote such files."""
    write_depth(tmp_path / "out" / "garage.npy", np.ones((2, 2), np.float32), "npy", (1, 2))
    assert quick(image, "--format", "npy") == 0
    assert np.load(tmp_path / "out" / "garage.npy", mmap_mode="r").shape == (500, 741)


def test_every_picture_in_a_phones_folder_is_written_or_named(quick, photo, tmp_path, capsys):
    (folder := tmp_path / "DCIM").mkdir()
    picture = Image.fromarray(photo[:48, :64])
    for name in ("a.jpg", "a.color.jpg", "b.HEIC", "c.avif"):
        picture.save(folder / name)
    picture.save(folder / "c.DNG", "TIFF")
    picture.save(folder / "pages.tif", save_all=True, append_images=[picture])
    (folder / "b.MOV").touch()
    for number in range(12):
        (folder / f"link{number}.png").symlink_to("nowhere")
    assert quick(folder, "--format", "png", "--format", "color") == 1
    errors = capsys.readouterr().err
    assert all(name in errors for name in ("c.DNG", "pages.tif", "b.MOV", *(f"link{n}.png" for n in range(12))))
    stems = ("a.jpg", "a.color.jpg", "b", "c")
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {stem + suffix for stem in stems for suffix in (".png", ".color.png")}


def test_a_large_cloud_is_written_in_little_memory(tmp_path):
    depth, frame = np.full((2000, 3000), 2, np.float32), np.zeros((2000, 3000, 3), np.uint8)
    result = Measurement(depth, depth, None, Intrinsics(2400, 2400, 1500, 1000))
    tracemalloc.start()
    write_ply(tmp_path / "large.ply", result.cloud_bands(frame=frame), Source(tmp_path))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert plyfile.PlyData.read(tmp_path / "large.ply")["vertex"].count == depth.size
    assert peak - kept < (tmp_path / "large.ply").stat().st_size / 2


def test_accents_are_drawn():
    def drawn(title):
        return sheet([(title, Image.new("RGB", (640, 8)))], 1).tobytes()

    assert len({drawn(letter) for letter in "eéèêüñłßж"}) == 9
    assert drawn("e\u0301") == drawn("é")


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
        ([image, "--camera", tmp_path / "wide.yaml"], "lens is for 1920x1000"),
        ([image, "--camera", tmp_path / "other.yaml"], "camera_matrix"),
        ([image, "--camera", image], "cannot use the camera file"),
        ([image, "--format", "mp4"], "videos and bags"),
        ([image, "--intrinsics", "400,400,185,125"], "371x251"),
        ([image, "--mount", "0.3"], "HEIGHT,PITCH"),
        ([image, "--mount", "0,3;10"], "HEIGHT,PITCH"),
        ([image, "--mount", "30,10"], "metres"),
        ([image, "--points-topic", "/scan"], "for bags"),
    ]:
        assert cause in error_of(predict(*arguments), capsys)
    assert not (tmp_path / "out").exists()
