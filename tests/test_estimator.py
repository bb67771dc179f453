import dataclasses
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from helpers import KITCHEN, PHOTO_CAMERA, difference, photo_truth
from wordepth.model.checkpoint import SHIPPED, load_checkpoint
from wordepth_runtime import DepthEstimator, Intrinsics, WordepthError, point_cloud
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.backends.onnx_runtime import OnnxRuntimeBackend
from wordepth_runtime.bundle import read_manifest
from wordepth_runtime.bundle_writer import seal

FRAME = np.zeros((48, 64, 3), np.uint8)


def test_a_real_photograph_gets_true_metres(estimator, photo):
    """The stereo pair vouches for the shape. Its scale makes the motorcycle too small, so that judges the metres."""
    depth = estimator.predict(photo, "A motorcycle in a garage.", intrinsics=PHOTO_CAMERA)
    truth, camera = photo_truth(), PHOTO_CAMERA
    assert np.log(depth[truth > 0] / truth[truth > 0]).std() < 0.16
    rear_axle, front_axle = (
        depth[row, column] * np.array([(column - camera.cx) / camera.fx, (row - camera.cy) / camera.fy, 1])
        for column, row in [(203, 320), (598, 378)]
    )
    assert np.linalg.norm(front_axle - rear_axle) == pytest.approx(1.4, rel=0.2)


@given(st.integers(1, 1500), st.integers(1, 1500))
@example(1, 1)
@example(1, 4000)
@example(4000, 2)
def test_any_size_comes_back_at_that_size_and_within_range(estimator, photo, width, height):
    depth = estimator.predict(np.asarray(Image.fromarray(photo).resize((width, height))), KITCHEN)
    assert (depth.shape, depth.dtype) == ((height, width), np.float32)
    near, far = estimator.manifest.depth_range
    assert np.float32(near) <= depth.min() <= depth.max() <= far


@pytest.mark.parametrize("factor", [0.6, 2, 4])
def test_resolution_leaves_the_metres_alone(estimator, photo, photo_depth, factor):
    resized = Image.fromarray(photo).resize((round(741 * factor), round(500 * factor)), Image.Resampling.BICUBIC)
    assert estimator.predict(np.asarray(resized), KITCHEN).mean() == pytest.approx(photo_depth.mean(), rel=0.02)


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[200:450]])
def test_a_frame_of_another_aspect_is_fitted_and_not_squashed(estimator, photo, columns):
    """Filling it out to 4:3 with the grey that padding stands for must then change nothing."""
    frame = np.maximum(photo[130:410, columns], 60)  # Bright enough to be left as it is.
    height, width = frame.shape[:2]
    top, left = max(0, (round(width * 3 / 4) - height) // 2), max(0, (round(height * 4 / 3) - width) // 2)
    filled = np.full((height + 2 * top, width + 2 * left, 3), (124, 116, 104), np.uint8)
    inside = np.s_[top : top + height, left : left + width]
    filled[inside] = frame
    camera = Intrinsics(500, 500, 100, 100)
    depth, of_filled = (estimator.predict(pixels, KITCHEN, intrinsics=camera) for pixels in (frame, filled))
    assert difference(depth, of_filled[inside]) < 0.03


def test_depth_follows_the_focal_length(estimator, photo, photo_depth):
    training = 518.8579 * 741 / 640
    exponent = load_checkpoint(SHIPPED).config.zoom_exponent
    assert 0.7 < exponent <= 1
    for zoom in (1, 1.25):
        depth = estimator.predict(photo, KITCHEN, intrinsics=Intrinsics(training * zoom, training * zoom, 370, 250))
        np.testing.assert_allclose(depth, np.minimum(photo_depth * zoom**exponent, 10), rtol=1e-5)


def test_the_bundles_camera_and_scale_apply(bundle_copy, estimator, photo):
    camera = {"width": 1482, "height": 1000, "focal": 2 * PHOTO_CAMERA.fx}
    rewrite(bundle_copy / "manifest.json", edit_manifest(camera=camera, scale=0.8))
    with DepthEstimator(bundle_copy, "cpu") as adjusted:
        expected = 0.8 * estimator.predict(photo, KITCHEN, intrinsics=PHOTO_CAMERA)
        assert difference(adjusted.predict(photo, KITCHEN), expected) < 1e-5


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
    grey = photo[:, :, 1]
    mono = estimator.predict(grey, KITCHEN, encoding="mono8")
    assert difference(mono, estimator.predict(np.dstack([grey] * 3), KITCHEN)) < 1e-5
    assert difference(estimator.predict(photo, KITCHEN, encoding="bgr8"), photo_depth) > 1e-3


@given(st.integers(1, 2000), st.integers(1, 1200))
def test_depth_at_the_working_size_fills_the_grid_along_one_side(estimator, photo, width, height):
    depth = estimator.predict(np.asarray(Image.fromarray(photo).resize((width, height))), KITCHEN, size="working")
    (columns, rows), grid = estimator.working_size(width, height), estimator.manifest.grid
    assert depth.shape == (rows, columns)
    assert max(columns - grid.width, rows - grid.height) == 0


def test_the_working_size_and_its_intrinsics_give_the_frames_geometry(estimator, photo):
    height, width = photo.shape[:2]
    whole, small = (estimator.predict(photo, KITCHEN, intrinsics=PHOTO_CAMERA, size=s) for s in ("frame", "working"))
    assert difference(np.asarray(Image.fromarray(small).resize((width, height), Image.BILINEAR)), whole) < 1e-5
    lenses = PHOTO_CAMERA, estimator.working_intrinsics(width, height, PHOTO_CAMERA)
    centres = [
        point_cloud(depth, lens, (0, 99)).points.mean(0, float)
        for depth, lens in zip((whole, small), lenses, strict=True)
    ]
    np.testing.assert_allclose(*centres, atol=2e-3)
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
        estimator.predict_batch(frames, captions, intrinsics=cameras), jobs, strict=True
    ):
        assert difference(depth, estimator.predict(frame, caption, intrinsics=camera)) < 1e-5


