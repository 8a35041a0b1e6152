"""Dispatch functions in LLVM IR."""
