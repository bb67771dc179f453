"""The paper's network, against the outputs of the authors' own code for seeded weights."""

import json
import os
import runpy
import shutil
import zipfile

import msgspec
import numpy as np
import pytest
import timm
import torch

from helpers import TINY_SWIN, difference, error_of, export, run_export, sets, wordepth
from tensorrt_10_3 import assert_tensorrt_10_3_accepts
from wordepth.config import PAPER_NYU, SwinConfig
from wordepth.model import WorDepth
from wordepth.model.checkpoint import load_checkpoint, save_checkpoint
from wordepth.model.framing import Framing
from wordepth.model.predictor import TorchPredictor
from wordepth.model.text import TextTower
from wordepth.training.losses import log_error, scale_invariant_loss
from wordepth.training.presets import PRESETS, configured
from wordepth.training.recipe import LossConfig
from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.frames import COLOUR_MATRICES

slow = pytest.mark.slow
TAPS = {
    "up_4": "sampler.up",
    "eps_layer": "sampler.epsilon",
    "up_3": "decoder.up_middle",
    "up_2": "decoder.up_fine",
    "ref_4": "decoder.coarse_depth",
    "ref_3": "decoder.middle_depth",
    "ref_2": "decoder.fine_depth",
}


@pytest.fixture(scope="module")
def seeded(shared, tmp_path_factory):
    """Gives a data set's seeded checkpoint and its golden outputs."""
    folder, make = tmp_path_factory.mktemp("seeded"), runpy.run_path(shared / "paper" / "seeded_checkpoint.py")

    def checkpoint(dataset):
        if not (path := folder / f"{dataset}.pth").exists():
            torch.save(make["seeded_checkpoint"](dataset), path)
        return path, np.load(shared / "paper" / f"golden_{dataset}.npz")

    yield checkpoint
    shutil.rmtree(folder)


@pytest.fixture
def out(tmp_path):
    yield tmp_path / "out"
    shutil.rmtree(tmp_path)  # Gigabytes.


@pytest.mark.parametrize(
    ("dataset", "skips"),
    [("nyu", True), *(pytest.param(*case, marks=slow) for case in [("nyu", False), ("kitti", True), ("kitti", False)])],
)
@torch.no_grad()
def test_torch_matches_every_golden_output(seeded, dataset, skips):
    path, golden = seeded(dataset)
    model, seen = load_checkpoint(path, skips), {}
    assert model.config.depth_range[1] == {"nyu": 10, "kitti": 80}[dataset]
    for name, part in (TAPS | {"stages": "sampler.backbone", "mlayer": "decoder.scale_and_shift"}).items():
        model.get_submodule(part).register_forward_hook(lambda _, __, output, name=name: seen.update({name: output}))

    def check(name, tensor, *, each=True):
        """Depth is compared pixel by pixel. Features pass through zero, so they are compared with their largest."""
        ours, scale = tensor.numpy(), np.abs(golden[name]) if each else np.abs(golden[name]).max()
        assert np.max(np.abs((ours[..., ::4, ::4] if ours.ndim > 1 else ours) - golden[name]) / scale) < 1e-5, name

    grid = model.config.network.grid(1, "medium")
    frame, colour = torch.tensor(golden["image"][None]), torch.tensor(COLOUR_MATRICES["rgb8"])
    prior = model.text_vae(torch.tensor(golden["clip_feature"][None]))
    log_depth, _ = model(Framing(model.config, grid).to_grid(frame, colour, *grid), prior)
    check("mu", prior.mu[0], each=False)
    check("sigma", prior.sigma[0])
    check("depth_skips" if skips else "depth_no_skips", log_depth[0, 0].exp())
    if skips:
        check("tap_mlayer", seen.pop("mlayer")[0], each=False)
        seen |= {f"stage{stage}": output for stage, output in enumerate(seen.pop("stages"))}
        for name, output in seen.items():
            check(f"tap_{name}", output[0, :8], each=False)
        truth = torch.tensor(golden["truth"] / {"nyu": 1000, "kitti": 256}[dataset], dtype=torch.float32)
        loss = LossConfig(form="authors", gamma=0.85)
        error, valid = log_error(log_depth, truth[None, None], model.config.depth_range, loss)
        check("si_loss_skips", scale_invariant_loss(error, valid, loss))
    noise = torch.tensor(np.random.RandomState(0).standard_normal((1, *model.noise_shape(grid))), dtype=torch.float32)
    check("depth_text_only", model.generate(prior, noise, grid)[0, 0].exp())


@slow
@pytest.mark.parametrize("dataset", ["nyu", "kitti"])
@pytest.mark.parametrize(("flag", "expected"), [("--skips", "depth_skips"), ("--no-skips", "depth_no_skips")])
def test_an_fp32_bundle_matches_the_golden_depth_from_the_captions_text(seeded, out, dataset, flag, expected):
    path, golden = seeded(dataset)
    with DepthEstimator(export(out, path, flag, "--fp32"), "cpu") as estimator:
        depth = estimator.predict(golden["image"], str(golden["caption"]))
    assert difference(depth[::4, ::4], golden[expected]) < 5e-4


@slow
def test_the_fp16_bundle_passes_its_checks_and_compiles(seeded, out, engine_cache):
    export(out, seeded("nyu")[0], "--skips", "--fp16", "--engines")
    assert len(list(engine_cache.glob("*.engine"))) == 3
    for graph in out.glob("*.onnx"):
        assert_tensorrt_10_3_accepts(graph)


