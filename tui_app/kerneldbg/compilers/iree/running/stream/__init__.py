"""A model in the `stream` dialect, on ranges of bytes. Importing it registers its ops."""

from kerneldbg.compilers.iree.running.stream import (
    asynchronous,
    commands,
    storage,
    tensors,
    timepoints,
    views,
)

__all__ = ["asynchronous", "commands", "storage", "tensors", "timepoints", "views"]
