"""Random views of a frame. Every choice comes from the generator that is passed in."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter

from wordepth.training.recipe import Augmentation, Damage
from wordepth_runtime.camera import Camera

_BLUR_FRAME_WIDTH = 640


def _crop_share(settings: Augmentation, draw: float) -> float:
    return 1 - (1 - settings.min_crop) * draw**2  # Squaring favours whole views, which is what a camera delivers.


def mean_log_zoom(settings: Augmentation, camera: Camera) -> float:
    """How much `random_view` enlarges this camera's frames on average."""
    crop = np.mean([math.log(_crop_share(settings, draw)) for draw in np.linspace(0, 1, 100)])
    border = (1 - settings.border_kept_share) * math.log(1 - 2 * settings.border / min(camera.width, camera.height))
    return -float(crop + border)


def random_view(
    image: Image.Image, depth: Image.Image, aspect: float | None, settings: Augmentation, random: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    """Rotate, crop and flip. Pixels keep their size, so the focal length and the depth stay true."""
    border = 0 if random.random() < settings.border_kept_share else settings.border
    room = np.array(image.size) - 2 * border
    largest = room if aspect is None else np.array([aspect, 1]) * min(room[0] / aspect, room[1])
    size = np.maximum(1, np.round(largest * _crop_share(settings, random.random()))).astype(int)
    left, top = (int(offset) for offset in border + random.integers(room - size + 1))
    box = (left, top, left + int(size[0]), top + int(size[1]))
    if random.random() < settings.rotated_share:
        degrees = random.uniform(-settings.max_degrees, settings.max_degrees)
        image, depth = image.rotate(degrees, Image.Resampling.BILINEAR), depth.rotate(degrees)
    image, depth = image.crop(box), depth.crop(box)
    if random.random() < settings.flip:
        image, depth = (picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for picture in (image, depth))
    return image, depth


def random_colour(image: Image.Image, settings: Augmentation, random: np.random.Generator) -> Image.Image:
    saturation = 0 if random.random() < settings.grey_share else random.uniform(*settings.saturation)
    levels = np.linspace(0, 1, 256) ** random.uniform(*settings.gamma) * random.uniform(*settings.brightness)
    table = np.outer(random.uniform(*settings.channel_gain, 3), levels).clip(0, 1)
    image = image.point(np.round(table * 255).astype(int).ravel().tolist())
    return image if saturation == 1 else ImageEnhance.Color(image).enhance(saturation)


def random_resolution(image: Image.Image, settings: Augmentation, random: np.random.Generator) -> Image.Image:
    if not settings.resized_share or random.random() >= settings.resized_share:
        return image
    factor = random.uniform(*settings.resized_side) / max(image.size)
    resized = image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.BICUBIC)
    return resized.filter(ImageFilter.UnsharpMask(1, int(random.choice([0, 0, 60, 150])), 0))


def random_damage(image: Image.Image, settings: Damage, random: np.random.Generator) -> NDArray[np.uint8]:
    if random.random() >= settings.share:
        return np.asarray(image)
    blur = random.uniform(0, settings.max_blur) * max(image.size) / _BLUR_FRAME_WIDTH
    # Motion smears along one axis; defocus along both.
    along_x, along_y = [(1, 1), (1, 1), (1, 0.2), (0.2, 1)][random.integers(4)]
    exposure = math.exp(math.log(settings.min_exposure) * math.sqrt(random.random()))
    return damaged(image, (blur * along_x, blur * along_y), exposure, random.uniform(0, settings.max_noise), random)


def damaged(
    image: Image.Image, blur: tuple[float, float], exposure: float, noise: float, random: np.random.Generator
) -> NDArray[np.uint8]:
    levels = np.asarray(image.filter(ImageFilter.GaussianBlur(blur)), np.float32) * np.float32(exposure)
    levels += random.standard_normal(levels.shape, np.float32) * np.float32(noise)
    return levels.round().clip(0, 255).astype(np.uint8)
