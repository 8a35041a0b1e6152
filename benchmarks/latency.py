"""The app beside a bare Textual app. Both are timed from outside, through a pseudo-terminal."""

import contextlib
import itertools
import os
import pty
import random
import re
import select
import statistics
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import KERNELDBG, Bench, FailedError, Ratio, SkippedError
from benchmarks.minilm import TOKENS, model_path

ROWS, COLUMNS = 48, 160
PATIENCE_SECONDS = 60
# Keys come at random moments, so that none is in step with the work in the background.
BETWEEN_KEYS_SECONDS = 0.05, 0.35
# Textual ends each frame by putting the cursor home.
HOME = b"\x1b[1;1H"
TRUE_COLOUR = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
HEAVY = ("numpy", "llvmlite", "textual")
ESCAPE = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")
# The frame of the pane that shows a stage.
TITLE = "╭─ {} "
# The row of the selected stage in the list.
CURSOR = r"│› +\S+ +{} "
CHECKING, VERDICT = "checking: ", "✓ every stage|first wrong stage|unknown: "
FEWEST_STEPS = 20
# In ResNet-18's log, the first of eight dumps of 8,500 lines. H and u list them all.
LONGEST_STAGE = "1363"
BARE = f"""
from textual.app import App
from textual.widgets import Static

class Bare(App):
    BINDINGS, stage = [("n", "step")], 1

    def compose(self):
        yield Static({TITLE.format(1)!r})

    def action_step(self):
        self.stage += 1
        self.query_one(Static).update({TITLE!r}.format(self.stage))

Bare().run()
"""


class Terminal(contextlib.AbstractContextManager["Terminal"]):
    def __init__(self, *command: str) -> None:
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
        self._drawn, self._since = b"", time.perf_counter()
        # What shows the number of the selected stage, and that number.
        self.mark, self._selected = TITLE, 1
        self._process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env={**os.environ, **TRUE_COLOUR}
        )
        os.close(theirs)

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._ours)

    def press(self, key: str) -> None:
        self._drawn, self._since = b"", time.perf_counter()
        os.write(self._ours, key.encode())

    def until(self, pattern: str) -> float:
        """The seconds from the start, or the last key, to the end of the frame that has this."""
        self._await(pattern)
        while not self._drawn.endswith(HOME):
            self._read(1)
        seconds = time.perf_counter() - self._since
        if titles := re.findall(self.mark.format(r"(\d+)").encode(), ESCAPE.sub(b"", self._drawn)):
            self._selected = int(titles[-1])
        return seconds

    def _await(self, pattern: str) -> None:
        while not re.search(pattern.encode(), ESCAPE.sub(b"", self._drawn)):
            self._drawn = self._drawn[-4096:]
            if time.perf_counter() > self._since + PATIENCE_SECONDS:
                raise FailedError(f"the app never drew {pattern!r}")
            self._read(1)

    def rest(self, seconds: float) -> None:
        ends = time.perf_counter() + seconds
        while (left := ends - time.perf_counter()) > 0:
            self._read(left)

    def _read(self, seconds: float) -> None:
        try:
            if select.select([self._ours], [], [], seconds)[0]:
                self._drawn += os.read(self._ours, 1 << 16)
        except OSError:
            raise FailedError(f"the app ended: {self._drawn[-200:]!r}") from None

    def steps(self, count: int, keys: str = "n", until: str = "") -> float:
        """The 95th percentile, in milliseconds, from a key to the frame with another stage.

        It stops early once `until` has been drawn.
        """
        times, pauses = [], random.Random(0)
        for key in itertools.islice(itertools.cycle(keys), count):
            self.rest(pauses.uniform(*BETWEEN_KEYS_SECONDS))
            if until and re.search(until.encode(), ESCAPE.sub(b"", self._drawn)):
                break
            self.press(key)
            # The last title on its line is that of the selected stage.
            other = rf"(?!{self._selected} )\d+"
            last = r"(?![^\n]*╭─ \d)" * (self.mark == TITLE)
            times.append(1000 * self.until(self.mark.format(other) + last))
        if len(times) < min(count, FEWEST_STEPS):
            raise FailedError(f"the check was over after {len(times)} steps")
        return statistics.quantiles(times, n=20, method="inclusive")[-1]


def first_frame(bench: Bench) -> Iterator[Ratio]:
    def seconds(pattern: str, *command: str) -> float:
        with Terminal(*command) as terminal:
            return terminal.until(pattern)

    runs = range(bench.repeat)
    theirs = min(seconds(TITLE.format(1), sys.executable, "-c", BARE) for _ in runs)
    frames = ("first frame", "opening", 1.5), ("first stage shown", TITLE.format(1), None)
    for work, pattern, target in frames:
        ours = min(seconds(pattern, *KERNELDBG, "sample:banded-matmul") for _ in runs)
        yield Ratio(work, ours, "a bare Textual app", theirs, target, cost=True)


