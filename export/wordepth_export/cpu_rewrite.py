"""Changes that make a graph faster on a CPU and leave its result alone, but that no GPU back end can take."""

from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxscript.rewriter.pattern import RewriteRule


def for_cpus(model: onnx.ModelProto) -> onnx.ModelProto:
    return with_rules(
        model, RewriteRule(_channels_first, _channels_last), RewriteRule(_turn, _turn_if_needed, _is_in_no_branch)
    )


def with_rules(model: onnx.ModelProto, *rules: RewriteRule) -> onnx.ModelProto:
    """Apply each to the whole graph in turn. tests/test_int8.py fails if one no longer finds what it looks for."""
    rewritten = ir.from_proto(model)
    for rule in rules:
        rule.apply_to_model(rewritten)
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(rewritten)
    passes.RemoveUnusedNodesPass()(rewritten)
    passes.NameFixPass()(rewritten)
    return ir.to_proto(rewritten)


def _channels_first(op: Any, pixels: Any, size: Any) -> Any:
    planes = op.Transpose(pixels, perm=[0, 3, 1, 2])
    return op.Resize(planes, None, None, op.Concat(op.Shape(planes), size), _outputs=["resized"])


def _channels_last(op: Any, pixels: Any, size: Any, resized: Any) -> Any:
    """The whole frame is then never transposed. ONNX Runtime's CUDA kernel would scale the wrong axes."""
    resized = op.Resize(pixels, None, None, size, axes=[1, 2], **resized.producer().attributes)
    return op.Transpose(resized, perm=[0, 3, 1, 2])


def _turn(op: Any, source: Any, centres: Any, matrix: Any, shape: Any) -> Any:
    return op.GridSample(source, op.Reshape(op.MatMul(centres, matrix), shape), _outputs=["turned"])


def _is_in_no_branch(context: Any, **_: Any) -> bool:
    return context.graph_or_function is context.model.graph


def _turn_if_needed(op: Any, source: Any, centres: Any, matrix: Any, shape: Any, turned: Any) -> Any:
    """An upright camera's picture needs no more than a Resize. A CUDA graph cannot branch."""
    first, zero = op.Constant(value_int=0), op.Constant(value_float=0.0)
    cosines = op.Gather(op.Gather(matrix, first, axis=1), first, axis=1)
    size = op.Gather(shape, op.Constant(value_ints=[1, 2]))
    upright, other = ir.tape.Tape(), ir.tape.Tape()
    upright.op("Resize", [source, None, None, size], {"axes": [2, 3], "mode": "linear"})
    places = other.op("Reshape", [other.op("MatMul", [centres, matrix]), shape])
    other.op("GridSample", [source, places], turned.producer().attributes)
    branches = {
        name: ir.Graph([], tape.nodes[-1].outputs, nodes=tape.nodes, name=name)
        for name, tape in [("then_branch", upright), ("else_branch", other)]
    }
    return op.If(op.Greater(op.ReduceMin(cosines, keepdims=0), zero), **branches)