@slow
def test_the_int8_bundle_is_within_one_percent_of_the_golden_depth(seeded, out):
    path, golden = seeded("nyu")
    with DepthEstimator(export(out, path, "--skips", "--int8")) as estimator:
        depth = estimator.predict(golden["image"], str(golden["caption"]))
    assert difference(depth[::4, ::4], golden["depth_skips"]) < 0.01


@slow
def test_generate_eval_and_train_take_the_authors_checkpoint(seeded, shared, rgbd, out):
    path, golden = seeded("kitti")
    drawing = ["--caption", golden["caption"], "--count", 1, "--format", "npy", "--out", out]
    assert wordepth("generate", path, "--no-skips", *drawing) == 0
    assert difference(np.load(out / "seed0_00.npy")[::4, ::4], golden["depth_text_only"]) < 5e-4
    scoring = ["--data", shared / "data" / "kitti", "--dataset", "kitti", "--json", out / "scores.json"]
    assert wordepth("eval", path, "--skips", *scoring) == 0
    assert json.loads((out / "scores.json").read_text())["frames"] == 3
    one_step = sets("epochs=0.1", "batch_size=1", "validation_share=0")
    assert wordepth("train", "--init", path, "--no-skips", "--data", rgbd, "--out", out / "run", *one_step) == 0
    start, trained = load_checkpoint(path, False), load_checkpoint(out / "run" / "last.safetensors")
    assert trained.config == start.config
    assert 0 < (trained.decoder.output.weight - start.decoder.output.weight).abs().max() < 4e-5


@pytest.mark.parametrize("settings", [(), ("model.network.skips=false", "model.language=false")])
def test_a_small_one_exports_compiles_and_takes_batches(photo, out, engine_cache, settings):
    pytest.importorskip("tensorrt_rtx")
    torch.manual_seed(0)
    model = WorDepth(configured(PRESETS["paper-nyu"], [*TINY_SWIN, *settings]).model).eval()
    save_checkpoint(model, out / "small.safetensors")
    bundle = export(out / "bundle", out / "small.safetensors", "--fp16", "--engines")
    assert len(list(engine_cache.glob("*.engine"))) == 3
    for graph in ("sampler", "decoder"):
        assert_tensorrt_10_3_accepts(bundle / f"{graph}.onnx")
    frames = [photo[:300, :400], photo[200:, 341:], photo[100:400, 200:600]]
    in_torch = TorchPredictor(model, TextTower(model.config.text).features(["A garage."]))
    with DepthEstimator(bundle, "cpu") as estimator:
        for depth, frame in zip(estimator.predict_batch(frames, "A garage."), frames, strict=True):
            assert difference(depth, in_torch(frame, "A garage.", None)) < 5e-4


@torch.no_grad()
def test_the_backbone_starts_from_timms_imagenet_weights():
    name = "swin_tiny_patch4_window7_224.ms_in1k"
    network = SwinConfig(timm_name=name, size=(448, 448), width=96, depths=(2, 2, 6, 2), heads=(3, 6, 12, 24), window=7)
    backbone = WorDepth.untrained(msgspec.structs.replace(PAPER_NYU, network=network)).sampler.backbone.eval()
    backbone.positions.zero_()
    # Whole windows fit this size, so it makes no difference whether the padding or the roll comes first.
    pixels, theirs = torch.randn(1, 3, 448, 448), timm.create_model(name, pretrained=True, img_size=448).eval()
    for ours, stage in zip(
        backbone(pixels), theirs.forward_intermediates(pixels, intermediates_only=True), strict=True
    ):
        expected = torch.nn.functional.layer_norm(stage.movedim(1, -1), stage.shape[1:2]).movedim(-1, 1)
        torch.testing.assert_close(ours, expected, atol=2e-4, rtol=1e-3)
    assert PAPER_NYU.network.timm_name in timm.list_pretrained()
    with pytest.raises(WordepthError, match="does not fit"):
        WorDepth.untrained(configured(PRESETS["paper-nyu"], [*TINY_SWIN, f"model.network.timm_name={name}"]).model)


def save_like_the_authors(path, grid=(120, 160), **more):
    """As NumPy 1 names its types, which is what the published files hold."""
    weights = {"module.backbone.absolute_pos_embed": torch.zeros(1, 1, *grid)}
    torch.save({"model": weights, "best_eval_steps": np.zeros(9, np.int32), **more}, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"numpy._core", b"numpy.core"))
    return path


def test_the_user_has_to_say_whether_it_has_skips(tmp_path, capsys, rgbd):
    path = save_like_the_authors(tmp_path / "model-1000-best_d1_0.93")
    for run in (
        lambda: run_export(path, "--out", tmp_path / "out"),
        lambda: wordepth("eval", path, "--data", rgbd),
        lambda: wordepth("generate", path, "--caption", "A hall.", "--out", tmp_path / "out"),
        lambda: wordepth("train", "--init", path, "--data", rgbd, "--out", tmp_path / "out"),
    ):
        message = error_of(run(), capsys)
        assert all(part in message for part in ("--skips", "--no-skips", "--legacy", "do not record"))


def test_a_torch_file_never_runs_code_and_a_foreign_one_is_named(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"fc.weight": torch.zeros(1)}, tmp_path / "other.pth")
    for path, cause in [
        (save_like_the_authors(tmp_path / "code.pth", extra=MakesAFolder()), "could run code"),
        (save_like_the_authors(tmp_path / "grid.pth", grid=(56, 56)), "neither NYU's nor KITTI's"),
        (tmp_path / "other.pth", "not a checkpoint of the WorDepth authors"),
    ]:
        with pytest.raises(WordepthError, match=cause):
            load_checkpoint(path, skips=True)
    assert not (tmp_path / "ran").exists()