def step(bench: Bench) -> Iterator[Ratio]:
    count = bench.size(100, 10)
    with Terminal(sys.executable, "-c", BARE) as terminal:
        terminal.until(TITLE.format(1))
        theirs = terminal.steps(count)

    def ratio(work: str, ours: float, target: float | None = 3) -> Ratio:
        return Ratio(f"step p95, {work}", ours, "a bare Textual app", theirs, target, True, "ms")

    with Terminal(*KERNELDBG, bench.write(_derivation(count + 2, 32))) as terminal:
        terminal.until("✓ every stage")
        yield ratio("idle", terminal.steps(count))
    with Terminal(*KERNELDBG, bench.write(_derivation(count + 2, 8192, laps=8))) as terminal:
        terminal.until(TITLE.format(1))
        terminal.press("r")
        terminal.until(r" [1-9]\d*%")
        ours = terminal.steps(count)
        # Only a run that is still going shows its progress.
        terminal.press("p" * count)
        terminal.until(r"░ +\d+%")
        yield ratio("during a run", ours)
    megabytes = bench.size(20, 2)
    with Terminal(*KERNELDBG, bench.write(_log(megabytes << 20))) as terminal:
        terminal.until(TITLE.format(1))
        yield ratio(f"{megabytes} MB log", terminal.steps(count))
    if bench.quick:
        return
    log = Path(os.environ.get("KERNELDBG_CORPUS", ""), "models", "resnet18.log.xz")
    if not log.exists():
        raise SkippedError(f"KERNELDBG_CORPUS names no folder with models/{log.name}")
    with Terminal(*KERNELDBG, str(log)) as terminal:
        terminal.until("r runs")
        terminal.press("r")
        terminal.until(CHECKING)
        yield ratio("ResNet-18's log", terminal.steps(count, until=VERDICT))
    for part, mark, target in (("the list", CURSOR, 3), ("the code", TITLE, None)):
        with Terminal(*KERNELDBG, str(log), "--stage", LONGEST_STAGE) as terminal:
            terminal.mark = mark
            terminal.until(TITLE.format(LONGEST_STAGE))
            terminal.press("Huur")
            terminal.until(CHECKING)
            ours = terminal.steps(count, "nnnnnppppp", until=VERDICT)
            yield ratio(f"its longest stages, {part}", ours, target)
    sizes = "--dim=batch_size=1", f"--dim=sequence_length={TOKENS[0]}"
    with Terminal(*KERNELDBG, str(model_path()), "--onnxruntime", *sizes) as terminal:
        terminal.until(CHECKING)
        yield ratio("MiniLM", terminal.steps(count, "nnpp", until=VERDICT))


def help_time(bench: Bench) -> Iterator[Ratio]:
    command = [sys.executable, "-X", "importtime", *KERNELDBG[1:], "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    if heavy := [name for name in HEAVY if re.search(rf"\| +{name}$", imports, re.M)]:
        raise FailedError(f"--help imports {', '.join(heavy)}")

    def seconds(*command: str) -> float:
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    ours, theirs = (
        min(seconds(*each) for _ in range(bench.repeat))
        for each in ([*KERNELDBG, "--help"], [sys.executable, "-c", "import click"])
    )
    yield Ratio("--help, no heavy import", ours, "importing click", theirs, None, cost=True)


def _derivation(stages: int, side: int, laps: int = 1) -> str:
    """A matmul, whose terms each stage takes in another order, `laps` times over."""
    return f"A: f32[{side}, {side}]\nB: f32[{side}, {side}]\n" + "".join(
        f'with stage("rotate{n}"):\n    C[i:{side}, j:{side}] = sum('
        f"A[i, (k + {n}) % {side}] * B[(k + {n}) % {side}, j] for k in range({laps * side}))\n"
        for n in range(stages)
    )


def _log(size: int) -> str:
    """Dumps of a function of 200 lines, one of which each pass changes."""

    def dump(number: int) -> str:
        body = "".join(
            f"  %{n + 1} = arith.{'addi' if n == number % 200 else 'muli'} %{n}, %0 : i32\n"
            for n in range(200)
        )
        return (
            f"// -----// IR Dump After Pass{number} (pass-{number}) //----- //\n"
            f"func.func @main(%0: i32) -> i32 {{\n{body}  return %200 : i32\n}}\n\n"
        )

    return "".join(map(dump, range(size // len(dump(0)) + 1)))
