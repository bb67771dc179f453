"""Named recipes, and changes to them from the command line."""

from collections.abc import Iterable
from typing import Any

import msgspec

from wordepth.training.recipe import Recipe
from wordepth_runtime.errors import WordepthError, explained

PRESETS = {"indoor": Recipe()}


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
