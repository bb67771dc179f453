"""The ready bundle. After a change to the shipped weights or to export, `make ready` writes it again."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from environments import ROOT
from helpers import KNEE_HIGH, ROBOT_BUNDLE, difference, error_of, listing, wordepth
from wordepth.captions.viewpoints import viewpoint_captions
from wordepth.model.checkpoint import SHIPPED, identity, load_checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth.training.presets import PRESETS
from wordepth_bench.cli import main as bench
from wordepth_export.ready import CAPTIONS
from wordepth_runtime import DepthEstimator, Intrinsics, Mount, WordepthError
from wordepth_runtime.bundle import READY, Bundle, read_manifest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """No test here may write to the installed bundle."""
    monkeypatch.chdir(tmp_path)
    before = listing(READY)
    yield
    assert listing(READY) == before


def test_it_is_the_shipped_checkpoint_in_under_30_mb(photo):
    assert sum(file.stat().st_size for file in READY.iterdir()) < 30e6
    assert set(Bundle(READY).latents()) == {caption.lower() for caption in CAPTIONS}
    model, frame = load_checkpoint(SHIPPED), np.ascontiguousarray(photo[20:, :640][:, ::-1])
    features = TextTower(model.config.text).features([KNEE_HIGH, model.config.generic_caption])
    checkpoint, camera = TorchPredictor(model, features), Intrinsics(700, 700, 320, 240)
    mounts = [None, Mount.from_angles(1.07, pitch=15)] if model.config.robot else [None]
    with DepthEstimator() as ready:
        assert ready.manifest.checkpoint_id == identity(model)
        for caption, feature in features.items():
            np.testing.assert_allclose(
                ready.encode(caption).mu, model.text_vae(feature[None]).mu[0].detach(), atol=1e-3
            )
        for mount in mounts:
            expected = checkpoint.measure(frame, KNEE_HIGH, intrinsics=camera, mount=mount).depth
            assert difference(ready.predict(frame, KNEE_HIGH, intrinsics=camera, mount=mount), expected) < 0.02


def test_training_teaches_each_stored_wording_the_height_that_the_manual_gives():
    table = re.search(r"\| seen from \| (.*) \|\n.*\n\| metres \| (.*) \|", (ROOT / "docs/runtime.md").read_text())
    heights = dict(zip(table[1].split(" | "), map(float, table[2].split(" | ")), strict=True))
    assert set(re.findall(r"seen from (.*)\.", "\n".join(CAPTIONS))) == set(heights)
    taught = viewpoint_captions(PRESETS["robot"].viewpoint_captions)
    for level, metres in heights.items():
        assert {view.height for view in taught if f"from {level}" in view.caption.lower()} == {metres}


def test_another_caption_gets_a_short_list_and_the_export_command():
    with DepthEstimator("indoor") as ready, pytest.raises(WordepthError) as refusal:
        ready.encode("A greenhouse.")
    message = str(refusal.value)
    assert all(part in message for part in ("'a greenhouse.'", "'a workshop'", "knee height", "`wordepth-export --out"))
    assert len(message) < 1000


def test_the_first_example_ends_in_a_picture_even_beside_a_folder_called_indoor(photo, tmp_path, capsys):
    (tmp_path / "indoor").mkdir()
    Image.fromarray(photo).save("indoor/photo.jpg")
    assert wordepth("predict", "indoor", "indoor/photo.jpg") == 0
    with Image.open(capsys.readouterr().out.split()[-1]) as picture:
        assert (picture.mode, picture.width) == ("RGB", photo.shape[1])
        assert len(np.unique(np.asarray(picture)[: len(photo)])) > 50
    assert 1000 < np.median(np.asarray(Image.open("predictions/photo.png"))) < 6000


def test_a_users_own_bundle_called_indoor_comes_first():
    shutil.copytree(ROBOT_BUNDLE, "indoor")
    with DepthEstimator("indoor") as own, DepthEstimator() as ready:
        assert own.manifest == read_manifest(ROBOT_BUNDLE)
        assert ready.manifest == read_manifest(READY)


def test_eval_replaces_the_datas_captions_but_not_the_users(rgbd, tmp_path, capsys):
    def scores(*options):
        assert wordepth("eval", "indoor", "--data", rgbd, "--json", "scores.json", *options) == 0
        return json.loads((tmp_path / "scores.json").read_text())["abs_rel"]

    assert scores() == scores("--caption", "An indoor scene.") != scores("--caption", KNEE_HIGH)
    assert capsys.readouterr().err.count("replaces the caption of 6 frames") == 1
    assert "stored captions" in error_of(wordepth("eval", "indoor", "--data", rgbd, "--caption", "A den."), capsys)


def test_calibrate_writes_a_copy(rgbd, capsys):
    assert wordepth("calibrate", "indoor", "--data", rgbd, "--out", "mine") == 0
    with DepthEstimator("mine") as mine:
        assert mine.manifest.camera.width == 320
        assert mine.takes_caption(KNEE_HIGH)
    assert "as it is" in error_of(wordepth("calibrate", "indoor", "--data", rgbd, "--out", READY), capsys)


def test_info_and_bench_take_it(capsys):
    assert wordepth("info", "indoor") == 0
    assert "'a workshop'" in capsys.readouterr().out
    assert bench(["indoor", "--runs", "2"]) == 0
    assert "frames a second" in (report := capsys.readouterr().out)
    assert "CLIP" not in report
