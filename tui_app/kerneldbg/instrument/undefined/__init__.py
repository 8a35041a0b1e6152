"""Finds out, by running it, where LLVM IR has poison or undefined behaviour."""
