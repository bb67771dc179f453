"""Changes to the ONNX graph that torch cannot express, and that leave its result alone."""

import onnx
from onnx import TensorProto, helper


def resize_before_transposing(graph: onnx.GraphProto) -> None:
    """Shrink the frame while its channels are last, so that the whole frame is never transposed."""
    reader = {name: node for node in graph.node if node.op_type != "Shape" for name in node.input}
    transpose = reader[reader["frame"].output[0]]
    resize = reader[transpose.output[0]]
    if (transpose.op_type, resize.op_type) != ("Transpose", "Resize"):
        return
    pixels, transposed, sizes, resized = transpose.input[0], transpose.output[0], resize.input[3], resize.output[0]
    graph.initializer.append(helper.make_tensor("channels_last", TensorProto.INT64, [4], [0, 2, 3, 1]))

    nodes = []
    for node in graph.node:
        if node.op_type == "Shape" and node.input[0] == transposed:
            bounds = {"start": 0, "end": 4} | {attribute.name: attribute.i for attribute in node.attribute}
            axes, shape = [0, 3, 1, 2][bounds["start"] : bounds["end"]], node.output[0]
            graph.initializer.append(helper.make_tensor(f"{shape}_axes", TensorProto.INT64, [len(axes)], axes))
            nodes.append(helper.make_node("Shape", [pixels], [f"{shape}_whole"]))
            nodes.append(helper.make_node("Gather", [f"{shape}_whole", f"{shape}_axes"], [shape]))
        elif node.output[0] == resized:
            nodes.append(helper.make_node("Gather", [sizes, "channels_last"], [f"{sizes}_last"]))
            node.input[0], node.input[3], node.output[0] = pixels, f"{sizes}_last", f"{resized}_last"
            nodes += [node, helper.make_node("Transpose", node.output, [resized], perm=[0, 3, 1, 2])]
        elif node.output[0] != transposed:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
