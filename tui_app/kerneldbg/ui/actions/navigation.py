"""Ways round a compiler's output: by value, by block and by function."""

from rich.text import Text

from kerneldbg.session.finding import Block, outline
from kerneldbg.session.shown import MARKS, Stage
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.panes.code_pane import CodePane
from kerneldbg.ui.screens.dialogs import Choice

NO_VALUE = "This line has no SSA value."


def _pane(bench: Bench) -> CodePane:
    focused = bench.screen.focused
    return focused if isinstance(focused, CodePane) else bench.panes.right


def choose_value(bench: Bench, direction: int) -> None:
    pane = _pane(bench)
    if values := pane.values_here:
        following = values.index(pane.value) + direction if pane.value in values else 0
        pane.follow(values[following % len(values)])
    else:
        bench.app.tell(NO_VALUE)


def go_to_definition(bench: Bench) -> None:
    pane = _pane(bench)
    if not (value := pane.value):
        bench.app.tell(NO_VALUE)
    elif value.definition is None:
        bench.app.tell(f"This stage does not show where {value.name} is defined.")
    else:
        pane.jump(value.definition)


def go_to_use(bench: Bench) -> None:
    pane = _pane(bench)
    if not (value := pane.value):
        bench.app.tell(NO_VALUE)
    elif not value.uses:
        bench.app.tell(f"{value.name} is never used.")
    else:
        here = pane.line_number or 0
        pane.jump(next((use for use in value.uses if use > here), value.uses[0]))


def show_outline(bench: Bench) -> None:
    panes = (_pane(bench), bench.panes.right, bench.panes.linked)
    pane = next((each for each in panes if each.listing.language == "llvm"), panes[0])
    listing = pane.listing

    def option(block: Block, heads: bool) -> Text:
        targets = f"→ {', '.join(block.successors)}" if block.successors else ""
        return Text.assemble(
            plain(f"@{block.function}" * heads, "bold"),
            "\n" * heads,
            (f"{block.line + listing.first_line:6}  {'│ ' * len(block.loops)}", "dim"),
            plain(f"{block.name}  "),
            (f"{block.role}  " if block.role else "", "italic"),
            plain(targets, "dim"),
        )

    def show(blocks: list[Block]) -> None:
        if not blocks:
            bench.app.tell("There is no LLVM function here to outline.")
            return

        def chosen(number: int | None) -> None:
            if number is not None and pane.listing is listing:
                pane.jump(blocks[number].line)

        options = [
            option(block, not n or blocks[n - 1].function != block.function)
            for n, block in enumerate(blocks)
        ]
        above = sum(block.line <= (pane.line_number or 0) for block in blocks)
        bench.app.push_screen(Choice("Blocks and loops", options, max(above - 1, 0)), chosen)

    bench.app.views.submit("outline", lambda: outline(listing), show)


def choose_function(bench: Bench) -> None:
    listed, report = bench.stage_list, bench.report
    if not any(listed.functions):
        bench.app.tell("Only a compiler's log has functions to choose from.")
        return
    functions = dict(sorted(listed.functions.items(), key=lambda each: each[1][-1].host))
    names = [None, *functions]

    def option(name: str, stages: list[Stage]) -> Text:
        mark = MARKS["fail"] if any(report[stage].fails for stage in stages) else " "
        changes = sum(not stage.unchanged for stage in stages)
        host = ", host code" * all(stage.host for stage in stages)
        return Text.assemble(
            plain(f"{mark} {f'@{name}' if name else 'the whole module'}"),
            (f"  {changes:,} of {len(stages):,} stages change it{host}", "dim"),
        )

    def chosen(number: int | None) -> None:
        if number is not None:
            name = listed.only = names[number]
            stays = name is None or bench.stage in functions[name]
            bench.select(bench.stage if stays or name is None else functions[name][0])
            bench.relist()

    options = [Text("  every function"), *(option(*each) for each in functions.items())]
    bench.app.push_screen(Choice("Functions", options, names.index(listed.only)), chosen)


def step(bench: Bench, direction: int) -> None:
    bench.step(direction)


def step_change(bench: Bench, direction: int) -> None:
    if not bench.panes.step_change(direction):
        bench.app.tell("No further change.")
