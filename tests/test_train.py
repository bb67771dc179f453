import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import skimage.data
import torch
from accelerate.state import AcceleratorState
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import PHOTO_CAMERA, TINY_SWIN, TINY_VIT, error_of, sets, tiny_model, wordepth
from wordepth.data.layouts import DataSource, find_samples
from wordepth.model import WorDepth
from wordepth.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth.training.augment import random_damage
from wordepth.training.batches import Batches
from wordepth.training.objective import Objective
from wordepth.training.optimiser import make_optimiser, set_rates
from wordepth.training.presets import PRESETS, configured
from wordepth.training.recipe import Damage
from wordepth_runtime import Mount

ON_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


@pytest.fixture(autouse=True)
def fresh_accelerator():
    """Accelerate keeps its precision for the life of a process."""
    AcceleratorState._reset_state(reset_partial_state=True)


def arguments(data, out, *settings, preset="indoor"):
    tiny = TINY_VIT if preset == "indoor" else TINY_SWIN
    return ["train", "--data", data, "--out", out, "--preset", preset, *sets(*tiny, *settings)]


def curves(run):
    events = EventAccumulator(str(run / "curves"))
    events.Reload()
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def batches_of(data, *settings, preset="indoor", **placement):
    recipe = configured(PRESETS[preset], [*(TINY_VIT if preset == "indoor" else TINY_SWIN), *settings])
    samples, random = find_samples(DataSource(str(data)), "train"), torch.Generator().manual_seed(0)
    captions = [recipe.model.generic_caption, *(sample.caption for sample in samples)]
    return Batches(samples, {text: torch.randn(1024, generator=random) / 32 for text in captions}, recipe, **placement)


def test_training_learns_and_keeps_the_best_checkpoint(rgbd, tmp_path):
    run = tmp_path / "run"
    settings = "epochs=40", "head_rate=3e-3", "validate_every=10", "precision=bf16", "augmentation.aspects=null"
    assert wordepth(*arguments(rgbd, run, *settings)) == 0
    logged = curves(run)
    assert sorted([*logged["loss/text"], *logged["loss/image"]]) == list(range(1, 101))
    assert 8 < len(logged["loss/text"]) < 35
    errors = list(logged["validation/abs_rel"].values())
    assert min(errors) < 0.8 * errors[0]

    held_out = shutil.copytree(rgbd, tmp_path / "held", ignore=shutil.ignore_patterns("[0-4].*"))
    assert wordepth("eval", run / "best.safetensors", "--data", held_out, "--json", tmp_path / "scores.json") == 0
    assert json.loads((tmp_path / "scores.json").read_text())["abs_rel"] == pytest.approx(min(errors), abs=1e-4)
    assert (run / "last.safetensors").stat().st_size < 2e6  # The frozen backbone is not in it.


@pytest.mark.parametrize("preset", ["indoor", "paper-nyu"])
def test_each_step_leaves_the_frozen_branch_and_its_momentum_untouched(rgbd, preset):
    batches = batches_of(rgbd, "text_ratio=0.5", "weight_decay=0.1", preset=preset)
    model = WorDepth(batches.recipe.model)
    objective = Objective(model, batches.recipe)
    optimiser = make_optimiser(model, batches.recipe)

    def state(part):
        parameters = model.get_submodule(part).parameters()
        return [t.clone() for p in parameters for t in (p.detach(), *optimiser.state.get(p, {}).values())]

    kinds = []
    for step in range(10):
        batch, before = batches[step], {part: state(part) for part in ("text_vae", "sampler", "decoder")}
        set_rates(optimiser, batches.recipe, step, 10)
        objective(batch).backward()
        optimiser.step()
        optimiser.zero_grad()
        same = {
            p
            for p, old in before.items()
            if len(old) == len(state(p)) and all(map(torch.equal, old, state(p), strict=True))
        }
        assert same == {"sampler" if batch.is_text_step else "text_vae"}
        kinds.append("T" if batch.is_text_step else "I")
    assert "TI" in "".join(kinds)
    assert "IT" in "".join(kinds)


