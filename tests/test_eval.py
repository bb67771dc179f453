import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from helpers import error_of, wordepth
from wordepth.data.layouts import DataSource, find_samples
from wordepth.data.protocols import PROTOCOLS
from wordepth.model.checkpoint import SHIPPED
from wordepth.scoring.evaluate import evaluate
from wordepth.scoring.metrics import mean_scores, score_frame, scored_pixels
from wordepth_runtime import Intrinsics, Measurement, Mount, WordepthError


def scores_of(tmp_path, *arguments):
    assert wordepth("eval", *arguments, "--json", tmp_path / "scores.json") == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores.pop("protocol") in PROTOCOLS
    return scores


def write_frame(image, depth, units):
    for path, array in ((image, np.zeros((*units.shape, 3), np.uint8)), (depth, units.astype(np.uint16))):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(path)


def constant(metres, seen):
    def measure(frame, caption, intrinsics, **priors):
        seen.append((frame.shape[:2], caption, intrinsics and intrinsics.fx))
        return result(np.full(frame.shape[:2], metres))

    return measure


def result(depth, doubt=None):
    return Measurement(np.float32(depth), np.float32(depth * np.inf), doubt, None)


def write_views(folder, truths, **row):
    """Of a level camera 0.3 m above the floor."""
    lens = {"fx": 130, "fy": 130, "cx": 79.5, "cy": 59.5, "floor": {"up": [0, -1, 0], "height": 0.3}}
    rows = [{"image": f"{index}.png", "depth": f"d/{index}.png", **lens, **row} for index in range(len(truths))]
    for view, truth in zip(rows, truths, strict=True):
        write_frame(folder / view["image"], folder / view["depth"], np.round(truth * 1000))
    (folder / "views.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(rows).encode())
    return find_samples(DataSource(str(folder)), "test")


def wall_at(metres):
    down = np.tile((np.arange(120.0)[:, None] - 59.5) / 130, 160)
    return np.minimum(np.where(down > 0, 0.3 / down, np.inf), metres)


def test_metrics_against_values_worked_out_by_hand():
    depth, truth = np.array([[1, 3, 2.2, 1, 9]], np.float32), np.array([[1, 2, 4, 4, 0]], np.float32)
    logs = [0, math.log(1.5), math.log(0.55), math.log(0.25)]
    mean_square = sum(error**2 for error in logs) / 4
    assert score_frame(depth, truth, PROTOCOLS["folder"]) == pytest.approx(
        {
            "d1": 1 / 4,
            "d2": 2 / 4,
            "d3": 3 / 4,
            "abs_rel": (0.5 + 0.45 + 0.75) / 4,
            "sq_rel": (0.5 + 0.81 + 2.25) / 4,
            "rmse": math.sqrt((1 + 3.24 + 9) / 4),
            "rmse_log": math.sqrt(mean_square),
            "log10": math.log10(1.5 / 0.55 * 4) / 4,
            "silog": 100 * math.sqrt(mean_square - (sum(logs) / 4) ** 2),
            "no_reading": 0,
        },
        rel=1e-5,
    )


def test_no_reading_is_wrong_and_a_doubted_frame_is_counted(tmp_path):
    depths = iter(
        [result(np.where(np.arange(160) < 40, np.nan, wall_at(2) * 1.1)), result(wall_at(np.nan), "outdoors")]
    )
    scores = evaluate(lambda *_, **priors: next(depths), write_views(tmp_path, [wall_at(2)] * 2, floor=None))
    expected = {"d1": 0.375, "abs_rel": 0.1, "no_reading": 0.625, "doubted": 0.5, "frames": 2}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert not {"coverage", "surer_half", "beams_wrong"} & scores.keys()


def test_the_bounds_scores_against_values_worked_out_by_hand():
    depth, bound = np.float32([[1.5, 1.1, 0.5, 1.1, np.nan]]), np.float32([[0.6, 0.2, 0.7, 0.05, np.nan]])
    scores = mean_scores([score_frame(depth, np.ones_like(depth), PROTOCOLS["folder"], bound)])
    assert (scores["coverage"], scores["surer_half"]) == pytest.approx((0.5, 0.1 / 0.3), rel=1e-5)


@pytest.mark.parametrize(
    ("factor", "faults"), [(1, (0, 0, 0)), (0.6, (1, 0, 1)), (2, (0, 0.2, 1)), (np.nan, (0, 1, 1))]
)
def test_driving_faults(tmp_path, factor, faults):
    """Twice too far, the wall's part from 15 to 20 cm sinks under 10 cm: a fifth of that from 15 to 40."""
    scores = evaluate(lambda *_, **priors: result(wall_at(2) * factor), write_views(tmp_path, [wall_at(2)]))
    assert [scores[name] for name in ("floor_raised", "obstacles_lost", "beams_wrong")] == pytest.approx(
        faults, abs=0.06
    )


def test_views_give_the_model_their_priors(tmp_path):
    samples, calls = write_views(tmp_path, [wall_at(2)], caption="A wall.", scene=3, seed=7), []

    def measure(frame, caption, **priors):
        calls.append({"caption": caption, **priors})
        return result(wall_at(2))

    for options in ({"points": 2000}, {"points": "row", "use_mount": False}):
        evaluate(measure, samples, **options)
    (x, y, z), row = calls[0].pop("points").T, calls[1]["points"]
    assert calls[0] == {
        "caption": "A wall.",
        "intrinsics": Intrinsics(130, 130, 79.5, 59.5),
        "mount": Mount(0.3, (0, -1, 0)),
    }
    misses = np.abs(
        z / wall_at(2)[np.rint(y / z * 130 + 59.5).astype(int), np.rint(x / z * 130 + 79.5).astype(int)] - 1
    )
    assert len(misses) == 2000
    assert (np.median(misses), np.mean(misses > 0.08)) == pytest.approx((0.015, 0.093), rel=0.2)
    assert (calls[1]["mount"], len(row), samples[0].scene) == (False, 128, "3")
    assert np.ptp(row[:, 1] / row[:, 2]) < 1e-6


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"fx": None}, r"\$\[0\]\.fx"), ({"floor": {"up": [0, -1, 0], "height": 300}}, r"row of 0\.png.*metres")],
)
def test_a_bad_view_is_named(tmp_path, row, cause):
    with pytest.raises(WordepthError, match=cause):
        write_views(tmp_path, [wall_at(2)], **row)


