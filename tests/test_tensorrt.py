"""The real builder throughout. Engines run on the stand-in; test_gpu.py runs them on a device."""

import hashlib
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from cuda_provider import stand_in_for_the_cuda_provider
from helpers import (
    KITCHEN,
    ROBOT_BUNDLE,
    TINY_BUNDLE,
    TINY_VIT_BUNDLE,
    difference,
    error_of,
    restore_version_1_engines,
    without_text_graph,
    wordepth,
)
from wordepth_bench.cli import main as bench
from wordepth_runtime import DepthEstimator, Intrinsics, Mount, WordepthError
from wordepth_runtime.backends.gpu import gpu_name

pytest.importorskip("tensorrt_rtx")
from stand_in_gpu import GpuArray, StandInGpu

# TensorRT warns when the stand-in's subclasses of its builder and parser are freed.
pytestmark = pytest.mark.filterwarnings("ignore:Use del obj instead")
SMALL = ("--frame", "640x480")


@pytest.fixture
def gpu(monkeypatch):
    return StandInGpu(monkeypatch)


def records(cache):
    return {record["graph"]: record for record in (json.loads(path.read_text()) for path in cache.glob("*.json"))}


@pytest.mark.skipif(bool(gpu_name()), reason="describes a machine with no GPU")
def test_all_three_fp16_graphs_compile_without_a_gpu(fp16_bundle, engine_cache, capsys):
    assert wordepth("build", fp16_bundle, "--frame", "1280x720", "--batch", 4) == 0
    assert "no GPU here" in capsys.readouterr().out
    for graph in ("text_vae", "sampler", "decoder"):
        [engine] = engine_cache.glob(f"{graph}-*.engine")
        assert engine.stat().st_size > (fp16_bundle / f"{graph}.onnx").stat().st_size / 2
        assert engine.read_bytes()[1:4] == b"trt"  # TensorRT's own header, with none of ours before it.
        record = records(engine_cache)[graph]
        assert record["check"] is None
        assert record["profile"]["batch"] == 4


def test_frames_replay_one_cuda_graph_in_fixed_buffers(gpu, bundle, photo, photo_depth, estimator, engine_cache):
    with DepthEstimator(bundle) as trt:
        assert trt.backend == "tensorrt"
        assert all(r["check"]["difference"] <= r["check"]["tolerance"] for r in records(engine_cache).values())
        gpu.loaded.clear()
        first = trt.predict(photo, KITCHEN)
        gpu.driver.calls.clear()
        mirrored = trt.predict(photo[:, ::-1], KITCHEN)
        assert set(gpu.driver.calls) == {"cuCtxPushCurrent", "cuGraphLaunch", "cuStreamSynchronize", "cuCtxPopCurrent"}
        assert gpu.driver.calls["cuGraphLaunch"] == 1
        assert difference(first, photo_depth) < 1e-5
        assert difference(mirrored, estimator.predict(photo[:, ::-1], KITCHEN)) < 1e-5
        assert gpu.loaded == []

        frames = [photo[: 140 + 7 * step, :200] for step in range(7)] * 2  # More shapes than keep a CUDA graph.
        with ThreadPoolExecutor(3) as pool:
            depths = list(pool.map(partial(trt.predict, ignore_doubt=True), frames))
        for depth, frame in zip(depths, frames, strict=True):
            assert difference(depth, estimator.predict(frame, ignore_doubt=True)) < 1e-5
        assert len(gpu.driver.graphs) == 6
        assert not gpu.driver.calls["cuMemAlloc"] + gpu.driver.calls["cuMemHostAlloc"]

        for caption in ("A hall.", "A hall with a coat stand and two doors."):
            np.testing.assert_allclose(trt.encode(caption).mu, estimator.encode(caption).mu, atol=1e-5)
        assert gpu.loaded == ["text_vae"]
        assert len(gpu.driver.queues) == 2
        assert list(trt.time_stages(photo)) == ["prepare", "upload", "sampler", "decoder", "download", "finish"]
    assert not (gpu.driver.device or gpu.driver.pinned or gpu.driver.graphs or gpu.driver.queues)