@pytest.mark.parametrize(
    ("setting", "text_steps", "text_learns", "sampler_learns"),
    [
        ("model.language=false", 0, False, True),
        ("text_ratio=0", 0, True, True),
        ("text_ratio=1", 5, True, False),
        ("model.latent_size=32", 0, False, True),
    ],
)
def test_the_papers_experiments_are_settings(rgbd, tmp_path, setting, text_steps, text_learns, sampler_learns):
    assert wordepth(*arguments(rgbd, tmp_path / "run", "epochs=2", setting, preset="paper-nyu")) == 0
    assert len(curves(tmp_path / "run").get("loss/text", ())) == text_steps
    trained = load_checkpoint(tmp_path / "run" / "last.safetensors")
    torch.manual_seed(0)
    start = WorDepth(trained.config).learned()
    changed = {name.partition(".")[0] for name, tensor in trained.learned().items() if not tensor.equal(start[name])}
    assert ("text_vae" in changed, "sampler" in changed, "decoder" in changed) == (text_learns, sampler_learns, True)
    prior = trained.text_vae(torch.randn(2, 1024))
    assert prior.mu.shape == (2, 32 if "latent" in setting else 8)
    assert prior.mu[0].equal(prior.mu[1]) == ("language" in setting)


def test_a_killed_run_resumes_to_the_same_weights(rgbd, tmp_path):
    def start(name, *more):
        settings = "epochs=24", "text_ratio=0.3", "save_every=7", "validate_every=20", "model.text_noise=per_patch"
        command = [sys.executable, "-m", "wordepth", *arguments(rgbd, tmp_path / name, *settings, preset="paper-nyu")]
        return subprocess.Popen([*command, *more], env=ON_CPU, stderr=subprocess.DEVNULL)

    whole, killed = start("whole"), start("killed")
    while not (tmp_path / "killed" / "state.safetensors").exists():
        assert killed.poll() is None
        time.sleep(0.005)
    killed.kill()
    assert killed.wait() == -signal.SIGKILL
    interrupted = load_file(tmp_path / "killed" / "last.safetensors")
    assert start("killed", "--workers", "1").wait() == whole.wait() == 0
    for name in ("best.safetensors", "last.safetensors"):
        resumed, unbroken = (load_file(tmp_path / run / name) for run in ("killed", "whole"))
        torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert not interrupted["decoder.output.weight"].equal(resumed["decoder.output.weight"])


def test_two_processes_take_the_same_branch_and_end_with_the_same_weights(rgbd, tmp_path):
    (tmp_path / "watched.py").write_text(
        """
import json, os, sys
from wordepth.model.checkpoint import identity
from wordepth.cli import main
from wordepth.training.objective import Objective

steps, forward = [], Objective.forward
def watched(objective, batch):
    global model
    model = objective.model
    steps.append([batch.is_text_step, batch.truth.sum().item()])
    return forward(objective, batch)
Objective.forward = watched
assert main(sys.argv[1:]) == 0
with open(f"rank{os.environ['RANK']}.json", "w") as file:
    json.dump([identity(model), steps], file)
"""
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    training = arguments(rgbd, tmp_path / "run", "epochs=10", "text_ratio=0.5", "validate_every=5")
    environment = ON_CPU | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [sys.executable, *torchrun, "watched.py", *training], cwd=tmp_path, env=environment, check=True, timeout=300
    )
    (weights, steps), (other_weights, other_steps) = (
        json.loads((tmp_path / f"rank{r}.json").read_text()) for r in "01"
    )
    assert weights == other_weights
    assert len(steps) == 13  # Ten passes over five frames, four at a time.
    assert [text for text, _ in steps] == [text for text, _ in other_steps]
    assert {text for text, _ in steps} == {True, False}
    assert all(ours != theirs for (_, ours), (_, theirs) in zip(steps, other_steps, strict=True))


