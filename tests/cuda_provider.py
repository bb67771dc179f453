"""The limits of ONNX Runtime's CUDA provider, from its table of kernels and their source, and a stand-in for it."""

import onnx
import onnxruntime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# Every other operator in tensorrt_10_3.OPERATORS has a kernel for FP16 too.
FP32_ONLY = {"GridSample", "Range"}


def channels_last_resizes(graph):
    """The kernel of a linear Resize scales the last two axes whichever were asked for, and gives garbage."""
    casts = {node.output[0] for node in graph.node if node.op_type == "Cast" and node.input[0] == "frame"}
    return [
        node
        for node in graph.node
        if node.op_type == "Resize" and (node.input[0] in casts or any(item.name == "axes" for item in node.attribute))
    ]


def assert_the_cuda_provider_gets_right(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {tensor.name: tensor.type.tensor_type for tensor in (*graph.value_info, *graph.output)}
    assert not channels_last_resizes(graph)
    for node in graph.node:
        if node.op_type in FP32_ONLY:
            assert types[node.output[0]].elem_type != onnx.TensorProto.FLOAT16
        if node.op_type in ("AveragePool", "MaxPool", "Conv"):  # cuDNN pads both ends alike.
            pads = next((item.ints for item in node.attribute if item.name == "pads"), [])
            assert pads[:2] == pads[2:]


def stand_in_for_the_cuda_provider(monkeypatch):
    """The CPU provider under its name, with the fault in Resize. The stand-in GPU's memory is the host's."""

    class Binding(onnxruntime.IOBinding):
        def bind_input(self, name, device, *place):
            super().bind_input(name, "cpu", *place)

        def bind_output(self, name, device, *place):
            super().bind_output(name, "cpu", *place)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options=None, providers=()):
            self.is_cuda, model = CUDA in providers[0], onnx.load(path)
            for node in channels_last_resizes(model.graph) if self.is_cuda else ():
                model.graph.node.append(onnx.helper.make_node("Sin", ["resized"], node.output))
                node.output[0] = "resized"
            super().__init__(model.SerializeToString(), options, providers=[CPU])

        def get_providers(self):
            return [CUDA] * self.is_cuda + [CPU]

        def io_binding(self):
            return Binding(self) if self.is_cuda else super().io_binding()

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
