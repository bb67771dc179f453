"""What TensorRT 10.3's parser accepts. TensorRT for RTX has a newer one, so compiling there does not prove this."""

import onnx

# Each is marked as supported in onnx-tensorrt's operator table for TensorRT 10.1, and so before 10.3.
OPERATORS = {
    *("Abs", "Add", "Clip", "Div", "Erf", "Exp", "Log", "Max", "Min", "Mul", "Neg", "Reciprocal", "Sqrt", "Sub"),
    *("LeakyRelu", "Relu", "Sigmoid", "Softmax", "InstanceNormalization", "LayerNormalization"),
    *("AveragePool", "Conv", "Gemm", "MatMul", "ReduceL2", "ReduceMax", "ReduceMean", "Resize"),
    *("Cast", "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Expand", "Gather", "Identity", "Pad"),
    *("Reshape", "Shape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
    *("And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not", "Or", "Where"),
    *("GridSample", "MaxPool", "Pow", "Range", "ReduceMin", "ReduceSum", "Round", "Sign", "Softplus", "Tanh"),
}
# The input that holds the axes, which has to be a constant.
AXES_INPUT = {name: 1 for name in OPERATORS if name.startswith("Reduce")}
AXES_INPUT |= {"Squeeze": 1, "Unsqueeze": 1, "Slice": 3, "Pad": 3}


def assert_tensorrt_10_3_accepts(path):
    onnx.checker.check_model(path)
    model = onnx.load(path)
    assert model.ir_version <= 8
    assert {(opset.domain, opset.version) for opset in model.opset_import} == {("", 18)}
    assert not model.functions
    assert {node.op_type for node in model.graph.node} <= OPERATORS
    constants = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        assert "frame" not in node.input or node.op_type == "Cast"
        if node.op_type in AXES_INPUT:
            assert set(node.input[AXES_INPUT[node.op_type] :][:1]) <= constants
        if node.op_type in ("Conv", "InstanceNormalization"):
            assert set(node.input[1:]) <= constants
        if node.op_type == "Resize":
            assert not attributes.get("antialias")
            assert attributes["mode"] == b"linear"
            assert attributes["coordinate_transformation_mode"] in (b"half_pixel", b"align_corners")
