"""What other cameras and bad light do to a batch of images, [N, 3, H, W] with levels from 0 to 1."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wordepth.training.recipe import Augmentation, Damage
from wordepth.training.views import beside

_BLUR_FRAME_WIDTH = 640
_LUMA = (0.299, 0.587, 0.114)
# Motion smears along one axis; defocus along both.
_BLUR_SHAPES = np.array([(1, 1), (1, 1), (1, 0.2), (0.2, 1)])


def random_colour(images: Tensor, settings: Augmentation, random: np.random.Generator) -> Tensor:
    each = len(images), 1, 1, 1
    gains = random.uniform(*settings.brightness, each) * random.uniform(*settings.channel_gain, (len(images), 3, 1, 1))
    images = (images ** beside(images, random.uniform(*settings.gamma, each))).mul_(beside(images, gains)).clamp_(max=1)
    saturation = random.uniform(*settings.saturation, each) * (random.random(each) >= settings.grey_share)
    grey = (images * beside(images, _LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    return grey.lerp(images, beside(images, saturation)).clamp_(0, 1)


def random_sharpness(images: Tensor, settings: Augmentation, random: np.random.Generator) -> Tensor:
    if settings.sharpness == (1, 1):
        return images
    amounts = beside(images, random.uniform(*settings.sharpness, (len(images), 1, 1, 1)))
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    across = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    return (across[:, :, :-2] + across[:, :, 1:-1] + across[:, :, 2:]).div_(9).lerp_(images, amounts).clamp_(0, 1)


def random_damage(images: Tensor, settings: Damage, random: np.random.Generator) -> Tensor:
    chosen = np.flatnonzero(random.random(len(images)) < settings.share)
    if not chosen.size:
        return images
    each, index = (chosen.size, 1, 1, 1), beside(images, chosen).long()
    # In the dark a camera raises its gain and lengthens its exposure, so the three mostly come together.
    severity = random.random((3, chosen.size))
    together = random.random(chosen.size) < settings.together_share
    blurriness, darkness, noisiness = np.where(together, (1 + severity) / 2, severity)
    blur = settings.max_blur * blurriness[:, None] * random.choice(_BLUR_SHAPES, chosen.size)
    exposure = beside(images, settings.min_exposure ** np.sqrt(darkness)).view(each)
    noise = beside(images, settings.max_noise / 255 * noisiness).view(each)
    damaged = _blurred(images[index], blur * max(images.shape[2:]) / _BLUR_FRAME_WIDTH) * exposure
    return images.index_copy(0, index, damaged + noise * torch.randn_like(damaged))


def mounts_as_told(
    mounts: NDArray[np.float64], settings: Augmentation, random: np.random.Generator
) -> NDArray[np.float64]:
    """Some are kept from the network, and the others are slightly wrong."""
    count = len(mounts)
    up = mounts[:, :3] + random.normal(0, math.radians(settings.mount_degrees), (count, 3))
    heights = mounts[:, 3:] * np.exp(random.normal(0, settings.mount_height_error, (count, 1)))
    told = (heights > 0) & (random.random((count, 1)) < settings.mount_share)
    return np.hstack([up / (np.linalg.norm(up, axis=1, keepdims=True) + 1e-12), heights]) * told


def as_frames(images: Tensor) -> Tensor:
    """What a camera delivers: uint8 [N, H, W, 3]."""
    return (images * 255).round_().clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def _blurred(images: Tensor, deviations: NDArray[np.float64]) -> Tensor:
    """A Gaussian blur, with each image's own deviation across and down, in pixels."""
    reach = math.ceil(2.5 * deviations.max())
    kernels = np.exp(-0.5 * (np.arange(-reach, reach + 1) / np.maximum(deviations, 1e-3)[..., None]) ** 2)
    across, down = beside(images, (kernels / kernels.sum(-1, keepdims=True)).repeat(3, 0)).unbind(1)
    planes = functional.pad(images, (reach,) * 4, "replicate").flatten(0, 1)[None]
    # cuDNN would plan anew for each size, which takes longer than the blur.
    with torch.backends.cudnn.flags(enabled=False):
        for kernel in (across[:, None, None, :], down[:, None, :, None]):
            planes = functional.conv2d(planes, kernel, groups=len(kernel))
    return planes.view(images.shape)
