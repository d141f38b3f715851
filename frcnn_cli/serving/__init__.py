"""From a model's name to detections: the choice of engine, which may export, and `Detector`."""
