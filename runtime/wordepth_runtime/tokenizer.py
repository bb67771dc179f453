"""Caption cleaning and CLIP's tokens, the same in training and on the robot."""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from wordepth_runtime.errors import WordepthError, explained

MAX_TOKENS = 77
MAX_CAPTION_CHARACTERS = 2000

_STRAIGHT_QUOTES = str.maketrans("\u02bc\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f", "'" * 5 + '"' * 4)
_WORDS = r"'(?:[stmd]|re|ve|ll)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
_END_OF_WORD = "</w>"


def clean_caption(caption: str) -> str:
    """NFC, straight quotes, single spaces, lower case. Captions that clean to the same text are one caption."""
    if not isinstance(caption, str):
        raise WordepthError(f"a caption is text, not {type(caption).__name__}")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise WordepthError(f"the caption has {len(caption)} characters; the limit is {MAX_CAPTION_CHARACTERS}")
    cleaned = " ".join(unicodedata.normalize("NFC", caption).translate(_STRAIGHT_QUOTES).split()).lower()
    if not cleaned:
        raise WordepthError('the caption is empty; describe the scene, if only as "An indoor scene."')
    return cleaned


class Tokenizer:
    """Byte-pair encoding. `vocabulary` holds the 256 byte symbols in token order, then the merges as "left right"."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        import regex  # Slow to load, and a caption named at export never needs it.

        self._words = regex.compile(_WORDS)
        symbols, merges = vocabulary[:256], vocabulary[256:]
        # CLIP numbers the printable bytes first, and each of those is its own symbol.
        printable = [ord(symbol) for symbol in symbols if ord(symbol) < 256]
        unprintable = sorted(set(range(256)) - set(printable))
        self._symbol_of_byte = dict(zip(printable + unprintable, symbols, strict=True))
        self._merge_rank = {merge: rank for rank, merge in enumerate(merges)}
        pieces = [*symbols, *(symbol + _END_OF_WORD for symbol in symbols), *(m.replace(" ", "") for m in merges)]
        self._token = {piece: token for token, piece in enumerate(pieces)}
        self._start, self._end = len(pieces), len(pieces) + 1

    def __call__(self, caption: str) -> list[int]:
        """The caption's tokens from the start token to the end token, without padding."""
        with explained("the caption is not valid Unicode", UnicodeError):
            words = [word.encode() for word in self._words.findall(clean_caption(caption))]
        tokens = [self._start, *(self._token[piece] for word in words for piece in self._pieces(word)), self._end]
        if len(tokens) > MAX_TOKENS:
            raise WordepthError(
                f"the caption {caption[:40]!r}... has {len(tokens)} tokens and CLIP reads {MAX_TOKENS}; shorten it"
            )
        return tokens

    def _pieces(self, word: bytes) -> list[str]:
        pieces = [self._symbol_of_byte[byte] for byte in word]
        pieces[-1] += _END_OF_WORD
        while merges := [
            (rank, at)
            for at, (left, right) in enumerate(pairwise(pieces))
            if (rank := self._merge_rank.get(f"{left} {right}")) is not None
        ]:
            _, at = min(merges)
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return pieces
