"""ONNX models. The `onnx` package is slow to import, so that waits until one is opened."""

import re

from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.trace.trace import Trace

# A protobuf has no magic number. A model opens with its IR version, and then the tag of a field.
_OPENING = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")


def recognises(start: bytes) -> bool:
    return bool(_OPENING.match(start))


def read(source: Source, options: ReadOptions) -> list[Trace]:
    from kerneldbg.formats.onnx import reader

    return reader.read(source, options)
