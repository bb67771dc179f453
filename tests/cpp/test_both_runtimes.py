"""C++ gives the answers and the errors that Python gives."""

import subprocess
from dataclasses import astuple

import numpy as np
import pytest
from cpp_driver import PROGRAMS, as_hex, as_text
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from runtime_cases import (
    BAD_CALLS,
    DAMAGE,
    ENCODINGS,
    FRAME,
    add_cpu_graphs,
    assert_same_maps,
    captions_across_unicode,
    encoded,
    generated_captions,
    manifest_with,
    replaced,
)

from helpers import FIXTURES, KITCHEN, PHOTO_CAMERA, TINY_BUNDLE, TINY_VIT_BUNDLE, difference
from wordepth_runtime import Intrinsics, WordepthError, is_blank
from wordepth_runtime.bundle import Bundle
from wordepth_runtime.tokenizer import Tokenizer, clean_caption


def assert_same_tokens(bundle, captions):
    tokenizer = Tokenizer(Bundle(bundle).vocabulary())

    def answer(caption):
        try:
            return "".join(f"{token} " for token in tokenizer(caption)) + f"\t{clean_caption(caption)}"
        except WordepthError:
            return "refused"

    lines = "".join(f"{as_hex(caption)}\n" for caption in captions).encode()
    output = subprocess.check_output([PROGRAMS / "print_tokens", bundle / "vocabulary.txt"], input=lines)
    answers = output.decode().split("\n")[:-1]
    assert [caption for caption, ours in zip(captions, answers, strict=True) if ours != answer(caption)] == []
    assert answers.count("refused") < len(captions) / 10


def test_tokens(cpp_build, bundle):
    limits = ["chair " * 75, "chair " * 76, "a" + " " * 1999, "a" + " " * 2000, "", "\ud800"]
    assert_same_tokens(bundle, [*generated_captions(4000), *captions_across_unicode(97), *limits])


@pytest.mark.slow
def test_tokens_of_every_character(cpp_build, bundle):
    assert_same_tokens(bundle, captions_across_unicode(1))


def test_latents(cpp, estimator):
    for caption in [KITCHEN, "A J\u030c that composes once it is in lower case.", *generated_captions(6)]:
        latent, expected = cpp.encode(caption), estimator.encode(caption)
        assert latent.caption == expected.caption
        np.testing.assert_allclose([latent.mu, latent.sigma], [expected.mu, expected.sigma], atol=1e-5)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_depth_in_each_encoding(cpp, estimator, photo, encoding):
    frame = encoded(photo[:, :740], encoding)
    options = {"encoding": encoding, "ignore_doubt": True}
    assert_same_maps(*(runtime.predict(frame, KITCHEN, **options) for runtime in (cpp, estimator)))


@settings(max_examples=6)
@given(st.integers(1, 1500), st.integers(1, 1500))
@example(1, 4000)
def test_depth_at_any_size(cpp, estimator, photo, width, height):
    frame = np.asarray(Image.fromarray(photo).resize((width, height)))
    assert_same_maps(*(runtime.predict(frame, KITCHEN, ignore_doubt=True) for runtime in (cpp, estimator)))


