"""How a model is trained. `presets.py` has the recipes that are used."""

from typing import Annotated, Literal

import msgspec

from wordepth.config import Config, Count, Detail, ModelConfig, Positive, Share, VitConfig, Width

Weight = Annotated[float, msgspec.Meta(ge=0)]
Range = tuple[Positive, Positive]


class Damage(Config, frozen=True):
    """Bad light and motion."""

    share: Share = 0.25
    # In pixels of a frame 640 wide.
    max_blur: Weight = 6.5
    min_exposure: Positive = 0.08
    # In levels out of 255.
    max_noise: Weight = 6.0
    # The share of damaged frames in which all three are in the worse half of their ranges.
    together_share: Share = 0.6


class Augmentation(Config, frozen=True):
    flip: Share = 0.5
    max_degrees: Weight = 7.0
    rotated_share: Share = 0.4
    gamma: Range = (0.75, 1.33)
    brightness: Range = (0.7, 1.3)
    channel_gain: Range = (0.87, 1.15)
    saturation: Range = (0.4, 1.4)
    grey_share: Share = 0.05
    # The smallest crop, as a share of the largest one of that aspect.
    min_crop: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.62
    # Crops keep this many pixels from the edge, where NYU has a white border that no other camera has.
    border: Annotated[int, msgspec.Meta(ge=0)] = 8
    border_kept_share: Share = 0.2
    # Width over height of the working grid, each with its weight. None keeps the training camera's.
    aspects: tuple[tuple[Positive, Positive], ...] | None = (
        (4 / 3, 0.7),
        (16 / 9, 0.17),
        (3 / 4, 0.08),
        (9 / 16, 0.05),
    )
    # The share of steps whose frames have another aspect than the grid's, which are therefore padded.
    padded_share: Share = 0.15
    # A crop is softer on the grid than a whole frame, and a network would take softness for nearness. So a frame's
    # size, as a multiple of the grid's, varies, and so does its sharpness: 0 is a 3x3 blur, and 1 leaves it alone.
    frame_scale: Range = (0.9, 2.5)
    sharpness: tuple[Weight, Weight] = (0.2, 2.0)
    damage: Damage = Damage()
    # Image steps sometimes get a generic or a wrong caption, as a robot's frames do.
    generic_caption_share: Share = 0.15
    wrong_caption_share: Share = 0.1
    # The length of the noise that text steps add to CLIP's unit feature, so that no caption is learned by heart.
    caption_noise: Weight = 0.8
    # The rest is for a robot's model. Of the other captions, this share gives the camera's height or the place's size.
    viewpoint_caption_share: Share = 0.35
    # The share of frames with a mount that the network is told, and the deviations of its errors.
    mount_share: Share = 0.5
    mount_degrees: Weight = 1.0
    mount_height_error: Weight = 0.025
    # The share of frames with a black border or a partly covered lens.
    void_share: Share = 0.09


class LossConfig(Config, frozen=True):
    # See `scale_invariant_loss`.
    form: Literal["paper", "authors", "root", "absolute"] = "root"
    gamma: Share = 0.6
    # Text steps use the plain mean square instead, whose best answer is the mean over the scenes that fit a caption.
    text_mean_square: bool = True
    gradient_weight: Weight = 0.12
    text_kl_weight: Weight = 1e-3
    image_kl_weight: Weight = 1e-4
    # Of the height that a robot's model reads from a caption.
    caption_weight: Weight = 0.1


class ProbeConfig(Config, frozen=True):
    """See `probe.py`. It works at the network's medium detail, and its head has the first of the network's widths."""

    network: VitConfig = VitConfig(
        timm_name="vit_large_patch14_dinov2.lvd142m", taps=(16, 20, 24), lora_rank=1, patches={"medium": 300}
    )
    # Its tokens of each frame take 4 MB.
    max_frames: Count = 1000
    epochs: Count = 6
    rate: Positive = 5e-4
    # Its weight in a label, against the teacher's. They err in different ways, so the mean is better than either.
    share: Share = 0.6


class Recipe(Config, frozen=True):
    model: ModelConfig = msgspec.field(default_factory=ModelConfig)
    # Passes over the measured frames. Text steps count towards them.
    epochs: Positive = 55
    # Frames a step, in each process.
    batch_size: Count = 4
    # The paper's p: the share of text steps. 0 trains the text-VAE jointly, in the image steps.
    text_ratio: Share = 0.12
    backbone_rate: Positive = 1.3e-4
    head_rate: Positive = 4e-4
    text_rate: Positive = 3e-4
    # The rates fall along a cosine to this share of themselves.
    final_rate_share: Share = 0.01
    warmup_share: Share = 0.02
    weight_decay: Weight = 0.02
    max_gradient_norm: Positive | None = 1.0
    precision: Literal["no", "bf16", "fp16"] = "bf16"
    # A ViT's patches on the grid, each count with its weight. None keeps to the model's medium detail.
    sizes: tuple[tuple[Width, Positive], ...] | None = ((130, 0.3), (300, 0.5), (432, 0.2))
    teacher_detail: Detail = "high"
    # What helps a teacher to label photographs, if anything.
    probe: ProbeConfig | None = None
    # The share of each batch that is photographs without depth, where there are any.
    photo_share: Share = 0.62
    # Likewise for rendered views.
    view_share: Share = 0.62
    # How many captions are composed to teach a robot's model heights and sizes.
    viewpoint_captions: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 3000
    # How many of them a step learns heights from.
    captions_a_step: Count = 64
    # The ViT's first blocks that are left as they are.
    frozen_blocks: Annotated[int, msgspec.Meta(ge=0)] = 0
    # Frames that a robot's doubts are fitted to, after the last step.
    doubt_frames: Annotated[int, msgspec.Meta(ge=0)] = 600
    # Scale depth by each frame's focal length, so that the model holds for other lenses.
    use_focal: bool = True
    # Learn only from the part of the frame that the data set's protocol scores. Raw NYU depth is poor outside it.
    crop_truth: bool = False
    loss: LossConfig = LossConfig()
    augmentation: Augmentation = Augmentation()
    # The share of the training scenes that is held out, when no validation data is given.
    validation_share: Share = 0.06
    # Steps between validations, and between saves of the state that a run resumes from.
    validate_every: Count = 1000
    save_every: Count = 200
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
