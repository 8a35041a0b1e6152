"""The LLVM dialect: read in either form, type-checked, and translated to LLVM IR."""
