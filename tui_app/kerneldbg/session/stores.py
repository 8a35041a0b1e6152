"""The culprit of a stage that is no graph: where its first wrong store goes wrong."""

import itertools
import math
from collections.abc import Iterator, Set
from dataclasses import asdict, replace

from kerneldbg.analyse.culprit.found import Culprit, Site
from kerneldbg.analyse.culprit.lines import Lines
from kerneldbg.analyse.explain.algebra import core, gap
from kerneldbg.analyse.explain.parting import part
from kerneldbg.analyse.explain.tree import CONSTANT, INPUT, STORED, Element, Tree
from kerneldbg.check.interface import laid_out
from kerneldbg.check.result import Result, Witness
from kerneldbg.check.running import Executable
from kerneldbg.errors import CancelledError, KerneldbgError, NotRunnableError
from kerneldbg.instrument.undefined.causes import BROKEN_ASSUMPTION, OUTSIDE
from kerneldbg.instrument.undefined.watch import Watch
from kerneldbg.lower.pipeline import legalise
from kerneldbg.session.checker import Checker
from kerneldbg.session.tracing import earliest, file_lines, traced
from kerneldbg.trace.diff import align
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# Of inputs, on which a stage that crashed is watched.
MOST_SETS = 3


def wrong_store(
    checker: Checker, trace: Trace, stage: Stage, before: Stage, result: Result
) -> Culprit:
    """The op at which that store's tree parts from the tree in `before`, or else the store."""
    witness, wrong = _first_written(checker, trace, stage, result)
    if gap(wrong.value, witness.actual) > gap(wrong.value, witness.expected):
        raise NotRunnableError("when it is traced, it gives another result")
    try:
        right = traced(checker, trace, before, witness.inputs, witness.output, witness.position)
    except CancelledError:
        raise
    except KerneldbgError:
        right = None
    store = next((each for each in _carrying(wrong) if _is_own(stage, each.line)), None)
    line, partner = store.line if store else 0, 0
    element = str(Element(witness.output, witness.index))
    written = element, element
    if right and (parting := part(right, wrong)):
        old, new = _innermost(parting.before, parting.after)
        old, new = _doer(before, right, old), _doer(stage, wrong, new)
        if _is_own(stage, new.line):
            partner, line = old.line, new.line
            written = str(old.element or element), str(new.element or element)
        if _site(before, core(old).line).op == _site(stage, core(new).line).op:
            partner, line = _line(before, old, new) or partner, _line(stage, new, old) or line
    used = [{each.line for each in tree.walk()} if tree else set() for tree in (right, wrong)]
    lines = _changed_cause(before, stage, line, *used) or (line, partner)
    culprit = _culprit(before, stage, *lines, written, witness)
    if store and store.line != culprit.line:
        return replace(culprit, within=_site(stage, store.line, str(store.element or "memory")))
    return culprit


def stray_access(
    checker: Checker, trace: Trace, stage: Stage, before: Stage, result: Result
) -> Culprit | None:
    """For a stage that crashed or is wrong by chance: the access that leaves its buffer."""
    judge = checker.judge(trace, trace.reference(stage))
    module = stage.with_poison() if stage.with_poison else None
    code = Executable.of(module or legalise(stage.build()), judge.reference)
    watch = Watch(code.module, checker.runner, certain=True)
    known = [result.witness.inputs] if result.witness else []
    for inputs in known or itertools.islice(judge.inputs.sets(), MOST_SETS):
        arrays = {each.name: inputs.arrays[code.names[each.name]] for each in code.module.inputs}
        with laid_out(code.module, arrays) as stored:
            cause = watch.observe(stored, inputs.calls).cause
        if (
            cause
            and cause.what.startswith((OUTSIDE, BROKEN_ASSUMPTION))
            and (line := file_lines(stage)(cause.line))
        ):
            lines = _changed_cause(before, stage, line, set(), {line}) or (line, 0)
            culprit = _culprit(before, stage, *lines, ("memory", "memory"), None)
            within = _site(stage, line, "memory") if line != culprit.line else None
            return replace(culprit, within=within)
    return None


def _culprit(
    before: Stage,
    stage: Stage,
    line: int,
    partner: int,
    written: tuple[str, str],
    witness: Witness | None,
) -> Culprit:
    if not line:
        raise NotRunnableError(f"no line of it writes {written[1]}")
    return Culprit(
        **asdict(_site(stage, line, written[1])),
        stage=stage,
        before=before,
        partner=_site(before, partner, written[0]) if partner else None,
        witness=witness,
    )


