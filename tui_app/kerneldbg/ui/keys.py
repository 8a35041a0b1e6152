"""One table of actions, from which come the bindings, the footer, the help and the palette."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.actions import parse
from textual.binding import Binding, BindingType


class Action(NamedTuple):
    """The footer shows the `label`, if there is one, at any of the moments that `when` names.

    `actions/hinting.py` says what the moments are.
    """

    keys: str
    action: str
    help: str
    label: str = ""
    when: str = ""

    @property
    def function(self) -> str:
        """Its place in `actions/`, as in "toggles.tree". Those of a screen or the app have none."""
        name = self.action.partition("(")[0]
        return name if "." in name and not name.startswith("app.") else ""

    @property
    def bound(self) -> str:
        """As Textual runs it."""
        return f"do{self.function, parse(self.action)[2]}" if self.function else self.action


GROUPS = {
    "Stages": [
        Action("n", "navigation.step(1)", "Next stage", "next"),
        Action("p", "navigation.step(-1)", "Previous stage", "prev"),
        Action(
            "b",
            "culprit.first_bad",
            "Go to the first wrong stage and value, and say why",
            "first wrong",
            "seeking",
        ),
        Action(
            "X",
            "reducing.reduce",
            "Reduce the wrong step to a small case, in a folder",
            "reduce",
            "failing",
        ),
        Action(
            "l",
            "verdict_keys.lower",
            "Lower this stage, or fold its lowering away",
            "lower",
            "program",
        ),
        Action(
            "G",
            "remedying.offer",
            "Close a gap: give a source, inputs, sizes, a layout or arguments, and check again",
            "close gap",
            "unknown",
        ),
        Action(
            "L",
            "passes.choose_pass",
            "List the lowering passes: turn one off or on, or edit its options",
        ),
        Action("r", "verdict_keys.run", "Run the whole stage and check it live", "run"),
        Action("R", "app.optimise", "Check this ONNX model at each of ONNX Runtime's levels"),
        Action("c", "verdict_keys.cancel", "Cancel the checks, and any run, search or reduction"),
        Action("S", "stepping.open_stepper", "Step through this stage's loops"),
        Action(
            "u",
            "toggles.filter_stages",
            "List the stages that changed the code, or a value, or all",
            "filter",
            "log",
        ),
        Action(
            "M",
            "crossing.cross",
            "From a kernel to its place in the model, or to this line's kernel",
            "model/kernel",
            "kernels",
        ),
        Action("F", "navigation.choose_function", "List one function of a log, or all"),
        Action("H", "toggles.host", "Hide or show a log's host code"),
        Action("s", "switcher.choose_trace", "Switch to another trace", "traces", "several"),
        Action("g", "switcher.show_grid", "The grid of a manifest's cases", "grid", "case"),
    ],
    "Branches": [
        Action(
            "a",
            "rewriting.choose_rule",
            "Apply a rule at the selected node, as a new branch",
            "rewrite",
            "program",
        ),
        Action("E", "branching.edit", "Edit this stage in $EDITOR, as a new branch"),
        Action("Z", "branching.undo", "Undo the newest rule or edit"),
        Action("B", "branching.choose_branch", "Switch to another branch"),
        Action("ctrl+s", "branching.save", "Save this branch"),
    ],
    "Panes": [
        Action("t", "toggles.tree", "Tree or text", "text", "program"),
        Action("P", "toggles.pin", "Pin this stage on the left, or unpin"),
        Action("v", "toggles.linked", "Linked pane: LLVM IR, optimised, assembly"),
        Action("m", "toggles.metadata", "Hide or show metadata and long attributes"),
        Action("]", "navigation.step_change(1)", "Next change"),
        Action("[", "navigation.step_change(-1)", "Previous change"),
        Action(
            "/",
            "searching.ask",
            "Search across stages; in a log, find the first pass with the text",
            "search",
        ),
        Action(";", "searching.again", "Next match"),
        Action("z", "toggles.zoom", "Zoom the focused pane"),
        Action(
            "f",
            "verdict_keys.findings",
            "Read the verdict and the findings in full",
            "findings",
            "fail unknown",
        ),
        Action("C", "command_line.copy", "Copy the command line for this view", "copy command"),
    ],
    "Values": [
        Action(
            "T",
            "browsing.browse",
            "Browse the numbers of this stage's tensors",
            "tensors",
            "program graph witness",
        ),
        Action("w", "navigation.choose_value(1)", "Light the next SSA value of this line"),
        Action("W", "navigation.choose_value(-1)", "Light the previous SSA value of this line"),
        Action("D", "navigation.go_to_definition", "Go to the lit value's definition"),
        Action("U", "navigation.go_to_use", "Go to the lit value's next use"),
        Action(
            "V",
            "following.follow",
            "Follow the lit value through the passes, or stop",
            "follow",
            "log graph",
        ),
        Action("O", "navigation.show_outline", "Outline the blocks and loops of LLVM functions"),
    ],
    "Output": [
        Action(
            "e",
            "explaining.explain",
            "Explain the witness; enter explains a cell of the map",
            "explain",
            "witness",
        ),
        Action(
            "i", "inspecting.inspect", "Inspect the chosen element's bits, and every 8-bit code"
        ),
        Action("d", "toggles.rows", "Hide or show a case's rows: input, sorted values and indices"),
        Action("x", "toggles.map_axis(1)", "Next axis across the map"),
        Action("y", "toggles.map_axis(0)", "Next axis down the map"),
    ],
    "App": [
        Action("o", "app.pick", "Open a sample or a file", "open"),
        Action("?", "help", "Help", "help"),
        Action("q", "app.quit", "Quit", "quit"),
    ],
}
ACTIONS = [action for group in GROUPS.values() for action in group]
GRID = [
    Action("enter", "open", "Open the chosen case", "open case"),
    Action("b", "next_bad", "Next failing case", "next bad"),
    Action("f", "filter", "Filter by status", "filter"),
    Action("s", "switch", "List the traces by name", "list"),
    *GROUPS["App"],
]
# Where the footer is short of room these stay longest, then the keys of the moment, then the rest.
NEEDED = ("?", "q", "enter", "b", "X", "G", "n", "p", "e", "r", "M", "V")
TENSORS = [
    Action("n", "tensor(1)", "Next tensor", "next"),
    Action("p", "tensor(-1)", "Previous tensor", "prev"),
    Action("i", "kind", "Next kind of inputs", "inputs"),
    Action("x", "axis(1)", "Next axis across", "across"),
    Action("y", "axis(0)", "Next axis down", "down"),
    Action("+", "slice(1)", "Next slice along the other axes", "slice"),
    Action("-", "slice(-1)", "Previous slice"),
    Action("w", "furthest", "Go to the largest difference", "worst"),
    Action("/", "find", "Find a tensor by its name", "find"),
    Action("]", "call(1)", "Next call, on other inputs of this kind", "call"),
    Action("[", "call(-1)", "Previous call"),
    Action("g", "go", "Go to an index", "index"),
    Action("?", "help", "Help", "help"),
    Action("q", "dismiss", "Back to the stages", "back"),
]
# Keys that belong to a pane, for the help alone.
PANE_KEYS = [
    ("tab", "Next pane"),
    ("↑ ↓ ← →", "Move, scroll, or pick a cell of the map"),
    ("space", "Fold or unfold a phase, a long attribute, a node or a block"),
    ("esc", "Clear the messages"),
    ("ctrl+p", "Command palette, with the themes"),
]


def bindings(actions: Sequence[Action] = ACTIONS) -> list[BindingType]:
    return [
        Binding(each.keys, each.bound, each.label or each.help, show=bool(each.label))
        for each in actions
    ]
