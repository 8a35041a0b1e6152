"""Temporaries take turns in memory, and are watched as if they did not."""

import random
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from kerneldbg.errors import CrashError, NotRunnableError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import F32
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Resources, Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.native.sharing import Sharing
from random_kernels import program_of

SIZE, STEPS = 100_000, 12
# Each tensor is shorter than the last, so that it leaves part of its host unused.
CHAIN = f"T0: f32[{SIZE}]\n" + "".join(
    f"T{n}[i:{SIZE - 5000 * n}] = T{n - 1}[i] + T{max(n - 2, 0)}[i + 1]\n"
    for n in range(1, STEPS + 1)
)


@pytest.fixture(scope="module")
def runner():
    # Room for half of the chain.
    with closing(Runner(Resources(memory=5 * 4 * SIZE))) as runner:
        yield runner


def run_chain(runner, module, calls=1, data=None, **options):
    data = data or SharedArray.holding(F32, np.ones((calls, SIZE), np.float32))
    output = SharedArray(F32, module.outputs[0].shape, calls)
    timing = runner.run(module, {"T0": data, f"T{STEPS}": output}, **options)
    return output.array, timing


@pytest.mark.parametrize("options", [{}, {"repeat": 2}, {"calls": 3}, {"optimised": True}])
def test_the_limit_counts_only_live_values(runner, options):
    module = legalise(program_of(CHAIN))
    assert sum(each.bytes for each in module.buffers) > runner.resources.memory
    assert (run_chain(runner, module, **options)[0] == 377).all()


def test_the_limit_still_refuses_the_live_values():
    with pytest.raises(NotRunnableError, match="over the limit"):
        Resources(memory=4 * 4 * SIZE).admit_run(legalise(program_of(CHAIN)))


def test_intermediates_are_kept_as_far_as_the_limit_allows(runner):
    module = legalise(program_of(CHAIN))
    data = SharedArray.holding(F32, np.ones((1, SIZE), np.float32))
    run_chain(runner, module, data=data, reuse=True)
    output, timing = run_chain(runner, module, data=data, reuse=True)
    assert (output == 377).all()
    assert 0 < len(timing.reused) < STEPS - 1


def with_launch(module, number, body):
    """With `body` in place of a launch, given that launch's tensor as %t."""
    tensor = module.launches[number].tensor
    launches = list(module.launches)
    launches[number] = Launch("planted", tensor, (tensor,), (), (), (), 0)
    text = f"{module.text}\ndefine void @planted(ptr %t) {{\n{body}\nret void\n}}\n"
    return replace(module, text=text, launches=tuple(launches))


def test_an_earlier_value_does_not_stand_in_for_an_unwritten_one(runner):
    module = with_launch(legalise(program_of(CHAIN)), 8, "")
    assert Sharing.of(module).hosts["T9"] != "T9"
    assert np.isnan(run_chain(runner, module)[0]).all()


@pytest.mark.parametrize(
    ("place", "message"),
    [(-1, "before the start of T9"), (55_000, "past the end of T9"), (-3000, "SIGSEGV")],
)
def test_a_guest_is_guarded_at_its_own_ends(runner, place, message):
    body = f"%p = getelementptr float, ptr %t, i64 {place}\nstore float 1.0, ptr %p"
    with pytest.raises(CrashError, match=message):
        run_chain(runner, with_launch(legalise(program_of(CHAIN)), 8, body))


def test_thousands_of_buffers_share_a_few_hosts_and_never_at_once():
    draw, count = random.Random(0), 3000
    buffers = [Buffer(f"t{n}", F32, (draw.randrange(1, 9999),), "temporary") for n in range(count)]
    launches = [
        Launch("f", f"t{n}", (f"t{n}", f"t{max(n - draw.randint(1, 6), 0)}"), (), (), (), 0)
        for n in range(count)
    ]
    hosts = Sharing.of(Module("", tuple(buffers), tuple(launches))).hosts
    assert len(set(hosts.values())) < 12
    sizes = {each.name: each.bytes for each in buffers}
    assert all(sizes[name] <= sizes[host] for name, host in hosts.items())
    holds = {}
    for launch in launches:
        holds[hosts[launch.tensor]] = launch.tensor
        assert all(holds[hosts[name]] == name for name in launch.buffers)


def test_small_buffers_do_not_take_turns_through_many_calls():
    names = [f"t{n}" for n in range(200)]
    buffers = tuple(Buffer(name, F32, (4,), "temporary") for name in names)
    module = Module("", buffers, tuple(Launch("f", n, (n,), (), (), (), 0) for n in names))
    assert len(set(Sharing.of(module).hosts.values())) == 1
    assert len(set(Sharing.of(module, calls=100).hosts.values())) == len(names)
