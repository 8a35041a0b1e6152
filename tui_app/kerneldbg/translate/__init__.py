"""Foreign code as ours: graphs of tensor ops to the op table, and the rest to LLVM IR."""
