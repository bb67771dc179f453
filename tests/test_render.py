"""`wordepth render`, with a furniture library of one model, so that it needs no system package."""

import json
from zipfile import ZipFile

import numpy as np
import pytest
import trimesh

from helpers import error_of, listing, wordepth
from wordepth.calibrate.floor import fit_floor
from wordepth.data.layouts import DataSource, find_samples


@pytest.fixture(scope="module")
def furniture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("furniture")
    entry = {"name": "Chair", "category": "Office", "model": "/seat/seat.obj", "width": 45, "height": 90, "depth": 50}
    with ZipFile(folder / "own.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", "".join(f"{k}#1={v}\r\n" for k, v in entry.items()))
        archive.writestr("seat/seat.obj", trimesh.creation.icosphere(1).export(file_type="obj"))
    return folder


def render(out, furniture, *more):
    return wordepth("render", "--out", out, "--furniture", furniture, "--views", 4, *more)


@pytest.fixture(scope="module")
def rooms(furniture, tmp_path_factory):
    out = tmp_path_factory.mktemp("render") / "rooms"
    assert render(out, furniture, "--rooms", 3) == 0
    return out


def heights_above_the_floor(sample):
    depth, lens = sample.load()[1], sample.intrinsics
    rows, columns = np.nonzero(depth)
    rays = np.column_stack([(columns - lens.cx) / lens.fx, (rows - lens.cy) / lens.fy, np.ones(len(rows))])
    return sample.mount.height + rays * depth[rows, columns, None] @ sample.mount.up


def test_depth_lens_and_mount_describe_one_room(rooms):
    samples = find_samples(DataSource(str(rooms)), "train")
    assert len(samples) == 12
    assert len({sample.scene for sample in samples}) == 3
    floors = 0
    for sample in samples:
        image, depth = sample.load()
        assert depth.all()
        assert np.asarray(image).std() > 2
        heights = heights_above_the_floor(sample)
        assert heights.min() > -0.002
        if np.mean(heights < 0.002) > 0.25 and abs(sample.mount.pitch) < 45:
            found, floors = fit_floor(depth, sample.intrinsics), floors + 1
            assert found.height == pytest.approx(sample.mount.height, abs=0.012)
            np.testing.assert_allclose(found.up, sample.mount.up, atol=0.01)
    assert floors >= 3


def test_a_seed_gives_the_same_views_and_a_stopped_run_goes_on(rooms, furniture, tmp_path, capsys):
    assert render(tmp_path / "again", furniture, "--rooms", 1) == 0
    first = listing(tmp_path / "again" / "rgb")
    assert render(tmp_path / "again", furniture, "--rooms", 2) == 0
    assert first.items() < listing(tmp_path / "again" / "rgb").items()
    for row in json.loads((tmp_path / "again" / "views.json").read_text()):
        assert (tmp_path / "again" / row["image"]).read_bytes() == (rooms / row["image"]).read_bytes()
    assert "other settings" in error_of(render(tmp_path / "again", furniture, "--seed", 1), capsys)
    assert "not empty" in error_of(render(tmp_path, furniture), capsys)
    assert "sweethome3d-furniture" in error_of(render(tmp_path / "new", tmp_path), capsys)


def test_a_moved_frame_keeps_its_floor_at_the_new_height(rooms, tmp_path):
    assert wordepth("render", "--move", rooms, "--views", 1, "--out", tmp_path / "moved") == 0
    moved = find_samples(DataSource(str(tmp_path / "moved")), "train")
    assert len(moved) >= 3
    heights = [heights_above_the_floor(sample) for sample in moved]
    assert min(map(np.min, heights)) > -0.01
    assert max(np.mean(each < 0.01) for each in heights) > 0.2
