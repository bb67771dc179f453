"""What only the C++ interface has, or can get wrong."""

import io
import math
import os
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from cpp_driver import BUILD, CppEstimator, CppLatent, RawFrame, as_hex
from runtime_cases import FRAME, encoded, manifest_with, replaced

from helpers import KITCHEN, ROBOT_BUNDLE, TINY_VIT_BUNDLE, difference
from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.backends.gpu import gpu_name


@dataclass
class UncheckedIntrinsics:
    fx: float = 50
    fy: float = 50
    cx: float = 32
    cy: float = 24


def test_int8_gives_a_frame_the_same_depth_in_any_batch(cpp_build, int8_bundle, photo):
    with CppEstimator(int8_bundle) as cpp, DepthEstimator(int8_bundle) as python:
        depth = cpp.predict(photo, KITCHEN)
        np.testing.assert_array_equal(cpp.predict_batch([255 - photo, photo], KITCHEN)[1], depth)
        assert difference(depth, python.predict(photo, KITCHEN)) < 0.02


def test_a_depth_map_addresses_each_frame_and_states_the_assumed_camera(cpp, estimator, photo):
    frames = [photo[:480:8, :640:8], photo[20::8, 101::8]]
    depth = cpp.predict_batch(frames, KITCHEN, intrinsics=[None, UncheckedIntrinsics(cx=40, cy=30)], ignore_doubt=True)
    corners = np.array([cpp.reply["top_left"], cpp.reply["bottom_left"]], np.float32)
    np.testing.assert_array_equal(corners, [depth[:, 0, 0], depth[:, -1, 0]])
    focal = estimator.manifest.camera.focal_for(80, 60)
    assert cpp.reply["intrinsics"] == [pytest.approx([focal, focal, 39.5, 29.5]), [50, 50, 40, 30]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"frame": RawFrame(b"", 64, 48, 192)}, "null pointer"),
        ({"frame": RawFrame(b"0", 64, 48, 64)}, "row_bytes is 64, but a row of 64 rgb8 pixels takes from 192"),
        ({"frame": RawFrame(b"0", 64, 48, -192)}, "row_bytes is -192"),
        ({"frame": RawFrame(b"0", 64, 48, 2**62)}, "row_bytes"),
        ({"frame": RawFrame(b"0", -64, 48, 192)}, "-64x48"),
        ({"frame": RawFrame(b"0", 2**32 + 64, 2**32, 192)}, "outside the limits"),
        ({"frame": RawFrame(b"0", 12000, 12000, 36000)}, "67 megapixels"),
        ({"frame": RawFrame(b"0", 64, 47, 64), "encoding": "nv12"}, "even height"),
        ({"encoding": 99}, "encoding number 99"),
        ({"caption": CppLatent(0)}, "Latent is empty"),
        ({"caption": b"caf\xe9"}, "UTF-8"),
        ({"caption": b"\x80" * 10**5}, "UTF-8"),
        ({"intrinsics": UncheckedIntrinsics(fx=0)}, "uncalibrated"),
        ({"intrinsics": UncheckedIntrinsics(cy=math.nan)}, "finite"),
        ({"intrinsics": UncheckedIntrinsics(1e300, 1e300)}, "field of view"),
        ({"out": np.zeros(0, np.float32)}, "null pointer"),
        ({"out": np.zeros((48, 63), np.float32)}, "holds 3024 floats, and 1 of 64x48 take 3072"),
        ({"out": np.zeros((48, 64), np.float32), "size": "working"}, "holds 3072 floats"),
        ({"out": np.zeros((48, 64), np.float32), "on_device": True}, "needs the tensorrt back end"),
    ],
)
def test_bad_input_names_its_cause(cpp, call, cause):
    with pytest.raises(WordepthError, match=cause):
        cpp.predict(**{"frame": FRAME, "caption": KITCHEN} | call)


def test_an_assumed_lens_is_said_once(cpp_build, tiny_copy):
    with CppEstimator(tiny_copy, "cpu") as cpp:
        cpp.predict(FRAME, intrinsics=UncheckedIntrinsics())
        assert cpp.call("warnings")["warnings"] == []
        cpp.predict_batch([FRAME, FRAME])
        [warning] = cpp.call("warnings")["warnings"]
        assert "Assuming a field of view of 63 degrees" in warning

        manifest_with(camera={"width": 640, "height": 480, "focal": 400})(tiny_copy)
        cpp.open(tiny_copy, "cpu")
        cpp.predict(FRAME)
        assert cpp.call("warnings")["warnings"] == []


def test_a_result_that_is_reused_takes_no_new_memory_and_never_goes_stale(cpp, photo):
    for _ in range(3):
        result = cpp.measure(photo)
    assert 0 < cpp.reply["largest_allocation"] < 500 * 741
    assert len(result.cloud(stride=9).points)
    with pytest.raises(WordepthError, match="caption is empty"):
        cpp.measure(photo, " ")
    with pytest.raises(WordepthError, match="no frame"):
        result.cloud()


def test_a_batch_has_one_encoding(cpp):
    with pytest.raises(WordepthError, match="one encoding"):
        cpp.predict_batch([FRAME, FRAME], KITCHEN, encoding=["rgb8", "bgr8"])


@pytest.mark.skipif(bool(gpu_name()), reason="describes a machine with no GPU")
def test_a_named_back_end_is_never_swapped_for_another(cpp_build):
    with CppEstimator(TINY_VIT_BUNDLE) as cpp:
        assert (cpp.backend, cpp.call("warnings")["warnings"]) == ("cpu", [])
        for backend in ("tensorrt", "cuda"):
            with pytest.raises(WordepthError, match=f"{backend} back end is not available: .* no NVIDIA GPU"):
                cpp.open(TINY_VIT_BUNDLE, backend)


