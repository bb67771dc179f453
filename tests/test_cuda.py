"""The CUDA layer alone. With a GPU this needs cuda-bindings, and neither TensorRT nor ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from wordepth_runtime import WordepthError
from wordepth_runtime.backends.cuda import Stream, array_at


@pytest.fixture(params=[pytest.param("device", marks=pytest.mark.gpu), "stand-in"])
def stream(request, monkeypatch):
    if request.param == "stand-in":
        pytest.importorskip("tensorrt_rtx")
        from stand_in_gpu import StandInGpu

        StandInGpu(monkeypatch)
    with closing(Stream()) as stream:
        yield stream


def test_a_captured_round_trip_replays_with_new_data_on_any_thread(stream):
    with stream.current():
        source, target = (array_at(stream.pinned_memory(4000), (1000,), np.float32) for _ in range(2))
        on_device = stream.device_memory(4000)
        source[:], target[:] = 1, 0
        graph = stream.capture(lambda: (stream.upload(on_device, source), stream.download(target, on_device)))
        stream.synchronize()
    assert not target.any()

    def replay(value):
        source[:] = value
        with stream.current():
            stream.replay(graph)
            stream.synchronize()
        return set(target.tolist())

    with ThreadPoolExecutor(1) as other_thread:
        assert list(other_thread.map(replay, [2, 3])) == [{2}, {3}]
    with stream.current():
        stream.destroy_graph(graph)


def test_a_failed_capture_leaves_the_stream_usable(stream):
    with stream.current():
        with pytest.raises(ZeroDivisionError):
            stream.capture(lambda: 1 / 0)
        stream.synchronize()


@pytest.mark.gpu
def test_a_cuda_error_is_named():
    with closing(Stream()) as stream, stream.current(), pytest.raises(WordepthError, match="OUT_OF_MEMORY"):
        stream.device_memory(2**50)
