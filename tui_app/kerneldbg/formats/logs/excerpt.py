"""One version of a function as a file, put together from the dumps that it depends on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from kerneldbg.compilers import COMPILERS
from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.excerpts import Excerpt, Printed
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.translation import Translator, whole_module
from kerneldbg.formats.logs.versions import Sighting, Version
from kerneldbg.llvm import excerpt as llvm
from kerneldbg.llvm.writer import write
from kerneldbg.translate.llvm.isolate import isolated


def mlir_alone(version: Version, translator: Translator, sightings: Sequence[Sighting]) -> str:
    @cache
    def printed(dump: Dump) -> Printed:
        return Printed(dump.text)

    def shown(name: str) -> Iterator[Printed]:
        """Declarations and executables have no history, so the nearest dump of one stands."""
        here = version.dump.place.start
        earlier = [each for each in sightings if each.dump.place.start <= here]
        for each in (*reversed(earlier), *sightings[len(earlier) :]):
            if (each.scope == "module" or not each.functions) and name in each.dump.text:
                yield printed(each.dump)

    (dump, symbol), excerpt = version.definition, Excerpt()
    own = excerpt.take((printed(dump), symbol.lines))
    needs = (*version.needs, *translator.shown_later(version))
    known = {each.name: (printed(where), each.lines) for where, each in needs}
    parts = [*excerpt.needed(own, symbol.name, known, shown), own]
    if counts := version.function.counts_at(version.dump):
        parts += filter(None, (each.stating_counts(symbol.name, counts) for each in COMPILERS))
    return translator.constants.filled(excerpt.module(parts))


def llvm_alone(version: Version) -> str:
    """The dump of one function lacks what its attributes and metadata stand for, so they go."""
    if "source_filename" in (text := version.dump.text) and not version.partial:
        return llvm.alone(text, version.symbol.name)
    if not (module := whole_module(version)):
        raise NotRunnableError("it shows a loop that cannot be put back in its function")
    needed = isolated(module, [version.symbol.name]).module
    return write(replace(needed, properties=module.properties))
