"""A bundle with no text graph, in Python and in C++."""

import pytest

from helpers import without_text_graph
from wordepth_runtime import WordepthError

PAIRED = [place + ending for place in ("a café", "a hall") for ending in (".", ", from the floor.")]


def test_case_spaces_and_a_full_stop_are_forgiven_unless_two_captions_fit(open_estimator, tmp_path):
    with open_estimator(without_text_graph(tmp_path / "bundle", *PAIRED, "a lab", "a lab."), "cpu") as estimator:
        for typed, stored in [(" A  CAFÉ ,from the floor", PAIRED[1]), ("A lab", "a lab"), ("A lab.", "a lab.")]:
            assert estimator.encode(typed).caption == stored
        for typed in ("a lab .", "a hall, from the door."):
            with pytest.raises(WordepthError, match="takes only its stored captions"):
                estimator.encode(typed)


def test_another_caption_gets_a_list_of_bounded_length(open_estimator, tmp_path):
    bundle = without_text_graph(tmp_path / "bundle", *PAIRED, *(f"room {number:02}." for number in range(99)))
    with open_estimator(bundle, "cpu") as estimator, pytest.raises(WordepthError) as refusal:
        estimator.encode("A den.")
    problem, single, paired, remedy = str(refusal.value).splitlines()
    assert "'a den.'" in problem
    assert single.startswith("  'an indoor scene.' 'room 00.' ")
    assert single.endswith(" 'room 38.' and 60 more in latents.json")
    assert paired == "  any of 'a café' 'a hall', followed by any of ', from the floor.' '.'"
    assert remedy.startswith("`wordepth-export CHECKPOINT --out bundle`")
