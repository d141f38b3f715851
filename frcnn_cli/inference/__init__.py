"""Running models: the torch and ONNX Runtime back ends, and export."""
