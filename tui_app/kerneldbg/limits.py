"""How much we accept. Each limit is far above real use, and is tested before allocating."""

FILE_BYTES = 2 << 30
KERNEL_FILE_BYTES = 32 << 20
# Nearly all of a large model is its weights, which cost little to read.
MODEL_FILE_BYTES = 1 << 30
SHOWN_SOURCE_BYTES = 2 << 20
LINE_BYTES = 256 << 20
TOKENS = 32 << 20
# Python's parser takes hundreds of bytes of memory for each one that it reads.
KD_FILE_BYTES = 2 << 20
NODES = 50_000
OPS = 200_000
NESTING = 200
TENSORS = 1_000
RANK = 16
ELEMENTS = 1 << 48
MEMORY_BYTES = 8 << 30
# Enough for a chain of TENSORS tensors, each a few calls deep.
RECURSION = 30_000
STACK_BYTES = 256 << 20
# Modules and IR are many small objects that last, which the collector would visit in vain.
YOUNG_OBJECTS = 50_000
