"""The measurements here are the model's own depth times a known factor, so that the right answer is known."""

import json
import re
import shutil
from dataclasses import asdict
from functools import partial

import numpy as np
import pytest
from PIL import Image

from helpers import KITCHEN, error_of, wordepth
from wordepth.calibrate.measurements import fitting_samples, survey_frames, survey_tape
from wordepth.calibrate.scale_fit import Pairs, fit_scale
from wordepth.calibrate.tape import read_tape
from wordepth_runtime import DepthEstimator, Intrinsics, WordepthError
from wordepth_runtime.bundle import read_manifest
from wordepth_runtime.lens import Lens

LENS, FACTOR, RANGE = Intrinsics(220, 220, 160, 120), 1.3, (0.1, 10)
PIXELS = [(20, 220), (300, 225), (160, 230), (120, 130)]


@pytest.fixture(scope="module")
def site(estimator, photo, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("site"), ["image,x,y,distance"]
    for part in ("rgb", "depth"):
        (folder / part).mkdir()
    for index in range(3):
        view = photo[:480:2, 40 * index : 40 * index + 640 : 2]
        depth = FACTOR * estimator.predict(view, KITCHEN, intrinsics=LENS)
        Image.fromarray(view).save(folder / "rgb" / f"{index}.png")
        Image.fromarray(np.rint(np.nan_to_num(depth) * 1000).astype(np.uint16)).save(folder / "depth" / f"{index}.png")
        for x, y in PIXELS:
            tape = depth[y, x] * np.linalg.norm([(x - LENS.cx) / LENS.fx, (y - LENS.cy) / LENS.fy, 1])
            lines.append(f"rgb/{index}.png,{x},{y},{tape:.3f}")
    (folder / "camera.json").write_text(json.dumps(asdict(LENS)))
    (folder / "tape.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture
def calibrate(tmp_path):
    yield partial(wordepth, "calibrate", "--caption", KITCHEN, "--out", tmp_path / "new")
    shutil.rmtree(tmp_path / "new", ignore_errors=True)


def errors_in(report):
    return [float(re.search(rf"{word} +([\d.]+)%", report)[1]) for word in ("before", "after")]


def test_rgbd_frames_give_a_bundle_with_the_camera_and_the_scale(calibrate, bundle, site, tmp_path, capsys):
    assert calibrate(bundle, "--data", site, "--mount", "none") == 0
    assert errors_in(capsys.readouterr().out) == pytest.approx([100 * (1 - 1 / FACTOR), 0], abs=0.2)
    with DepthEstimator(tmp_path / "new", "cpu") as estimator:
        depth = estimator.predict(np.asarray(Image.open(site / "rgb" / "0.png")), KITCHEN)
    assert np.nanmean(np.abs(np.asarray(Image.open(site / "depth" / "0.png")) / 1000 / depth - 1)) < 0.002
    assert read_manifest(bundle).scale == 1


def test_a_tape_runs_from_the_lens_and_a_scale_is_not_applied_twice(calibrate, bundle_copy, site, tmp_path):
    manifest = bundle_copy / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"scale": 0.8}))
    assert calibrate(bundle_copy, "--data", site / "tape.csv", "--camera", site / "camera.json") == 0
    new = read_manifest(tmp_path / "new")
    assert (new.scale, new.camera.focal, new.camera.width) == (pytest.approx(FACTOR, rel=0.01), 220, 320)


def test_a_refusal_writes_and_replaces_nothing(calibrate, bundle, site, tmp_path, capsys):
    data = shutil.copytree(site, tmp_path / "data")
    (data / "camera.json").write_text(json.dumps(asdict(LENS) | {"depth_units_per_metre": 1}))
    assert "unit" in error_of(calibrate(bundle, "--data", data), capsys)
    assert "no part of a bundle" in error_of(calibrate(bundle, "--data", site, "--out", data), capsys)
    assert "as it is" in error_of(calibrate(bundle, "--data", site, "--out", bundle), capsys)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert (data / "tape.csv").exists()


def test_what_cannot_be_measured_is_named(estimator, site, tmp_path):
    data, lens = shutil.copytree(site, tmp_path / "data"), Lens(LENS)
    table, tape = (data / "tape.csv").read_text(), partial(survey_tape, estimator.measure, data / "tape.csv", KITCHEN)
    with pytest.raises(WordepthError, match="--assume-intrinsics"):
        tape(None, "auto", None)
    assumed = tape(None, "auto", estimator.manifest.camera).camera
    assert assumed.field_of_view == pytest.approx(estimator.manifest.camera.field_of_view)
    for text, cause in [
        (f"{table}\nrgb/0.png,320,5,2", r"line 14: \(320, 5\) is outside"),
        (table.replace("rgb/0", "rgb/9"), r"9\.png"),
        ("image,x,y,distance\n" + "rgb/0.png,1,2,3\n" * 5, "3 different distances"),
    ]:
        (data / "tape.csv").write_text(text)
        with pytest.raises(WordepthError, match=cause):
            tape(lens, "auto", None)
    (data / "tape.csv").write_text(table)
    with pytest.raises(WordepthError, match="fits one of about 161x121"):
        tape(Lens(Intrinsics(110, 110, 80, 60)), "auto", None)
    for name in ("0.png", "1.png"):
        Image.new("RGB", (320, 240)).save(data / "rgb" / name)
    with pytest.raises(WordepthError, match=r"takes 2 usable frames.*\n.*0\.png: the frame is blank"):
        survey_frames(estimator.measure, fitting_samples(data, read_captions=False), KITCHEN)


