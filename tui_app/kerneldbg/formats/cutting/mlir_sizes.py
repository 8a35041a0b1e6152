"""The sizes and the constants in the text of MLIR's ops, and how a cut changes them."""

from collections.abc import Iterator

from kerneldbg.formats.cutting.cut import Cut
from kerneldbg.formats.cutting.literals import is_splat, is_weight, literal
from kerneldbg.mlir.constants import Dense
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import respelled, tokenize
from kerneldbg.mlir.types import Type, parse_type
from kerneldbg.native.shared import Array

# Each is followed by sizes: in a list, or within one token such as `array<i64: 1, 32>`.
_KEYS = frozenset({
    "sizes", "size", "slice_sizes", "broadcast_sizes", "start_indices", "limit_indices", "start",
    "window_dimensions", "new_shape", "output_shape", "static_output_shape", "static_sizes",
    "static_offsets", "tosa.const_shape",
})  # fmt: skip
# Every list of these holds bounds.
_SLICES = ("hlo.slice", ".extract_slice", ".insert_slice")
_CONSTANTS = (".constant", ".const")


def dense_of(operation: Operation) -> Dense | None:
    """What a constant holds."""
    held = (each for each in operation.attributes.values() if isinstance(each, Dense))
    return next(held, None) if operation.name.endswith(_CONSTANTS) else None


def weights(text: str) -> set[str]:
    """The tokens that hold them. A vector of integers is a part of the code, as a mask is."""
    return {
        token
        for token, declared in _literals(tokenize(text)[0])
        if declared.format and (declared.format.is_float or declared.kind != "vector")
        if is_weight(declared.format, Dense(token[6:-1], declared).array())
    }


def _literals(tokens: list[str]) -> Iterator[tuple[str, Type]]:
    """The type follows, but in a global, where it comes first."""
    for at, token in enumerate(tokens):
        if token.startswith("dense<"):
            is_typed = tokens[at + 1 : at + 2] == [":"]
            yield token, parse_type(tokens[at + 2 if is_typed else at - 2])


def resized_type(declared: Type, cut: Cut) -> str:
    if declared.kind != "tensor" or not declared.element:
        return declared.text
    sizes = "".join(f"{'?' if e is None else cut.sizes.get(e, e)}x" for e in declared.shape)
    return f"tensor<{sizes}{', '.join([declared.element.text, *declared.parameters])}>"


def resized(text: str, cut: Cut, array: Array | None = None) -> str:
    """`array` is for a constant to hold in place of its own elements."""
    tokens = tokenize(text)[0]
    types, spelled = (each for _, each in _literals(tokens)), []
    op, states_sizes, depth = "", False, 0
    for at, token in enumerate(tokens):
        word = token.strip('"')
        if word.replace(".", "_").isidentifier() and "." in word and tokens[at + 1 :][:1] != ["="]:
            op, states_sizes = word, False
        states_sizes |= word in _KEYS
        depth += (token == "[") - (token == "]")
        is_constant = op.endswith(_CONSTANTS)
        declared = next(types) if token.startswith("dense<") else None
        if declared and is_constant:
            token = _elements(token, declared, cut, array)
        elif token.startswith("tensor<"):
            # The length of an attribute is a rank, and no size.
            if is_constant or not tokens[at - 2].startswith("dense<"):
                token = resized_type(parse_type(token), cut)
        elif states_sizes and token.startswith(("dense<", "array<")):
            token, states_sizes = cut.restated(token), False
        elif depth and token.isdecimal() and (states_sizes or op.endswith(_SLICES)):
            token = cut.restated(token)
        states_sizes &= token != "]"
        spelled.append(token)
    rest = iter(spelled)
    return respelled(text, lambda token: token if token == "\n" else next(rest))


def _elements(token: str, declared: Type, cut: Cut, array: Array | None) -> str:
    if declared.kind != "tensor" or not (element := declared.format):
        return token
    if array is None:
        own = Dense(token[6:-1], declared).array()
        if (array := cut.cropped(own)).shape == own.shape:
            return token
    array = array.reshape(-1)[:1].reshape(()) if is_splat(array) else array
    return f"dense<{literal(array, element, '[]', lambda code: f'0x{code:X}')}>"
