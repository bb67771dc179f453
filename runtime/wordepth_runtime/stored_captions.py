"""The captions of a bundle that has no text graph: which one a user means, and a short list of them all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from wordepth_runtime.bundle import LATENTS, Manifest
from wordepth_runtime.errors import WordepthError

_MOST_LISTED = 40


class StoredCaptions:
    """Every caption here is a cleaned one."""

    def __init__(self, captions: Iterable[str]) -> None:
        self._captions = set(captions)
        self._alike: dict[str, list[str]] = {}
        for caption in self._captions:
            self._alike.setdefault(_loosely(caption), []).append(caption)

    def match(self, caption: str) -> str | None:
        """The caption itself, or else the only one that differs from it just in spaces and a full stop."""
        alike = self._alike.get(_loosely(caption), [])
        return caption if caption in self._captions else alike[0] if len(alike) == 1 else None

    def refusal(self, caption: str, manifest: Manifest) -> WordepthError:
        checkpoint = "" if manifest.checkpoint_name == "indoor" else " CHECKPOINT"
        listing = "".join(f"  {line}\n" for line in summary(self._captions))
        return WordepthError(
            f"this bundle has no text graph, so it cannot encode '{caption}'. It takes only its stored captions, such "
            f"as '{manifest.generic_caption}':\n{listing}"
            f"`wordepth-export{checkpoint} --out bundle` writes a bundle that takes any; --caption stores yours in it."
        )


def summary(captions: Iterable[str]) -> list[str]:
    """Captions that pair the same beginnings with the same endings share a line."""
    endings, beginnings = defaultdict(list), defaultdict(list)
    for caption in sorted(captions):
        beginning = re.split(r",|\.$", caption, maxsplit=1)[0]
        endings[beginning].append(caption[len(beginning) :])
    for beginning, its_endings in sorted(endings.items()):
        beginnings[tuple(its_endings)].append(beginning)
    lines, whole = [], []
    for ends, starts in sorted(beginnings.items()):
        if len(starts) > 1 and len(ends) > 1:
            lines.append(f"any of {_listed(starts)}, followed by any of {_listed(ends)}")
        else:
            whole += [start + end for start in starts for end in ends]
    return [_listed(sorted(whole)), *lines] if whole else lines


def _listed(texts: Sequence[str]) -> str:
    rest = f" and {len(texts) - _MOST_LISTED} more in {LATENTS}" if len(texts) > _MOST_LISTED else ""
    return " ".join(f"'{text}'" for text in texts[:_MOST_LISTED]) + rest


def _loosely(caption: str) -> str:
    return caption.replace(" ", "").removesuffix(".")
