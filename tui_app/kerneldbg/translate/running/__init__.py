"""Runs a function at any stage of its lowering, by translating it op by op to LLVM IR."""
