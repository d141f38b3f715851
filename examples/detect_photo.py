"""Usage: python detect_photo.py PHOTO OUT.jpg"""

import sys

from frcnn_cli import Detector, draw

photo, out = sys.argv[1:]
found = Detector(score=0.5)(photo)
for label, _, score, box in found:
    print(f"{label} {score:.2f} at {[round(value) for value in box]}")
draw(photo, found).save(out)
