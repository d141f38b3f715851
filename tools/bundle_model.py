"""Make a trained model the bundled one. Usage: python tools/bundle_model.py WEIGHTS.safetensors"""

import sys
from pathlib import Path

from frcnn_cli.exporting.mask_branch import write_apart
from frcnn_cli.exporting.onnx_file import export_onnx
from frcnn_cli.models.io.model_file import load_model, save_model
from frcnn_cli.models.io.zoo import BUNDLED

weights = Path(__file__).parents[1] / "weights" / f"{BUNDLED}.safetensors"
graph = weights.with_suffix(".onnx")
save_model(*load_model(Path(sys.argv[1])), weights, half=True)
# From the rounded weights, so that the files hold the same model.
print(export_onnx(*load_model(weights), graph, fused=False))
write_apart(graph, graph)