def test_a_changing_number_of_points_needs_no_new_cuda_graph(gpu, photo):
    mount = Mount.from_angles(0.4, pitch=10)
    with DepthEstimator(ROBOT_BUNDLE) as trt, DepthEstimator(ROBOT_BUNDLE, "cpu") as cpu:
        assert (trt.backend, trt.precision) == ("tensorrt", "fp16")
        cloud = cpu.measure(photo).cloud().points * 0.8
        trt.measure(photo, points=cloud)
        gpu.driver.calls.clear()
        for points in (cloud[:1], cloud[::9001], cloud):
            ours, theirs = (each.measure(photo, mount=mount, points=points) for each in (trt, cpu))
            assert max(difference(ours.depth, theirs.depth), difference(1 + ours.error, 1 + theirs.error)) < 5e-3
        assert not gpu.driver.calls["cuStreamBeginCapture"]


def test_buffers_grow_if_tensorrt_does_not_know_an_outputs_largest_size(gpu, photo):
    gpu.knows_sizes = False
    with DepthEstimator(TINY_VIT_BUNDLE, "tensorrt") as trt, DepthEstimator(TINY_VIT_BUNDLE, "cpu") as cpu:
        for frame in (photo[:50, :60], np.tile(photo, (2, 2, 1)), photo[:50, :60]):
            assert difference(trt.predict(frame), cpu.predict(frame)) < 1e-5


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_gpu_arrays_never_pass_through_the_host(gpu, photo, monkeypatch, backend):
    stand_in_for_the_cuda_provider(monkeypatch)
    if backend == "tensorrt":
        assert wordepth("build", ROBOT_BUNDLE, *SMALL, "--batch", 2) == 0
    driver, pictures = gpu.driver, np.stack([photo[:300, :400], photo[200:, 341:]])
    captions, cameras = [KITCHEN, "A hall."], [None, Intrinsics(500, 500, 200, 150)]
    theirs = int(driver._cuStreamCreate(0))
    with DepthEstimator(ROBOT_BUNDLE, backend) as estimator, DepthEstimator(ROBOT_BUNDLE, "cpu") as cpu:
        expected = cpu.predict_batch(pictures, captions, intrinsics=cameras)
        for interface, given in [({"stream": theirs}, None), ({"stream": 1}, theirs), ({}, None)]:
            frames = GpuArray(driver, pictures.shape, np.uint8, 1, **interface)
            out = GpuArray(driver, expected.shape, np.float32, 1, **interface)
            driver.enqueue(theirs, partial(np.copyto, frames.content, pictures))  # Still to run.
            assert estimator.predict_batch(frames, captions, intrinsics=cameras, out=out, stream=given) is out
            assert difference(out.content, expected) < 2e-3
        assert driver.calls["cuCtxSynchronize"] == 1
        assert not driver.calls["copy through the host"]
        assert not any(pictures[0].tobytes() in block.tobytes() for block in driver.pinned.values())

        frame, out = GpuArray(driver, (300, 400, 3), np.uint8), GpuArray(driver, (300, 400), np.float32)
        frame.content[:] = pictures[0]
        assert difference(estimator.predict(frame, KITCHEN), expected[0]) < 2e-3
        mask = pictures[0, :, :, 0] > 128
        estimator.measure(pictures[0], KITCHEN, mask=mask, out=out)
        assert difference(out.content, np.where(mask, np.nan, expected[0])) < 2e-3
        latent = replace(cpu.encode(KITCHEN), mu=cpu.encode(KITCHEN).mu * np.nan)
        planar = GpuArray(driver, (300, 400, 3), np.uint8, strides=(400, 1, 120000))
        for call, cause in [
            (lambda: estimator.predict(frame, latent, out=out), "not finite"),
            (lambda: cpu.predict(frame, KITCHEN), "cpu back end"),
            (lambda: estimator.predict(planar, KITCHEN), "contiguous"),
            (lambda: estimator.predict(out, KITCHEN), "uint8"),
            (lambda: estimator.predict(frame, KITCHEN, out=frame), "float32"),
            (lambda: estimator.predict(frame, KITCHEN, encoding="nv12"), "cannot stay on the GPU"),
            (lambda: estimator.predict(frame, KITCHEN, stream="mine"), "handle"),
            (lambda: estimator.predict_batch([frame, pictures[0]], KITCHEN), "all on the GPU"),
        ]:
            with pytest.raises(WordepthError, match=cause):
                call()
        assert np.isnan(out.content).all()


