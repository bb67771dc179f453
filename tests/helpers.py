import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import skimage.data
import torch
from msgspec.structs import replace
from PIL import Image

from wordepth import cli
from wordepth.model import WorDepth
from wordepth.training.presets import PRESETS, configured
from wordepth_export import cli as export_cli
from wordepth_runtime import Intrinsics
from wordepth_runtime.bundle import read_manifest
from wordepth_runtime.bundle_writer import seal
from wordepth_runtime.comparison import depth_difference

FIXTURES = Path(__file__).with_name("fixtures")
TINY_BUNDLE = FIXTURES / "version_1" / "bundle"
TINY_VIT_BUNDLE = FIXTURES / "version_1" / "vit_bundle"
ROBOT_BUNDLE = FIXTURES / "version_2" / "vit_bundle"
KITCHEN = "A kitchen with a sink and a stove."
KNEE_HIGH = "A workshop, seen from knee height."
PHOTO_CAMERA = Intrinsics(994.978, 994.978, 311.193, 254.877)

# Three real DINOv2 blocks on a small grid: a step takes a few hundredths of a second.
TINY_VIT = (
    "model.network.taps=[1,2,3]",
    "model.network.lora_rank=4",
    "model.network.widths=[16,8,8]",
    'model.network.patches={"low":6,"medium":12,"high":20}',
    "sizes=[[6,1],[12,1],[20,1]]",
    "model.text.hidden=[32]",
    "model.latent_size=8",
    "batch_size=2",
    "precision=no",
)
TINY_SWIN = (
    "model.network.timm_name=null",
    "model.network.size=[96,64]",
    "model.network.width=8",
    "model.network.depths=[2,1,1,1]",
    "model.network.heads=[1,2,2,2]",
    "model.network.window=5",
    "model.network.widths=[16,8,8]",
    "model.network.depth_width=8",
    "model.text.hidden=[32]",
    "model.latent_size=8",
    "batch_size=2",
)


def tiny_model(*settings, preset="indoor"):
    torch.manual_seed(0)
    tiny = TINY_VIT if preset == "indoor" else TINY_SWIN
    model = WorDepth(configured(PRESETS[preset], [*tiny, *settings]).model).eval()
    with torch.no_grad():
        for parameter in model.learned().values():  # Some layers start at zero, which would hide mistakes.
            parameter += 0.02 * torch.randn_like(parameter)
    return model


def wordepth(*arguments):
    return cli.main(list(map(str, arguments)))


def run_export(*arguments):
    return export_cli.main(list(map(str, arguments)))


def export(out, *arguments):
    assert run_export("--out", out, *arguments) == 0
    return out


def without_text_graph(folder, *captions):
    """The tiny robot's bundle, in which these cleaned captions are stored too."""
    shutil.copytree(ROBOT_BUNDLE, folder, ignore=shutil.ignore_patterns("text_vae.onnx", "vocabulary.txt"))
    stored = json.loads((folder / "latents.json").read_text())
    stored |= dict.fromkeys(captions, stored["an indoor scene."])
    (folder / "latents.json").write_text(json.dumps(stored))
    return seal(folder, replace(read_manifest(folder), text_graph=False)).folder


def restore_version_1_engines(cache):
    """The cache that release 0.1.0 wrote for `TINY_VIT_BUNDLE` on the stand-in GPU. Each plan is its graph's file."""
    for record in (FIXTURES / "version_1" / "vit_engines").iterdir():
        graph = record.stem.partition("-")[0]
        shutil.copy(record, cache)
        shutil.copy(TINY_VIT_BUNDLE / f"{graph}.onnx", cache / f"{record.stem}.engine")


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def error_of(status, capsys):
    """The one message of a command that failed."""
    errors = capsys.readouterr().err
    assert status == 1
    assert errors.count(": error: ") == 1
    assert "Traceback" not in errors
    return errors.partition(": error: ")[2]


def listing(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def difference(depth, reference):
    return depth_difference(np.asarray(depth), np.asarray(reference))


def photo_truth():
    """The metres that the stereo pair's measured disparity gives, with 0 for no reading."""
    disparity = skimage.data.stereo_motorcycle()[2]
    return np.nan_to_num(0.193001 * PHOTO_CAMERA.fx / (disparity + 31.086)).astype(np.float32)


def write_rgbd_folder(folder, frames=6):
    """Views of the real photograph at half its size, with their true depth and a caption each."""
    image, truth = skimage.data.stereo_motorcycle()[0][::2, ::2], photo_truth()[::2, ::2]
    for part in ("rgb", "depth", "text"):
        (folder / part).mkdir(parents=True)
    for index in range(frames):
        view = np.s_[2 * index : 2 * index + 240, 10 * index : 10 * index + 320]
        Image.fromarray(image[view]).save(folder / "rgb" / f"{index}.jpg")
        Image.fromarray(np.round(truth[view] * 1000).astype(np.uint16)).save(folder / "depth" / f"{index}.png")
        (folder / "text" / f"{index}.txt").write_text(f"A garage with a motorcycle and {index + 2} boxes.")
    (folder / "camera.json").write_text(json.dumps({name: value / 2 for name, value in asdict(PHOTO_CAMERA).items()}))
    return folder
