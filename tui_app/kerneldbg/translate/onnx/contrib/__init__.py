"""ONNX Runtime's own ops, each defined by what it stands for."""
