"""The one place that decides which inputs a stage meets, whatever its format."""

import itertools
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from dataclasses import replace

import cachetools
import numpy as np

from kerneldbg.check.aims import Aims
from kerneldbg.check.definedness import Domain
from kerneldbg.check.inputs import edges, patterns, scales
from kerneldbg.check.inputs.given import completed
from kerneldbg.check.inputs.sets import Draw, Inputs, Kind, generate, integers, normal
from kerneldbg.check.reference import Reference, is_large
from kerneldbg.check.settings import Settings
from kerneldbg.errors import CrashError, NotRunnableError, TimedOutError
from kerneldbg.evaluate.arrays import decode, encode, typical
from kerneldbg.evaluate.work import EVALUATED_TERMS
from kerneldbg.ir.module import FLUSHES
from kerneldbg.ir.numbers import F32, Format
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array, SharedArray

# A small kernel is called many times: until it has given so many outputs, or taken so many inputs.
PLAIN_OUTPUTS, AIMED_OUTPUTS, MOST_CALLS, MOST_ELEMENTS = 256, 2048, 1024, 1 << 17
# Exact inputs go up to this, by the mantissa of the narrowest arithmetic.
EXACT_LIMITS = {0: 1, 7: 2, 10: 3, 23: 15}
# Outputs are of an ordinary size within this factor of 1, if a nudge grows no more than that.
ORDINARY_SIZE, ORDINARY_GAIN = 1e4, 64
# So many outputs of a large kernel tell that.
TYPICAL_POSITIONS = 64
# Weights are divided by these powers of their fan-in, until a deep model is ordinary.
DAMPINGS = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75)