def test_depth_of_a_batch_with_its_own_captions_and_cameras(cpp, estimator, photo):
    frames = [photo, photo[:, ::-1], photo // 4]
    options = {"intrinsics": [None, PHOTO_CAMERA, None], "ignore_doubt": True}
    ours, theirs = (
        runtime.predict_batch(frames, [runtime.encode(KITCHEN), "An office.", "Un café étroit."], **options)
        for runtime in (cpp, estimator)
    )
    assert_same_maps(ours, theirs)


@settings(max_examples=200)
@given(st.integers(1, 8000), st.integers(1, 8000))
@example(1, 16384)
def test_the_working_size_and_its_intrinsics(cpp, estimator, width, height):
    ours = cpp.call("working", width=width, height=height, intrinsics=None)
    assert tuple(ours["size"]) == estimator.working_size(width, height)
    assert ours["intrinsics"] == pytest.approx(astuple(estimator.working_intrinsics(width, height)))


@settings(max_examples=200)
@given(st.floats(-20, 660), st.floats(-20, 500))
def test_the_same_principal_points_are_refused(cpp, cx, cy):
    def refusal(check):
        try:
            check()
        except WordepthError as error:
            return str(error).split(" frame")[0].split(" lies ")[1]

    ours = refusal(lambda: cpp.call("working", width=640, height=480, intrinsics=as_text(500, 500, cx, cy)))
    assert ours == refusal(lambda: Intrinsics(500, 500, cx, cy).focal_for(640, 480))


@pytest.mark.parametrize("width", [741, 351])
def test_depth_of_a_crop_at_the_working_size(cpp, estimator, photo, width):
    crop = Intrinsics(*astuple(PHOTO_CAMERA), size=(width, 500))
    options = {"intrinsics": crop, "size": "working", "ignore_doubt": True}
    assert_same_maps(*(runtime.predict(photo[:, :width], KITCHEN, **options) for runtime in (cpp, estimator)))
    expected = pytest.approx(astuple(estimator.working_intrinsics(width, 500, crop)))
    assert cpp.reply["intrinsics"] == [expected]
    camera = [*as_text(*astuple(crop)), *crop.size]
    assert cpp.call("working", width=width, height=500, intrinsics=camera)["intrinsics"] == expected


def test_depth_of_an_fp16_bundle(open_estimator, fp16_bundle):
    reference = Bundle(fp16_bundle).reference(["frame", "depth"])
    with open_estimator(fp16_bundle, "cpu") as runtime:
        depth = runtime.predict(
            reference["frame"][0], "A red motorcycle parked in a garage, in front of shelves with boxes."
        )
    assert difference(depth, reference["depth"][0]) < Bundle(fp16_bundle).manifest.tolerance


def test_version_1_bundles_give_the_depth_that_they_gave(open_estimator):
    expected = np.load(FIXTURES / "version_1/expected.npz")
    depths = {TINY_BUNDLE: expected["swin"], TINY_VIT_BUNDLE: np.load(FIXTURES / "version_1/vit_bundle_depth.npy")}
    for folder, depth in depths.items():
        with open_estimator(folder, "cpu") as runtime:
            assert_same_maps(runtime.predict(expected["frame"], str(expected["caption"])), depth, 1e-4)


def test_the_cpu_runs_the_graphs_that_are_kept_for_it(open_estimator, tiny_copy):
    add_cpu_graphs(tiny_copy, tolerance=1e-12)
    replaced("sampler.onnx", lambda content: content[::-1])(tiny_copy)
    with open_estimator(tiny_copy, "cpu") as runtime:
        assert runtime.precision == "int8"


def test_the_callers_buffer_is_filled(either, photo, photo_depth):
    assert_same_maps(either.predict(photo, KITCHEN, out=np.zeros_like(photo_depth)), photo_depth)


def test_the_bundles_camera_and_scale_apply(open_estimator, bundle_copy, estimator, photo):
    manifest_with(camera={"width": 1000, "height": 1482, "focal": 2 * PHOTO_CAMERA.fx}, scale=0.8)(bundle_copy)
    replaced("manifest.json", lambda content: b"\xef\xbb\xbf" + content + b"\r\n")(bundle_copy)  # As Notepad saves it.
    with open_estimator(bundle_copy, "cpu") as adjusted:
        expected = estimator.predict(photo, KITCHEN, intrinsics=Intrinsics(*astuple(PHOTO_CAMERA)[:2], 370, 249.5))
        assert difference(adjusted.predict(photo, KITCHEN), 0.8 * expected) < 1e-4


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_blank_frames(cpp, photo, encoding):
    """The picture fades in small steps, so both have to turn at the same contrast."""
    fading = [(100 + photo[::5, :740:5] * gain).astype(np.uint8) for gain in np.geomspace(0.005, 0.05, 16)]
    frames = [encoded(rgb, encoding) for rgb in fading]
    expected = [is_blank(frame, encoding=encoding) for frame in frames]
    assert set(expected) == {True, False}
    assert [cpp.is_blank(frame, encoding=encoding) for frame in frames] == expected


@pytest.mark.parametrize(("call", "cause"), BAD_CALLS)
def test_bad_input_names_its_cause(either, call, cause):
    with pytest.raises(WordepthError, match=cause):
        either.predict(**{"frame": FRAME, "caption": KITCHEN} | call)


@pytest.mark.parametrize(
    ("frames", "cause"), [([], "1 to 32 frames, not 0"), ([FRAME] * 33, "not 33"), ([FRAME, FRAME[1:]], "one size")]
)
def test_a_bad_batch_names_its_cause(either, frames, cause):
    with pytest.raises(WordepthError, match=cause):
        either.predict_batch(frames, KITCHEN)


@pytest.mark.parametrize(("damage", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named(open_estimator, robot_copy, damage, cause):
    damage(robot_copy)
    with pytest.raises(WordepthError, match=cause):
        open_estimator(robot_copy, "cpu")


def test_what_is_no_bundle_or_no_back_end_is_named(open_estimator, bundle):
    for arguments, cause in [
        ([bundle / "nowhere"], "nowhere does not exist; `wordepth-export`"),
        ([bundle / "manifest.json"], "is not a folder"),
        ([bundle, "tpu"], "no back end 'tpu'"),
        ([bundle, "cpu", -1], "threads is a whole number"),
    ]:
        with pytest.raises(WordepthError, match=cause):
            open_estimator(*arguments)


def test_an_overflow_never_reaches_the_caller_as_a_distance(open_estimator, overflowing_bundle):
    out = np.ones((2, *FRAME.shape[:2]), np.float32)
    with open_estimator(overflowing_bundle, "cpu") as runtime, pytest.raises(WordepthError, match="not finite"):
        runtime.predict_batch([FRAME, FRAME], [KITCHEN, "An overflow."], out=out, ignore_doubt=True)
    assert np.isnan(out).all()


def test_exported_captions_never_load_the_text_graph(open_estimator, bundle_copy, photo, photo_depth):
    with open_estimator(bundle_copy, "cpu") as runtime:
        (bundle_copy / "text_vae.onnx").unlink()
        assert_same_maps(runtime.predict(photo, f"  {KITCHEN.upper()}\n"), photo_depth)
        with pytest.raises(WordepthError, match=r"cannot read .*text_vae\.onnx: No such file"):
            runtime.encode("A caption that is new.")