@pytest.mark.parametrize(
    ("name", "shape", "box"), [("nyu", (480, 640), (45, 470, 41, 600)), ("kitti", (375, 1242), (153, 370, 44, 1196))]
)
def test_the_scored_part(name, shape, box):
    rows, columns = scored_pixels(np.ones(shape, np.float32), PROTOCOLS[name]).nonzero()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == box


def test_nyu_as_bts_lists_it_is_clipped_and_averaged_frame_by_frame(tmp_path):
    sparse = np.zeros((480, 640))
    sparse[100, 100:102], sparse[10, 10] = (5000, 10500), 1000
    write_frame(tmp_path / "a/rgb_1.jpg", tmp_path / "a/depth_1.png", np.full((480, 640), 8000))
    write_frame(tmp_path / "b/rgb_1.jpg", tmp_path / "b/depth_1.png", sparse)
    for scene in "ab":
        (tmp_path / "captions" / scene).mkdir(parents=True)
        (tmp_path / "captions" / scene / "rgb_1.txt").write_bytes(f"\ufeffRoom {scene}.\r\n".encode())
    listing = "\ufeff/a/rgb_1.jpg /a/depth_1.png 518.8579\r\n\r\nb\\rgb_1.jpg\tb\\depth_1.png\t518.8579 \r\n"
    (tmp_path / "list.txt").write_bytes(listing.encode())
    source, seen = DataSource(str(tmp_path), list_file=f"{tmp_path}/list.txt", captions=f"{tmp_path}/captions"), []
    scores = evaluate(constant(12, seen), find_samples(source, "test"))
    assert (scores["frames"], scores["abs_rel"]) == (2, pytest.approx((0.25 + 1) / 2))
    assert seen == [((480, 640), "Room a.", 518.8579), ((480, 640), "Room b.", 518.8579)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa/0.jpg a/0.png 518.5\r\n\r\n",
        "a/0.jpg,a/0.png,518.5\n,,\n",
        "a\\0.jpg;a\\0.png;518,5\n",
        '"/a/0.jpg"\t"/a/0.png"\t"518.5"\n""\t""\t""',
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "test_files.txt").write_bytes(text.encode())
    [sample] = find_samples(DataSource(str(tmp_path)), "test")
    assert (sample.image, sample.depth, sample.focal) == (tmp_path / "a/0.jpg", tmp_path / "a/0.png", 518.5)


def test_one_missing_focal_length_is_not_guessed(tmp_path):
    (tmp_path / "test_files.txt").write_text("0.jpg 0.png 700\n1.jpg 1.png\n")
    with pytest.raises(WordepthError, match=r"no focal length for 1\.jpg"):
        find_samples(DataSource(str(tmp_path)), "test")


