"""What is asked of one check, besides its result."""

from dataclasses import dataclass

from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.live import Observer
from kerneldbg.native.runner import Watcher


@dataclass(frozen=True)
class Request:
    """The user may have asked to `run` the whole stage, and may be watching it."""

    run: bool = False
    observer: Observer | None = None
    # What a model really passes to its function.
    passed: Inputs | None = None
    # Whether it is enough to know if a large kernel seems right or wrong.
    glance: bool = False

    @property
    def progress(self) -> Watcher | None:
        """For a run whose progress is worth showing, but whose values are not those judged."""
        observer = self.observer
        return (lambda _launch, _box, done: observer(done, None)) if observer else None
