import dataclasses
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from helpers import KITCHEN, PHOTO_CAMERA, TINY_BUNDLE, difference, photo_truth
from wordepth.data.layouts import DataSource, find_samples
from wordepth_runtime import DepthEstimator, Intrinsics, WordepthError, point_cloud
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.backends.onnx_runtime import OnnxRuntimeBackend

FRAME = np.zeros((48, 64, 3), np.uint8)


def test_measured_frames_get_true_metres(estimator, shared):
    ratios = []
    for sample in find_samples(DataSource(str(shared / "data" / "nyu")), "test")[::20]:
        image, truth = sample.load()
        depth = estimator.predict(np.asarray(image), intrinsics=sample.intrinsics)
        ratios.append(np.nanmedian(depth[truth > 0] / truth[truth > 0]))
    assert np.median(ratios) == pytest.approx(1, abs=0.08)


def test_a_real_photograph_gets_the_shape_that_its_stereo_pair_measured(estimator, photo):
    depth, truth = estimator.predict(photo, "A motorcycle in a garage.", intrinsics=PHOTO_CAMERA), photo_truth()
    assert np.nanstd(np.log(depth[truth > 0] / truth[truth > 0])) < 0.7 * np.log(truth[truth > 0]).std()


@given(st.integers(1, 1500), st.integers(1, 1500))
@example(1, 1)
@example(1, 4000)
@example(4000, 2)
def test_any_size_comes_back_at_that_size_and_within_range(estimator, photo, width, height):
    depth = estimator.predict(np.asarray(Image.fromarray(photo).resize((width, height))), ignore_doubt=True)
    assert (depth.shape, depth.dtype) == ((height, width), np.float32)
    near, far = estimator.manifest.depth_range
    assert (np.isnan(depth) | (near < depth) & (depth < far)).all()
    assert min(width, height) < 100 or np.isfinite(depth).mean() > 0.5


