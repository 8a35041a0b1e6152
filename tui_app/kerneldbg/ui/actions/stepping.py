"""Opens the stepper on the selected stage's loops."""

from kerneldbg.session import stepping
from kerneldbg.session.shown import Stepper
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.stepper import StepperScreen


def open_stepper(bench: Bench) -> None:
    session, trace, stage, chosen = bench.session, bench.trace, bench.stage, bench.output.chosen()

    def make() -> tuple[str, Stepper]:
        loops = stepping.loops_of(session, trace, stage)
        stepper = stepping.start(session, trace, loops)
        if chosen and chosen.name.partition("[")[0] in (n.tensor for n in stepper.kernel.nests):
            stepper.go_to(chosen.name)
        return trace.title(loops), stepper

    def show(made: tuple[str, Stepper]) -> None:
        bench.checking.resume()
        bench.update()
        bench.app.push_screen(StepperScreen(*made, bench.app.views, bench.app.complain))

    bench.app.views.submit("stepper", make, show)
