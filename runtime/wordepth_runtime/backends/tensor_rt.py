"""The TensorRT back end."""

import hashlib

from wordepth_runtime.backends.engine_builder import build_engines
from wordepth_runtime.backends.engine_chain import EngineChain
from wordepth_runtime.backends.engine_compiler import load_tensorrt
from wordepth_runtime.backends.interface import Arrays, StageDone
from wordepth_runtime.bundle import FRAME_GRAPHS, Bundle, Size, Tensors
from wordepth_runtime.errors import WordepthError

# Shapes that keep a CUDA graph. Each camera has one, and another for its frames with points.
_CUDA_GRAPHS = 6


class TensorRtBackend:
    """Frames and text have a chain each, and so a stream each: a new caption never holds up a frame."""

    name = "tensorrt"

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._trt = bundle, load_tensorrt()
        self._cache, self._records = build_engines(bundle)
        self._profile = self._records["sampler"].profile
        self.usual_frame: Size | None = self._profile.usual
        self._ranges = self._profile.ranges(bundle.reference())
        self._text: EngineChain | None = None
        plans = {graph: self._checked_plan(graph) for graph in FRAME_GRAPHS}
        self._frames = EngineChain(self._trt, plans, self._ranges, _CUDA_GRAPHS)

    def encode(self, inputs: Tensors) -> Tensors:
        self._text = self._text or EngineChain(self._trt, {"text_vae": self._checked_plan("text_vae")}, self._ranges)
        return self._text.run(inputs)

    def infer(self, inputs: Arrays, outputs: Arrays, stage_done: StageDone | None = None) -> None:
        self._profile.check(inputs, self._bundle)
        self._frames.run(inputs, outputs, stage_done)

    def close(self) -> None:
        self._frames.close()
        if self._text:
            self._text.close()

    def _checked_plan(self, graph: str) -> bytes:
        plan = self._cache.plan(graph)
        if hashlib.sha256(plan).hexdigest() != self._records[graph].engine_sha256:
            raise WordepthError(f"{self._cache.path(graph)} has changed since it was checked; open the bundle again")
        return plan
