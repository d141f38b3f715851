"""Moving a graph's hidden layers to bfloat16. OpenVINO's own switch would round the boxes too."""

from typing import Any

from frcnn_cli.inference.openvino_runtime import import_openvino

_CONVOLUTIONS = {"Convolution", "GroupConvolution", "ConvolutionBackpropData"}
_DECISIONS = {"Result", "TopK", "NonMaxSuppression"}


def halve_hidden_layers(model: Any) -> None:
    """Put conversions around the hidden layers of an OpenVINO model, in place."""
    ov = import_openvino()
    folding = ov.passes.Manager()
    folding.register_pass(ov.passes.ConstantFolding())  # Until then a bias does not look constant.
    folding.run_passes(model)
    nodes = model.get_ordered_ops()
    rounded = _hidden_nodes(nodes)
    conversions: dict[tuple[int, int], Any] = {}
    for node in nodes:
        is_rounded = _id(node) in rounded
        for port in _real_inputs(node):
            source = port.get_source_output()
            if (_id(source.get_node()) in rounded) != is_rounded:
                if (key := (_id(source.get_node()), source.get_index())) not in conversions:
                    kind = ov.Type.bf16 if is_rounded else source.get_element_type()
                    conversions[key] = ov.opset13.convert(source, kind).output(0)
                port.replace_source_output(conversions[key])
    model.validate_nodes_and_infer_types()


def _hidden_nodes(nodes: list[Any]) -> set[int]:
    """The layers with weights, less those that give logits and deltas, and what lies between."""
    kinds = {_id(node): node.get_type_name() for node in nodes}
    sources = {
        _id(node): {_id(port.get_source_output().get_node()) for port in _real_inputs(node)}
        for node in nodes
    }
    constants: set[int] = set()
    for node in nodes:
        inputs = [_id(value.get_node()) for value in node.input_values()]
        if kinds[_id(node)] != "Parameter" and constants.issuperset(inputs):
            constants.add(_id(node))

    def has_weights(node: int) -> bool:
        is_linear = kinds[node] == "MatMul" and bool(sources[node] & constants)
        return is_linear or kinds[node] in _CONVOLUTIONS

    # From the results and the rankings, back to the layers that give logits and deltas.
    exact = {node for node, kind in kinds.items() if kind in _DECISIONS}
    for node in reversed(kinds):
        if node in exact and not has_weights(node):
            exact |= sources[node]

    rounded: set[int] = set()
    for node, kind in kinds.items():
        # A conversion states its own type, and RoIAlign reads coordinates.
        if node in constants or node in exact or kind in ("Convert", "ROIAlign"):
            continue
        varying = sources[node] - constants
        is_pooling = kind == "MatMul" and bool(varying & rounded)
        if has_weights(node) or is_pooling or (varying and varying <= rounded):
            rounded.add(node)
    return rounded


def _id(node: Any) -> int:
    return node.get_instance_id()


def _real_inputs(node: Any) -> list[Any]:
    """The ports at which `node` reads floating-point values."""
    if node.get_type_name() == "ShapeOf":
        return []
    ports = node.inputs()
    if node.get_type_name() == "Interpolate":
        ports = ports[:1]  # The others hold sizes and scales.
    return [port for port in ports if port.get_element_type().is_real()]
