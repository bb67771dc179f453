"""From a torch graph to FP32 ONNX that TensorRT 10.3 can read."""

import logging
import math
import warnings
from typing import Any

import onnx
import torch
from onnxscript import opset18
from torch.export import Dim

from wordepth.model.graphs import Graph
from wordepth_runtime.bundle import Tensors

# What TensorRT 10.3, the version in JetPack 6, reads.
OPSET, IR_VERSION = 18, 8
op: Any = opset18
# Every other input varies in the batch alone.
_VARIABLE_AXES = {
    "tokens": {1: "tokens"},
    "frame": {0: "batch", 1: "rows", 2: "columns", 3: "channels"},
    "points": {0: "batch", 1: "points"},
    "colour": {0: "colour_rows"},
    "size": {0: "height", 1: "width"},
}


def to_onnx(graph: Graph, example: Tensors) -> onnx.ModelProto:
    inputs = graph.arguments(example)
    axes = {name: _VARIABLE_AXES.get(name, {0: "batch"}) for name in inputs}
    for name, tensor in inputs.items():
        if axes[name].get(0) == "batch":  # torch takes a size of 1 for a constant.
            inputs[name] = torch.cat([tensor, tensor])
    for chatty in ("torch.onnx", "onnxscript"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph,
            kwargs=inputs,
            output_names=graph.outputs,
            opset_version=OPSET,
            dynamic_shapes={name: dict.fromkeys(axes[name], Dim.DYNAMIC) for name in inputs},
            custom_translation_table={
                torch.ops.aten.scaled_dot_product_attention.default: _plain_attention,
                torch.ops.aten.gelu.default: _gelu,
            },
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _size_as_values(model.graph)
    _name_axes(model.graph, axes)
    _strip_metadata(model)
    model.ir_version = IR_VERSION
    return model


def _plain_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """MatMul, Add, Softmax, MatMul with the query scaled first: the form that TensorRT fuses and gets right."""
    if is_causal or enable_gqa:
        raise NotImplementedError("attention is exported with an explicit mask and one key for each head")
    scaled = op.Mul(query, op.Constant(value_float=scale or query.shape[-1] ** -0.5))
    scores = op.MatMul(scaled, op.Transpose(key, perm=[0, 1, 3, 2]))
    return op.MatMul(op.Softmax(scores if attn_mask is None else op.Add(scores, attn_mask), axis=-1), value)


def _gelu(inputs: Any, approximate: str = "none") -> Any:
    """In the order of operations that ONNX Runtime recognises and fuses, which the exporter's own is not."""
    if approximate != "none":
        raise NotImplementedError("only the exact GELU is exported")
    half, one, root_two = (op.Constant(value_float=value) for value in (0.5, 1.0, math.sqrt(2)))
    return op.Mul(op.Mul(inputs, op.Add(op.Erf(op.Div(inputs, root_two)), one)), half)


def _size_as_values(graph: onnx.GraphProto) -> None:
    """Make `size` two integers, in place of the tensor of that shape which torch traced."""
    for index, tensor in enumerate(graph.input):
        if tensor.name == "size":
            graph.input[index].CopyFrom(onnx.helper.make_tensor_value_info("size", onnx.TensorProto.INT32, [2]))
            graph.node.insert(0, onnx.helper.make_node("Cast", ["size"], ["size_int64"], to=onnx.TensorProto.INT64))
    for node in graph.node:
        if node.op_type == "Shape" and node.input[0] == "size":
            bounds = {"start": 0, "end": 2} | {attribute.name: attribute.i for attribute in node.attribute}
            axes = list(range(2))[bounds["start"] : bounds["end"]]
            name = f"{node.output[0]}_axes"
            graph.initializer.append(onnx.helper.make_tensor(name, onnx.TensorProto.INT64, [len(axes)], axes))
            node.CopyFrom(onnx.helper.make_node("Gather", ["size_int64", name], node.output, name=node.name))


def _name_axes(graph: onnx.GraphProto, axes: dict[str, dict[int, str]]) -> None:
    """Replace torch's symbols. Inner shapes go altogether: they hold for the traced sizes, and runtimes infer them."""
    del graph.value_info[:]
    for tensor in (*graph.input, *graph.output):
        names = axes.get(tensor.name, {0: "batch", 1: "height", 2: "width"})
        for axis, dimension in enumerate(tensor.type.tensor_type.shape.dim):
            if dimension.dim_param:
                dimension.dim_param = names[axis]


def _strip_metadata(model: onnx.ModelProto) -> None:
    """It holds this machine's paths, which would also give the same graph another hash elsewhere."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