def _first_written(
    checker: Checker, trace: Trace, stage: Stage, result: Result
) -> tuple[Witness, Tree]:
    """Of the elements that were found wrong in the witness's call."""
    witness, evidence = result.witness, result.evidence
    if not witness or witness.inputs.apart:
        raise NotRunnableError("no wrong element of it is known")
    inputs, output = witness.inputs, witness.output
    if not evidence or evidence.output != output or witness.position not in evidence.positions:
        return witness, traced(checker, trace, stage, inputs, output, witness.position)
    in_call = evidence.positions // math.prod(evidence.shape) == witness.call
    wrong = evidence.where(evidence.wrong & in_call)
    position, tree = earliest(checker, trace, stage, inputs, output, wrong.positions)
    return Witness.of(wrong.where(wrong.positions == position), inputs), tree


def _innermost(before: Tree, after: Tree) -> tuple[Tree, Tree]:
    """Trees part at a whole sum or product, though the same op may have just one wrong operand."""
    while (old := core(before)).op == (new := core(after)).op:
        pairs = itertools.zip_longest(old.operands, new.operands)
        wrong = [(a, b) for a, b in pairs if not (a and b) or gap(a.value, b.value)]
        if len(wrong) != 1 or not all(each and each.line for each in wrong[0]):
            break
        before, after = wrong[0]
    return before, after


def _is_own(stage: Stage, line: int) -> bool:
    """We pass a function its arguments, and copy its results, on its first line."""
    return bool(line) and not _site(stage, line).op.endswith(".func")


def _doer(stage: Stage, root: Tree, node: Tree) -> Tree:
    """An op and not the stores that carry its result, and for an argument, its last user."""
    node = core(node) if core(node).operands else node
    if _is_own(stage, node.line):
        return node
    leaf = core(node)
    users = [each for each in root.walk() if each.op != STORED and leaf in map(core, each.operands)]
    return users[-1] if users else node


def _line(stage: Stage, node: Tree, other: Tree) -> int:
    """That of a wrong read's address, or of a wrong constant's definition, or else 0."""
    own, theirs = core(node), core(other)
    if own.op == theirs.op == INPUT:
        line = own.address_line or own.line
        return line if _is_own(stage, line) else 0
    if own.op == theirs.op == CONSTANT and own.line:
        return stage.listing.derived(Lines).constant_used(own.line) or own.line
    return 0


def _carrying(node: Tree) -> Iterator[Tree]:
    """The stores that bring a value to the output, the last first. A print widens it."""
    while node.op == STORED or (node.op == "cast" and node.type.holds(node.operands[0].type)):
        if node.op == STORED:
            yield node
        node = node.operands[0]


def _changed_cause(
    before: Stage, stage: Stage, line: int, earlier: Set[int], used: Set[int]
) -> tuple[int, int] | None:
    """Constants, addresses and loop bounds have no nodes in a tree. So if the pass left `line` as
    it was, and changed just one stretch of all that decides the element, that stretch is to blame.

    `earlier` and `used` are the lines of the two trees. It gives a line of each stage.
    """
    old, new = before.listing, stage.listing
    if old.language != new.language or new.language not in ("mlir", "llvm"):
        return None
    rows = {r.right + new.first_line: r for r in align(old, new) if r.right is not None}
    pairs = {n: row.left + old.first_line for n, row in rows.items() if row.left is not None}
    # A diff also marks a line that only uses a new value, which is not where that value goes wrong.
    texts = {each.text for each in old.lines}
    rewritten = {
        n for n in rows if rows[n].changed and new.lines[n - new.first_line].text not in texts
    }
    # A store that no longer reaches the element is only in the tree before.
    deciding = new.derived(Lines).deciding(used | {n for n in pairs if pairs[n] in earlier})
    changed = {n for n in deciding if n in rows and rows[n].changed}
    changed = changed & rewritten or changed
    if not changed or line in changed or max(changed) - min(changed) >= len(changed):
        return None
    return max(changed), next((pairs[n] for n in sorted(changed) if n in pairs), 0)


def _site(stage: Stage, line: int, written: str = "") -> Site:
    """What has no result, as a store has none, goes by what it writes."""
    site = stage.listing.derived(Lines).sites.get(line) or Site("", "statement", line)
    return replace(site, line=line, value=site.value or written)
