"""ONNX Runtime, on the CPU or with CUDA."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordepth_runtime.backends.interface import StageDone, UnavailableError
from wordepth_runtime.bundle import Bundle, Tensors
from wordepth_runtime.errors import WordepthError, explained, install_command

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_LOG_FATAL_ONLY = 4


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
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    options.log_severity_level = _LOG_FATAL_ONLY  # Failures come as exceptions.
    # Each session has its own threads. Spinning between calls, they would take the cores from the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with explained(f"ONNX Runtime cannot load {graph}", Exception):
        session = onnxruntime.InferenceSession(graph, options, providers=[_PROVIDERS[device]])
    # Left alone, it falls back to the CPU without a word, both now and in a later run.
    session.disable_fallback()
    if _PROVIDERS[device] not in session.get_providers():
        raise UnavailableError(
            "ONNX Runtime could not start CUDA; check that its CUDA and cuDNN libraries are installed"
        )
    return session


class OnnxRuntimeBackend:
    def __init__(self, bundle: Bundle, device: str, threads: int | None) -> None:
        self.name, self._bundle, self._threads = device, bundle, threads
        self._sessions: dict[str, Any] | None = {graph: self._open(graph) for graph in ("sampler", "decoder")}

    def encode(self, inputs: Tensors) -> Tensors:
        sessions = self._open_sessions()
        if "text_vae" not in sessions:
            sessions["text_vae"] = self._open("text_vae")
        with explained("ONNX Runtime failed on the caption", Exception):
            return dict(zip(("mu", "sigma"), sessions["text_vae"].run(["mu", "sigma"], inputs), strict=True))

    def infer(self, inputs: Tensors, depth: NDArray[np.float32], stage_done: StageDone | None) -> NDArray[np.float32]:
        sessions = self._open_sessions()
        on_device: dict[str, Any] = {}
        host = {name: np.ascontiguousarray(array) for name, array in inputs.items()}
        results = {"depth": depth, "mean_log_depth": np.empty(len(depth), np.float32)}
        with explained("ONNX Runtime failed on the frame", Exception):
            for graph in ("sampler", "decoder"):
                on_device = self._run(sessions[graph], host, on_device, results)
                if stage_done:
                    stage_done(graph)
        return results["mean_log_depth"]

    def close(self) -> None:
        self._sessions = None

    def _open(self, graph: str) -> Any:
        return open_session(self._bundle.graph_path(graph), self.name, self._threads)

    def _open_sessions(self) -> dict[str, Any]:
        if self._sessions is None:
            raise WordepthError("this DepthEstimator is closed")
        return self._sessions

    def _run(self, session: Any, host: Tensors, on_device: dict[str, Any], results: Tensors) -> dict[str, Any]:
        """Outputs named in `results` are written straight into those arrays. The others stay on the device."""
        binding = session.io_binding()
        for name in (tensor.name for tensor in session.get_inputs()):
            if name in host:
                binding.bind_cpu_input(name, host[name])
            else:
                binding.bind_ortvalue_input(name, on_device[name])
        outputs = [tensor.name for tensor in session.get_outputs()]
        for name in outputs:
            if name in results:
                binding.bind_output(name, "cpu", 0, np.float32, results[name].shape, results[name].ctypes.data)
            else:
                binding.bind_output(name, self.name)
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        # The values live only as long as the binding does, so it goes along with them.
        return {**dict(zip(outputs, binding.get_outputs(), strict=True)), "": binding}
