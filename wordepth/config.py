"""What a model is. A checkpoint stores its `ModelConfig`, so changing these fields changes the format."""

import math
from typing import Annotated, Literal, NamedTuple

import msgspec

from wordepth_runtime.camera import Camera
from wordepth_runtime.errors import WordepthError

Count = Annotated[int, msgspec.Meta(ge=1)]
Width = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_SwinSide = Annotated[int, msgspec.Meta(ge=32, le=4096, multiple_of=32)]
_Blocks = Annotated[int, msgspec.Meta(ge=1, le=64)]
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
    # The finest skip also takes in the pixels themselves, which place an edge better than a patch's token can.
    pixel_skip: bool = True
    # Channels at 1, 2 and 4 cells a patch.
    widths: tuple[Width, Width, Width] = (128, 64, 32)
    patches: dict[Detail, Width] = msgspec.field(default_factory=lambda: {"low": 130, "medium": 300, "high": 432})

    def grid(self, aspect: float, detail: Detail) -> Grid:
        return self.grid_of(aspect, self.patches[detail])

    def grid_of(self, aspect: float, patches: int) -> Grid:
        aspect = min(max(aspect, 1 / MAX_GRID_ASPECT), MAX_GRID_ASPECT)
        elongation = max(aspect, 1 / aspect)
        short = max(1, round(math.sqrt(patches / elongation)))
        sides = short * self.patch, round(short * elongation) * self.patch
        return Grid(*sides) if aspect >= 1 else Grid(*reversed(sides))


class SwinConfig(Config, frozen=True, tag="swin"):
    """The paper's network, which works at its training size alone. The defaults are Swin-L's."""

    # Where training starts the backbone from, or None for a random start. A checkpoint holds all of it.
    timm_name: str | None = "swin_large_patch4_window12_384.ms_in22k"
    # Width and height.
    size: tuple[_SwinSide, _SwinSide] = (640, 480)
    width: Width = 192
    depths: tuple[_Blocks, _Blocks, _Blocks, _Blocks] = (2, 2, 18, 2)
    heads: tuple[Width, Width, Width, Width] = (6, 12, 24, 48)
    window: Annotated[int, msgspec.Meta(ge=2, le=32)] = 12
    stochastic_depth: Share = 0.2
    # The decoder's channels at a 16th, an 8th and a quarter of the size, and those of its depth features.
    widths: tuple[Width, Width, Width] = (512, 256, 64)
    depth_width: Width = 128
    skips: bool = True

    def __post_init__(self) -> None:
        if any(self.width * 2**stage % heads for stage, heads in enumerate(self.heads)):
            raise ValueError("each stage's heads must divide its width")
        if any(width % 4 for width in (self.width, *self.widths)):
            raise ValueError("the widths must be multiples of 4")

    def grid(self, aspect: float, detail: Detail) -> Grid:
        width, height = self.size
        if detail != "medium":
            raise WordepthError(f"the paper's network works at {width}x{height} alone, so it has no {detail} detail")
        return Grid(height, width)


class ModelConfig(Config, frozen=True):
    network: VitConfig | SwinConfig = msgspec.field(default_factory=VitConfig)
    text: TextConfig = TextConfig()
    # False gives the paper's baseline: every caption has the standard normal prior.
    language: bool = True
    latent_size: Width = 64
    # In the text branch the paper repeats one noise vector over the grid. Its authors' code draws one for each patch.
    text_noise: Literal["shared", "per_patch"] = "shared"
    depth_range: tuple[Positive, Positive] = (0.1, 10.0)
    # The log depth of an untrained network.
    log_depth_prior: float = 1.0
    camera: Camera = Camera(width=640, height=480, focal=518.8579)
    # Depth is multiplied by the zoom against that camera, to this power. Geometry says 1, but a network that is
    # unsure of a thing's size sees only part of a zoom.
    zoom_exponent: Positive = 1.0
    # Samples along each side of a working pixel. Two keep large frames from aliasing.
    oversampling: Literal[1, 2] = 2
    # A frame whose mean level, from 0 to 1, is below this is brightened to it.
    min_brightness: Share = 0.3
    # A frame that needs much brightening is also smoothed, since most of its fine detail is noise.
    denoise: bool = False
    generic_caption: str = "An indoor scene."
    # The network is told the lens and the mount, and also gives the floor, an error bound and its doubts.
    robot: bool = False

    def __post_init__(self) -> None:
        if self.robot and not isinstance(self.network, VitConfig):
            raise ValueError("only the ViT has a robot's heads")
        if self.depth_range[0] >= self.depth_range[1]:
            raise ValueError("depth_range is the nearest and then the farthest depth")


PAPER_NYU = ModelConfig(
    network=SwinConfig(),
    latent_size=128,
    depth_range=(0.001, 10.0),
    log_depth_prior=1.54,
    oversampling=1,
    min_brightness=0,
)
PAPER_KITTI = msgspec.structs.replace(
    PAPER_NYU,
    network=SwinConfig(size=(1216, 352)),
    depth_range=(0.001, 80.0),
    log_depth_prior=2.54,
    # KITTI's recording days have focal lengths from 707 to 722.
    camera=Camera(width=1216, height=352, focal=718.0),
    generic_caption="A street scene.",
)
