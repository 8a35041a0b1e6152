"""How far a check has come, and how long the rest will take."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median_low

from kerneldbg.session.halving import with_code
from kerneldbg.session.ordering import Ordering
from kerneldbg.trace.trace import Trace

# Fewer checks than this say too little about the pace.
FEWEST_TIMED = 3
# The expected end follows the latest estimates with this lag, as a share of the time gone or left.
LAG = 1 / 8


class Pace:
    """A model's stages take far longer than its kernels', so each function has its own pace."""

    def __init__(self, session: Ordering, traces: Sequence[Trace]) -> None:
        self._session, self._traces = session, traces
        self._started = self._asked = time.monotonic()
        self._end: float | None = None

    def at(self, now: float) -> tuple[int, int, float | None]:
        """The checks that are done, all that are expected, and the seconds left if it can tell."""
        times: defaultdict[str, list[float]] = defaultdict(list)
        left, spent = list[tuple[str, float]](), 0.0
        for trace in self._traces:
            for form in with_code(trace):
                if (seconds := self._session.seconds.get(form)) is not None:
                    times[form.function].append(seconds / trace.effort(form))
                    spent += seconds
            left += ((e.function, trace.effort(e)) for e in self._session.checks_left(trace))
        done = sum(map(len, times.values()))
        total = done + max(len(left), 1)
        if done < FEWEST_TIMED or not spent:
            return done, total, None
        # The slowest checks are those that set things up, which the rest need not do again.
        most = sorted(each for own in times.values() for each in own)[-FEWEST_TIMED]
        capped = {name: [min(each, most) for each in own] for name, own in times.items()}
        paces = {name: fmean(own) for name, own in capped.items() if len(own) >= FEWEST_TIMED}
        # The heaviest functions go first, so one that is yet to start is like the lighter ones.
        usual = median_low(paces.values()) if paces else sum(map(sum, capped.values())) / done
        work = sum(paces.get(function, usual) * effort for function, effort in left)
        # The clock runs slower than the checks' own times add up, by the number of processes.
        seconds = work * (now - self._started) / spent
        if self._end is not None and (before := self._end - now) > 0:
            weight = math.exp(-(now - self._asked) / (LAG * min(before, now - self._started)))
            seconds = weight * before + (1 - weight) * seconds
        self._end, self._asked = now + seconds, now
        return done, total, seconds
