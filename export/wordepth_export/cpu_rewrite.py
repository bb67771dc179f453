"""Changes that make a graph faster on a CPU and leave its result alone, but that no GPU back end can take."""

from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike
from onnx_ir.passes import common as passes
from onnxscript.rewriter.pattern import RewriteRule

from wordepth_export.branches import with_branches

_FLOAT = ir.DataType.FLOAT
# A convolution with fewer outputs takes as long as one with this many.
_CHANNELS_AT_ONCE = 16


def for_cpus(model: onnx.ModelProto) -> onnx.ModelProto:
    return with_rules(
        with_branches(model),
        RewriteRule(_shape_of_cast, _shape_of_source, remove_nodes=False),
        RewriteRule(_oversampled, partial(_blended, samples=2)),
        RewriteRule(_resized, _blended),
        RewriteRule(_two_heads, _one_head, _are_narrow),
        RewriteRule(_turn, _turn_if_needed, _is_in_no_branch),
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


def constant(op: Any, value: ArrayLike) -> Any:
    return op.Constant(value=ir.tensor(np.asarray(value)))


def _shape_of_cast(op: Any, source: Any) -> Any:
    return op.Shape(op.Cast(source), _outputs=["shape"])


def _shape_of_source(op: Any, source: Any, shape: Any) -> Any:
    """So that nothing but the resizing reads the frame's Cast."""
    return op.Shape(source, **shape.producer().attributes)


def _resized(op: Any, frame: Any, size: Any) -> Any:
    planes = op.Transpose(op.Cast(frame), perm=[0, 3, 1, 2])
    return op.Resize(planes, None, None, op.Concat(op.Shape(planes), size))


def _oversampled(op: Any, frame: Any, size: Any) -> Any:
    return op.AveragePool(_resized(op, frame, size), kernel_shape=[2, 2])


def _blended(op: Any, frame: Any, size: Any, samples: int = 1) -> Any:
    """Rows are gathered and blended, and then columns. The whole frame is never cast or transposed."""
    cells = op.Reshape(frame, constant(op, [0, 0, -1]))
    for axis in (1, 2):
        old, new = op.Gather(op.Shape(frame), constant(op, axis)), op.Gather(size, constant(op, axis - 1))
        rows, weights = _taps(op, old, new, samples)
        cells = op.MatMul(weights, op.Cast(op.Gather(cells, rows, axis=1), to=_FLOAT))
        cells = op.Transpose(op.Squeeze(cells, constant(op, [2])), perm=[0, 2, 1])
        if axis == 1:
            cells = op.Reshape(
                cells, op.Concat(constant(op, [0]), op.Shape(frame, start=2, end=3), constant(op, [-1]), axis=0)
            )
    return op.Reshape(cells, op.Concat(constant(op, [0, -1]), op.Div(size, constant(op, samples)), axis=0))


def _taps(op: Any, old: Any, new: Any, samples: int) -> tuple[Any, Any]:
    """The two neighbours of each bilinear sample, [results, 2 * samples], and their weights as one row a result."""
    old, new = (op.Cast(side, to=_FLOAT) for side in (old, new))
    zero, half, one = (constant(op, np.float32(value)) for value in (0, 0.5, 1))
    places = op.Clip(op.Sub(op.Mul(op.Range(half, new, one), op.Div(old, new)), half), zero, op.Sub(old, one))
    places = op.Reshape(places, constant(op, [-1, samples]))
    past = op.Sub(places, op.Floor(places))
    rows = op.Cast(op.Concat(op.Floor(places), op.Ceil(places), axis=1), to=ir.DataType.INT64)
    weights = op.Div(op.Concat(op.Sub(one, past), past, axis=1), constant(op, np.float32(samples)))
    return rows, op.Unsqueeze(weights, constant(op, [1]))


def _two_heads(op: Any, features: Any, first: Any, first_bias: Any, second: Any, second_bias: Any) -> Any:
    one = op.Conv(features, first, first_bias, _outputs=["one"])
    return one, op.Conv(features, second, second_bias, _outputs=["other"])


def _are_narrow(_: Any, first: Any, second: Any, one: Any, other: Any, **__: Any) -> bool:
    alike = first is not second and first.shape[1:] == second.shape[1:]
    alike = alike and one.producer().attributes == other.producer().attributes
    return alike and first.shape[0] + second.shape[0] <= _CHANNELS_AT_ONCE


def _one_head(op: Any, features: Any, one: Any, other: Any, **constants: Any) -> Any:
    weights, biases = (
        [constants[name + part].const_value.numpy() for name in ("first", "second")] for part in ("", "_bias")
    )
    both = op.Conv(
        features, *(constant(op, np.concatenate(parts)) for parts in (weights, biases)), **one.producer().attributes
    )
    return op.Split(both, constant(op, list(map(len, biases))), axis=1, _outputs=2)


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