def test_the_shipped_model_is_fine_tuned_on_a_plain_folder(rgbd, tmp_path):
    few = "viewpoint_captions=8", "doubt_frames=160"
    settings = sets("epochs=4", "batch_size=2", "sizes=[[108,1]]", "precision=no", *few)
    assert wordepth("train", "--data", rgbd, "--init", "indoor", "--out", tmp_path / "run", *settings) == 0
    scores = []
    for model in (SHIPPED, tmp_path / "run" / "last.safetensors"):
        assert wordepth("eval", model, "--data", rgbd, "--detail", "low", "--json", tmp_path / "scores.json") == 0
        scores.append(json.loads((tmp_path / "scores.json").read_text())["silog"])
    assert scores[1] < scores[0]


def teacher_at_8_metres(path, *settings):
    """It sees a wall 8 m away in everything, where the measured depth is about 3 m."""
    config = configured(PRESETS["indoor"], [*TINY_VIT, "model.log_depth_prior=2.08", *settings]).model
    save_checkpoint(WorDepth(config), path)
    return path


@pytest.mark.parametrize("language", ["false", "true"])
def test_a_teacher_gives_its_metres_to_photographs(rgbd, tmp_path, capsys, language):
    (tmp_path / "photos").mkdir()
    photo = skimage.data.coffee()
    Image.fromarray(photo).save(tmp_path / "photos" / "cup.jpg")
    # So tiny a model sees nothing of a crop's zoom.
    uncropped = "augmentation.min_crop=1", "augmentation.border=0", "augmentation.aspects=[[1.5,1]]"
    command = arguments(rgbd, tmp_path / "run", "epochs=20", "head_rate=3e-3", "text_ratio=0", *uncropped)
    command += ["--photos", tmp_path / "photos"]
    assert "--teacher" in error_of(wordepth(*command), capsys)
    command += ["--teacher", teacher_at_8_metres(tmp_path / "teacher.safetensors", f"model.language={language}")]
    assert wordepth(*command) == 0

    student = load_checkpoint(tmp_path / "run" / "last.safetensors")
    generic = student.config.generic_caption
    predict = TorchPredictor(student, TextTower(student.config.text).features([generic]))
    assert np.nanmedian(predict(photo, generic, None)) == pytest.approx(8, rel=0.2)
    assert np.nanmedian(predict(np.asarray(Image.open(rgbd / "rgb" / "0.jpg")), generic, None)) < 4


def test_a_probe_learns_the_measured_depth_and_has_its_share_in_the_labels(rgbd, tmp_path):
    photos = shutil.copytree(rgbd / "rgb", tmp_path / "photos")
    (photos / "more").mkdir()
    Image.fromarray(skimage.data.coffee()[:, :250]).save(photos / "more" / "upright.png")
    probe = {"network": {"taps": [1, 2, 3], "patches": {"medium": 12}}, "epochs": 40, "rate": 2e-3, "share": 0.75}
    command = arguments(rgbd, tmp_path / "run", "epochs=1", "validation_share=0", f"probe={json.dumps(probe)}")
    command += ["--photos", photos, "--teacher", teacher_at_8_metres(tmp_path / "teacher.safetensors")]
    assert wordepth(*command) == 0

    labels = tmp_path / "run" / "labels"
    truth, label = (np.asarray(Image.open(path)) for path in (rgbd / "depth" / "0.png", labels / "0.jpg.png"))
    assert 0.02 < np.mean(label == 0) < 0.6  # Its edges.
    truth = truth * (label > 0)
    # A photograph's lens is not known, so it is taken for the training camera's.
    seen = truth[truth > 0] * PRESETS["indoor"].model.camera.focal / PHOTO_CAMERA.fx
    ratio = label[truth > 0] / (seen**0.75 * 8000**0.25)
    assert np.median(np.abs(ratio - 1)) < 0.1

    upright = labels / "more" / "upright.png.png"
    assert Image.open(upright).size == (250, 400)
    written, kept = upright.read_bytes(), (labels / "0.jpg.png").stat().st_mtime_ns
    upright.unlink()  # As if the run had been killed while labelling.
    assert wordepth(*command) == 0
    assert (upright.read_bytes(), (labels / "0.jpg.png").stat().st_mtime_ns) == (written, kept)


