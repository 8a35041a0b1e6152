"""Closes a gap: asks for the options that are missing, and reads the same files again with them."""

from collections.abc import Sequence
from functools import partial

from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.session import remedies
from kerneldbg.session.remedies import Field, Reopened
from kerneldbg.ui.actions.reloading import carry_over
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.call import Call
from kerneldbg.ui.screens.remedies import Remedies

KEY = "reopen"


def offer(bench: Bench) -> None:
    call = bench.app.call
    if not call.reopen or any(map(remedies.is_pipe, call.paths)):
        raise InputError("This trace cannot be read a second time, so save it to a file first.")
    given = {option: call.values(option) for option in remedies.FORMS}
    _ask(bench, remedies.fields(bench.report, given))


def _ask(bench: Bench, fields: Sequence[Field], problem: str = "") -> None:
    heading = "Close the gap" if any(each.suggested for each in fields) else "Options"
    form = Remedies(heading, remedies.reason(bench.report), fields, problem)
    bench.app.push_screen(form, lambda answer: _read(bench, answer) if answer else None)


def _read(bench: Bench, fields: Sequence[Field]) -> None:
    """The open trace stays as it is until the other has been read."""
    app, pipeline = bench.app, str(bench.session.settings.pipeline)
    asked, call = app.call, app.call.with_values(remedies.values(fields))

    def attempt() -> Reopened | KerneldbgError:
        assert call.reopen
        try:
            return call.reopen(call.with_values({"pipeline": [pipeline]}).words)
        except KerneldbgError as error:
            return error

    def arrived(outcome: Reopened | KerneldbgError) -> None:
        if isinstance(outcome, KerneldbgError):
            _ask(bench, fields, str(outcome))
        elif app.call is asked and not bench.checking.paused:
            bench.at_rest(partial(_swap, bench, call, outcome, fields))
        else:
            outcome.session.close()

    # From here on, a pause means that the user has cancelled.
    bench.checking.resume()
    bench.activity.begin(KEY, "Reading the files again")
    app.chores.submit(KEY, attempt, arrived)
    app.chores.after(f"after {KEY}", partial(bench.activity.end, KEY))


def _swap(bench: Bench, call: Call, opened: Reopened, fields: Sequence[Field]) -> None:
    app = bench.app
    # A dialog that was opened meanwhile holds stages of the old trace.
    while app.screen is not bench.screen:
        app.pop_screen()
    try:
        carry_over(bench, opened.traces, opened.session)
    except KerneldbgError as error:
        bench.checking.resume()
        _ask(bench, fields, str(error))
    else:
        app.call, app.watched = call, opened.watch
        # The gap was closed to find a wrong stage, so the selection goes to one that turns up.
        bench.drifts = True
