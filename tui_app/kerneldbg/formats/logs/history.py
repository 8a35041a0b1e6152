"""Follows each function through a log: where it was shown, where it changed, what it became."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from kerneldbg.compilers import COMPILERS
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.linking import Definition, Linker, needed
from kerneldbg.formats.logs.symbols import Scanner, Symbol, digest
from kerneldbg.formats.logs.versions import Function, Sighting, Version

LONGEST_PREFIX = 300
_OUTER_OP = re.compile(r'^"?(?:builtin\.)?([a-z][\w.]*)', re.M)
_LOOP = re.compile(r"^; (?:Preheader|Loop):", re.M)


# Functions by the digest of their last text.
Alike = dict[bytes, list[Function]]


class History:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        # The last version of each model before it became host code.
        self.models: dict[Function, Version] = {}
        # By how its later names start, each function whose name a pass may lengthen.
        self._prefixed: dict[str, Function] = {}
        self._scanner = Scanner()
        self._definitions: dict[str, Definition] = {}
        self._linker = Linker()
        # The first definition of each name.
        self.earliest: dict[str, Definition] = {}
        self._surroundings: dict[tuple[object, ...], bytes] = {}
        self._module: Dump | None = None
        self._last: Sighting | None = None

    def add(self, dump: Dump, text: str) -> Sighting:
        symbols = list(self._scanner.symbols(dump, text))
        sighting = Sighting(dump, _scope(dump, text))
        if self._linker.is_aside(dump, symbols):
            return replace(sighting, parent=self._last, aside=True)
        self._see_all(symbols, sighting)
        if dump.header.language == "llvm" and not symbols and _LOOP.search(text):
            self._see_loop(sighting, text)
        for name, counts in (found for each in COMPILERS for found in each.workgroup_counts(text)):
            if (function := self.functions.get(name)) and function.counts_at(dump) != counts:
                function.counts[dump.place.start] = counts
        sighting.changed.sort(key=lambda version: version.symbol.kind == "host")
        self.models |= {each.function: each for each in sighting.changed if _is_model(each)}
        subject = self._subject(sighting)
        sighting.subject = self._served(subject)
        sighting.focus = subject.function if subject else None
        if subject and subject.function.shown:
            sighting.parent = subject.function.shown
        elif sighting.scope or not subject:
            sighting.parent = self._last
        same_surroundings = self._same_surroundings(sighting, text)
        sighting.unchanged = same_surroundings and not (sighting.changed or dump.header.failed)
        self._note_dropped(sighting)
        for function in sighting.functions:
            function.shown, function.dropped = sighting, False
        if sighting.scope == "module":
            self._module = dump
        if text:
            self._last = sighting
        return sighting

    def has_module_after(self, dump: Dump) -> bool:
        """Whether all that a function of `dump` calls must have been shown by now."""
        return bool(self._module and self._module.place.start >= dump.place.start)

    @property
    def awaits_layouts(self) -> bool:
        """Whether a model is still to be shown with its dispatches in their last layouts."""
        return self._linker.awaits_layouts

    def _see_all(self, symbols: list[Symbol], sighting: Sighting) -> None:
        dump, linker = sighting.dump, self._linker
        for each in symbols:
            self._definitions[each.name] = dump, each
            self.earliest.setdefault(each.name, (dump, each))
        # Linking takes time for every dispatch, and most dumps show only one.
        models: dict[str, Definition] = {}
        if not linker.ignores(symbols):
            linker.add(dump, symbols, sighting.scope == "module")
            models = {each.name: (printed, each) for printed, each in linker.models}
        names = {each.name for each in symbols}
        absent = functools.cache(lambda: self._absent(names, sighting.scope))
        for symbol in symbols:
            if symbol.kind == "global":
                # Nested modules may each have one of this name, before the functions that use it.
                self._definitions[symbol.name] = dump, symbol
            else:
                function = self._identify(symbol, names, absent, sighting)
                sighting.functions[function] = symbol.lines
                if (kind := linker.kind_of(symbol)) != symbol.kind:
                    symbol = replace(symbol, kind=kind)
                if symbol.name not in models:
                    self._see(function, (dump, symbol), self._needs(symbol), sighting)
        # A model changes with any of its parts, whether or not the dump shows the model too.
        for name, model in models.items():
            self._see(self.functions[name], model, linker.needs(model[1]), sighting)

    def _served(self, version: Version | None) -> Version | None:
        """A helper has no stages of its own, but stands for its model."""
        if not version or version.symbol.kind != "helper":
            return version
        name = version.symbol.name
        models = (self.functions[each.name].latest for _, each in self._linker.models)
        return next((e for e in models if e and any(s.name == name for _, s in e.needs)), None)

    def _identify(
        self, symbol: Symbol, names: set[str], absent: Callable[[], Alike], sighting: Sighting
    ) -> Function:
        """It may be an earlier function under a new name. A wrong guess would be a false alarm."""
        key = symbol.name
        # Each target of one executable has a function of the same name.
        while self.functions.get(key) in sighting.functions:
            key += "'"
        if function := self.functions.get(key):
            return function

        def is_free(each: Function) -> bool:
            return bool(each.shown) and each.name not in names and each not in sighting.functions

        starts = (self._prefixed.get(symbol.name[: n + 1]) for n in range(LONGEST_PREFIX))
        renamed = next(filter(is_free, filter(None, starts)), None)
        if not renamed and sighting.scope:
            renamed = next(filter(is_free, absent().get(symbol.digest, ())), None)
        if renamed:
            del self.functions[renamed.name]
            self._prefixed.pop(_prefix(renamed.name), None)
        function = self.functions[key] = renamed or Function(key)
        function.name = key
        if prefix := _prefix(key):
            self._prefixed[prefix] = function
        return function

    def _absent(self, names: set[str], scope: str) -> Alike:
        """Those that were last shown in a dump of this scope, and that this dump lacks."""
        found: Alike = {}
        for name, each in self.functions.items():
            is_absent = name not in names and each.shown and each.shown.scope == scope
            if is_absent and each.latest and not _prefix(name):
                found.setdefault(each.latest.symbol.digest, []).append(each)
        return found

    def _see(
        self, function: Function, own: Definition, needs: tuple[Definition, ...], sighting: Sighting
    ) -> None:
        (printed, symbol), dump, latest = own, sighting.dump, function.latest
        summary = symbol.digest + b"".join(each.digest for _, each in needs)
        form = summary, symbol.name, symbol.kind
        if not latest or (latest.digest, latest.symbol.name, latest.symbol.kind) != form:
            function.latest = Version(
                function, symbol, dump, latest, summary, needs, self._module,
                printed=None if printed is dump else printed,
            )  # fmt: skip
            sighting.changed.append(function.latest)

    def _needs(self, symbol: Symbol) -> tuple[Definition, ...]:
        found = needed(symbol.uses, self._definitions) if symbol.kind == "kernel" else {}
        return tuple(each for name, each in found.items() if name != symbol.name)

    def _see_loop(self, sighting: Sighting, text: str) -> None:
        """Older headers do not name a loop's function, which is then the last one shown."""
        named = re.search(r" in function (\S+)", sighting.dump.header.unit)
        last = self._last and self._last.subject
        function = last.function if last else None
        if named:
            function = self.functions.get(named[1])
        if not (function and (latest := function.latest)):
            return
        sighting.functions[function] = lines = range(text.count("\n") + 1)
        known = latest.dump.lines(latest.symbol.lines)
        if not _blocks(text) <= _blocks("\n".join(known)):
            symbol = Symbol(latest.symbol.name, "kernel", lines, digest(text), ())
            function.latest = Version(
                function, symbol, sighting.dump, latest, symbol.digest, (), self._module, True
            )
            sighting.changed.append(function.latest)

    def _subject(self, sighting: Sighting) -> Version | None:
        """What the pass changed or, failing that, what it ran on, or the kernel changed last."""
        named = self.functions.get(sighting.dump.header.unit.strip("()"))
        if sighting.changed:
            own = (each for each in sighting.changed if each.function is named)
            # A caller counts as changed along with its callee, but the callee is the news.
            edited = (
                each
                for each in sighting.changed
                if not each.previous or each.previous.symbol.digest != each.symbol.digest
            )
            # A model comes before the dispatches that were taken out of it.
            news = min(edited, key=lambda each: not _is_model(each), default=sighting.changed[0])
            return next(own, news)
        if named:
            return named.latest
        if sighting.dump.header.omitted and self._last:
            return self._last.subject
        return max(
            (each.latest for each in sighting.functions if each.latest),
            key=lambda each: (each.symbol.kind == "kernel", each.dump.place.start),
            default=None,
        )

    def _same_surroundings(self, sighting: Sighting, text: str) -> bool:
        """Whether the text outside its functions is as in the last dump of the same scope."""
        if not sighting.scope:
            return bool(sighting.functions) or not text
        lines = text.split("\n")
        for span in reversed(sighting.functions.values()):
            del lines[span.start : span.stop]
        key = (sighting.scope, *sighting.functions)
        before = self._surroundings.get(key)
        self._surroundings[key] = digest("\n".join(lines))
        return before == self._surroundings[key]

    def _note_dropped(self, sighting: Sighting) -> None:
        if sighting.scope != "module":
            return
        kept = (each for each in sighting.functions if each.latest and each.shown)
        kernels = [each for each in kept if each.latest and each.latest.symbol.kind == "kernel"]
        for earlier in {each.shown for each in kernels}:
            if earlier and earlier.scope == "module":
                for function in earlier.functions:
                    function.dropped |= function.shown is earlier


def _is_model(version: Version) -> bool:
    return version.symbol.ends_as_host and version.symbol.kind == "kernel"


def _scope(dump: Dump, text: str) -> str:
    if dump.header.language == "llvm":
        whole = text.startswith(("; ModuleID", "source_filename", "target "))
        return "module" if whole else ""
    outer = _OUTER_OP.search(text)
    return "" if not outer or outer[1].endswith(("func", "initializer")) else outer[1]


def _prefix(name: str) -> str:
    return max(each.kernel_prefix(name) for each in COMPILERS)


def _blocks(text: str) -> set[str]:
    code = re.sub(r"(?m)^(?:define .*|\}|;.*)$| *;.*", "", text)
    return {block.strip() for block in re.split(r"\n(?=[\w$.-]+:)", code)} - {""}