def test_a_blank_gpu_frame_has_no_reading_with_a_bundle_that_cannot_doubt(gpu):
    frame, out = GpuArray(gpu.driver, (30, 40, 3), np.uint8), GpuArray(gpu.driver, (30, 40), np.float32)
    with DepthEstimator(TINY_VIT_BUNDLE, "tensorrt") as estimator:
        assert estimator.measure(frame, out=out).doubt == "the frame is blank"
        assert np.isnan(out.content).all()
        frame.content[:, :20] = 0
        assert estimator.measure(frame, out=out).doubt is None
        assert np.isfinite(out.content).all()


def test_engines_are_built_once_for_each_gpu_version_and_profile(gpu, engine_cache, photo):
    def builds(action):
        gpu.built.clear()
        action()
        return sorted(gpu.built)

    def reopen():
        DepthEstimator(TINY_VIT_BUNDLE, "tensorrt").close()

    photo = photo[:480, :640]
    assert builds(lambda: wordepth("build", TINY_VIT_BUNDLE, *SMALL)) == ["decoder", "sampler", "text_vae"]
    assert builds(reopen) == []
    with DepthEstimator(TINY_VIT_BUNDLE) as trt:
        with pytest.raises(WordepthError, match=r"wordepth build .* --frame 800x600 --batch 1"):
            trt.predict(np.zeros((600, 800, 3), np.uint8))
        with pytest.raises(WordepthError, match=r"--batch 2"):
            trt.predict_batch([photo, photo])
    assert builds(lambda: wordepth("build", TINY_VIT_BUNDLE, *SMALL, "--batch", 2)) == ["decoder", "sampler"]
    with DepthEstimator(TINY_VIT_BUNDLE) as trt:
        assert difference(trt.predict_batch([photo[::-1], photo])[1], trt.predict(photo)) < 1e-5

    [engine] = engine_cache.glob("decoder-*.engine")
    engine.write_bytes(engine.read_bytes()[:-1] + b"\x01")
    assert builds(reopen) == ["decoder"]
    gpu.trt.__version__ = "10.16.0"
    assert len(builds(reopen)) == 3
    gpu.name = "Another GPU"
    assert len(builds(reopen)) == 3


def test_the_first_releases_engines_serve_with_their_profile(gpu, engine_cache, tmp_path, monkeypatch, photo):
    with monkeypatch.context() as elsewhere:  # The stand-in runs only what it has built.
        elsewhere.setenv("WORDEPTH_CACHE", str(tmp_path))
        assert wordepth("build", TINY_VIT_BUNDLE, *SMALL, "--batch", 2) == 0
    for engine in list(gpu.engines.values()):
        gpu.engines[hashlib.sha256((TINY_VIT_BUNDLE / f"{engine.graph}.onnx").read_bytes()).digest()] = engine
    gpu.built.clear()
    restore_version_1_engines(engine_cache)
    with DepthEstimator(TINY_VIT_BUNDLE, "tensorrt") as trt, DepthEstimator(TINY_VIT_BUNDLE, "cpu") as cpu:
        assert difference(*(each.predict_batch([photo[:480, :640]] * 2, "A hall.") for each in (trt, cpu))) < 1e-5
    assert gpu.built == []


def test_a_wrong_engine_is_rebuilt_with_its_fusions_broken(gpu, engine_cache, photo, caplog):
    gpu.fault = lambda engine: 1 if engine.fusions_broken else 1.3
    assert wordepth("build", ROBOT_BUNDLE) == 0
    assert gpu.built == ["text_vae", "text_vae", "decoder", "decoder", "sampler", "sampler"]
    assert all(record["fusions_broken"] for record in records(engine_cache).values())
    assert "fusions broken" in caplog.text
    with DepthEstimator(ROBOT_BUNDLE, "tensorrt") as trt, DepthEstimator(ROBOT_BUNDLE, "cpu") as cpu:
        assert difference(trt.predict(photo), cpu.predict(photo)) < 2e-3


