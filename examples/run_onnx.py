"""Usage: python run_onnx.py MODEL.onnx PHOTO"""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model, photo = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
pixels = np.asarray(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"))
outputs = ["boxes", "scores", "labels", "counts"]
boxes, scores, labels, counts = session.run(outputs, {"images": pixels[None]})
for slot in range(counts[0]):
    if scores[0, slot] >= 0.5:
        box = [round(value) for value in boxes[0, slot].tolist()]
        print(f"{classes[labels[0, slot]]} {scores[0, slot]:.2f} at {box}")
