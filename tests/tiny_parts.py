"""Random stand-ins for CLIP and DINOv2, with which an export is quick, small, and holds nobody else's work."""

from contextlib import contextmanager
from unittest.mock import patch

import open_clip
import torch
from timm.models.vision_transformer import VisionTransformer

from wordepth.model.text import clip_vocabulary

FEATURES = 16
SETTINGS = f"model.text.feature_size={FEATURES}", "model.text.hidden=[8]"


@contextmanager
def tiny_clip():
    """For a model with `SETTINGS`."""
    vocabulary = (*clip_vocabulary()[:256], "a l", "al l</w>", "i n", "o o")
    torch.manual_seed(0)
    text = {"vocab_size": len(vocabulary) + 258, "width": 8, "heads": 2, "layers": 1}
    clip = open_clip.CLIP(FEATURES, {"layers": 1, "width": 64}, text).eval().requires_grad_(False)
    with (
        patch("wordepth.model.text.load_clip", lambda _: clip),
        patch("wordepth.model.text.clip_vocabulary", lambda: vocabulary),
        patch("wordepth_export.export.clip_vocabulary", lambda: vocabulary),
        patch("wordepth_export.reference.clip_vocabulary", lambda: vocabulary),
    ):
        yield


def tiny_vit():
    def load(_):
        torch.manual_seed(0)
        return VisionTransformer(56, 14, embed_dim=16, depth=3, num_heads=2, init_values=1.0)

    return patch("wordepth.model.vit.load_timm", load)
