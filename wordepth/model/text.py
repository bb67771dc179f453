"""CLIP's frozen text tower, loaded by name and never stored in a checkpoint."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import open_clip
import torch
from torch import Tensor, nn
from tqdm import tqdm

from wordepth.config import TextConfig
from wordepth.model.pretrained import downloading
from wordepth_runtime.errors import WordepthError
from wordepth_runtime.tokenizer import Tokenizer

# Masked scores must stay finite in FP16.
_MASKED = -1e4
_CAPTIONS_A_BATCH = 64


@cache
def clip_vocabulary() -> tuple[str, ...]:
    source = open_clip.tokenizer.SimpleTokenizer()
    return (*(source.decoder[token] for token in range(256)), *(" ".join(merge) for merge in source.bpe_ranks))


@cache
def load_clip(config: TextConfig) -> nn.Module:
    # The names come from a checkpoint, and open_clip would also take a path or a repository for them.
    if (config.clip, config.pretrained) not in open_clip.list_pretrained():
        raise WordepthError(f"open_clip has no model {config.clip!r} with the weights {config.pretrained!r}")
    with downloading(f"CLIP {config.clip}"):
        return (
            open_clip.create_model(config.clip, pretrained=config.pretrained, require_pretrained=True)
            .eval()
            .requires_grad_(False)
        )


class TextTower(nn.Module):
    """Unpadded tokens to a unit feature. The tower is causal, so padding could never change the result."""

    causal_mask: Tensor

    def __init__(self, config: TextConfig) -> None:
        super().__init__()
        parts = dict(load_clip(config).named_children())
        self.embedding, self.transformer, self.norm = parts["token_embedding"], parts["transformer"], parts["ln_final"]
        self.positions = load_clip(config).get_parameter("positional_embedding")
        self.projection = load_clip(config).get_parameter("text_projection")
        self.register_buffer("causal_mask", torch.full((len(self.positions),) * 2, _MASKED).triu(1))
        self.tokenize = Tokenizer(clip_vocabulary())

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        words = self.embedding(tokens) + self.positions[:length]
        words = self.transformer(words, attn_mask=self.causal_mask[:length, :length])
        return nn.functional.normalize(self.norm(words[:, -1]) @ self.projection, dim=-1)

    @torch.no_grad()
    def features(self, captions: Iterable[str]) -> dict[str, Tensor]:
        """The feature of each distinct caption. Captions with as many tokens run as one batch."""
        by_length: dict[int, dict[str, list[int]]] = defaultdict(dict)
        for caption in dict.fromkeys(captions):
            tokens = self.tokenize(caption)
            by_length[len(tokens)][caption] = tokens
        batches = [
            group[start : start + _CAPTIONS_A_BATCH]
            for group in (list(same_length.items()) for same_length in by_length.values())
            for start in range(0, len(group), _CAPTIONS_A_BATCH)
        ]
        features: dict[str, Tensor] = {}
        for batch in tqdm(batches, desc="CLIP features", delay=2, leave=False):
            texts, rows = zip(*batch, strict=True)
            features.update(zip(texts, self(torch.tensor(rows)), strict=True))
        return features
