"""Dispatch functions in MLIR, op by op."""