def test_threads_get_the_same_depth(estimator, photo):
    jobs = [(photo[:, : 300 + 50 * step], f"A room with {step % 3} chairs.") for step in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: estimator.predict(*job), jobs))
    for depth, job in zip(together, jobs, strict=True):
        np.testing.assert_array_equal(depth, estimator.predict(*job))


def test_exported_captions_never_load_the_text_graph(bundle_copy, photo, photo_depth):
    with DepthEstimator(bundle_copy, "cpu") as estimator:
        (bundle_copy / "text_vae.onnx").unlink()
        np.testing.assert_array_equal(estimator.predict(photo, f"  {KITCHEN.upper()}\n"), photo_depth)
        assert estimator.encode("a long corridor.").caption == "a long corridor."
        with pytest.raises(WordepthError, match=r"text_vae\.onnx"):
            estimator.encode("A caption that is new.")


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
        ({"frame": FRAME[:0]}, "64x0"),
        ({"frame": np.broadcast_to(FRAME[:1, :1], (12000, 12000, 3))}, "megapixels"),
        ({"encoding": "bayer_rggb8"}, "bayer_rggb8"),
        ({"caption": " \n"}, "empty"),
        ({"caption": None}, "text"),
        ({"caption": "chair " * 76}, "78 tokens"),
        ({"caption": "x" * 10**6}, "characters"),
        ({"caption": "bad \udcff byte"}, "Unicode"),
        ({"intrinsics": (50, 50, 32, 24)}, "Intrinsics"),
        ({"intrinsics": Intrinsics(3.6, 3.6, 32, 24)}, "millimetres"),
        ({"intrinsics": Intrinsics(100, 100, 320, 240)}, "principal point"),
        ({"out": np.zeros((48, 64))}, "float32"),
        ({"out": np.zeros((64, 48), np.float32).T}, "contiguous"),
    ],
)
def test_bad_input_names_its_cause(estimator, call, cause):
    with pytest.raises(WordepthError, match=cause):
        estimator.predict(**{"frame": FRAME, "caption": KITCHEN} | call)


def test_bad_batches_and_settings_name_their_cause(estimator, bundle):
    for call, cause in [
        (lambda: estimator.predict_batch([FRAME, FRAME[1:]], KITCHEN), "one size"),
        (lambda: estimator.predict_batch([FRAME] * 2, [KITCHEN] * 3), "2 frames"),
        (lambda: estimator.predict_batch([FRAME] * 33, KITCHEN), "1 to 32"),
        (lambda: Intrinsics(0, 0, 0, 0), "uncalibrated"),
        (lambda: Intrinsics(np.nan, 1, 1, 1), "finite"),
        (lambda: DepthEstimator(bundle, backend="tpu"), "no back end 'tpu'"),
        (lambda: DepthEstimator(bundle, threads=0), "threads"),
        (lambda: DepthEstimator(bundle / "nowhere"), "does not exist"),
        (lambda: DepthEstimator(bundle.parent), "no manifest"),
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


def test_an_overflow_never_reaches_the_caller_as_a_distance(estimator):
    latent, out = estimator.encode(KITCHEN), np.ones((48, 64), np.float32)
    with pytest.raises(WordepthError, match="not finite"):
        estimator.predict(FRAME, dataclasses.replace(latent, sigma=np.full_like(latent.sigma, 3e38)), out=out)
    assert np.isnan(out).all()


def rewrite(path, change):
    content = change(path.read_bytes())
    path.unlink()
    path.write_bytes(content)


def edit_manifest(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("decoder.onnx", lambda content: content[:-9], r"decoder\.onnx is damaged: it has \d+ bytes"),
        ("decoder.onnx", lambda content: content[:-9] + b"123456789", r"decoder\.onnx is damaged: .* hash"),
        ("latents.json", lambda content: content.replace(b"1", b"2"), r"latents\.json is damaged"),
        ("manifest.json", lambda content: content[:99], r"manifest\.json is damaged"),
        ("manifest.json", edit_manifest(format_version=7, grid=None), "format 7.* format 1"),
        ("manifest.json", lambda content: content.replace(b'"decoder', b'"../decoder'), "foreign file"),
    ],
)
def test_damage_is_named(bundle_copy, name, change, cause):
    rewrite(bundle_copy / name, change)
    with pytest.raises(WordepthError, match=cause):
        DepthEstimator(bundle_copy, "cpu")


def test_a_back_end_that_misses_the_reference_is_refused(bundle_copy):
    decoder = onnx.load(bundle_copy / "decoder.onnx")
    weight = next(tensor for tensor in decoder.graph.initializer if tensor.name.endswith("enter.weight"))
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * -9, weight.name))
    rewrite(bundle_copy / "decoder.onnx", lambda _: decoder.SerializeToString())
    seal(bundle_copy, read_manifest(bundle_copy))
    with pytest.raises(WordepthError, match="from the bundle's reference"):
        DepthEstimator(bundle_copy, "cpu")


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
