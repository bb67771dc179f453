"""INT8 for CPUs: weights with a scale for each output, and activations with a range taken from the frame itself.

No range is fixed at export, so no frame can exceed one. The operators are ONNX Runtime's own.
"""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnxscript.rewriter import pattern
from onnxscript.rewriter.pattern import RewriteRule

from wordepth_export.cpu_rewrite import constant, with_rules

_ONNX_RUNTIME = "com.microsoft"
# Below these, quantising the input takes longer than the product saves.
_MIN_OUTPUTS, _MIN_PRODUCTS, _MIN_CHANNELS = 64, 192, 64
_END = 2**31


def to_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph then takes one frame at a time, since a batch would share its ranges."""
    model = with_rules(
        model,
        RewriteRule(_normed_linear, _levelled_linear, _is_large),
        RewriteRule(_attention, _int8_attention, _is_large),
        RewriteRule(_linear, _int8_linear, _is_large),
        RewriteRule(_convolution, _int8_convolution, _is_wide),
    )
    for tensor in (*model.graph.input, *model.graph.output):
        if (first := tensor.type.tensor_type.shape.dim[0]).dim_param == "batch":
            first.dim_value = 1
    return model


def _linear(op: Any, tokens: Any, weight: Any, bias: Any) -> Any:
    return op.Add(op.MatMul(tokens, weight), bias)


def _is_large(_: Any, weight: ir.Value, bias: ir.Value, **__: Any) -> bool:
    if weight.const_value is None or bias.const_value is None:
        return False
    shape = _value(weight).shape
    return _value(bias).shape == shape[1:] and shape[0] >= _MIN_PRODUCTS and shape[-1] >= _MIN_OUTPUTS


def _int8_linear(op: Any, tokens: Any, weight: Any, bias: Any) -> Any:
    zero = constant(op, np.int8(0))
    return op.DynamicQuantizeMatMul(tokens, *_quantised(op, _value(weight)), zero, bias, _domain=_ONNX_RUNTIME)


def _normed_linear(op: Any, tokens: Any, gain: Any, shift: Any, weight: Any, bias: Any) -> Any:
    return _linear(op, op.LayerNormalization(tokens, gain, shift, _outputs=["normed"]), weight, bias)


def _levelled_linear(op: Any, tokens: Any, normed: Any, **constants: Any) -> Any:
    """Move a norm's shift, and half the spread of its gains, into the next layer, whose inputs share one range."""
    gain, shift, weight, bias = (_value(constants[name]) for name in ("gain", "shift", "weight", "bias"))
    moved = np.sqrt(np.maximum(np.abs(gain), np.median(np.abs(gain)) / 20 + 1e-12))
    normed = op.LayerNormalization(tokens, constant(op, gain / moved), **normed.producer().attributes)
    return _linear(op, normed, constant(op, weight * moved[:, None]), constant(op, bias + shift @ weight))


def _attention(op: Any, tokens: Any, weight: Any, bias: Any, heads_shape: Any) -> Any:
    """A ViT's, from the projection to queries, keys and values until the heads are joined again."""
    stacked = op.Transpose(op.Reshape(_linear(op, tokens, weight, bias), heads_shape), perm=[2, 0, 3, 1, 4])
    query, key, value = (op.Squeeze(op.Slice(stacked, [at], [at + 1], [0]), [0]) for at in range(3))
    scores = op.MatMul(op.Mul(query, pattern.ANY_VALUE), op.Transpose(key))
    return op.Reshape(op.Transpose(op.MatMul(op.Softmax(scores), value)), pattern.ANY_VALUE)


def _int8_attention(op: Any, tokens: Any, weight: Any, bias: Any, heads_shape: Any) -> Any:
    tokens, scale, zero = op.DynamicQuantizeLinear(tokens, _outputs=3)
    (integers, scales), heads = _quantised(op, _value(weight)), int(_value(heads_shape)[-2])
    return op.QAttention(tokens, integers, bias, scale, scales, None, zero, num_heads=heads, _domain=_ONNX_RUNTIME)


def _convolution(op: Any, cells: Any, weight: Any) -> Any:
    return op.Conv(cells, weight, _allow_other_inputs=True, _outputs=["result"])


def _is_wide(_: Any, weight: ir.Value, result: Any, **__: Any) -> bool:
    outputs, channels, kernel, _ = _value(weight).shape
    same_size: dict[str, Any] = {"group": 1, "strides": [1, 1], "dilations": [1, 1], "pads": [kernel // 2] * 4}
    given = result.producer().attributes
    plain = all(np.array_equal(given[name].value, value) for name, value in same_size.items() if name in given)
    large = outputs >= _MIN_OUTPUTS and channels >= _MIN_CHANNELS and channels * kernel**2 >= _MIN_PRODUCTS
    return plain and large and kernel in (1, 3)


def _int8_convolution(op: Any, cells: Any, weight: Any, result: Any) -> Any:
    """As a product with each cell's neighbourhood. ConvInteger is slower than FP32; QLinearConv fixes ranges."""
    weight, bias = _value(weight), result.producer().inputs[2:]
    cells, scale, zero = op.DynamicQuantizeLinear(op.Transpose(cells, perm=[0, 2, 3, 1]), _outputs=3)
    if weight.shape[2] == 3:
        cells = op.Pad(cells, constant(op, [0, 1, 1, 0] * 2), zero)
        for axis in (2, 1):
            bounds = ([[start], [end], [axis]] for start, end in ((0, -2), (1, -1), (2, _END)))
            cells = op.Concat(*(op.Slice(cells, *(constant(op, part) for part in bound)) for bound in bounds), axis=3)
    integers, scales = _quantised(op, weight.transpose(2, 3, 1, 0).reshape(-1, len(weight)))
    inputs = cells, integers, scale, scales, zero, constant(op, np.int8(0)), *bias
    return op.Transpose(op.MatMulIntegerToFloat(*inputs, _domain=_ONNX_RUNTIME), perm=[0, 3, 1, 2])


def _quantised(op: Any, weight: NDArray[Any]) -> tuple[Any, Any]:
    """Without VNNI, x86 adds two neighbouring products in 16 bits. Weights whose sum is within 128 fit."""
    largest = np.maximum(np.abs(weight).max(0), np.abs(weight[1:] + weight[:-1]).max(0))
    scales = np.maximum(largest, 1e-12) / 127  # Rounding both adds 1 at most.
    return constant(op, np.round(weight / scales).astype(np.int8)), constant(op, scales.astype(np.float32))


def _value(tensor: Any) -> NDArray[Any]:
    return tensor.const_value.numpy()
