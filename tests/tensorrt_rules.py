"""What TensorRT's ONNX parser accepts, as far as a graph shows it without a GPU.

From onnx/onnx-tensorrt 10.1: `docs/operators.md`, `onnxOpCheckers.cpp`, `onnxOpImporters.cpp` and
`importerUtils.cpp`. An operator that is not listed here counts as refused until it is looked up.
"""

import onnx
from onnx import TensorProto, helper, numpy_helper

REAL = {TensorProto.FLOAT, TensorProto.FLOAT16}
NUMBER = REAL | {TensorProto.INT32, TensorProto.INT64}
ANY = NUMBER | {TensorProto.BOOL}

FIRST_INPUT_TYPES = {
    name: types
    for types, names in [
        (
            REAL,
            "AveragePool BatchNormalization Ceil Conv ConvTranspose CumSum Erf Exp Floor Gemm "
            "GlobalAveragePool GridSample HardSigmoid HardSwish InstanceNormalization "
            "LayerNormalization LeakyRelu Log LRN MatMul MaxPool NonMaxSuppression Pow Reciprocal "
            "Relu Resize RoiAlign Sigmoid Softmax Sqrt Tanh",
        ),
        (
            NUMBER,
            "Abs Add ArgMax ArgMin Clip ConstantOfShape Div Equal Greater GreaterOrEqual Less "
            "LessOrEqual Max Min Mod Mul Neg Pad Range ReduceMax ReduceMean ReduceMin ReduceSum "
            "ScatterElements ScatterND Sign Sub TopK",
        ),
        (
            ANY,
            "Concat Constant Expand Flatten Gather GatherElements GatherND Identity NonZero "
            "Reshape Slice Split Squeeze Tile Transpose Unsqueeze",
        ),
        ({TensorProto.BOOL}, "And Not Or Where Xor"),
        (ANY | {TensorProto.UINT8}, "Cast CastLike Shape"),
    ]
    for name in names.split()
}
CONSTANT_INPUTS = {
    **{f"Reduce{kind}": [1] for kind in ("Max", "Mean", "Min", "Sum")},
    **{name: [1] for name in ("CumSum", "Squeeze", "TopK", "Unsqueeze")},
    **{name: [3] for name in ("Pad", "Slice")},
    "Clip": [1, 2],
}
ATTRIBUTE_VALUES = {
    ("AveragePool", "dilations"): [[1, 1]],
    ("BatchNormalization", "training_mode"): [0],
    ("MaxPool", "dilations"): [[1, 1]],
    ("Resize", "antialias"): [0],
    ("Resize", "coordinate_transformation_mode"): [
        b"align_corners",
        b"asymmetric",
        b"half_pixel",
        b"pytorch_half_pixel",
    ],
    ("Resize", "keep_aspect_ratio_policy"): [b"stretch"],
    ("Resize", "mode"): [b"linear", b"nearest"],
    ("ScatterND", "reduction"): [],
    ("TopK", "sorted"): [1],
}
SINGLE_OUTPUT = {"LayerNormalization", "MaxPool"}
TOP_K_BOUND = 3840
MOST_AXES = 8


def breaches(model):
    """A line for each kind of node that TensorRT would refuse, or compute in another type."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    tensors = {
        value.name: value.type.tensor_type
        for value in [*graph.input, *graph.value_info, *graph.output]
    }
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {name: tensor.elem_type for name, tensor in tensors.items()}
    types |= {name: tensor.data_type for name, tensor in constants.items()}
    found = {f"constant of type {types[name]}" for name in constants if types[name] not in ANY}
    found |= {"too many axes" for each in tensors.values() if len(each.shape.dim) > MOST_AXES}
    for node in graph.node:
        found |= {f"{node.op_type}: {why}" for why in _node_breaches(node, types, constants)}
    return sorted(found)


def _node_breaches(node, types, constants):
    if node.domain or node.op_type not in FIRST_INPUT_TYPES:
        yield "unsupported"
        return
    if node.input and types[node.input[0]] not in FIRST_INPUT_TYPES[node.op_type]:
        yield f"input of type {types[node.input[0]]}"
    yield from (f"output of type {types[name]}" for name in node.output if types[name] not in ANY)
    if node.op_type in SINGLE_OUTPUT and len(node.output) > 1:
        yield "a second output"
    for place, name in enumerate(node.input):
        if name and place in CONSTANT_INPUTS.get(node.op_type, ()) and name not in constants:
            yield f"input {place} is no initializer"
    for attribute in node.attribute:
        allowed = ATTRIBUTE_VALUES.get((node.op_type, attribute.name))
        if allowed is not None and helper.get_attribute_value(attribute) not in allowed:
            yield attribute.name
    count = constants.get(node.input[1]) if node.op_type == "TopK" else None
    if count and numpy_helper.to_array(count).item() >= TOP_K_BOUND:
        yield "K is too large"
