"""MLIR functions on tensors, as graphs."""
