"""XLA's dump folders."""
