import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from helpers import error_of, tiny_model, wordepth
from wordepth.data.layouts import DataSource, find_samples
from wordepth.model.checkpoint import save_checkpoint
from wordepth.studies.cameras import flicker, scale_changes


def test_a_model_that_ignores_the_resolution_shows_in_the_change_of_scale(rgbd):
    def by_focal(frame, caption, intrinsics, **options):
        depth = np.full(frame.shape[:2], intrinsics.fx, np.float32)
        depth[:9] = np.nan
        return SimpleNamespace(depth=depth)

    changes = scale_changes(by_focal, find_samples(DataSource(str(rgbd)), "test"))
    assert list(changes.values()) == pytest.approx([-0.5, 2, 0, 0], abs=1e-4)


def test_flicker_is_the_step_between_frames(tmp_path):
    for index, level in enumerate([100, 110, 110, 88]):
        Image.new("L", (8, 8), level).save(tmp_path / f"{index}.png")
    measured = flicker(lambda frame, *_, **options: SimpleNamespace(depth=np.float32(frame[:, :, 0])), tmp_path)
    assert (measured["mean"], measured["largest"]) == pytest.approx((0.1, 0.2), rel=1e-4)


def test_one_command_makes_every_figure(rgbd, tmp_path, capsys):
    assert "two scene folders" in error_of(wordepth("study", "--data", rgbd), capsys)
    data = shutil.copytree(rgbd, tmp_path / "data", ignore=shutil.ignore_patterns("[1-4].*"))
    for path in list(data.glob("*/5.*")):
        (path.parent / "other").mkdir()
        path.rename(path.parent / "other" / path.name)
    baseline = tmp_path / "baseline.safetensors"
    save_checkpoint(tiny_model("model.language=false"), baseline)
    assert "not an earlier report" in error_of(
        wordepth("study", "--data", data, "--json", data / "camera.json"), capsys
    )
    more = ["--baseline", baseline, "--clip", rgbd / "rgb", "--json", tmp_path / "study.json"]
    assert wordepth("study", "--data", data, *more) == 0
    figures = json.loads((tmp_path / "study.json").read_text())
    kinds = [figures[f"{kind} caption"]["abs_rel"] for kind in ("own", "composed", "generic", "wrong")]
    assert len(set(kinds)) == 4
    assert wordepth("eval", baseline, "--data", data, "--json", tmp_path / "baseline.json") == 0
    alone = json.loads((tmp_path / "baseline.json").read_text())["abs_rel"]
    assert figures["without language"]["abs_rel"] == pytest.approx(alone)
    assert alone not in kinds
    assert figures["bad light"]["silog"] > figures["own caption"]["silog"]
    assert {"flicker", "caption alone", "low detail", "high detail", "change of scale"} < figures.keys()
