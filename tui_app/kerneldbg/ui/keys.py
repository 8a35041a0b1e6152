"""One table of actions, from which come the bindings, the footer, the help and the palette."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.binding import Binding, BindingType


class Action(NamedTuple):
    """`label` is for the footer. An action without one is not shown there."""

    keys: str
    action: str
    help: str
    label: str = ""


GROUPS = {
    "Stages": [
        Action("n", "step(1)", "Next stage", "next"),
        Action("p", "step(-1)", "Previous stage", "prev"),
        Action("b", "first_bad", "Go to the first wrong stage and value, and say why", "first bad"),
        Action("X", "reduce", "Reduce the wrong step to a small case, in a folder", "reduce"),
        Action("l", "lower", "Lower this stage, or fold its lowering away", "lower"),
        Action("L", "passes", "List the lowering passes: turn one off or on, or edit its options"),
        Action("r", "run", "Run the whole stage and check it live", "run"),
        Action("R", "app.optimise", "Check this ONNX model at each of ONNX Runtime's levels"),
        Action("c", "cancel", "Cancel the checks, and any run, search or reduction"),
        Action("S", "stepper", "Step through this stage's loops"),
        Action("u", "unchanged", "Hide or show stages that changed nothing"),
        Action("F", "function", "List one function of a log, or all"),
        Action("H", "host", "Hide or show a log's host code"),
        Action("s", "switch", "Switch to another trace"),
        Action("g", "grid", "The grid of a manifest's cases"),
    ],
    "Branches": [
        Action("a", "rules", "Apply a rule at the selected node, as a new branch", "rewrite"),
        Action("E", "edit", "Edit this stage in $EDITOR, as a new branch"),
        Action("Z", "undo", "Undo the newest rule or edit"),
        Action("B", "branches", "Switch to another branch"),
        Action("ctrl+s", "save", "Save this branch"),
    ],
    "Panes": [
        Action("t", "tree", "Tree or text", "text"),
        Action("P", "pin", "Pin this stage on the left, or unpin"),
        Action("v", "linked", "Linked pane: LLVM IR, optimised, assembly"),
        Action("m", "metadata", "Hide or show metadata and long attributes"),
        Action("]", "change(1)", "Next change"),
        Action("[", "change(-1)", "Previous change"),
        Action(
            "/",
            "search",
            "Search across stages; in a log, find the first pass with the text",
            "search",
        ),
        Action(";", "search_again", "Next match"),
        Action("z", "zoom", "Zoom the focused pane"),
        Action("f", "findings", "Read the verdict and the findings in full"),
        Action("C", "copy", "Copy the command line for this view", "copy command"),
    ],
    "Values": [
        Action("w", "value(1)", "Light the next SSA value of this line"),
        Action("W", "value(-1)", "Light the previous SSA value of this line"),
        Action("D", "definition", "Go to the lit value's definition"),
        Action("U", "use", "Go to the lit value's next use"),
        Action("O", "outline", "Outline the blocks and loops of LLVM functions"),
    ],
    "Output": [
        Action("e", "explain", "Explain the witness; enter explains a cell of the map", "explain"),
        Action("i", "inspect", "Inspect the chosen element's bits, and every 8-bit code"),
        Action("d", "rows", "Hide or show a case's rows: input, sorted values and indices"),
        Action("x", "map_axis(1)", "Next axis across the map"),
        Action("y", "map_axis(0)", "Next axis down the map"),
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
# Keys that belong to a pane, for the help alone.
PANE_KEYS = [
    ("tab", "Next pane"),
    ("↑ ↓ ← →", "Move, scroll, or pick a cell of the map"),
    ("space", "Fold or unfold a node or a block"),
    ("esc", "Clear the messages"),
    ("ctrl+p", "Command palette, with the themes"),
]


def bindings(actions: Sequence[Action] = ACTIONS) -> list[BindingType]:
    return [
        Binding(each.keys, each.action, each.label or each.help, show=bool(each.label))
        for each in actions
    ]
