"""The rules of ONNX's own ops. Every module here is imported when a model is opened."""
