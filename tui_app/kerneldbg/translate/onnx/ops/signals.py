"""Fourier transforms, as products with a matrix. A last axis holds real and imaginary parts."""

import numpy as np

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import F64, I64
from kerneldbg.ops import Reshape, Transpose, admit_constant
from kerneldbg.ops.shape_rules import require, require_positive
from kerneldbg.translate.onnx.node import Op, axes_within, reads


def _transformed(own: Op, signal: Value, length: int, is_inverse: bool, is_onesided: bool) -> Value:
    """Along the last axis but one, which is cut or filled with zeros to `length`."""
    *batch, samples, parts = signal.shape
    require(parts in (1, 2), f"{signal} is neither real nor complex")
    require_positive(lengths=[length])
    half, is_real = length // 2 + 1, is_inverse and is_onesided
    bins = half if is_onesided and not is_inverse else length
    admit_constant(F64, (samples, bins, 8))
    n, k = np.ogrid[:samples, :bins]
    turns = np.exp((2j if is_inverse else -2j) * np.pi * (n * k % length) / length)
    # At quarter turns, the sine and the cosine are exact.
    turns = np.where(4 * n * k % length, turns, turns.round())
    # Each frequency of a real signal also stands for its mirror image, unless it is its own.
    counts = (n < half) * (1 + (2 * n % length > 0)) if is_real else n < length
    turns = (
        np.stack([turns, turns * 1j][:parts], 1) * counts[:, None] / (length if is_inverse else 1)
    )
    matrix = np.stack([turns.real] if is_real else [turns.real, turns.imag], -1)
    flat = own.add(Reshape((*batch, samples * parts)), signal)
    product = own.call(
        "MatMul", flat, own.constant(matrix.reshape(samples * parts, -1), signal.type)
    )
    return own.add(Reshape((*batch, *matrix.shape[2:])), product)


@reads("DFT")
def _dft(own: Op) -> Value:
    signal = own.operand(0)
    is_inverse, is_onesided = bool(own.integer("inverse")), bool(own.integer("onesided"))
    if is_inverse and not is_onesided:
        # ONNX's own tests of it expect the rounding of one particular FFT.
        raise NotRunnableError("we run its inverse only for a real signal")
    [axis] = axes_within(own.listed(2, "axis", [-2]), signal.rank)
    require(axis < signal.rank - 1, "its last axis is not one of the signal's")
    samples, order = signal.shape[axis], list(range(signal.rank))
    [length] = own.listed(1, default=[2 * samples - 2 if is_inverse and is_onesided else samples])
    order[axis], order[-2] = order[-2], order[axis]
    swap = Transpose(tuple(order))
    return own.add(swap, _transformed(own, own.add(swap, signal), length, is_inverse, is_onesided))


@reads("STFT")
def _stft(own: Op) -> Value:
    signal, [step], window = own.operand(0), own.listed(1), own.optional(2)
    require(signal.rank == 3, f"it needs a rank of 3, not {signal}")
    [length] = own.listed(3, default=[window.size if window else signal.shape[1]])
    require_positive(steps=[step])
    admit_constant(I64, (signal.shape[1] // step, length))
    places = np.arange(0, signal.shape[1] - length + 1, step)[:, None] + np.arange(length)
    frames = own.call("Gather", signal, own.constant(places, I64), axis=1)
    if window:
        frames = own.call("Mul", frames, own.add(Reshape((length, 1)), window))
    return _transformed(own, frames, length, False, bool(own.integer("onesided")))
