"""ONNX Runtime: its settings, its optimisers and its kernels. It runs in a child process."""
