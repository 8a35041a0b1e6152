"""Copies of this process, which have all that it has read. Only Linux is asked for one."""

import ctypes
import gc
import os
import signal
from collections.abc import Callable

PR_SET_PDEATHSIG = 1


def fork(live: Callable[[], None]) -> int:
    """The id of a process that exits when `live` returns, or dies with the calling thread.

    It is born with every signal blocked, since its handlers are still this process's.
    """
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if not (process := os.fork()):
            try:
                ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
                # A collection would copy the pages that it shares, and delete temporary files.
                gc.freeze()
                live()
            finally:
                # Whatever interrupts it, it must never go on as the process that it copies.
                os._exit(0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return process