def test_kitti_has_its_own_roots_units_and_input_crop(tmp_path, capsys):
    write_frame(tmp_path / "raw/day/0.png", tmp_path / "truth/drive/0.png", np.full((375, 1242), 20 * 256))
    (tmp_path / "list.txt").write_text("day/0.png drive/0.png 721.5377\nday/1.png None 721.5377\n")
    source, seen = DataSource(f"{tmp_path}/raw", "kitti", f"{tmp_path}/list.txt", f"{tmp_path}/truth"), []
    scores = evaluate(constant(22, seen), find_samples(source, "test"), use_focal=False)
    assert (scores["frames"], scores["rmse"]) == (1, pytest.approx(2))
    assert seen == [((352, 1216), None, None)]
    without_dataset = ["--data", source.root, "--list", source.list_file, "--depth-root", source.depth_root]
    assert "--dataset" in error_of(wordepth("eval", *without_dataset), capsys)


def test_sun_rgbd_has_rotated_bits_and_a_camera_for_each_frame(tmp_path):
    stored = np.full((530, 730), 3000 << 3)
    stored[200:300] = ((9000 << 3) | (9000 >> 13)) & 0xFFFF  # Beyond its 8 m; read plainly, it would be 6.5 m.
    write_frame(tmp_path / "kv2/7/image/7.jpg", tmp_path / "kv2/7/depth_bfx/7.png", stored)
    (tmp_path / "kv2/7/intrinsics.txt").write_text("529.5 0 365\n0 529.5 265\n0 0 1\n")
    (tmp_path / "test_files.txt").write_text("kv2/7/image/7.jpg kv2/7/depth_bfx/7.png\n")
    seen = []
    scores = evaluate(constant(3.3, seen), find_samples(DataSource(str(tmp_path), "sunrgbd"), "test"))
    assert (scores["abs_rel"], seen[0][2]) == (pytest.approx(0.1, rel=1e-4), 529.5)


def test_a_checkpoint_and_its_bundle_score_alike(bundle, rgbd, tmp_path):
    ours = scores_of(tmp_path, bundle, "--data", rgbd, "--pictures", tmp_path / "pictures")
    assert ours == pytest.approx(scores_of(tmp_path, SHIPPED, "--data", rgbd), rel=1e-3, abs=1e-3)
    assert ours["frames"] == len(list((tmp_path / "pictures").iterdir())) == 6
    assert Image.open(tmp_path / "pictures" / "0.jpg.png").width > 2 * 320

    assert scores_of(tmp_path, bundle, "--data", rgbd, "--points", 150)["abs_rel"] < 0.6 * ours["abs_rel"]

    halved = shutil.copytree(rgbd, tmp_path / "halved")
    camera = json.loads((rgbd / "camera.json").read_text()) | {"depth_units_per_metre": 2000}
    (halved / "camera.json").write_text(json.dumps(camera))
    unaligned = scores_of(tmp_path, bundle, "--data", halved)
    assert unaligned["abs_rel"] > ours["abs_rel"] + 0.4
    assert unaligned["silog"] == pytest.approx(ours["silog"], rel=1e-3)


def test_the_shipped_weights_reach_their_score_on_nyu(shared, tmp_path):
    scores = scores_of(tmp_path, SHIPPED, "--data", shared / "data" / "nyu")
    assert scores["frames"] == 239
    assert scores["d1"] >= 0.85


def test_bad_arguments_get_one_message(bundle, rgbd, tmp_path, capsys):
    (tmp_path / "list.txt").write_text("a.jpg a.png 500\nb.jpg\n")
    for arguments, cause in [
        ([bundle, "--data", tmp_path / "missing"], "does not exist"),
        ([bundle, "--data", tmp_path], "neither test_files.txt nor"),
        ([bundle, "--data", tmp_path, "--list", tmp_path / "list.txt"], "line 2"),
        ([bundle, "--data", rgbd, "--detail", "high"], "fixed at export"),
        ([tmp_path / "missing", "--data", rgbd], "does not exist"),
        ([bundle, "--data", rgbd, "--points", 9, "--ignore-focal"], "without the focal length"),
        ([bundle, "--data", rgbd, "--json", rgbd / "camera.json"], "not an earlier report"),
    ]:
        assert cause in error_of(wordepth("eval", *arguments), capsys)


def test_views_may_have_the_numbers_that_a_spreadsheet_or_pandas_writes(tmp_path):
    row = {"image": "a.jpg", "depth": "a.png", "fx": "500.5", "fy": 500.5, "cx": 320, "cy": 240}
    (tmp_path / "views.json").write_text(json.dumps([row | {"width": 640.0, "height": 480.0}]))
    [sample] = find_samples(DataSource(str(tmp_path)), "test")
    assert (sample.intrinsics.fx, sample.intrinsics.size) == (500.5, (640, 480))
