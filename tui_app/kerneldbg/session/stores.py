"""The culprit of a stage that is no graph: where its first wrong store goes wrong."""

import math
from dataclasses import replace

from kerneldbg.analyse.culprit.found import Culprit, Site
from kerneldbg.analyse.culprit.lines import Lines
from kerneldbg.analyse.explain.parting import part
from kerneldbg.analyse.explain.tree import STORED, Tree
from kerneldbg.check.result import Result, Witness
from kerneldbg.errors import CancelledError, KerneldbgError, NotRunnableError
from kerneldbg.session.checker import Checker
from kerneldbg.session.tracing import earliest, traced
from kerneldbg.trace.diff import align
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def wrong_store(checker: Checker, trace: Trace, stage: Stage, before: Stage, result: Result) -> Culprit:
    """The op at which that store's tree parts from the tree in `before`, or else the store."""
    witness, wrong = _first_written(checker, trace, stage, result)
    try:
        right = traced(checker, trace, before, witness.inputs, witness.output, witness.position)
    except CancelledError:
        raise
    except KerneldbgError:
        right = None
    parting = part(right, wrong) if right else None
    lines = stage.listing.derived(Lines)
    node = parting.after if parting and parting.after and parting.after.line else _store(wrong, lines)
    partner = parting.before.line if parting and parting.before else 0
    line, partner = _changed_cause(before, stage, right, wrong, node.line) or (node.line, partner)
    if not line:
        raise NotRunnableError(f"no line of it writes {witness.output}{list(witness.index)}")
    site = _site(stage, line)
    return Culprit(
        site.value or str(node.element or witness.output),
        site.op,
        line,
        site.source,
        stage=stage,
        before=before,
        partner=_site(before, partner) if partner else None,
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


def _store(root: Tree, lines: Lines) -> Tree:
    """The last one, but for the copies that carry its value to the output."""
    while root.op == STORED and (inner := root.operands[0]).op == STORED:
        site = lines.sites.get(root.line)
        if site and "store" in site.op:
            break
        root = inner
    return root


def _changed_cause(
    before: Stage, stage: Stage, right: Tree | None, wrong: Tree, line: int
) -> tuple[int, int] | None:
    """Constants, addresses and loop bounds have no lines in a tree. So if the pass left `line` as
    it was, and changed just one stretch of all that decides the element, that stretch is to blame.
    """
    old, new = before.listing, stage.listing
    rows = {r.right + new.first_line: r for r in align(old, new) if r.right is not None}
    pairs = {n: row.left + old.first_line for n, row in rows.items() if row.left is not None}
    if old.language != new.language or (line in rows and rows[line].changed):
        return None
    # A store that no longer reaches the element is only in the tree before.
    earlier = {each.line for each in right.walk()} if right else set()
    used = {each.line for each in wrong.walk()} | {n for n in pairs if pairs[n] in earlier}
    changed = [n for n in new.derived(Lines).deciding(used) if n in rows and rows[n].changed]
    if not changed or max(changed) - min(changed) >= len(changed):
        return None
    return max(changed), next((pairs[n] for n in sorted(changed) if n in pairs), 0)


def _site(stage: Stage, line: int) -> Site:
    listing = stage.listing
    if site := listing.derived(Lines).sites.get(line):
        return replace(site, line=line)
    # An alias, or one of our own loops, is known by its first word.
    shown = listing.lines[line - listing.first_line :][:1] if line >= listing.first_line else []
    words = shown[0].text.split() if shown else []
    return Site(words[0] if words else "", "alias" if listing.language == "mlir" else "store", line)
