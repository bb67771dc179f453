"""ONNX Runtime, on the CPU or with CUDA."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wordepth_runtime.backends.interface import Arrays, StageDone, UnavailableError, those_on_device
from wordepth_runtime.backends.staging import Staging
from wordepth_runtime.bundle import FRAME_GRAPHS, Size, Tensors
from wordepth_runtime.device_arrays import DeviceArray
from wordepth_runtime.errors import WordepthError, explained, install_command

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# TF32's ten bits are too few for the fit to points.
_OPTIONS = {"cpu": {}, "cuda": {"use_tf32": "0"}}
_LOG_FATAL_ONLY = 4
# ONNX Runtime's wheels report their use to Microsoft unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def require_onnx_runtime(device: str) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise UnavailableError(f"ONNX Runtime does not import ({error}); run {install_command(device)}") from error
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise UnavailableError(f"this ONNX Runtime has no CUDA; uninstall it, then run {install_command(device)}")
    return onnxruntime


def default_threads() -> int:
    """0 leaves the choice to ONNX Runtime, which counts the machine's cores even if this process may not use them."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return allowed if allowed < (os.cpu_count() or 0) else 0


def open_session(graph: Path, device: str, threads: int | None) -> Any:
    onnxruntime = require_onnx_runtime(device)
    onnxruntime.disable_telemetry_events()  # For an application that imported it before this package.
    if device == "cuda":
        onnxruntime.preload_dlls()  # It does not find the CUDA and cuDNN that pip installed otherwise.
    options = onnxruntime.SessionOptions()
    options.enable_mem_pattern = False  # It keeps a plan for every frame size that it has ever seen.
    options.intra_op_num_threads = threads or default_threads()
    options.log_severity_level = _LOG_FATAL_ONLY  # Failures come as exceptions.
    # Each session has its own threads. Spinning between calls, they would take the cores from the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # On a CPU, this fusion takes several times as long as the two operators that it replaces.
    options.add_session_config_entry("optimization.disable_specified_optimizers", "SkipLayerNormFusion")
    with explained(f"ONNX Runtime cannot load {graph}", Exception):
        session = onnxruntime.InferenceSession(graph, options, providers=[(_PROVIDERS[device], _OPTIONS[device])])
    # Left alone, it falls back to the CPU without a word, both now and in a later run.
    session.disable_fallback()
    if _PROVIDERS[device] not in session.get_providers():
        raise UnavailableError(
            f"ONNX Runtime could not start CUDA; {install_command('cuda')} installs its CUDA and cuDNN libraries"
        )
    return session


class OnnxRuntimeBackend:
    usual_frame: Size | None = None

    def __init__(self, path_of: Callable[[str], Path], device: str, threads: int | None) -> None:
        self.name, self._path_of, self._threads = device, path_of, threads
        self._staging: Staging | None = None
        self._staging_lock = threading.Lock()
        sessions = {graph: self._open(graph) for graph in FRAME_GRAPHS}
        self._sessions: dict[str, Any] | None = sessions
        # Whether each input has a row for each frame. A graph for one frame at a time declares that axis as 1.
        self._batched = {
            tensor.name: tensor.shape[0] in ("batch", 1) for each in sessions.values() for tensor in each.get_inputs()
        }

    def encode(self, inputs: Tensors) -> Tensors:
        sessions = self._open_sessions()
        if "text_vae" not in sessions:
            sessions["text_vae"] = self._open("text_vae")
        names = [tensor.name for tensor in sessions["text_vae"].get_outputs()]
        with explained("ONNX Runtime failed on the caption", Exception):
            return dict(zip(names, sessions["text_vae"].run(names, inputs), strict=True))

    def infer(self, inputs: Arrays, outputs: Arrays, stage_done: StageDone | None = None) -> None:
        sessions = self._open_sessions()
        inputs = {
            name: array if isinstance(array, DeviceArray) else np.ascontiguousarray(array)
            for name, array in inputs.items()
            if name in self._batched
        }
        with self._staged(inputs, outputs) as addresses, explained("ONNX Runtime failed on the frame", Exception):
            for batch in self._frame_by_frame(inputs, outputs) if self.name == "cpu" else [(inputs, outputs)]:
                values: dict[str, Any] = {}
                for graph in FRAME_GRAPHS:
                    values = self._run(sessions[graph], *batch, addresses, values)
                    if stage_done:
                        stage_done(graph)

    def close(self) -> None:
        self._sessions = None
        with self._staging_lock:
            if self._staging:
                self._staging.close()

    def _frame_by_frame(self, inputs: Any, outputs: Any) -> Iterator[tuple[Arrays, Arrays]]:
        """A CPU gains nothing from a batch, and INT8 would give its frames one range, so each would change the rest."""
        for index in range(len(next(iter(outputs.values())))):
            row = slice(index, index + 1)
            yield (
                {name: array[row] if self._batched[name] else array for name, array in inputs.items()},
                {name: array[row] for name, array in outputs.items()},
            )

    def _staged(self, inputs: Arrays, outputs: Arrays) -> AbstractContextManager[dict[str, int]]:
        sources, targets = those_on_device(inputs), those_on_device(outputs)
        if not (sources or targets):
            return nullcontext({})
        if self.name == "cpu":
            raise WordepthError("the cpu back end cannot read or write GPU arrays; pass NumPy arrays")
        with self._staging_lock:
            self._staging = self._staging or Staging()
        return self._staging.through(sources, targets)

    def _open(self, graph: str) -> Any:
        return open_session(self._path_of(graph), self.name, self._threads)

    def _open_sessions(self) -> dict[str, Any]:
        if self._sessions is None:
            raise WordepthError("this DepthEstimator is closed")
        return self._sessions

    def _run(
        self, session: Any, inputs: Arrays, outputs: Arrays, addresses: dict[str, int], values: dict[str, Any]
    ) -> dict[str, Any]:
        """The caller's arrays are read and written in place. All other tensors, `values`, stay on the device."""

        def place(name: str, arrays: Arrays, staged_type: DTypeLike) -> tuple[Any, ...]:
            if isinstance(array := arrays[name], DeviceArray):
                return self.name, 0, staged_type, array.shape, addresses[name]
            return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data

        binding = session.io_binding()
        for name in (tensor.name for tensor in session.get_inputs()):
            if name in values:
                binding.bind_ortvalue_input(name, values[name])
            else:
                binding.bind_input(name, *place(name, inputs, np.uint8))
        names = [tensor.name for tensor in session.get_outputs()]
        for name in names:
            binding.bind_output(name, *(place(name, outputs, np.float32) if name in outputs else [self.name]))
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        # The values live only as long as the binding does, so it goes along with them.
        return {**dict(zip(names, binding.get_outputs(), strict=True)), "": binding}
