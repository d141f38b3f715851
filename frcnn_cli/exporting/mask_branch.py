"""Keeping a graph's mask branch apart, since ONNX Runtime runs every node whatever is asked of it.

The branch's file holds the nodes, weights and output that the masks add, and the whole model's
metadata. It is no graph by itself.
"""

from dataclasses import replace
from pathlib import Path

from frcnn_cli.detections import MASKS
from frcnn_cli.files import write_file
from frcnn_cli.models.io.info import ModelInfo


def branch_of(graph: Path) -> Path:
    return graph.with_suffix(".masks")


def write_apart(whole: Path, graph: Path) -> None:
    """Write the boxes of `whole` as `graph`, and its mask branch beside that."""
    import onnx

    model = onnx.load(whole, "protobuf")
    boxes, branch = model.graph, onnx.ModelProto(metadata_props=model.metadata_props)
    needed = {output.name for output in boxes.output} - {MASKS}
    for node in reversed(boxes.node):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
    for field, is_needed in (
        ("node", lambda node: not needed.isdisjoint(node.output)),
        ("initializer", lambda tensor: tensor.name in needed),
        ("output", lambda value: value.name in needed),
    ):
        entries = getattr(boxes, field)
        getattr(branch.graph, field).extend(each for each in entries if not is_needed(each))
        for place in reversed(range(len(entries))):
            if not is_needed(entries[place]):
                del entries[place]
    info = ModelInfo.from_metadata({each.key: each.value for each in model.metadata_props}, whole)
    onnx.helper.set_model_props(
        model, replace(info, config=info.config.without_masks()).to_metadata()
    )
    write_file(branch_of(graph), branch.SerializeToString())
    write_file(graph, model.SerializeToString())


def write_joined(graph: Path, whole: Path) -> None:
    """The inverse of `write_apart`."""
    import onnx

    model = onnx.load(graph, "protobuf")
    del model.metadata_props[:]
    model.MergeFromString(branch_of(graph).read_bytes())
    whole.write_bytes(model.SerializeToString())
