"""Writes FP16 into a graph's types, which a strongly typed TensorRT build then follows."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from wordepth_export.graph_rewrite import replace_nodes
from wordepth_runtime.errors import WordepthError

FP16_MAX = float(np.finfo(np.float16).max)
_WEIGHTED = {"Conv", "Gemm", "MatMul"}
# Sums of squares, long sums and exponentials need FP32's range and precision.
_STAYS_FP32 = {"LayerNormalization", "InstanceNormalization", "ReduceL2", "ReduceMean", "Exp", "Log"}


class PrecisionError(WordepthError):
    """This checkpoint does not bear FP16 or INT8."""


def float_tensors(model: onnx.ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    described = (*graph.input, *graph.value_info, *graph.output)
    return {tensor.name for tensor in described if tensor.type.tensor_type.elem_type == TensorProto.FLOAT} | {
        tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT
    }


def fp16_nodes(graph_name: str, model: onnx.ModelProto, floats: set[str]) -> list[onnx.NodeProto]:
    """The network proper: the nodes from the first layer with weights to the last.

    That leaves the frame's resizing in FP32, with all that follows the decoder's last convolution: the camera's
    scale, the fits to the floor and to points, and the metres themselves.
    """
    nodes, constants = list(model.graph.node), {tensor.name for tensor in model.graph.initializer}
    while graph_name == "decoder" and nodes[-1].op_type != "Conv":
        nodes.pop()
    weighted = [node for node in nodes if node.op_type in _WEIGHTED and node.input[1] in constants]
    embeddings = [node for node in nodes if node.op_type == "Gather" and node.input[0] in constants & floats]
    after = {node.output[0] for node in (*weighted, *embeddings)}
    before = set(after)
    for node in nodes:
        if after & floats.intersection(node.input):
            after.update(node.output)
    for node in reversed(nodes):
        if before & floats.intersection(node.output):
            before.update(node.input)
    norms = {node.output[0] for node in nodes if node.op_type == "ReduceL2"}
    for node in nodes:  # The rest of an L2 normalisation.
        if node.op_type in {"Clip", "Expand", "Div"} and norms.intersection(node.input):
            norms.update(node.output)
    inside = (after & before & floats) - norms
    return [node for node in nodes if inside.intersection(node.output) and node.op_type not in {*_STAYS_FP32, "Cast"}]


def to_fp16(graph_name: str, model: onnx.ModelProto) -> None:
    """Convert in place. The graph's inputs and outputs stay FP32."""
    graph, floats = model.graph, float_tensors(model)
    halved = {node.output[0] for node in fp16_nodes(graph_name, model, floats)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {tensor.name for tensor in graph.output}
    available = {tensor.name for tensor in graph.input} | constants.keys()
    nodes: list[onnx.NodeProto] = []

    def provide(name: str, half: bool) -> str:
        """The name of this tensor in the wanted type, casting it if no node has done so yet."""
        wanted, other = (_half(name), name) if half else (name, _half(name))
        if wanted not in available:
            available.add(wanted)
            if name in constants:
                graph.initializer.append(_half_constant(constants[name]))
            else:
                to = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                nodes.append(helper.make_node("Cast", [other], [wanted], name=f"cast_to_{wanted}", to=to))
        return wanted

    for node in graph.node:
        half, results = node.output[0] in halved, list(node.output)
        for index in _data_inputs(node):
            if node.input[index] in floats:
                node.input[index] = provide(node.input[index], half)
        if half:
            node.output[:] = [_half(name) for name in results]
        available.update(node.output)
        nodes.append(node)
        for name in results:
            if name in outputs:
                provide(name, half=False)
    replace_nodes(graph, nodes)


def _data_inputs(node: onnx.NodeProto) -> Iterable[int]:
    return [0] if node.op_type == "Resize" else range(len(node.input))  # Its scales are FP32 by definition.


def _half(name: str) -> str:
    return f"{name}.fp16"


def _half_constant(tensor: TensorProto) -> TensorProto:
    values = numpy_helper.to_array(tensor)
    if not (peak := np.abs(values).max(initial=0)) <= FP16_MAX:
        raise PrecisionError(f"the weight {tensor.name} reaches {peak:.3g}, which overflows FP16")
    return numpy_helper.from_array(values.astype(np.float16), _half(tensor.name))
