"""Named recipes, and changes to them from the command line."""

from collections.abc import Iterable
from typing import Any

import msgspec

from wordepth.config import PAPER_KITTI, PAPER_NYU, ModelConfig, VitConfig
from wordepth.training.recipe import Augmentation, Damage, LossConfig, ProbeConfig, Recipe
from wordepth_runtime.errors import WordepthError, explained


def _paper(model: ModelConfig, batch_size: int, brightness: tuple[float, float], crop_truth: bool) -> Recipe:
    augmentation = Augmentation(
        max_degrees=2.5,
        rotated_share=1,
        gamma=(0.9, 1.1),
        brightness=brightness,
        channel_gain=(0.9, 1.1),
        saturation=(1, 1),
        grey_share=0,
        min_crop=1,
        border=0,
        aspects=None,
        padded_share=0,
        frame_scale=(1, 1),
        sharpness=(1, 1),
        damage=Damage(share=0),
        generic_caption_share=0,
        wrong_caption_share=0,
        caption_noise=0,
    )
    return Recipe(
        model=model,
        epochs=50,
        batch_size=batch_size,
        text_ratio=0.01,
        backbone_rate=3e-5,
        head_rate=3e-5,
        text_rate=3e-5,
        final_rate_share=1 / 3,
        warmup_share=0,
        weight_decay=0,
        max_gradient_norm=None,
        precision="no",
        sizes=None,
        use_focal=False,
        crop_truth=crop_truth,
        loss=LossConfig(
            form="paper",
            gamma=0.85,
            text_mean_square=False,
            gradient_weight=0,
            text_kl_weight=1e-3,
            image_kl_weight=1e-3,
        ),
        augmentation=augmentation,
        validate_every=2500,
        save_every=500,
    )


def as_robot(model: ModelConfig) -> ModelConfig:
    """With a robot's heads, range and details. A network of one's own sizes keeps them."""
    network = model.network
    if isinstance(network, VitConfig) and network.patches == VitConfig().patches:
        network = msgspec.structs.replace(network, patches={"low": 108, "medium": 192, "high": 432})
    return msgspec.structs.replace(model, network=network, robot=True, depth_range=(0.05, 20.0))


# The shipped weights' stages. The second and third need a teacher and photographs, and the robot's rendered views.
_INDOOR = Recipe(model=ModelConfig(denoise=True))
_POLISH = msgspec.structs.replace(
    _INDOOR,
    epochs=15,
    text_ratio=0.15,
    backbone_rate=8e-5,
    head_rate=2e-4,
    sizes=((108, 0.18), (130, 0.1), (192, 0.1), (266, 0.23), (300, 0.25), (432, 0.06), (588, 0.08)),
    photo_share=0.5,
    loss=LossConfig(form="absolute"),
    augmentation=Augmentation(damage=Damage(share=0.3)),
    seed=1,
)
_DISTIL = msgspec.structs.replace(
    _POLISH,
    epochs=31,
    batch_size=8,
    backbone_rate=1.7e-4,
    head_rate=3.5e-4,
    photo_share=0.62,
    probe=ProbeConfig(),
    seed=2,
)
_ROBOT = Recipe(
    model=as_robot(_INDOOR.model),
    epochs=2.7,
    batch_size=7,
    text_ratio=0.03,
    backbone_rate=3e-4,
    head_rate=5e-4,
    text_rate=7e-4,
    final_rate_share=0.4,
    sizes=((108, 0.8), (192, 0.2)),
    view_share=0.72,
    frozen_blocks=4,
    precision="no",
    doubt_frames=0,
    loss=LossConfig(form="absolute", gamma=0.5),
    augmentation=Augmentation(frame_scale=(1, 1.7), min_crop=0.68, generic_caption_share=0.3, wrong_caption_share=0.05),
    seed=3,
)
_ROBOT_POLISH = msgspec.structs.replace(
    _ROBOT,
    epochs=15,
    batch_size=8,
    text_ratio=0.04,
    backbone_rate=2.5e-4,
    head_rate=4e-4,
    text_rate=5e-4,
    final_rate_share=0.01,
    sizes=((108, 0.42), (192, 0.53), (432, 0.05)),
    view_share=0.62,
    viewpoint_captions=15_000,
    captions_a_step=384,
    doubt_frames=3200,
    loss=msgspec.structs.replace(_ROBOT.loss, caption_weight=0.3),
    seed=4,
)

PRESETS = {
    "indoor": _INDOOR,
    "indoor-polish": _POLISH,
    "indoor-distil": _DISTIL,
    "robot": _ROBOT,
    "robot-polish": _ROBOT_POLISH,
    # Small steps from trained weights, for a few hundred frames of one's own.
    "finetune": Recipe(epochs=10, backbone_rate=4e-5, head_rate=1e-4, text_ratio=0.05, validate_every=100),
    "paper-nyu": _paper(PAPER_NYU, batch_size=4, brightness=(0.75, 1.25), crop_truth=True),
    "paper-kitti": _paper(PAPER_KITTI, batch_size=3, brightness=(0.9, 1.1), crop_truth=False),
}


def preset_for(start: ModelConfig) -> str:
    """The recipe that goes on from a trained model."""
    if isinstance(start.network, VitConfig):
        return "finetune"
    return "paper-kitti" if start.camera == PAPER_KITTI.camera else "paper-nyu"


def configured(recipe: Recipe, settings: Iterable[str]) -> Recipe:
    """Apply `name=value` settings. A dotted name reaches into a section, and a value is JSON or a plain word."""
    tree = msgspec.to_builtins(recipe)
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise WordepthError(f"--set takes NAME=VALUE, not {setting!r}")
        section: Any = None
        value = tree
        for key in name.split("."):
            if not isinstance(value, dict) or key not in value:
                known = f"; there are {', '.join(value)}" if isinstance(value, dict) else ""
                raise WordepthError(f"the recipe has no setting {name!r}{known}")
            section, value = value, value[key]
        try:
            section[key] = msgspec.json.decode(text)
        except msgspec.DecodeError:
            section[key] = text
    with explained("--set gives a wrong value", msgspec.ValidationError):
        return msgspec.convert(tree, Recipe, strict=False)
