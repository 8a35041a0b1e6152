"""A graph of stages. A derivation is a chain, and lowering a stage hangs another chain under it."""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import networkx as nx

from kerneldbg.errors import InputError, Suggestion
from kerneldbg.text import one_line
from kerneldbg.trace.case import Case
from kerneldbg.trace.launches import Launcher
from kerneldbg.trace.stage import Phase, Stage


class Trace:
    """Stages keep the order in which they were added. Edges lead from parent to child."""

    # It is one of the modules in a compiler's dump folder, most of which are tiny helpers.
    is_module = False

    def __init__(self, name: str, path: str = "") -> None:
        self.name, self.path = name, path
        # In a folder, the name of the one file that holds all its stages.
        self.file = ""
        self.stages: list[Stage] = []
        self.graph: nx.DiGraph[Stage] = nx.DiGraph()
        self.selected: Stage | None = None
        self.findings: list[str] = []
        self.guesses: list[str] = []
        # The first guess that can be put in a few words.
        self.doubt = ""
        # The options that would stand in for what its file does not say.
        self.suggestions: list[Suggestion] = []
        # What a pass does not cover, beyond what the stages themselves show.
        self.out_of_scope: list[str] = []
        # Each stage that follows passes which were not dumped, with what would show them.
        self.undumped: dict[Stage, str] = {}
        self.case: Case | None = None
        # The parts of its file that could not be read, each with its place and the cause.
        self.unread: list[str] = []
        # False while the rest of a long file is still to be indexed by `more`.
        self.complete = True
        # The stages that are not our lowering of another.
        self.given: list[Stage] = []
        # The stages that the user added, each with its parent. They are not among `given`.
        self.branches: dict[Stage, Stage] = {}
        # For the first form of a kernel in the file, the source that the user put before it.
        self.sources: dict[Stage, Stage] = {}
        # The stages in which a constant first has values that we guessed, each with the cure.
        self.guessed_constants: dict[Stage, str] = {}
        # The size of each named dimension in its files.
        self.dimensions: dict[str, int] = {}
        # The inputs that must keep the user's values, since those are built into a stage.
        self.fixed: set[str] = set()
        self._adopted: set[Stage] = set()
        self._lowerings: dict[Stage, list[Stage]] = {}

    @property
    def last(self) -> Stage:
        """What the whole program ends as."""
        return self.given[-1]

    @property
    def is_huge(self) -> bool:
        """Whether its check is to spare memory rather than time."""
        return False

    def effort(self, form: Stage) -> float:
        """Roughly how long its check takes, in checks of a short form of the same function."""
        return 1

    def more(self) -> bool:
        """Adds the next few stages of a long file. False if there were none left to add."""
        return False

    def drain(self) -> None:
        while self.more():
            pass

    def settle(self, stage: Stage) -> None:
        """Works out the reference of `stage`, where that was put off because it takes time."""

    def adopt(self, stage: Stage, reference: Stage) -> None:
        """Takes the reference that another process worked out, and spares `settle` the time."""
        self.graph.nodes[stage]["reference"] = reference
        self._adopted.add(stage)

    def beginnings(self) -> Iterator[Stage]:
        """The first form of each kernel."""
        return itertools.islice((each for each in self.given if each.level != "recorded"), 1)

    def forms(self) -> list[Stage]:
        """Its stages and their parts, but for those that repeat an earlier one's code."""
        together = (each for stage in [*self.stages] for each in (stage, *stage.parts))
        return [each for each in together if not each.same_as]

    def steps(self) -> list[Stage]:
        """The forms that changed the computation. It cannot pass unless comparisons span them."""
        in_scope = (each for each in self.forms() if each.level != "asm" and not each.host)
        return [each for each in in_scope if each in self.sources or self._is_step(each)]

    def _is_step(self, form: Stage) -> bool:
        return self.earlier(form) is not None

    def includes(self, stage: Stage) -> Sequence[Stage]:
        """The forms of other functions that run when `stage` does, called or inlined."""
        return ()

    def phase(self, stage: Stage) -> Phase:
        """The part of the compile that one of the given stages belongs to."""
        return Phase()

    def earlier(self, stage: Stage) -> Stage | None:
        """The form that the code of `stage` had before."""
        return self.parent(stage)

    def first_unplaced(self, form: Stage) -> Stage | None:
        """If it has only pointers and no stage says where its buffers lie, the first such form."""
        return None

    @property
    def lacks_constants(self) -> bool:
        """Whether its file leaves out the elements of constants, for which others stand in."""
        return bool(self.guessed_constants)

    def restart_if_folded(self, before: Stage, stage: Stage) -> None:
        """Makes `stage` a new reference if what stands in for a constant of `before` is lost."""
        if cure := self.guessed_constants.get(stage):
            self.restart(stage)
            self.guess(
                f"Stage {self.title(stage)} differs, but the elements of a constant are left out "
                f"and we may have guessed them wrongly, so it starts afresh. {cure}",
                f"stage {self.title(stage)} has a constant whose elements are not known",
            )

    def restart(self, stage: Stage) -> None:
        """Makes it the reference, in place of its own, from here on."""
        old = self.reference(stage)
        for each in self.stages[self.position(stage) :]:
            if self.reference(each) is old:
                self.graph.nodes[each]["reference"] = stage

    def launcher(self, stage: Stage) -> Launcher | None:
        """The model that launches the function of `stage`, if it is to run on what that passes."""
        return None

    def joined(self, stage: Stage) -> Sequence[Stage]:
        """The kernels in new layouts that first run together in `stage`, and may not fit."""
        return ()

    def note(self, finding: str) -> None:
        if finding not in self.findings:
            self.findings.append(finding)

    def guess(self, finding: str, doubt: str = "") -> None:
        """Notes an assumption that the verdict would rest on, so that it cannot be a pass."""
        self.note(finding)
        self.guesses.append(finding)
        self.doubt = self.doubt or doubt

    def take_findings(self, other: "Trace") -> None:
        for finding in other.findings:
            (self.guess if finding in other.guesses else self.note)(finding)
        self.doubt = self.doubt or other.doubt
        self.suggestions += other.suggestions
        self.dimensions |= other.dimensions
        self.fixed |= other.fixed

    def add(
        self, stage: Stage, parent: Stage | None = None, reference: Stage | None = None
    ) -> Stage:
        """`reference` is what it must equal: by default the stage it lowers, or its parent's."""
        reference = reference or stage.source or (parent and self.reference(parent)) or stage
        self.graph.add_node(stage, position=len(self.stages), reference=reference)
        for part in stage.parts:
            self.graph.add_node(part, position=len(self.stages), reference=part)
        if parent:
            self.graph.add_edge(parent, stage)
        self._list(stage)
        return stage

    def _list(self, stage: Stage) -> None:
        self.stages.append(stage)
        if stage.source:
            self._lowerings.setdefault(stage.source, []).append(stage)
        elif stage not in self.branches:
            self.given.append(stage)

    def branch(self, stage: Stage, parent: Stage) -> Stage:
        """Adds another way to go on from `parent`, which must equal the same reference."""
        self.settle(parent)
        self.branches[stage] = parent
        return Trace.add(self, stage, parent)

    def tip(self, stage: Stage) -> Stage:
        """The end of the newest branch that goes on from `stage`."""
        children = [child for child, parent in self.branches.items() if parent is stage]
        return self.tip(children[-1]) if children else stage

    def lineage(self, stage: Stage) -> list[Stage]:
        """The way from the first stage to `stage`."""
        return sorted([*nx.ancestors(self.graph, stage), stage], key=self.position)

    def extend(self, stages: Iterable[Stage], parent: Stage | None = None) -> None:
        for stage in stages:
            parent = self.add(stage, parent)

    def remove(self, stages: Iterable[Stage]) -> None:
        """The stages that remain close up."""
        self.graph.remove_nodes_from(stages)
        self.stages = [stage for stage in self.stages if stage in self.graph]
        self.given = [stage for stage in self.given if stage in self.graph]
        self.branches = {s: parent for s, parent in self.branches.items() if s in self.graph}
        self._lowerings = {
            source: [stage for stage in lowered if stage in self.graph]
            for source, lowered in self._lowerings.items()
        }
        self._renumber()

    def precede(self, first: Stage, source: Stage) -> None:
        """Puts `source` in front, as the reference in place of `first`."""
        held = [each for each in self.stages if self.reference(each) is first]
        self.vouch(first, source)
        for each in held:
            self.graph.nodes[each]["reference"] = source

    def namer(self, stage: Stage) -> Stage:
        """The stage whose file names its tensors, as a model does for its lowerings and runs."""
        while not stage.graph and (reference := self.reference(stage)) is not stage:
            stage = reference
        return stage

    def file_name(self, stage: Stage, tensor: str) -> str:
        return self.namer(stage).file_names.get(tensor, tensor)

    def vouch(self, first: Stage, source: Stage) -> None:
        """Puts `source` in front, as the reference of `first` alone."""
        position = len(self.sources)
        self.sources[first] = source
        self.graph.add_node(source, reference=source)
        self.graph.nodes[first]["reference"] = source
        if first in self.given and not self.parent(first):
            self.graph.add_edge(source, first)
        self.stages.insert(position, source)
        self.given.insert(position, source)
        self._renumber()

    def _renumber(self) -> None:
        for position, stage in enumerate(self.stages):
            for each in (stage, *stage.parts):
                self.graph.nodes[each]["position"] = position

    def position(self, stage: Stage) -> int:
        return int(self.graph.nodes[stage]["position"])

    def reference(self, stage: Stage) -> Stage:
        reference: Stage = self.graph.nodes[stage]["reference"]
        return reference

    def parent(self, stage: Stage) -> Stage | None:
        return next(self.graph.predecessors(stage), None)

    def title(self, stage: Stage) -> str:
        return f"{self.position(stage)} {one_line(stage.name)}"

    def lowering(self, source: Stage) -> list[Stage]:
        return list(self._lowerings.get(source, ()))

    def find(self, key: str) -> Stage:
        """The stage with this position or, failing that, the first with this name."""
        count = len(self.stages)
        if re.fullmatch(r"-?[0-9]{1,11}", key) and -count <= int(key) < count:
            return self.stages[int(key)]
        for stage in self.stages:
            if stage.name == key:
                return stage
        near = difflib.get_close_matches(key, [stage.name for stage in self.stages], 1)
        hint = f"did you mean {near[0]}?" if near else "`show --list` names them"
        raise InputError(
            f"{self.path or self.name}: no stage {key!r} among 0..{len(self.stages) - 1}; {hint}"
        )