@pytest.mark.parametrize("factor", [0.6, 2, 4])
def test_resolution_leaves_the_metres_alone(estimator, photo, photo_depth, factor):
    resized = Image.fromarray(photo).resize((round(741 * factor), round(500 * factor)), Image.Resampling.BICUBIC)
    depth = estimator.predict(np.asarray(resized), KITCHEN)
    assert np.nanmean(depth) == pytest.approx(np.nanmean(photo_depth), rel=0.02)


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[200:450]])
def test_a_frame_of_another_aspect_is_fitted_and_not_squashed(estimator, photo, columns):
    """Filling it out to 4:3 with the grey that padding stands for must then change nothing."""
    frame = np.maximum(photo[130:410, columns], 60)  # Bright enough to be left as it is.
    height, width = frame.shape[:2]
    top, left = max(0, (round(width * 3 / 4) - height) // 2), max(0, (round(height * 4 / 3) - width) // 2)
    filled = np.full((height + 2 * top, width + 2 * left, 3), (124, 116, 104), np.uint8)
    inside = np.s_[top : top + height, left : left + width]
    filled[inside] = frame
    depth, of_filled = (
        estimator.predict(
            pixels, intrinsics=Intrinsics(500, 500, pixels.shape[1] / 2, len(pixels) / 2), ignore_doubt=True
        )
        for pixels in (frame, filled)
    )
    assert np.nanmean(np.abs(depth / of_filled[inside] - 1)) < 0.03


def test_depth_follows_the_focal_length(estimator, photo):
    """The network may be told the lens too, so only the direction is certain."""
    wide, narrow = (estimator.predict(photo, intrinsics=Intrinsics(focal, focal, 370, 250)) for focal in (600, 750))
    assert 1.1 < np.nanmedian(narrow / wide) < 1.3


def test_encodings_and_strides_give_the_same_depth(estimator, photo, photo_depth):
    alpha = np.random.default_rng(0).integers(0, 256, (*photo.shape[:2], 1), np.uint8)
    for encoding, frame in [
        ("bgr8", photo[:, :, ::-1]),
        ("rgba8", np.dstack([photo, alpha])),
        ("bgra8", np.dstack([photo[:, :, ::-1], alpha])),
        ("rgb8", np.asfortranarray(photo)),
        ("rgb8", np.pad(photo, ((0, 0), (0, 27), (0, 0)))[:, :741]),
    ]:
        assert difference(estimator.predict(frame, KITCHEN, encoding=encoding), photo_depth) < 1e-5
    grey, predict = photo[:, :, 1], partial(estimator.predict, caption=KITCHEN, ignore_doubt=True)
    assert difference(predict(grey, encoding="mono8"), predict(np.dstack([grey] * 3))) < 1e-5
    assert difference(predict(photo, encoding="bgr8"), photo_depth) > 1e-3


@given(st.integers(1, 2000), st.integers(1, 1200))
def test_depth_at_the_working_size_fills_the_grid_along_one_side(estimator, photo, width, height):
    depth = estimator.predict(np.asarray(Image.fromarray(photo).resize((width, height))), KITCHEN, size="working")
    (columns, rows), grid = estimator.working_size(width, height), estimator.manifest.grid
    assert depth.shape == (rows, columns)
    assert max(columns - grid.width, rows - grid.height) == 0


def test_the_working_size_and_its_intrinsics_give_the_frames_geometry(estimator, photo):
    height, width = photo.shape[:2]
    whole, small = (estimator.measure(photo, intrinsics=PHOTO_CAMERA, size=size) for size in ("frame", "working"))
    enlarged = Image.fromarray(small.depth).resize((width, height), Image.BILINEAR)
    assert difference(enlarged, whole.depth) < 5e-3
    assert small.intrinsics == estimator.working_intrinsics(width, height, PHOTO_CAMERA)
    centres = [np.mean(point_cloud(each.depth, each.intrinsics).points, 0, float) for each in (whole, small)]
    np.testing.assert_allclose(*centres, atol=0.01)
    with pytest.raises(WordepthError, match="working"):
        estimator.predict(photo, KITCHEN, size=(320, 240))


def test_the_caller_owns_the_result(estimator, photo, photo_depth):
    out = np.zeros_like(photo_depth)
    assert estimator.predict(photo, estimator.encode(KITCHEN), out=out) is out
    estimator.predict(photo[::-1], KITCHEN)
    np.testing.assert_array_equal(out, photo_depth)


def test_a_batch_gives_each_frame_its_own_caption_and_camera(estimator, photo):
    jobs = [
        (photo, KITCHEN, None),
        (photo[:, ::-1], "An office.", PHOTO_CAMERA),
        (photo // 4, "A long corridor.", None),
    ]
    frames, captions, cameras = zip(*jobs, strict=True)
    for depth, (frame, caption, camera) in zip(
        estimator.predict_batch(frames, captions, intrinsics=cameras, ignore_doubt=True), jobs, strict=True
    ):
        assert difference(depth, estimator.predict(frame, caption, intrinsics=camera, ignore_doubt=True)) < 1e-5


def test_threads_get_the_same_depth(estimator, photo):
    jobs = [(photo[:, : 300 + 50 * step], f"A room with {step % 3} chairs.") for step in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: estimator.predict(*job, ignore_doubt=True), jobs))
    for depth, job in zip(together, jobs, strict=True):
        np.testing.assert_array_equal(depth, estimator.predict(*job, ignore_doubt=True))


def test_the_cache_is_bounded_and_never_holds_up_a_frame(bundle, monkeypatch):
    encoded, started, release, encode = [], threading.Event(), threading.Event(), OnnxRuntimeBackend.encode

    def watched(backend, inputs):
        encoded.append(inputs["tokens"].shape[1] - 2)
        started.set()
        assert release.wait(60)
        return encode(backend, inputs)

    monkeypatch.setattr(OnnxRuntimeBackend, "encode", watched)
    with DepthEstimator(bundle, "cpu", cache_size=2) as estimator, ThreadPoolExecutor(1) as pool:
        pending = pool.submit(estimator.encode, "a")
        assert started.wait(60)
        estimator.predict(FRAME, KITCHEN)
        assert not pending.done()
        release.set()
        pending.result()
        for words in (2, 1, 3, 1, 2):
            estimator.predict(FRAME, "a " * words)
        estimator.encode(KITCHEN)
    assert encoded == [1, 2, 3, 2]


def test_a_latent_is_immutable_and_tied_to_its_checkpoint(estimator):
    latent = estimator.encode(KITCHEN)
    with pytest.raises(ValueError, match="WRITEABLE"):
        latent.mu.flags.writeable = True
    assert latent == estimator.encode(KITCHEN.lower()) != estimator.encode("An office.")
    with pytest.raises(WordepthError, match="another checkpoint"):
        estimator.predict(FRAME, dataclasses.replace(latent, checkpoint_id="other"))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"frame": FRAME.astype(np.float32)}, "uint8"),
        ({"frame": None}, "NumPy array"),
        ({"frame": FRAME[:, :, 0]}, r"\(height, width, 3\)"),
        ({"frame": FRAME.transpose(2, 0, 1)}, r"\(3, 48, 64\)"),
        ({"frame": np.broadcast_to(FRAME[:1, :1], (12000, 12000, 3))}, "megapixels"),
        ({"caption": 7}, "text"),
        ({"caption": "x" * 10**6}, "characters"),
        ({"intrinsics": (50, 50, 32, 24)}, "Intrinsics"),
        ({"distortion": [0.1, 0]}, "Distortion"),
        ({"mount": (0.3, (0, -1, 0))}, "Mount"),
        ({"points": np.zeros((3, 5))}, "N by 3"),
        ({"mask": np.zeros((48, 64), np.uint8)}, "bool array"),
        ({"mask": np.zeros((64, 48), bool)}, r"frame's shape \(48, 64\)"),
        ({"out": np.zeros((48, 64))}, "float32"),
        ({"out": np.zeros((64, 48), np.float32).T}, "contiguous"),
    ],
)
def test_bad_input_that_only_python_can_give_names_its_cause(estimator, call, cause):
    with pytest.raises(WordepthError, match=cause):
        estimator.predict(**{"frame": FRAME, "caption": KITCHEN} | call)


