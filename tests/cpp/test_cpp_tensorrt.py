"""The C++ TensorRT back end, on the stand-in of stand_in.hpp and with an engine cache that Python wrote."""

import json
import os
import re
import shutil
from collections import Counter
from functools import partial

import numpy as np
import pytest
from cpp_driver import CppEstimator
from runtime_cases import FRAME, add_cpu_graphs, encoded, manifest_with, replaced, scattered_points

from helpers import KITCHEN, TINY_VIT_BUNDLE, difference, restore_version_1_engines, without_text_graph, wordepth
from wordepth_runtime import Mount, WordepthError
from wordepth_runtime.backends.engine_cache import Check, EngineCache
from wordepth_runtime.backends.engine_profile import Profile
from wordepth_runtime.bundle import Bundle, Size

on_stand_in = partial(CppEstimator, program="driver_on_stand_in")


def store_engines(bundle, folder):
    cache = EngineCache(Bundle(bundle), "Stand-in GPU", "TensorRT 10.3.0")
    cache.folder = folder
    profile = Profile.for_bundle(cache.bundle, Size(640, 480), batch=2)
    for graph in cache.bundle.manifest.graphs:
        cache.store(graph, (bundle / f"{graph}.onnx").read_bytes(), profile, False, Check(0, 0.003))