def frames(*truths):
    predicted = np.linspace(1, 3, 50, dtype=np.float32)
    return [Pairs(f"frame {n}", str(n), predicted, truth(predicted)) for n, truth in enumerate(truths)]


def times(*factors):
    return frames(*(partial(np.multiply, factor) for factor in factors))


def test_the_error_after_is_on_data_left_out():
    """Scored on its own data, a factor of 1 would leave 10%. Each frame's factor misses the other by twice that."""
    fit = fit_scale(times(1.1, 1 / 1.1), 1, RANGE)
    assert (fit.factor, fit.before, fit.after) == pytest.approx((1, 0.095, 0.192), abs=0.002)


@pytest.mark.parametrize(
    ("measurements", "cause"),
    [
        (times(100, 101, 99), "100 times the model's.* unit"),
        (times(3.28, 3.2, 3.3), "unit"),
        (times(0.001, 0.001), "unit"),
        (times(1.1, 1.2, 110, 1.1), "frame 2 is 110 times"),
        (times(0.7, 1.4), "disagree"),
        (frames(*[lambda depth: 4 / depth] * 3), "disparity"),
        (frames(*[lambda depth: np.full_like(depth, 2)] * 3), "does not follow"),
    ],
)
def test_a_fit_that_the_data_does_not_support_is_refused(measurements, cause):
    with pytest.raises(WordepthError, match=cause):
        fit_scale(measurements, 1, RANGE)


@pytest.mark.parametrize(
    "table",
    [
        "image,x,y,distance\nKüche 1.jpg,10,20,1.524\n",
        "\ufeffImage;X;Y;Distance (m)\r\n\r\nKüche 1.jpg;10;20;1,524\r\n;;;\r\n",
        "Measured on Monday\n\nnote\tdistance_mm\tfile\tpixel_x\tpixel_y\ndoor\t1524\tKüche 1.jpg\t10.0\t20\n",
        'image, u, v, range [ft],\n# the door\n"Küche 1.jpg", 10, 20, 5,\n',
        "image|x|y|distance\nKüche 1.jpg|10|20|152.4 cm",
        "image,x,y,distance,Distance unit\nKüche 1.jpg,10,20,1.666666667,yd\n",
        'Taken with a 35 mm lens\nimage,x,y,distance,note\nKüche 1.jpg,10,20,1.524,"a door,\nwhite"\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, table):
    (tmp_path / "tape.csv").write_bytes(table.encode())
    [reading] = read_tape(tmp_path / "tape.csv")
    assert reading[1:] == (tmp_path / "Küche 1.jpg", 10, 20, pytest.approx(1.524), False)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_point_marks_decimals_where_the_table_shows_that_it_does(tmp_path, separator):
    (tmp_path / "tape.csv").write_text("image,x,y,distance\na.jpg,412.500,2,1.87".replace(",", separator))
    assert read_tape(tmp_path / "tape.csv")[0].x == 412.5


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("a.jpg,1,2,3", "no header"),
        ("image,x,y,distance\na.jpg,1,2,1,52", "line 2 .* decimals with a point"),
        ("image,x,y,distance,\na.jpg,1,2,1,52", "line 2 .* decimals with a point"),
        ("image,x,y,distance\n\na.jpg,1,2,", "line 3: the distance ''"),
        ("image,x,y,distance\na.jpg,-1,2,3", "the x '-1'"),
        ("image,x,y,distance\na.jpg,1,2,0", "zero"),
        ("image;x;y;distance_mm\na.jpg;1;2;1,524", "thousands or decimals"),
        ("image;x;y;distance_cm\na.jpg;1;2;1,120", "thousands or decimals"),
        ("image;x;y;distance_mm\na.jpg;1;2;1.524", "thousands or decimals"),
        ("image;x;y;distance\na.jpg;1.120;2;1,87", "line 2: the point in the x '1.120'"),
        ("image,x,y,distance_paces\na.jpg,1,2,3", "no unit"),
        ("image,x,y,distance,unit\na.jpg,1,2,3,paces", "line 2: the unit 'paces'"),
        ("image,x,y,distance_m,unit\na.jpg,1,2,3,ft", "not that of the heading"),
        ("image,x,y,distance,Einheit\na.jpg,1,2,3,yd", "other than metres"),
        ("All in yards\nimage,x,y,distance\na.jpg,1,2,3", "other than metres"),
        ('image,x,y,distance,note\na.jpg,1,2,3,\na.jpg,1,2,3,"door\nb.jpg,1,2,3,\n', "line 3 opens a quote"),
        ('image,x,y,distance,note\na.jpg,1,2,3,"door\nb.jpg,1,2,3,"wall\nc.jpg,1,2,3,', "line 2 opens a quote"),
        pytest.param("image,x,y,distance\n" + "a.jpg,1,2,3\n" * 10_000, "more than 10000 lines", id="long"),
        pytest.param("image,x,y,distance" + "," * 256, "more than 256 columns", id="wide"),
        pytest.param("image,x,y,distance\na.jpg,1,2," + "1" * 2**20, "1 MB", id="large"),
        ("image,x,y,distance,depth\na.jpg,1,2,3,3", "both 'distance' and 'depth'"),
    ],
)
def test_an_ambiguous_table_names_its_cause(tmp_path, table, cause):
    (tmp_path / "tape.csv").write_text(table)
    with pytest.raises(WordepthError, match=cause):
        read_tape(tmp_path / "tape.csv")
