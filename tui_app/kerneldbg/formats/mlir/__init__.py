"""MLIR: a tolerant parser, and the translation of functions on tensors to expressions."""
