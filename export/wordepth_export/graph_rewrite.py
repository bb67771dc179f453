"""Changes to the ONNX graph that torch cannot express, and that leave its result alone."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from wordepth.config import Grid


def fold_constants(model: onnx.ModelProto) -> None:
    """Compute now what depends on no input. The exporter leaves large tensors and Split alone."""
    graph, remaining = model.graph, []
    constants, outputs = {tensor.name: tensor for tensor in graph.initializer}, {tensor.name for tensor in graph.output}
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for node in graph.node:
        inputs = [name for name in node.input if name]
        if not all(name in constants for name in inputs) or outputs.intersection(node.output):
            remaining.append(node)
            continue
        feeds = {name: numpy_helper.to_array(constants[name]) for name in inputs}
        for name, value in zip(node.output, ReferenceEvaluator(node, opsets).run(None, feeds), strict=True):
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            constants[name] = graph.initializer[-1]
    replace_nodes(graph, remaining)


def replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Also drops the constants that nothing reads any more."""
    graph.ClearField("node")
    graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input} | {tensor.name for tensor in graph.output}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


def state_the_grid(graph: onnx.GraphProto, grid: Grid) -> None:
    """Padding always gives the grid's size, but a compiler only knows so, and tunes for it, if a Reshape says it."""
    constants = {tensor.name for tensor in graph.initializer}
    [(index, pad)] = (
        (index, node)
        for index, node in enumerate(graph.node)
        if node.op_type == "Pad" and node.input[1] not in constants
    )
    padded, pad.output[0] = pad.output[0], "padded_frame"
    graph.initializer.append(helper.make_tensor("grid_shape", TensorProto.INT64, [4], [-1, 3, *grid]))
    graph.node.insert(index + 1, helper.make_node("Reshape", ["padded_frame", "grid_shape"], [padded]))


def cast_the_frame_first(graph: onnx.GraphProto) -> None:
    """TensorRT 10.3 lets nothing but a Cast read a uint8 input, so shapes are taken from the Cast's result."""
    [cast] = (node for node in graph.node if node.op_type == "Cast" and node.input[0] == "frame")
    others = [node for node in graph.node if node.output != cast.output]
    for node in others:
        if node.op_type == "Shape" and node.input[0] == "frame":
            node.input[0] = cast.output[0]
    replace_nodes(graph, [cast, *others])
