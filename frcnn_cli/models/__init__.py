"""The detectors and their parts.

Shape letters: N images, A anchors, R regions, G true boxes, K detections, C classes, D channels.
`batch` is normalised and padded `[N, 3, H, W]`, and `sizes` is each image's `[width, height]` in
it. Boxes are `[x1, y1, x2, y2]` in the batch's pixels.
"""
