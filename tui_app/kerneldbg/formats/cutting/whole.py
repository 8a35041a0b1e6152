"""A step that cannot be cut, as the one function, dispatch or kernel that it got wrong."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kerneldbg.compilers.xla import names as xla
from kerneldbg.evaluate.work import EVALUATED_TERMS, work
from kerneldbg.formats.cutting import hlo, mlir_sizes
from kerneldbg.formats.cutting.cut import UnwritableError
from kerneldbg.formats.cutting.literals import FEW_INTEGERS
from kerneldbg.formats.excerpts import REDUCED_STEP
from kerneldbg.formats.seeded import drawn
from kerneldbg.formats.source import ARGUMENTS_FILE, ReadOptions
from kerneldbg.hlo.model import Instruction
from kerneldbg.hlo.parser import parse
from kerneldbg.ir.program import Program
from kerneldbg.llvm import parser as llvm
from kerneldbg.llvm.values import Aggregate, Characters, Number, Operand
from kerneldbg.mlir.tokens import respelled
from kerneldbg.trace.stage import Phase, Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.hlo.reader import tensor_type

# A longer string of LLVM IR is taken for packed weights.
LONGEST_MESSAGE = 64
_SUFFIXES = {"mlir": ".mlir", "hlo": ".hlo", "llvm": ".ll"}
# With these the files are a log, which knows how to compare two forms of any function.
_HEADERS = {"mlir": "// -----// IR Dump {} //----- //\n", "llvm": "; *** IR Dump {} ***\n"}


@dataclass(frozen=True)
class Excerpt:
    files: Mapping[str, str]
    # How many of the user's own it holds, and how many it leaves out.
    weights: int
    replaced: int = 0


def is_written(name: str) -> bool:
    """Whether an excerpt may have a file of this name."""
    is_stage = Path(name).stem.partition("-")[2] in ("reference", "before", "after")
    return is_stage or name == ARGUMENTS_FILE or xla.is_of_a_module(name)


def excerpts(trace: Trace, before: Stage, stage: Stage, options: ReadOptions) -> Iterator[Excerpt]:
    """Folders that may show the fault, beginning with the one that tells least of the model."""
    if stage.language == "llvm" and xla.is_of_a_module(stage.file):
        yield _kernel(trace.lineage(stage))
        return
    if not {before.language, stage.language} <= _SUFFIXES.keys():
        return
    given = options.saved
    # A late form of a dispatch may no longer say what its buffers hold.
    steps = [{"before": before, "after": stage}]
    opened = [{"reference": each, **steps[0]} for each in _openers(trace, before)]
    # Only an expression can be evaluated in part, and judging a large loop nest takes minutes.
    code = trace.reference(stage).build()
    is_large = isinstance(code, Program) and work(code) > EVALUATED_TERMS
    steps = [*opened[1:], *steps, *opened[:1]] if is_large else [*steps, *opened]
    for keeps_weights in (False, True):
        for step in steps:
            texts = {each: _text(each) for each in step.values()}
            own = [_weights(each.language, text) for each, text in texts.items()]
            # One that a pass has folded must still agree with what it was folded from.
            shared = set.intersection(*own)
            if keeps_weights and not shared:
                continue
            replaced = set() if keeps_weights or stage.language == "llvm" else shared
            is_log = all(each.language == stage.language for each in texts)
            files = {
                f"{number}-{role}{_SUFFIXES[each.language]}": _header(each, number) * is_log
                + _without(each.language, texts[each], replaced)
                for number, (role, each) in enumerate(step.items())
            }
            held = max(len(each - replaced) for each in own)
            yield Excerpt(files | ({ARGUMENTS_FILE: given} if given else {}), held, len(replaced))


def _openers(trace: Trace, form: Stage) -> list[Stage]:
    """Its reference, and its first form in each phase, latest first. Any may move its buffers."""
    reference, firsts = trace.reference(form), dict[Phase, Stage]()
    while form is not reference and (earlier := trace.earlier(form)):
        firsts[trace.phase(earlier)] = form = earlier
    return [*dict.fromkeys([reference, *firsts.values()])] if firsts else []


def _kernel(lineage: Sequence[Stage]) -> Excerpt:
    """The files keep their names, which make them a dump of XLA's."""
    files = {xla.plain_name(Path(each.file)): _text(each) for each in lineage}
    return Excerpt(files, len(_weights("hlo", _text(lineage[0]))))


def _text(stage: Stage) -> str:
    if stage.language == "hlo":
        module = parse(hlo.text_of(stage))
        return str(module.rooted(module.entry))
    if not stage.excerpt:
        raise UnwritableError(f"{stage.name} has no function to write")
    return stage.excerpt()


def _header(stage: Stage, number: int) -> str:
    name = " ".join(stage.name.removeprefix("before ").split())
    words = f"After {name}" if number else f"Before {REDUCED_STEP}"
    return _HEADERS.get(stage.language, "").format(words)


def _weights(language: str, text: str) -> set[str]:
    """Each is known by its elements, since a pass may rename it."""
    if language == "mlir":
        return mlir_sizes.weights(text)
    if language == "hlo":
        every = (e for owner in parse(text).computations.values() for e in owner.instructions)
        return {_key(each) for each in every if hlo.holds_weight(each)}
    module = llvm.parse(text)
    code = (each for function in module.definitions.values() for each in function.instructions)
    held = [
        *(e.initialiser for e in module.globals.values()),
        *(o for e in code for o in e.operands),
    ]
    return {str(part) for each in filter(None, held) for part in each.walk() if _is_table(part)}


def _is_table(operand: Operand) -> bool:
    """Floats that differ, or an array of many integers or bytes."""
    if isinstance(value := operand.value, Characters):
        return len(value.text) > LONGEST_MESSAGE
    numbers = {each.value.number for each in value.parts if isinstance(each.value, Number)}
    is_array = isinstance(value, Aggregate) and value.brackets == "[]"
    has_floats = any(isinstance(each, float) for each in numbers)
    return len(numbers) > 1 and (has_floats or (is_array and len(value.parts) > FEW_INTEGERS))


def _key(constant: Instruction) -> str:
    elements = constant.name if "..." in constant.literal else constant.literal
    return f"{constant.shape.element}{constant.shape.dimensions} {elements}"


def _without(language: str, text: str, weights: Collection[str]) -> str:
    """MLIR can leave the elements out, and HLO gets seeded ones."""
    if not weights:
        return text
    if language == "mlir":
        names = {each: f"dense_resource<weight_{n}>" for n, each in enumerate(sorted(weights))}
        return respelled(text, lambda token: names.get(token, token))
    order = {each: number for number, each in enumerate(sorted(weights))}

    def seeded(each: Instruction) -> Instruction:
        if each.opcode != "constant" or _key(each) not in order:
            return each
        stated = tensor_type(each.shape)
        return hlo.holding(each, drawn(order[_key(each)], stated.type, stated.shape))

    return str(parse(text).rewritten(seeded))