def test_augmentation_keeps_image_depth_and_focal_length_in_step(tmp_path):
    """Pillars 40 px wide, whose grey level tells their depth."""
    for part in ("rgb", "depth"):
        (tmp_path / part).mkdir()
    pillars = np.tile(np.arange(640) // 40 % 3, (480, 1))
    Image.fromarray((100 + 60 * pillars).astype(np.uint8)).save(tmp_path / "rgb" / "0.png")
    Image.fromarray((1000 + 1000 * pillars).astype(np.uint16)).save(tmp_path / "depth" / "0.png")
    (tmp_path / "camera.json").write_text('{"fx": 518.8579, "fy": 518.8579, "cx": 320, "cy": 240}')
    settings = "text_ratio=0", "batch_size=1", "augmentation.damage.share=0"
    batches = batches_of(tmp_path, *settings, "sizes=[[300,1]]", "augmentation.padded_share=0.4")
    grids, padded = set(), 0
    for step in range(30):
        _, _, pixels, truth, log_zoom, _ = batches[step]
        grey, truth = pixels[0].mean(0), truth[0, 0]
        assert np.corrcoef(grey[truth > 0], truth[truth > 0])[0, 1] > 0.9
        row = truth[len(truth) // 2]
        pillar = row[row > 0].diff().nonzero()[:, 0].diff().float().mean()
        assert pillar / (40 * (truth.numel() / (640 * 480)) ** 0.5) == pytest.approx(log_zoom.exp().item(), rel=0.03)
        grids.add(truth.shape)
        padded += (truth == 0).float().mean() > 0.2
    assert len(grids) > 2
    assert padded


def test_bad_light_brings_darkness_and_noise_together():
    edge = torch.zeros(200, 3, 8, 640)
    edge[..., 320:] = 1
    for together_share, least, most in [(0, 0.15, 0.35), (1, 0.95, 1)]:
        damaged = random_damage(edge, Damage(share=1, together_share=together_share), np.random.default_rng(0))
        dark, noisy = damaged[..., 400:].mean((1, 2, 3)) < 0.17, damaged[..., :240].std((1, 2, 3)) > 3 / 255
        assert least <= (dark & noisy).float().mean() <= most


def test_the_paper_presets_hold_the_papers_recipe():
    for name, batch, brightness, farthest in [("paper-nyu", 4, (0.75, 1.25), 10), ("paper-kitti", 3, (0.9, 1.1), 80)]:
        recipe = PRESETS[name]
        optimiser = make_optimiser(WorDepth(configured(recipe, TINY_SWIN).model), recipe)
        for step, rate in [(0, 3e-5), (500, 2e-5), (1000, 1e-5)]:
            set_rates(optimiser, recipe, step, 1000)
            assert all(g["lr"] == pytest.approx(rate) and not g["weight_decay"] for g in optimiser.param_groups)
        assert (recipe.epochs, recipe.batch_size, recipe.text_ratio, recipe.loss.gamma) == (50, batch, 0.01, 0.85)
        assert (recipe.augmentation.brightness, recipe.model.depth_range[1]) == (brightness, farthest)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: (data / "depth/2.png").unlink(), "2.jpg has no depth"),
        (lambda data: (data / "rgb/3.jpg").write_bytes((data / "rgb/3.jpg").read_bytes()[:900]), "3.jpg"),
        (lambda data: (data / "text/1.txt").unlink(), "1.txt"),
        (lambda data: (data / "text/1.txt").write_text("chair " * 80), "82 tokens"),
        (lambda data: Image.new("I;16", (9, 9)).save(data / "depth/4.png"), "4.png is 9x9"),
        (lambda data: Image.new("L", (320, 240)).save(data / "depth/4.png"), "not a 16-bit"),
        (lambda data: (data / "camera.json").write_text('{"fx":4,"fy":4,"cx":160,"cy":120}'), "millimetres"),
        (
            lambda data: (data / "camera.json").write_text(
                '{"fx":500,"fy":500,"cx":160,"cy":120,"depth_units_per_metre":1}'
            ),
            "unit",
        ),
    ],
)
def test_bad_data_is_named_before_training_starts(rgbd, tmp_path, capsys, harm, cause):
    harm(shutil.copytree(rgbd, tmp_path / "data"))
    assert cause in error_of(wordepth(*arguments(tmp_path / "data", tmp_path / "run", preset="paper-nyu")), capsys)
    assert not (tmp_path / "run").exists()


