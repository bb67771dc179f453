"""Composes a caption from CLIP's best matches in a vocabulary. The captions are model-labelled."""

from collections.abc import Sequence

import open_clip
import torch
from PIL import Image
from torch import Tensor

from wordepth.captions.words import INDOOR_OBJECTS, INDOOR_PLACES, OUTDOOR_OBJECTS, OUTDOOR_PLACES
from wordepth.config import TextConfig
from wordepth.model.text import TextTower, load_clip

_PLACES = INDOOR_PLACES + OUTDOOR_PLACES
_OBJECTS_NAMED = 3


class Captioner:
    def __init__(self) -> None:
        self._visual, self._text = load_clip(TextConfig()).get_submodule("visual"), TextTower(TextConfig())
        # Squashed and not cropped, so that things at the frame's sides count.
        self._prepare = open_clip.image_transform(self._visual.image_size, is_train=False, resize_mode="squash")
        self._features: dict[tuple[str, ...], Tensor] = {}

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> list[str]:
        return [self._describe(feature) for feature in self._visual(torch.stack(list(map(self._prepare, images))))]

    def _describe(self, image: Tensor) -> str:
        place = self._best(image, "A photo of {}.", _PLACES)[0]
        objects = INDOOR_OBJECTS if place in INDOOR_PLACES else OUTDOOR_OBJECTS
        named: dict[str, str] = {}
        # Asking within the place keeps to things that belong there.
        for phrase in self._best(image, f"A photo of {place} with {{}}.", objects):
            named.setdefault(phrase.split()[-1].removesuffix("s"), phrase)  # Not both "a chair" and "chairs".
        *first, last = list(named.values())[:_OBJECTS_NAMED]
        return f"{place.capitalize()} with {', '.join(first)} and {last}."

    def _best(self, image: Tensor, template: str, phrases: Sequence[str]) -> list[str]:
        prompts = tuple(map(template.format, phrases))
        if prompts not in self._features:
            features = self._text.features(prompts)
            self._features[prompts] = torch.stack([features[prompt] for prompt in prompts])
        return [phrases[index] for index in (self._features[prompts] @ image).argsort(descending=True)]
