"""From expressions to loops to LLVM IR, one pass to a file."""
