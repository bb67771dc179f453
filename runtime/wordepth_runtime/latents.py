"""Encoded captions, and the cache that spares a frame the text graph."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordepth_runtime.bundle import Bundle, Tensors
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.stored_captions import StoredCaptions
from wordepth_runtime.tokenizer import Tokenizer, clean_caption


@dataclass(frozen=True)
class Latent:
    """A caption's prior over scenes. It is immutable, and serves any bundle of the same checkpoint."""

    caption: str
    checkpoint_id: str = field(repr=False)
    mu: NDArray[np.float32] = field(repr=False, compare=False)
    sigma: NDArray[np.float32] = field(repr=False, compare=False)


class LatentCache:
    """Captions named at export stay for good. Of the others, the `capacity` most recently used are kept."""

    def __init__(self, bundle: Bundle, run_text_graph: Callable[[Tensors], Tensors], capacity: int) -> None:
        self._bundle, self._run_text_graph, self._capacity = bundle, run_text_graph, capacity
        self._exported = {
            text: self._latent(text, stored.mu, stored.sigma) for text, stored in bundle.latents().items()
        }
        self._only = None if bundle.manifest.text_graph else StoredCaptions(self._exported)
        self._recent: OrderedDict[str, Latent] = OrderedDict()
        self._tokenizer: Tokenizer | None = None
        # Two locks, so that a frame with a cached caption never waits for another caption's encoding.
        self._recent_lock, self._encoding_lock = threading.Lock(), threading.Lock()

    def takes(self, caption: str) -> bool:
        return self._only is None or self._only.match(clean_caption(caption)) is not None

    def get(self, caption: str) -> Latent:
        caption = clean_caption(caption)
        if self._only:
            if stored := self._only.match(caption):
                return self._exported[stored]
            raise self._only.refusal(caption, self._bundle.manifest)
        if latent := self._cached(caption):
            return latent
        with self._encoding_lock:
            return self._cached(caption) or self._encode(caption)

    def _cached(self, caption: str) -> Latent | None:
        with self._recent_lock:
            if caption in self._recent:
                self._recent.move_to_end(caption)
            return self._exported.get(caption) or self._recent.get(caption)

    def _encode(self, caption: str) -> Latent:
        self._tokenizer = self._tokenizer or Tokenizer(self._bundle.vocabulary())
        outputs = self._run_text_graph({"tokens": np.array([self._tokenizer(caption)], np.int32)})
        latent = self._latent(caption, outputs["mu"], outputs["sigma"])
        with self._recent_lock:
            self._recent[caption] = latent
            if len(self._recent) > self._capacity:
                self._recent.popitem(last=False)
        return latent

    def _latent(self, caption: str, *values: ArrayLike) -> Latent:
        # An array over bytes cannot be made writable again.
        mu, sigma = (np.frombuffer(np.asarray(value, np.float32).tobytes(), np.float32) for value in values)
        if not np.isfinite([mu, sigma]).all():
            raise WordepthError(f"the text graph's output for {caption!r} is not finite")
        return Latent(caption, self._bundle.manifest.checkpoint_id, mu, sigma)