def test_a_latent_outlives_its_estimator_and_is_tied_to_its_checkpoint(cpp_build, tiny_copy):
    manifest_with(checkpoint_id="another")(tiny_copy)
    with CppEstimator(TINY_VIT_BUNDLE, "cpu") as cpp:
        latent = cpp.encode(KITCHEN)
        cpp.open(tiny_copy, "cpu")
        with pytest.raises(WordepthError, match="another checkpoint"):
            cpp.predict(FRAME, latent)
        cpp.call("move_away")
        with pytest.raises(WordepthError, match="moved from"):
            cpp.encode(KITCHEN)


def test_the_cache_keeps_the_most_recently_used_and_all_that_were_exported(cpp_build):
    exported = "An indoor scene."
    with CppEstimator(TINY_VIT_BUNDLE, "cpu", cache_size=2) as cpp:
        captions = [exported, "a", "b", "A ", "c", "a", "b", exported]
        addresses = [cpp.encode(caption).address for caption in captions]
    assert [addresses.index(address) for address in addresses] == [0, 1, 2, 1, 4, 1, 6, 0]


def test_encoding_never_holds_up_a_frame(cpp_build, bundle_copy, photo, photo_depth):
    """The encoding thread is kept waiting on a pipe that has taken the text graph's place."""
    graph = bundle_copy / "text_vae.onnx"
    with CppEstimator(bundle_copy, "cpu") as cpp:
        graph.unlink()
        os.mkfifo(graph)
        finish_encoding = cpp.start("encode", caption=as_hex("A caption that is new."))
        with graph.open("wb"):
            np.testing.assert_allclose(cpp.predict(photo, KITCHEN), photo_depth, rtol=1e-5)
        with pytest.raises(WordepthError, match=r"text_vae\.onnx is damaged"):
            finish_encoding()


def test_threads_get_the_same_depth(cpp, photo):
    jobs = [([photo[:, : 300 + 50 * step]], f"A hall with {step % 3} doors.") for step in range(6)]
    running = [cpp.start_batch(*job, ignore_doubt=True) for job in jobs]
    for depth, job in zip(running, jobs, strict=True):
        np.testing.assert_array_equal(depth(), cpp.predict_batch(*job, ignore_doubt=True))


@pytest.mark.parametrize(("encoding", "batch"), [("bgr8", 1), ("nv12", 2)])
def test_a_steady_stream_allocates_nothing_as_large_as_a_frame(cpp, photo, encoding, batch):
    frames, out = [encoded(photo[:, :740], encoding)] * batch, np.empty((batch, 500, 740), np.float32)
    for _ in range(3):
        cpp.predict_batch(frames, KITCHEN, encoding=encoding, out=out)
    assert 0 < cpp.reply["largest_allocation"] < 500 * 740


def test_memory_stays_flat_with_changing_sizes_and_captions(cpp_build, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")  # What that cache holds counts as in use.
    table = subprocess.check_output([BUILD / "cpp/long_run", ROBOT_BUNDLE, "400", "2"], text=True)
    heap_kib = np.genfromtxt(io.StringIO(table), names=True)["heap_kib"]
    # ONNX Runtime's arena may grow by a step. A leak, or a cache with no bound, would show in every part of the run.
    assert np.median(np.diff(heap_kib)) < 2


def reference_with(**changes):
    def change(content):
        arrays, archive = dict(np.load(io.BytesIO(content))), io.BytesIO()
        np.savez(archive, **{name: changes.get(name, np.asarray)(array) for name, array in arrays.items()})
        return archive.getvalue()

    return replaced("reference.npz", change, reseal=True)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (reference_with(frame=lambda frame: frame[:, 1:]), "array frame has the wrong type or size"),
        (reference_with(frame=np.asfortranarray), "array frame"),
        (reference_with(size=np.negative), "array size"),
        (reference_with(depth=lambda depth: depth.astype(np.int32)), "array depth"),
        (reference_with(depth=lambda depth: depth * np.nan), "from the bundle's reference"),
        (manifest_with(grid={"width": 2**32 + 280, "height": 210}), r"`grid\.width` is outside"),
        (manifest_with(grid={"width": 2**30, "height": 210}), "`grid` is larger than any frame"),
        (manifest_with(format_version=2**64 - 1), "`format_version` is outside"),
        (replaced("manifest.json", lambda _: b"[" * 10**5 + b"]" * 10**5), "it is not an object"),
    ],
)
def test_sizes_in_a_bundle_are_never_taken_on_trust(cpp_build, robot_copy, damage, cause):
    damage(robot_copy)
    with pytest.raises(WordepthError, match=cause):
        CppEstimator(robot_copy, "cpu")


def test_a_vocabulary_or_a_latent_that_was_written_wrong_is_named(cpp_build, tiny_copy):
    replaced("vocabulary.txt", lambda content: content.replace(b"\na l\n", b"\na m\x01\n"), reseal=True)(tiny_copy)
    replaced("latents.json", lambda _: b'{"short": {"mu": [1], "sigma": [1]}}', reseal=True)(tiny_copy)
    with CppEstimator(tiny_copy, "cpu") as cpp:
        with pytest.raises(WordepthError, match=r"vocabulary\.txt is damaged: line 257"):
            cpp.encode("A caption that is new.")
        with pytest.raises(WordepthError, match="latent of 'short' is damaged"):
            cpp.predict(FRAME, "short")