class InputMaker:
    """Sets are made when first needed, so a stage that fails early never pays for the rest."""

    def __init__(self, reference: Reference, domain: Domain, settings: Settings) -> None:
        self._reference, self._domain, self._settings = reference, domain, settings
        self._tensors, self._aims = reference.inputs, reference.aims
        self._scales = scales.block_scales(self._tensors, reference.program)
        limit = max(n for bits, n in EXACT_LIMITS.items() if bits <= self._aims.narrowest.mantissa)
        # With a tolerance, a stage may round to any format.
        self.exact_limit = min(limit, 4) if settings.tolerance else limit
        self._made: MutableMapping[Aims | None, tuple[list[Inputs], Iterator[Inputs]]]
        self._made = cachetools.LRUCache(4)
        self._passed: dict[Inputs, list[Inputs]] = {}
        # The inputs that have the user's values in every set.
        self.fixed: Collection[str] = ()

    @property
    def bytes(self) -> int:
        sets = (inputs for made, _ in self._made.values() for inputs in made)
        return sum(each.array.nbytes for inputs in sets for each in inputs.arrays.values())

    def forget(self) -> None:
        """Frees the sets now. Their makers refer to this, so they would wait for a collection."""
        self._made.clear()
        self._passed = {}

    @property
    def most_ordinary(self) -> Inputs:
        """The user's, or else the last of the plain sets, which a deep model tolerates best."""
        plain = [*self._remembered(None)]
        if not plain:
            raise NotRunnableError("it is undefined on all plain inputs")
        return plain[0] if plain[0].kind == "given" else plain[-1]

    def sets(self, stage: Aims | None = None, passed: Inputs | None = None) -> Iterator[Inputs]:
        """Plain inputs, those that a caller `passed`, and those that aim at both stages."""
        yield from self._remembered(None)
        if passed:
            if passed not in self._passed:
                self._passed = {passed: [*self._usable(iter([passed]))]}
            yield from self._passed[passed]
        if self.has_corners:
            yield from self._remembered(self._aims.joined(stage or Aims(), self._tensors))

    @property
    def has_corners(self) -> bool:
        """A model's tokens and masks have none but those that the plain sets draw."""
        program, uses = self._reference.program, self._domain.steering.values()
        bound = sum(each.binds for each in uses) if program and program.has_weights else 0
        return len(self._tensors) > bound and not self._reference.is_recorded

    def _remembered(self, aims: Aims | None) -> Iterator[Inputs]:
        if aims not in self._made:
            self._made[aims] = [], self._usable(self._aimed(aims) if aims else self._plain())
        made, maker = self._made[aims]
        for number in itertools.count():
            try:
                made += itertools.islice(maker, int(number == len(made)))
            except BaseException:
                # A generator that raised is finished, and later stages would pass untried.
                del self._made[aims]
                raise
            if number == len(made):
                return
            yield made[number]

    def _pinned(self, sets: Iterator[Inputs]) -> Iterator[Inputs]:
        given = self._settings.offered(self._tensors) if self.fixed else {}
        # A stage may call its inputs something else, and then any of them could be meant.
        names = self.fixed if given.keys() >= {*self.fixed} else given
        for inputs in sets:
            if not (inputs.probe and inputs.probe.name in names):
                for name in names:
                    repeated = np.repeat(given[name][np.newaxis], inputs.calls, 0)
                    inputs.arrays[name] = SharedArray.holding(inputs.arrays[name].type, repeated)
                yield inputs

    def _usable(self, sets: Iterator[Inputs]) -> Iterator[Inputs]:
        """Those on which the reference is defined. A crash counts only on the plainest."""
        for inputs in filter(None, map(self._reference.finishing, self._pinned(sets))):
            if not (defined := self._domain.defined_part(inputs)):
                if inputs.kind == "given":
                    raise NotRunnableError(f"it is undefined on your inputs: {self._domain.cause}")
                continue
            try:
                self._reference.prepare(defined)
            except CrashError as crash:
                if inputs.kind in ("given", "exact"):
                    raise
                if isinstance(crash, TimedOutError):
                    return
            else:
                yield defined

    def _calls(self, outputs: int, fewest: int = 1) -> int:
        reference = self._reference
        size = sum(each.size for each in (*self._tensors, *reference.outputs))
        wanted = fewest * -(-outputs // max(fewest * sum(t.size for t in reference.outputs), 1))
        affordable = MOST_ELEMENTS // max(size, 1), EVALUATED_TERMS // max(reference.terms, 1)
        return max(1, min(wanted, MOST_CALLS, *affordable)) if self._tensors else 1

    def drawn(self, kind: Kind, draws: list[Draw], calls: int, salt: int = 0) -> Inputs:
        arrays = {}
        for number, tensor in enumerate(self._tensors):
            seed, scale = [self._settings.seed, number, salt], self._scales.get(tensor.name)
            arrays[tensor.name] = generate(tensor, calls, draws, seed, scale)
            if scale:
                limit = self.exact_limit if kind == "exact" else None
                scales.vary(arrays[tensor.name].array, scale, limit, seed)
        return self._domain.confined(Inputs(kind, arrays, calls))

    def _plain(self) -> Iterator[Inputs]:
        settings, program = self._settings, self._reference.program
        if (given := settings.offered(self._tensors)) or self._reference.is_recorded:
            arrays = completed(given, self._tensors, settings.seed)
            yield self._domain.confined(Inputs("given", arrays, leads=True), given)
        if self._reference.is_recorded:
            return
        exact = [integers(self.exact_limit)]
        if program and any(isinstance(each, Sort) for each in program.tensors):
            # Only ties show whether a sort is stable.
            exact = [integers(1 << 12), integers(3)]
        # Whole numbers saturate a function such as tanh, which would hide a wrong index.
        leads = not (self._aims.calls_library and self._tensors)
        yield replace(self.drawn("exact", exact, self._calls(PLAIN_OUTPUTS)), leads=leads)
        if not self._tensors:
            return
        signs = (0, -1, 1) if self._aims.calls_library else (0, -1)
        draws = [self._tamed(normal(sign)) for sign in signs]
        realistic = self.drawn("realistic", draws, self._calls(PLAIN_OUTPUTS, len(draws)), 1)
        yield replace(realistic, leads=not leads)
        yield from self._damped()

    def _tamed(self, draw: Draw) -> Draw:
        """Large integers are too likely to be undefined in code that is not watched."""
        small = integers(patterns.SMALL_INTEGERS)
        return lambda random, element, count: (small if self._is_risky(element) else draw)(
            random, element, count
        )

    def _is_risky(self, element: Format) -> bool:
        return self._domain.is_blind and not element.is_float and element.bits > 16

    def _damped(self) -> Iterator[Inputs]:
        """For a deep model, the largest weights with which it stays ordinary."""
        weights = [each for each in self._tensors if each.type.is_float and each.shape[1:]]
        # Those of a few bits would only turn to zero. Their scales are damped instead.
        weights = [each for each in weights if not each.type.is_sub_byte]
        is_small = self._calls(MOST_CALLS) > 1
        if len(weights) < (2 if is_small else 3):
            return
        plain = self.drawn("realistic", [self._tamed(normal())], self._calls(PLAIN_OUTPUTS), 2)
        if self._is_ordinary(replace(plain, arrays={**plain.arrays})):
            return
        for damping in DAMPINGS:
            if self._is_ordinary(inputs := _weighted(plain, weights, damping)):
                break
        del plain
        yield inputs

    def _is_ordinary(self, inputs: Inputs) -> bool:
        reference = self._reference

        def expected(inputs: Inputs, output: Tensor) -> Array:
            if not is_large(reference):
                return reference.expected(inputs, output)
            few = reference.positions(inputs, output)[:TYPICAL_POSITIONS]
            return reference.expected(inputs, output, few)

        outputs = [each for each in reference.outputs if each.type.is_float]
        if not (plain := next(self._usable(iter([inputs])), None)):
            return True
        if any(typical(expected(plain, each)) >= ORDINARY_SIZE for each in outputs):
            return False
        floats = {name: each for name, each in inputs.arrays.items() if each.type.mantissa > 1}
        nudge = 2.0 ** (3 - min((each.type.mantissa for each in floats.values()), default=3))
        arrays = inputs.arrays | {name: _scaled(each, 1 + nudge) for name, each in floats.items()}
        for nudged in self._usable(iter([replace(inputs, arrays=arrays)])):
            for before, after in ((expected(plain, e), expected(nudged, e)) for e in outputs):
                with np.errstate(all="ignore"):
                    change = typical(after.astype(np.float64) - before)
                if change > ORDINARY_GAIN * nudge * typical(before):
                    return False
        return True

    def _aimed(self, aims: Aims) -> Iterator[Inputs]:
        for inputs in self._corners(aims):
            for each in inputs.arrays.values() if FLUSHES in aims.fast_maths else ():
                # A narrower exponent is widened before any arithmetic, and is normal then.
                if each.type.has_infinity and each.type.exponent >= F32.exponent:
                    bits = each.array.view(f"u{each.type.size}")
                    bits[bits & each.type.top_exponent_code == 0] &= each.type.sign_mask
            yield inputs

    def _corners(self, aims: Aims) -> Iterator[Inputs]:
        reference, tolerance = self._reference, self._settings.tolerance
        finite = not aims.fast_maths.isdisjoint({"nnan", "ninf"})
        # A large sum of products treats all values alike, and is costly to try again.
        if aims.nonlinear or reference.terms <= EVALUATED_TERMS:
            # A tolerance is meant for values of an ordinary size.
            large = () if tolerance else patterns.LARGE_ROWS
            rows = itertools.chain(*itertools.zip_longest(large, patterns.ORDINARY_ROWS))
            yield self._patterned("edge", [each for each in rows if each], 3)
            if aims.sums and any(each.bits <= 8 and each.is_float for each in self._aims.roundings):
                # A probe puts only an input's own values before the rounding that follows a sum.
                yield self._patterned("edge", patterns.FADING_ROWS, 6)
            if not (tolerance and aims.sums):
                yield self._patterned("edge", patterns.landmarks(aims.constants), 4)
                if not finite and any(each.type.is_float for each in self._tensors):
                    yield self._patterned("extreme", patterns.specials(aims.constants), 5)
        # A tolerance invites a stage to round, so the boundaries of its formats are not sought.
        targets = (self._aims if tolerance else aims).roundings
        if not targets and patterns.float_codes(self._aims.constants):
            # Only a probe has NaNs with any bits.
            targets = (F32,)
        probed = self._tensors, reference.outputs, reference.program, targets, self._settings.seed
        for inputs in edges.edge_inputs(*probed, self._scales):
            assert inputs.probe
            if (use := self._domain.steering.get(inputs.probe.name)) and (use.counts or use.binds):
                continue
            if not (finite and inputs.kind == "extreme") and not self._is_risky(inputs.probe.type):
                yield self._domain.confined(inputs, [inputs.probe.name])

    def _patterned(self, kind: Kind, chosen: Sequence[patterns.Pattern], salt: int) -> Inputs:
        plan = patterns.schedule(self._tensors, chosen)
        calls = self._calls(AIMED_OUTPUTS, len(plan))
        arrays = {
            tensor.name: patterns.patterned(
                tensor,
                calls,
                [{}] if self._is_risky(tensor.type) else plan,
                [self._settings.seed, number, salt],
                self._scales.get(tensor.name),
            )
            for number, tensor in enumerate(self._tensors)
        }
        return self._domain.confined(Inputs(kind, arrays, calls))


def _weighted(inputs: Inputs, weights: Sequence[Tensor], damping: float) -> Inputs:
    arrays = dict(inputs.arrays)
    for each in weights:
        fan_in = max(each.size // max(each.shape[0], each.shape[-1], 1), 1)
        arrays[each.name] = _scaled(arrays[each.name], fan_in**-damping)
    return replace(inputs, arrays=arrays)


def _scaled(shared: SharedArray, factor: float) -> SharedArray:
    if shared.type == F32:
        scaled = SharedArray(F32, shared.shape, shared.calls)
        np.multiply(shared.array, factor, out=scaled.array)
        return scaled
    values = decode(shared.array, shared.type) * factor
    return SharedArray.holding(shared.type, encode(values, shared.type))
