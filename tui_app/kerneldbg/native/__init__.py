"""The worker process, and all that touches llvmlite."""
