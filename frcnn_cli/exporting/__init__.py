"""Writing a model as an ONNX graph. `frcnn_cli.export` is the public function."""