def test_bad_batches_and_settings_name_their_cause(estimator, bundle):
    for call, cause in [
        (lambda: estimator.predict_batch([FRAME] * 2, [KITCHEN] * 3), "2 frames"),
        (lambda: Intrinsics(0, 0, 0, 0), "uncalibrated"),
        (lambda: Intrinsics(np.nan, 1, 1, 1), "finite"),
        (lambda: DepthEstimator(bundle, threads=0), "threads"),
    ]:
        with pytest.raises(WordepthError, match=cause):
            call()


@pytest.mark.skipif(bool(gpu_name()), reason="describes a machine with no GPU")
@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_a_named_back_end_is_never_swapped_for_another(bundle, backend):
    with pytest.raises(WordepthError, match=f"{backend} back end is not available: .* no NVIDIA GPU"):
        DepthEstimator(bundle, backend)


def test_a_closed_estimator_says_so(bundle):
    with DepthEstimator(bundle, "cpu") as estimator:
        latent = estimator.encode(KITCHEN)
    estimator.close()
    with pytest.raises(WordepthError, match="closed"):
        estimator.predict(FRAME, latent)


def test_a_forked_child_works_and_exits():
    """With more than one thread, ONNX Runtime waits for ever for threads that only the parent has."""
    script = """
import os, sys, signal
import numpy as np
from wordepth_runtime import DepthEstimator
frame = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
estimator = DepthEstimator(sys.argv[1], "cpu", threads=2)
expected = estimator.predict(frame, "A new caption.")
differs = lambda: int(np.any(estimator.predict(frame, "A new caption.") != expected))
for action in (lambda: None, estimator.close, differs):
    if not os.fork():
        signal.alarm(20)
        sys.exit(action())
    assert os.wait()[1] == 0
assert not differs()
"""
    subprocess.run([sys.executable, "-c", script, TINY_BUNDLE], check=True)


def test_a_robot_needs_no_torch(bundle, rgbd, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "timm", "open_clip", "safetensors", "skimage"]))
from wordepth.cli import main
from wordepth_bench.cli import main as bench
from wordepth_export.cli import main as export
bundle, data, out = sys.argv[1:]
assert main(["predict", bundle, data + "/rgb/0.jpg", "--caption", "New.", "--out", out, "--format=color"]) == 0
assert main(["eval", bundle, "--data", data]) == 0
assert bench([bundle, "--runs", "1"]) == 0
assert export(["--out", out]) == 1
"""
    result = subprocess.run([sys.executable, "-c", script, bundle, rgbd, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert 'pip install ".[cpu,train]"' in result.stderr
