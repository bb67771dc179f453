"""The ways to run a bundle, and the choice between them."""

import logging

from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.backends.interface import Backend, UnavailableError
from wordepth_runtime.backends.onnx_runtime import OnnxRuntimeBackend, require_onnx_runtime
from wordepth_runtime.bundle import Bundle
from wordepth_runtime.comparison import difference_from_reference
from wordepth_runtime.errors import WordepthError

BACKENDS = ("tensorrt", "cuda", "cpu")
_log = logging.getLogger("wordepth")


def why_unavailable(name: str, bundle: Bundle | None = None) -> str | None:
    if name != "cpu" and bundle and bundle.manifest.precision == "int8":
        return "an INT8 bundle runs on the CPU only (for a GPU, run wordepth-export without --int8)"
    try:
        if name != "cpu" and not gpu_name():
            return "this machine has no NVIDIA GPU with a working driver"
        if name == "tensorrt":
            from wordepth_runtime.backends.cuda import load_driver
            from wordepth_runtime.backends.engine_compiler import load_tensorrt

            load_driver()
            load_tensorrt()
        else:
            require_onnx_runtime(name)
    except UnavailableError as error:
        return str(error)
    return None


def open_backend(bundle: Bundle, name: str, threads: int | None) -> Backend:
    """One that has passed its self-test. `auto` takes the first that does."""
    if name not in ("auto", *BACKENDS):
        raise WordepthError(f"there is no back end {name!r}; choose auto, {', '.join(BACKENDS)}")
    candidates, reasons = BACKENDS if name == "auto" else (name,), []
    for candidate in candidates:
        try:
            backend = _tested(_open(bundle, candidate, threads), bundle)
        except UnavailableError as error:
            reasons.append(f"the {candidate} back end is not available: {error}")
        except WordepthError as error:
            if candidate == candidates[-1]:
                raise
            reasons.append(f"the {candidate} back end fails: {error}")
        else:
            if reasons and gpu_name():
                _log.warning(
                    "This machine has a GPU, but runs the %s back end, because %s", candidate, "; ".join(reasons)
                )
            return backend
    raise UnavailableError("; ".join(reasons))


def _tested(backend: Backend, bundle: Bundle) -> Backend:
    """The reference frame does for a warm-up, and proves the whole path on this machine as it goes."""
    try:
        difference = difference_from_reference(backend.infer, bundle.reference_cases())
        if not difference <= (tolerance := bundle.manifest.arithmetic(backend.name).tolerance):
            raise WordepthError(
                f"the {backend.name} back end's depth is {difference:.2%} from the bundle's reference, and "
                f"{tolerance:.2%} is allowed; try another back end, or export the bundle again"
            )
    except BaseException:
        backend.close()
        raise
    return backend


def _open(bundle: Bundle, name: str, threads: int | None) -> Backend:
    if reason := why_unavailable(name, bundle):
        raise UnavailableError(reason)
    if name == "tensorrt":
        from wordepth_runtime.backends.tensor_rt import TensorRtBackend

        return TensorRtBackend(bundle)
    return OnnxRuntimeBackend(lambda graph: bundle.graph_path(graph, name), name, threads)
