"""docs/ops.md lists the table of operators, and the ops that each reader knows."""

import inspect
import textwrap
from pathlib import Path

import onnx

import kerneldbg.compilers  # noqa: F401
from kerneldbg import ops
from kerneldbg.translate import hlo
from kerneldbg.translate.graph.reader import readings
from kerneldbg.translate.onnx import node

PAGE = Path(__file__).parents[1] / "docs/ops.md"
MARK = "writes the rest of this page. -->\n"


def onnx_ops():
    """Those with a rule, and those that ONNX defines by others, but for one that is random."""
    defined = {
        (each.domain, each.name)
        for each in onnx.defs.get_all_schemas()
        if each.has_function or each.has_context_dependent_function
    }
    known = (defined - {("", "Bernoulli")}) | node.RULES.keys()
    return [f"{domain}.{name}" for domain, name in known]


# For each format, what gives the ops that it reads, as `dialect.op` or as `op`.
REGISTRIES = {
    "MLIR": readings,
    "HLO": lambda: [*hlo.AT_ONCE, *(f"custom-call.{each}" for each in hlo.custom_calls.TARGETS)],
    "ONNX": onnx_ops,
}


def operators():
    exported = (getattr(ops, name) for name in ops.__all__)
    return [each for each in exported if inspect.isclass(each) and ops.Operator in each.__mro__[1:]]


def row(operator):
    summary = " ".join(inspect.getdoc(operator).split("\n\n")[0].split())
    operands, colon, rest = summary.partition("): ")
    meaning = f"Of `{operands})`: {rest}" if colon else summary
    return f"| `{operator.name}` | {meaning} |"


def spellings(title, names):
    yield f"## The ops of {title} that are read"
    dialects = {}
    for name in sorted(names):
        dialect, _, own = name.rpartition(".")
        dialects.setdefault(dialect or title, []).append(f"`{own}`")
    for dialect, own in dialects.items():
        yield textwrap.fill(f"**{dialect}:** {', '.join(own)}.", 100)


def generated():
    table = "\n".join(["| Operator | Meaning |", "|---|---|", *map(row, operators())])
    lists = (part for title, names in REGISTRIES.items() for part in spellings(title, names()))
    return "\n" + "\n\n".join(["## The operators", table, *lists]) + "\n"


def test_the_page_is_current(request):
    prose, rest = PAGE.read_text(encoding="utf-8").split(MARK)
    if request.config.getoption("--update-golden"):
        PAGE.write_text(prose + MARK + (rest := generated()), encoding="utf-8")
    assert rest == generated()


def test_every_operator_is_exported():
    def concrete(kind):
        own = set() if inspect.isabstract(kind) else {kind}
        return own.union(*map(concrete, kind.__subclasses__()))

    assert concrete(ops.Operator) == set(operators())
