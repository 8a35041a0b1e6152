"""LLVM IR that came from a file. All is done on its text, since LLVM parses only in the worker."""
