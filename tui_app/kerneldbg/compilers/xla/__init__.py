"""XLA: the names in its dumps, and how its kernels are called."""
