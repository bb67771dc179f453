import numpy as np
import open_clip
import pytest
import torch
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from wordepth.config import TextConfig
from wordepth.model.text import TextTower, clip_vocabulary, load_clip
from wordepth_runtime.tokenizer import Tokenizer, clean_caption

ALPHABET = "abcdeghilmnorstAKS     .,!?-'\"0159éñüßçÅшщифы部屋の机غرفة🙂🛋\u2019\u201c\u0301"


@pytest.fixture(scope="module")
def tokenizers():
    return Tokenizer(clip_vocabulary()), open_clip.tokenizer.SimpleTokenizer()


@settings(max_examples=400)
@given(st.text(ALPHABET, min_size=1, max_size=18))
@example("It's the children's room, isn't it? They've 123 toys; we'll see.")
@example("aaaaaaa!!!!!!!")
def test_tokens_are_open_clips(tokenizers, caption):
    assume(caption.strip())
    ours, theirs = tokenizers
    assert ours(caption) == [49406, *theirs.encode(clean_caption(caption)), 49407]


def test_cleaning():
    assert clean_caption("  The CAFE\u0301\u2019s\t\u201cbar\u201d\u00a0\n area ") == 'the café\'s "bar" area'


def test_unpadded_features_are_open_clips():
    captions = ["A bed.", "A desk.", "A kitchen with a sink, a stove and a small table by the window."]
    features = TextTower(TextConfig()).features(captions)
    expected = load_clip(TextConfig()).encode_text(open_clip.tokenize(captions), normalize=True)
    torch.testing.assert_close(torch.stack([features[caption] for caption in captions]), expected, atol=1e-5, rtol=0)


def test_features_are_the_ones_that_the_authors_published(shared):
    published = np.load(shared / "paper" / "clip_features.npz")
    features = TextTower(TextConfig()).features(published["captions"].tolist())
    for caption, expected in zip(published["captions"], published["features"], strict=True):
        assert features[caption].numpy() @ expected / np.linalg.norm(expected) > 0.9999
