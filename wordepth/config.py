"""What a model is. A checkpoint stores its `ModelConfig`, so changing these fields changes the format."""

import math
from typing import Annotated, Literal, NamedTuple

import msgspec

from wordepth_runtime.camera import Camera

Count = Annotated[int, msgspec.Meta(ge=1)]
Width = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Detail = Literal["low", "medium", "high"]

# A grid follows the frame's aspect up to here; a thinner frame is padded.
MAX_GRID_ASPECT = 3.5


class Config(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Grid(NamedTuple):
    """The size in pixels at which the network works."""

    height: int
    width: int


class TextConfig(Config, frozen=True):
    clip: str = "RN50-quickgelu"
    pretrained: str = "openai"
    feature_size: Width = 1024
    hidden: tuple[Width, ...] = (512, 256)


class VitConfig(Config, frozen=True, tag="vit"):
    """A frozen timm ViT with low-rank updates, and a light decoder. It works on any grid of whole patches."""

    timm_name: str = "vit_small_patch14_dinov2.lvd142m"
    patch: Width = 14
    # The blocks whose outputs become the three skips, counted from 1. Later blocks are dropped.
    taps: tuple[Count, Count, Count] = (4, 8, 12)
    lora_rank: Width = 32
    # Channels at 1, 2 and 4 cells a patch.
    widths: tuple[Width, Width, Width] = (128, 64, 32)
    patches: dict[Detail, Width] = msgspec.field(default_factory=lambda: {"low": 192, "medium": 300, "high": 588})

    def grid(self, aspect: float, detail: Detail) -> Grid:
        aspect = min(max(aspect, 1 / MAX_GRID_ASPECT), MAX_GRID_ASPECT)
        elongation = max(aspect, 1 / aspect)
        short = max(1, round(math.sqrt(self.patches[detail] / elongation)))
        sides = short * self.patch, round(short * elongation) * self.patch
        return Grid(*sides) if aspect >= 1 else Grid(*reversed(sides))


class ModelConfig(Config, frozen=True):
    network: VitConfig = msgspec.field(default_factory=VitConfig)
    text: TextConfig = TextConfig()
    # False gives the paper's baseline: every caption has the standard normal prior.
    language: bool = True
    latent_size: Width = 64
    depth_range: tuple[Positive, Positive] = (0.1, 10.0)
    # The log depth of an untrained network.
    log_depth_prior: float = 1.0
    camera: Camera = Camera(width=640, height=480, focal=518.8579)
    # Samples along each side of a working pixel. Two keep large frames from aliasing.
    oversampling: Literal[1, 2] = 2
    # A frame whose mean level, from 0 to 1, is below this is brightened to it.
    min_brightness: Share = 0.3
    generic_caption: str = "An indoor scene."
