"""`wordepth generate` and `wordepth caption`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from helpers import error_of, wordepth
from wordepth.data.layouts import DataSource, find_samples


def drawn(out, caption, *more):
    assert wordepth("generate", "--caption", caption, "--out", out, "--format", "npy", *more) == 0
    return np.stack([np.load(path) for path in sorted(out.glob("*.npy"))])


def test_generation_is_seeded_and_varied(tmp_path):
    first = drawn(tmp_path / "a", "A kitchen.", "--count", 4, "--seed", 3)
    assert (len(first), first.shape[2] / first.shape[1]) == (4, pytest.approx(4 / 3, rel=0.1))
    np.testing.assert_array_equal(first[:2], drawn(tmp_path / "b", "A kitchen.", "--count", 2, "--seed", 3))
    assert not np.allclose(first[0], first[1], rtol=1e-3)
    assert not np.allclose(first[0], drawn(tmp_path / "c", "A kitchen.", "--count", 1, "--seed", 4), rtol=1e-3)
    sheet = Image.open(tmp_path / "a" / "seed3_sheet.png")
    assert sheet.width * sheet.height >= first.size
    assert sheet.width >= 2 * first.shape[2]


def test_the_caption_sets_the_scale_of_a_generated_scene(tmp_path):
    small = drawn(tmp_path / "a", "A bathroom with a toilet and a sink.")
    large = drawn(tmp_path / "b", "A library with many tables and shelves of books.")
    assert 1 < np.median(small) < np.median(large) / 1.2 < 6


def test_captions_land_where_training_reads_them(rgbd, tmp_path, capsys):
    data = shutil.copytree(rgbd, tmp_path / "data", ignore=shutil.ignore_patterns("[1-5].txt"))
    mine = (data / "text" / "0.txt").read_text()
    assert wordepth("caption", data) == 0
    first, *composed = (sample.caption for sample in find_samples(DataSource(str(data)), "train"))
    assert first == mine
    assert len(composed) == 5
    assert all("motorcycle" in caption and ("garage" in caption or "workshop" in caption) for caption in composed)

    (data / "rgb" / "broken.jpg").write_text("no picture")
    assert "broken.jpg" in error_of(wordepth("caption", data, "--overwrite"), capsys)
    assert (data / "text" / "0.txt").read_text() != mine


def test_captions_name_nyus_rooms_and_pass_over_its_depth_images(shared, tmp_path):
    scenes = {room: sorted((shared / "data/nyu/train").glob(f"{room}_*"))[:3] for room in ("bathroom", "kitchen")}
    for scene in (scene for found in scenes.values() for scene in found):
        shutil.copytree(scene, tmp_path / "nyu/train" / scene.name, copy_function=shutil.copyfile)
    assert wordepth("caption", tmp_path / "nyu") == 0
    captions = {path: path.read_text() for path in (tmp_path / "nyu/text/train").glob("*/*.txt")}
    assert {path.stem for path in captions} == {path.stem for path in (tmp_path / "nyu").rglob("*.jpg")}
    assert np.mean([path.parent.name.partition("_")[0] in text for path, text in captions.items()]) > 0.7