def test_a_run_never_takes_over_another_folder_or_guesses_a_setting(rgbd, tmp_path, capsys):
    run = tmp_path / "run"
    assert wordepth(*arguments(rgbd, run, "epochs=0.4", preset="paper-nyu")) == 0
    for out, setting, cause in [
        (run, "epochs=2", "other settings"),
        (tmp_path, "epochs=1", "not empty"),
        (tmp_path / "new", "loss.gama=1", "there are form, gamma"),
        (tmp_path / "new", "text_ratio=1.5", "text_ratio"),
        (tmp_path / "new", "epochs", "NAME=VALUE"),
    ]:
        assert cause in error_of(wordepth(*arguments(rgbd, out, setting, preset="paper-nyu")), capsys)


def test_a_robots_frames_keep_their_mount_and_lens_through_augmentation(tmp_path):
    """A bare floor, under a tilted camera whose principal point is off centre."""
    mount, (rows, columns) = Mount.from_angles(0.6, pitch=50, roll=12), np.indices((240, 320))
    descent = -np.dstack([(columns - 170) / 260, (rows - 110) / 260, np.ones(rows.shape)]) @ mount.up
    Image.fromarray(np.round(600 / descent).astype(np.uint16)).save(tmp_path / "depth.png")
    Image.fromarray(skimage.data.coffee()[:240, :320]).save(tmp_path / "floor.png")
    row = {"image": "floor.png", "depth": "depth.png", "fx": 260, "fy": 260, "cx": 170, "cy": 110}
    (tmp_path / "views.json").write_text(json.dumps([row | {"floor": {"up": mount.up, "height": 0.6}}]))
    settings = "model.robot=true", "viewpoint_captions=0", "text_ratio=0", "augmentation.void_share=0.5"
    batches = batches_of(tmp_path, *settings, "augmentation.padded_share=0.4")
    told, hidden = [], 0
    for step in range(12):
        truth, robot = batches[step].truth, batches[step].robot
        heights = (truth * robot.true.descent(*truth.shape[2:]))[truth > 0]
        np.testing.assert_allclose(heights, 0.6, rtol=0.02)
        assert not truth[robot.void != 0].any()
        hidden += (robot.void == 1).float().mean() > 0.05
        told += robot.told.mount[:, 3].tolist()
    assert hidden
    assert 5 < told.count(0) < 19
    assert all(height == 0 or 0 < abs(height - 0.6) < 0.08 for height in told)


def test_a_model_grows_a_robots_heads_and_learns_what_to_doubt(rgbd, tmp_path):
    save_checkpoint(tiny_model(), tmp_path / "plain.safetensors")
    (tmp_path / "outdoors").mkdir()
    Image.fromarray(skimage.data.rocket()).save(tmp_path / "outdoors" / "rocket.jpg")
    settings = "epochs=1", "batch_size=2", "sizes=[[12,1]]", "precision=no", "viewpoint_captions=4", "doubt_frames=240"
    command = ["train", "--data", rgbd, "--views", rgbd, "--init", tmp_path / "plain.safetensors", "--preset", "robot"]
    assert wordepth(*command, "--outdoors", tmp_path / "outdoors", "--out", tmp_path / "run", *sets(*settings)) == 0

    model = load_checkpoint(tmp_path / "run" / "best.safetensors")
    measure = TorchPredictor(model, TextTower(model.config.text).features([model.config.generic_caption])).measure
    garage = np.asarray(Image.open(rgbd / "rgb" / "0.jpg"))
    assert measure(garage).doubt is None
    # Nothing teaches it which way up an outdoor scene is.
    assert measure(skimage.data.rocket()).doubt in ("the scene is outdoors", "the frame is turned")
