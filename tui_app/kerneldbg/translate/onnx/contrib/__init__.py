"""ONNX Runtime's own ops, each defined by what it stands for."""

import functools

from kerneldbg.translate.onnx.node import reads

contributes = functools.partial(reads, domain="com.microsoft")