@pytest.fixture(scope="module")
def built_engines(cpp_build, bundle, tmp_path_factory):
    store_engines(bundle, folder := tmp_path_factory.mktemp("built"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def events(built_engines, engine_cache, tmp_path, monkeypatch):
    """Fills the engine cache. Calling it gives what the GPU has been asked since the last call."""
    shutil.copytree(built_engines, engine_cache, copy_function=os.link, dirs_exist_ok=True)
    log = tmp_path / "events"
    log.touch()
    monkeypatch.setenv("STAND_IN_LOG", str(log))

    def take():
        lines = log.read_text().splitlines()
        log.write_text("")
        return Counter(lines)

    return take


def edit_records(engine_cache, pattern, **changes):
    for path in engine_cache.glob(f"{pattern}-*.json"):
        replaced(path.name, lambda content: json.dumps(json.loads(content) | changes).encode())(engine_cache)


def test_frames_replay_a_cuda_graph_in_fixed_buffers(events, bundle, cpp, photo):
    with on_stand_in(bundle) as trt:
        assert (trt.backend, trt.call("warnings")["warnings"]) == ("tensorrt", [])
        assert "load text_vae" not in events()
        frame = photo[:480, :640]
        assert difference(*(runtime.predict(frame, KITCHEN, ignore_doubt=True) for runtime in (trt, cpp))) < 1e-5
        assert events() == {"replay": 1}

        # Seven new shapes, and six keep a CUDA graph. The last is the first again.
        jobs = [[photo[: 40 + 7 * step, :200]] for step in range(7)]
        for frames, depth in [(frames, trt.start_batch(frames, KITCHEN, ignore_doubt=True)) for frames in jobs]:
            assert difference(depth(), cpp.predict_batch(frames, KITCHEN, ignore_doubt=True)) < 1e-5
        trt.predict(frame, KITCHEN)
        assert (asked := events())["capture"] == 8
        assert "allocate" not in asked

        # A batch outgrows the buffers, which the graphs so far have recorded.
        for frames, options in [
            ([encoded(photo[:, :740], "nv12"), encoded(photo[::-1, :740], "nv12")], {"encoding": "nv12"}),
            ([frame], {}),
            ([frame], {"size": "working"}),
        ]:
            ours, expected = (
                runtime.predict_batch(frames, KITCHEN, ignore_doubt=True, **options) for runtime in (trt, cpp)
            )
            assert difference(ours, expected) < 1e-5

        for caption in ("A hall.", "A hall with a coat stand and two doors."):
            events()
            np.testing.assert_allclose(trt.encode(caption).mu, cpp.encode(caption).mu, atol=1e-5)
        assert events() == {"enqueue text_vae": 1}

        with pytest.raises(WordepthError, match=r"wordepth build .* --frame 800x600 --batch 1"):
            trt.predict(np.zeros((600, 800, 3), np.uint8), KITCHEN)
        with pytest.raises(WordepthError, match="--batch 3"):
            trt.predict_batch([FRAME] * 3, KITCHEN)


def test_device_frames_wait_for_the_callers_stream(events, overflowing_bundle, cpp, photo):
    frames, out = [photo[:200, :300], photo[200:400, 300:600]], np.zeros((2, 200, 300), np.float32)
    priors = {"mask": [None, np.indices((200, 300))[0] >= 150], "ignore_doubt": True}
    with on_stand_in(overflowing_bundle, "tensorrt") as trt:
        trt.predict_batch(frames, KITCHEN, out=out, on_device=True, **priors)
        assert difference(out, cpp.predict_batch(frames, KITCHEN, **priors)) < 1e-5
        assert np.isnan(out[1, 150:]).all()
        for on_device in (True, False):
            with pytest.raises(WordepthError, match="not finite"):
                trt.predict_batch(frames, "An overflow.", out=out, on_device=on_device, **priors)
            assert np.isnan(out).all()
        with pytest.raises(WordepthError, match="yuyv is rearranged on the host"):
            trt.predict(FRAME[:, :, :2], KITCHEN, encoding="yuyv", out=out[0, :48, :64], on_device=True)


def test_any_number_of_points_replays_one_cuda_graph(events, engine_cache, robot_copy, photo):
    store_engines(robot_copy, engine_cache)
    frame, priors = photo[:480, :640], {"mount": Mount.from_angles(0.3, pitch=10), "ignore_doubt": True}
    with on_stand_in(robot_copy, "tensorrt") as trt, CppEstimator(robot_copy, "cpu") as cpu:
        trt.measure(frame)
        events()
        for points in (None, scattered_points(3), scattered_points(999)):
            ours, expected = (runtime.measure(frame, points=points, **priors) for runtime in (trt, cpu))
            assert difference([ours.depth, ours.error], [expected.depth, expected.error]) < 1e-3
        assert events() == {"replay": 3}
        priors["points"] = [scattered_points(9), None]
        assert difference(*(runtime.predict_batch([frame] * 2, **priors) for runtime in (trt, cpu))) < 1e-3


def test_a_blank_device_frame_has_no_reading(events, engine_cache, tiny_copy, photo):
    store_engines(tiny_copy, engine_cache)
    with on_stand_in(tiny_copy, "tensorrt") as trt:
        depth = trt.predict_batch([FRAME, photo[:48, :64]], out=np.zeros((2, 48, 64), np.float32), on_device=True)
    assert np.isnan(depth).all((1, 2)).tolist() == [True, False]


def test_the_first_releases_engines_serve_with_their_profile(cpp_build, engine_cache, photo):
    restore_version_1_engines(engine_cache)
    with on_stand_in(TINY_VIT_BUNDLE, "tensorrt") as trt, CppEstimator(TINY_VIT_BUNDLE, "cpu") as cpu:
        assert difference(*(each.predict_batch([photo[:480, :640]] * 2, "A hall.") for each in (trt, cpu))) < 1e-5


def test_auto_goes_on_after_a_failed_self_test(events, engine_cache, tiny_copy):
    add_cpu_graphs(tiny_copy, tolerance=1e-12)
    store_engines(tiny_copy, engine_cache)
    with on_stand_in(tiny_copy) as runtime:
        assert (runtime.backend, runtime.precision) == ("cpu", "int8")
        [warning] = runtime.call("warnings")["warnings"]
        assert re.search("runs the cpu back end, because the tensorrt back end fails: .* reference", warning)
        with pytest.raises(WordepthError, match="from the bundle's reference"):
            runtime.open(tiny_copy, "tensorrt")


def test_a_failed_capture_is_a_warning(events, engine_cache, bundle, photo, photo_depth, monkeypatch):
    monkeypatch.setenv("STAND_IN_CANNOT_CAPTURE", "1")
    edit_records(engine_cache, "sampler", tensorrt="TensorRT 10.3.0.26")
    edit_records(engine_cache, "decoder", tensorrt="TensorRT 10.3.0.post1")
    with on_stand_in(bundle) as trt:
        [warning] = trt.call("warnings")["warnings"]
        assert difference(trt.predict(photo, KITCHEN), photo_depth) < 1e-5
    assert "without a CUDA graph" in warning
    assert "replay" not in events()


@pytest.mark.parametrize(
    "change",
    [
        {"check": None},
        {"gpu": "Another GPU"},
        {"gpu": None},
        {"tensorrt": "TensorRT 10.3.0.2"},
        {"tensorrt": "TensorRT 10.16.0"},
        {"tensorrt": "TensorRT for RTX 10.3.0"},
        {"graph_sha256": "0" * 64},
        {"profile": 7},
        {"engine_sha256": "0" * 64},
    ],
    ids=str,
)
def test_an_engine_that_is_unchecked_stale_or_damaged_is_never_loaded(events, engine_cache, bundle, change):
    edit_records(engine_cache, "sampler", **change)
    with pytest.raises(WordepthError, match=f"sampler.* `wordepth build {bundle}`"):
        on_stand_in(bundle)
    assert not events()


def test_with_no_engines_the_command_is_named(cpp_build, bundle, tmp_path, monkeypatch):
    monkeypatch.delenv("WORDEPTH_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(WordepthError, match=f"{tmp_path}/.cache/wordepth has no checked .* `wordepth build {bundle}`"):
        on_stand_in(bundle)


def test_a_bundle_with_no_text_graph_needs_two_engines(cpp_build, engine_cache, tmp_path):
    store_engines(bundle := without_text_graph(tmp_path / "bundle"), engine_cache)
    with on_stand_in(bundle) as trt:
        assert trt.backend == "tensorrt"


def test_an_int8_bundle_runs_on_the_cpu_only(cpp_build, tiny_copy):
    manifest_with(precision="int8")(tiny_copy)
    with on_stand_in(tiny_copy) as runtime:
        assert runtime.backend == "cpu"
        [warning] = runtime.call("warnings")["warnings"]
        assert "has a GPU, but runs the cpu back end" in warning
        for backend in ("tensorrt", "cuda"):
            with pytest.raises(WordepthError, match="INT8 bundle runs on the CPU only"):
                runtime.open(tiny_copy, backend)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_a_real_gpu_gives_the_cpus_depth(cpp, bundle, photo, photo_depth, backend, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "protect_shadow_gap=0:detect_leaks=0")  # The CUDA driver needs both.
    if backend == "tensorrt" and wordepth("build", bundle) != 0:
        pytest.skip("needs TensorRT for Python, to build the engines")
    try:
        gpu = CppEstimator(bundle, backend)
    except WordepthError as error:
        if "run `make cpp" in str(error):
            pytest.skip(str(error))
        raise
    with gpu:
        tolerance = Bundle(bundle).manifest.tolerance
        assert difference(gpu.predict(photo, KITCHEN), photo_depth) < tolerance
        assert difference(gpu.predict(photo, "A garage."), cpp.predict(photo, "A garage.")) < tolerance
        if backend == "tensorrt":
            depth = gpu.predict(photo, KITCHEN, out=np.zeros_like(photo_depth), on_device=True)
            assert difference(depth, photo_depth) < tolerance
