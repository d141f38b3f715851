"""Make a trained model the bundled one. Usage: python tools/bundle_model.py BOXES MASKS

MASKS is BOXES with a mask head that was trained afterwards. The file keeps BOXES' record of its
training, by which `eval` finds its dataset. VOC gives each object one class.
"""

import sys
from dataclasses import replace
from pathlib import Path

from frcnn_cli.exporting.mask_branch import write_apart
from frcnn_cli.exporting.onnx_file import export_onnx
from frcnn_cli.models.io.model_file import load_model, save_model
from frcnn_cli.models.io.zoo import BUNDLED

weights = Path(__file__).parents[1] / "weights" / f"{BUNDLED}.safetensors"
graph = weights.with_suffix(".onnx")
(_, boxes), (model, info) = (load_model(Path(name)) for name in sys.argv[1:])
training = replace(boxes.training, exclusive_classes=True)
save_model(model, replace(info, training=training), weights, half=True)
# From the rounded weights, so that the files hold the same model.
print(export_onnx(*load_model(weights), graph, fused=False))
write_apart(graph, graph)