@pytest.mark.parametrize(("graph", "factor"), [("sampler", 1.3), ("decoder", math.nan)])
def test_an_engine_that_stays_wrong_is_never_kept(gpu, engine_cache, capsys, graph, factor):
    gpu.fault = lambda engine: factor if engine.graph == graph else 1
    message = error_of(wordepth("build", TINY_VIT_BUNDLE, *SMALL), capsys)
    assert all(part in message for part in ("TensorRT 10.3.0", graph, "Upgrade TensorRT", "--fp32", '"cuda"'))
    assert not list(engine_cache.glob(f"{graph}-*.engine"))
    assert not gpu.driver.device


def test_auto_goes_on_when_a_back_end_fails_its_self_test(gpu, monkeypatch, caplog):
    """Format 1 has the Resize that the CUDA provider gets wrong."""
    stand_in_for_the_cuda_provider(monkeypatch)
    gpu.fault = lambda engine: 1.3
    with DepthEstimator(TINY_VIT_BUNDLE) as old, DepthEstimator(ROBOT_BUNDLE) as new:
        assert (old.backend, new.backend) == ("cpu", "cuda")
    assert re.search("runs the cpu back end, because .* wrong text_vae engine.* cuda back end's depth is", caplog.text)
    with pytest.raises(WordepthError, match="from the bundle's reference"):
        DepthEstimator(TINY_VIT_BUNDLE, "cuda")


def test_a_driver_that_is_too_old_for_tensorrt_is_named(gpu):
    def refuse(logger):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    gpu.trt.Builder = refuse
    with pytest.raises(WordepthError, match=r"cannot start.* r580.*tensorrt-cu12"):
        DepthEstimator(TINY_BUNDLE, "tensorrt")


def test_bench_compiles_a_peer_and_survives_a_failed_capture(gpu, tmp_path, monkeypatch, caplog):
    peer = '<ir_version: 8, opset_import: ["" : 18]> peer (float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(peer), tmp_path / "peer.onnx")
    monkeypatch.setattr("wordepth_bench.measure.measure_startup", lambda *_: (1, 1))  # A child has no stand-in.
    gpu.capturable = False
    assert bench([str(TINY_VIT_BUNDLE), "--runs=2", f"--vs={tmp_path}/peer.onnx", f"--json={tmp_path}/out.json"]) == 0
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["backend"], report["versions"]["tensorrt"]) == ("tensorrt", "10.3.0")
    assert gpu.driver.calls["enqueue peer"] >= 2
    assert "without a CUDA graph" in caplog.text
    assert not gpu.driver.calls["cuGraphLaunch"]


def test_the_benchs_clock_stops_only_when_the_gpu_has_finished(gpu, monkeypatch):
    pending = []
    monkeypatch.setattr("wordepth_bench.measure.measure_startup", lambda *_: (1, 1))
    clock = SimpleNamespace(perf_counter=lambda: pending.append(any(gpu.driver.queues.values())) or len(pending))
    monkeypatch.setattr("wordepth_bench.timing.time", clock)
    assert bench([str(TINY_BUNDLE), "--runs=2", "--backend=tensorrt"]) == 0
    assert gpu.driver.calls["cuGraphLaunch"] > 2
    assert set(pending) == {False}


def test_auto_says_why_it_passes_over_a_gpu(gpu, caplog):
    gpu.trt.__version__ = "8.6.2"
    with DepthEstimator(TINY_BUNDLE) as estimator:
        assert estimator.backend != "tensorrt"
    assert "has a GPU" in caplog.text
    assert "8.6.2 is too old" in caplog.text


def test_a_bundle_with_no_text_graph_needs_two_engines(gpu, engine_cache, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wordepth.commands.info.gpu_name", lambda: gpu.name)
    assert wordepth("build", bundle := without_text_graph(tmp_path / "bundle")) == 0
    assert set(records(engine_cache)) == {"sampler", "decoder"}
    assert wordepth("info", bundle) == 0
    assert re.search("tensorrt +yes: it reproduces", capsys.readouterr().out)


def test_the_ready_bundle_runs_on_the_cpu_and_says_how_to_use_the_gpu(gpu, engine_cache, caplog):
    with DepthEstimator() as estimator:
        assert estimator.backend == "cpu"
    assert re.search("has a GPU.*run wordepth-export", caplog.text)
    assert not list(engine_cache.iterdir())
