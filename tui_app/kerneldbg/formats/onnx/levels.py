"""A model as ONNX Runtime optimises it: the graph of each level, and then its own run of each."""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from kerneldbg import files
from kerneldbg.compilers.onnxruntime.kernels import hosted
from kerneldbg.compilers.onnxruntime.setting import LEVELS, Save, Setting, optimisers
from kerneldbg.errors import CancelledError, InputError, KerneldbgError, NotRunnableError
from kerneldbg.formats import onnx
from kerneldbg.formats.series import Series
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Hosted
from kerneldbg.native.host import Host
from kerneldbg.native.shared import Array, exact_dtype
from kerneldbg.trace.stage import Stage, failing

# The graph of the highest level has a blocked layout, which we do not read.
READ_LEVELS = ("basic", "extended")


class Levels(Series):
    """It keeps no file of its own. A run opens the user's model again, as their program would."""

    def __init__(
        self, source: Source, options: ReadOptions, host: Host, threads: int, keep: Path | None
    ) -> None:
        super().__init__(source.stem, source.name, options)
        assert source.path
        self.settings: dict[Stage, Setting] = {}
        self.runs: list[Stage] = []
        self._references: dict[str, Stage] = {}
        self._by_digest: dict[bytes, Stage] = {}
        self.out_of_scope.append("what ONNX Runtime's kernels make of NaN and infinity")
        written = source.path.stat().st_mtime_ns
        plain = Setting(str(source.path.absolute()), "exported", (), threads, written)
        self._add_exported(source, plain)
        if keep:
            _keep_exported(source.path, keep / "0-exported.onnx")
        for number, level in enumerate(READ_LEVELS, 1):
            setting = replace(plain, level=level)
            stage = self.optimised(host, setting, keep and keep / f"{number}-{level}.onnx")
            self.settings[self.append(replace(stage, name=level, note=LEVELS[level]))] = setting
        self._add_runs(plain)

    def _add_exported(self, source: Source, setting: Setting) -> None:
        from kerneldbg.formats.onnx.model import load_model
        from kerneldbg.formats.onnx.sizes import Sizes

        # We read it first, so ONNX Runtime is never given a model that we refuse.
        (trace,) = onnx.read(source, self.options)
        self.take_findings(trace)
        self.exported = self.append(replace(trace.stages[0], name="exported"))
        self.settings[self.exported] = setting
        model = load_model(source)
        self._outputs = [each.name for each in model.graph.output]
        self._given = Sizes(model, self.options).given
        self.options = replace(self.options, like=self.exported.graph)

    def _add_runs(self, plain: Setting) -> None:
        """Each is held to its own graph or, if we cannot run that, to the last one that we can."""
        graphs, reference = [*self.given], self.exported
        for level, graph in zip(LEVELS, [*graphs, graphs[-1]], strict=True):
            reference = (graph.same_as or graph) if graph.graph else reference
            setting = replace(plain, level=level)
            self._references[level] = reference
            self.runs.append(self.add(self.run_of(setting), graph, reference))
            self.settings[self.runs[-1]] = setting

    def setting(self, stage: Stage, disabled: tuple[str, ...]) -> Setting:
        return replace(self.settings[stage], disabled=disabled)

    def optimised(self, host: Host, setting: Setting, keep: Path | None = None) -> Stage:
        """If ONNX Runtime crashes or refuses, that is the status of the stage."""
        with _scratch(keep.name if keep else "optimised.onnx") as path:
            try:
                host.ask(Save(setting, str(path)))
            except CancelledError:
                raise
            except KerneldbgError as error:
                listing = Listing.of("text", f"ONNX Runtime gave no graph: {error}")
                return Stage(setting.level, "onnx", lambda: listing, failing(error.detached()))
            if keep:
                _copy_folder(path.parent, keep.parent)
            if (digest := _digest(path.parent)) not in self._by_digest:
                self._by_digest[digest] = self._read(path, setting.level)
            return self._by_digest[digest]

    def _read(self, path: Path, name: str) -> Stage:
        try:
            return replace(onnx.read(Source(name, path), self.options)[0].stages[0], name=name)
        except InputError as error:
            listing, refusal = Listing("text"), NotRunnableError(f"it cannot be read: {error}")
            return Stage(name, "onnx", lambda: listing, failing(refusal))

    def optimisers(self, host: Host, setting: Setting) -> list[str]:
        """Of those that crash it or make it refuse, the log has the name all the same."""
        with _scratch("optimised.onnx") as path:
            try:
                host.ask(Save(setting, str(path)))
            except CancelledError:
                raise
            except KerneldbgError:
                pass
        return optimisers(host.log)

    def run_of(self, setting: Setting) -> Stage:
        render = partial(Listing.of, "python", setting.script)
        note = f"ONNX Runtime itself, at {LEVELS[setting.level]}"
        return Stage(f"run-{setting.level}", "runtime", render, partial(self._code, setting), note)

    def _code(self, setting: Setting) -> Hosted:
        graph, program = self.exported.graph, self.exported.program
        if not (graph and program):
            raise NotRunnableError("the exported model cannot run, so its signature is not known")
        used = graph.needed
        names = {each.name: graph.spellings[each.name] for each in graph.inputs}
        # An input that decides a shape is a constant to us, so generated values must not reach it.
        fixed: dict[str, Array] = {}
        for each in graph.inputs:
            if each.name not in used and (array := self._given.get(names[each.name])) is not None:
                fixed[names[each.name]] = array.astype(exact_dtype(each.type))
        own = self._references[setting.level].graph or graph
        return hosted(setting, program, [*names.values(), *self._outputs], fixed, own)


@contextlib.contextmanager
def _scratch(name: str) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="kerneldbg-") as folder:
            yield Path(folder, name)
    except OSError as error:
        raise InputError(f"{tempfile.gettempdir()}: cannot write there: {error.strerror}") from None


def _digest(folder: Path) -> bytes:
    digests = []
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return b"".join(digests)


def _copy_folder(made: Path, folder: Path) -> None:
    def copy(path: Path, target: IO[bytes]) -> None:
        with path.open("rb") as file:
            shutil.copyfileobj(file, target)

    filled = (each for each in made.iterdir() if each.stat().st_size)
    files.save({folder / each.name: partial(copy, each) for each in filled}, overwrite=True)


def _keep_exported(model: Path, target: Path) -> None:
    """With weights of its own, so that the folder stands alone."""
    import onnx as package

    from kerneldbg.formats.onnx.model import load_model, messages
    from kerneldbg.formats.onnx.weights import Weights

    if target.exists() and target.samefile(model):
        return
    proto = load_model(Source.at(model))
    weights = Weights(proto, model)
    for each in [*messages(proto)]:
        if isinstance(each, package.TensorProto) and each.external_data:
            each.CopyFrom(weights.with_data(each))
    with _scratch(target.name) as path:
        package.save(proto, path, save_as_external_data=True, location=f"{path.name}.data")
        _copy_folder(path.parent, target.parent)
