"""Pure tensor functions whose output shapes depend on input shapes alone.

Shape letters: N images, A anchors, R regions, G true boxes, K kept results, C channels or
classes. Boxes are `[x1, y1, x2, y2]` in continuous pixels; sizes are `[width, height]`.
"""
