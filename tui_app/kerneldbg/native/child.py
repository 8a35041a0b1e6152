"""Child processes that may die without taking the debugger along, and never outlive it."""

import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, ParamSpec, TypeVar

from kerneldbg.errors import (
    CancelledError,
    CrashError,
    InvalidError,
    KerneldbgError,
    KilledError,
    TimedOutError,
)

P = ParamSpec("P")
R = TypeVar("R")
POLL_SECONDS = 0.05
_MEANINGS = {
    signal.SIGSEGV: "it read or wrote outside its buffers",
    signal.SIGBUS: "it read or wrote outside its buffers",
    signal.SIGFPE: "it divided an integer by zero",
    signal.SIGILL: "it reached a trap or an instruction that this CPU lacks",
    signal.SIGTRAP: "it reached a trap",
}
# The signals that a process brings on itself. Any other was sent to it.
_OWN_SIGNALS = {*_MEANINGS, signal.SIGABRT, signal.SIGSYS}


class WorkerError(Exception):
    """Our own Python raised in a child. No stage is to blame for that."""


def timed_out(seconds: float) -> TimedOutError:
    return TimedOutError(f"timed out: still running after {seconds:.3g} s (--timeout)")


def with_second_try(work: Callable[P, R]) -> Callable[P, R]:
    """For work that starts a child if it needs one, and whose child may be killed from outside."""

    @functools.wraps(work)
    def retried(*args: P.args, **options: P.kwargs) -> R:
        with contextlib.suppress(KilledError):
            return work(*args, **options)
        return work(*args, **options)

    return retried


class Child:
    """Runs a module of ours. multiprocessing cannot start one inside a Textual app."""

    # How far children stand back for the CPU. A process that answers keys raises it.
    niceness = 0

    def __init__(self, module: str) -> None:
        ours, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                # Out of the way of Ctrl-C. In a session of its own, Linux would ignore `niceness`.
                process_group=0,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        if self.niceness:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._process.pid, self.niceness)
        self.connection = Connection(ours.detach())
        self.close = weakref.finalize(self, _stop, self._process, self.connection, self._errors)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def stderr(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def receive(self, deadline: float, cancel: threading.Event | None = None) -> Any:
        """The next message. One that is an error is raised, as is TimeoutError at `deadline`."""
        try:
            while True:
                if cancel and cancel.is_set():
                    raise CancelledError("cancelled")
                if time.monotonic() > deadline:
                    raise TimeoutError
                if self.connection.poll(POLL_SECONDS):
                    message = self.connection.recv()
                    break
        except (EOFError, ConnectionError):
            raise self.death() from None
        if isinstance(message, KerneldbgError):
            raise message
        return message

    def death(self) -> Exception:
        code = self._process.wait()
        said = self.stderr.strip().rpartition("\n")[2]
        if "Broken module found" in said:
            # Given debug information, LLVM's parser runs the verifier itself and aborts.
            complaint = " ".join(line.strip() for line in self.stderr.splitlines()[:-1][:2])
            return InvalidError(f"LLVM's verifier rejects it: {complaint}")
        if code < 0 and -code not in _OWN_SIGNALS:
            name = signal.Signals(-code).name if -code < signal.SIGSYS else f"signal {-code}"
            cause = ", perhaps for want of memory" if -code == signal.SIGKILL else ""
            return KilledError(f"the worker was killed from outside by {name}{cause}")
        if code == 1 and "Traceback (most recent call last)" in self.stderr:
            starved = said.startswith("MemoryError")
            return KilledError("the worker ran out of memory") if starved else WorkerError(said)
        if code >= 0:
            exited = f"the worker exited with status {code}"
            return CrashError(f"{exited}: {said}" if said else exited)
        number = signal.Signals(-code)
        return CrashError(
            f"{number.name}: {_MEANINGS.get(number) or said or signal.strsignal(number)}"
        )


def _stop(process: subprocess.Popen[bytes], *files: Any) -> None:
    process.kill()
    process.communicate()
    for file in files:
        file.close()


def connect_to_parent() -> Connection:
    """The child's end. Standard input closes when the parent dies, even while a kernel hangs."""

    def die_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=die_with_parent, daemon=True).start()
    return Connection(int(sys.argv[1]))
