"""Our kernels beside libraries and another compiler. Every element of each output is compared."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import kernels
from benchmarks.harness import Bench, Ratio, require_equal
from benchmarks.kernels import BLOCK, E8M0, FP4, FP8, decoded, integers

SORTED = (256, 8193), (8, 1025)
IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
]


def matmul(bench: Bench) -> Iterator[Ratio]:
    sizes = bench.size(*kernels.MATMUL)
    bits = kernels.fp8_operands(*sizes)
    ours, actual = bench.ours(kernels.fp8_matmul(*sizes), **bits)
    theirs, expected = bench.theirs(lambda: decoded(bits["A"]) @ decoded(bits["B"]).mT)
    require_equal(actual, expected)
    yield Ratio("fp8 matmul", ours, "ml_dtypes, then OpenBLAS", theirs, 1)
    left, right = map(decoded, bits.values())
    theirs, _ = bench.theirs(lambda: np.matmul(left, right.mT, out=expected))
    yield Ratio("fp8 matmul", ours, "OpenBLAS, already decoded", theirs, None)


def matmul_iree(bench: Bench) -> Iterator[Ratio]:
    from iree import compiler, runtime

    sizes = bench.size(*kernels.MATMUL)
    text, bits = kernels.fp8_matmul(*sizes), kernels.fp8_operands(*sizes)
    ours, actual = bench.ours(text, **bits)
    # By default it takes one thread to a physical core, which may be fewer than we have.
    runtime.flags.parse_flags(f"--task_topology_group_count={bench.cores}")
    module = runtime.load_vm_flatbuffer(
        compiler.compile_str(text, extra_args=IREE_FLAGS), driver="local-task"
    )
    device = module._context.config.device
    element = runtime.HalElementType.FLOAT_8_E4M3_FNUZ
    memory, usage = runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT
    operands = [
        device.allocator.allocate_buffer_copy(memory, usage, device, each, element)
        for each in bits.values()
    ]
    theirs, expected = bench.theirs(lambda: module.main(*operands))
    require_equal(actual, expected)
    yield Ratio("fp8 matmul", ours, "IREE, O3 and data tiling", theirs, 5)


def matmul_mxfp4(bench: Bench) -> Iterator[Ratio]:
    side = bench.size(4096, 256)
    bits = kernels.mxfp4_operands(side)
    ours, actual = bench.ours(kernels.mxfp4_matmul(side), **bits)

    def cast(codes: np.ndarray) -> np.ndarray:
        return codes.view(FP4).astype(np.float32)

    def scaled(name: str, decode: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        blocks = decode(bits[name]).reshape(side, -1, BLOCK)
        blocks *= bits[f"S{name}"].view(E8M0).astype(np.float32)[..., np.newaxis]
        return blocks.reshape(side, side)

    table = cast(np.arange(16, dtype=np.uint8))
    for peer, decode, target in (
        ("ml_dtypes, then OpenBLAS", cast, 1.3),
        ("a table, then OpenBLAS", table.__getitem__, None),
    ):
        theirs, expected = bench.theirs(lambda d=decode: scaled("A", d) @ scaled("B", d).T)
        require_equal(actual, expected)
        yield Ratio("MXFP4 matmul", ours, peer, theirs, target)


def g2bmm(bench: Bench) -> Iterator[Ratio]:
    shape, width, dilation = bench.size((8, 10000, 512), (2, 500, 64)), 32, 4
    left, right, reach = integers(*shape), integers(*shape, seed=1), width * dilation
    ours, actual = bench.ours(kernels.banded(*shape, width, dilation), A=left, B=right)
    # The peer is not charged for the padding.
    padded = np.pad(right, ((0, 0), (reach, reach), (0, 0)))
    band = sliding_window_view(padded, 2 * reach + 1, axis=1)[..., ::dilation].mT
    theirs, expected = bench.theirs(lambda: band @ left[..., np.newaxis])
    require_equal(actual, expected[..., 0])
    yield Ratio("G2BMM", ours, "NumPy on a strided view", theirs, 2)


def conv9x9(bench: Bench) -> Iterator[Ratio]:
    import torch

    n, c, f, side = bench.size((8, 16, 32, 224), (1, 4, 8, 48))
    image, weights = integers(n, c, side, side), integers(f, c, 9, 9, seed=1)
    ours, actual = bench.ours(kernels.convolution(n, c, f, side, 9), A=image, K=weights)
    torch.set_num_threads(bench.cores)
    operands = torch.from_numpy(image), torch.from_numpy(weights)
    theirs, expected = bench.theirs(lambda: torch.nn.functional.conv2d(*operands, padding=4))
    # It may choose an algorithm that rounds, though the true sums are integers.
    require_equal(actual, np.rint(expected))
    yield Ratio("conv9x9", ours, "PyTorch conv2d", theirs, 1)


def convert(bench: Bench) -> Iterator[Ratio]:
    count, random = bench.size(100_000_000, 1_000_000), np.random.default_rng(0)
    values = random.standard_normal(count, np.float32)
    ours, actual = bench.ours(kernels.conversion("f32", "f8E4M3FNUZ", count), X=values)
    theirs, narrow = bench.theirs(lambda: values.astype(FP8))
    require_equal(actual, bits := narrow.view(np.uint8))
    yield Ratio("f32 to fp8", ours, "ml_dtypes", theirs, 4)
    ours, actual = bench.ours(kernels.conversion("f8E4M3FNUZ", "f32", count), X=bits)
    theirs, expected = bench.theirs(lambda: decoded(bits))
    require_equal(actual, expected)
    yield Ratio("fp8 to f32", ours, "ml_dtypes", theirs, 4)


def argsort(bench: Bench) -> Iterator[Ratio]:
    shape, random = bench.size(*SORTED), np.random.default_rng(0)
    for element, keys in (
        ("f32", random.standard_normal(shape, np.float32)),
        ("i64", random.integers(-(2**63), 2**63, shape)),
    ):
        ours, actual = bench.ours(kernels.ordering("argsort", element, shape), X=keys)
        theirs, expected = bench.theirs(lambda keys=keys: np.argsort(keys, kind="stable"))
        require_equal(actual, expected)
        yield Ratio(f"stable argsort, {element}", ours, "NumPy", theirs, 3)


def sort(bench: Bench) -> Iterator[Ratio]:
    keys = np.random.default_rng(0).standard_normal(bench.size(*SORTED), np.float32)
    ours, actual = bench.ours(kernels.ordering("sort", "f32", keys.shape), X=keys)
    theirs, expected = bench.theirs(lambda: np.sort(keys))
    require_equal(actual, expected)
    yield Ratio("sort, f32", ours, "NumPy", theirs, 1)
