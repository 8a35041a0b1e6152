"""Drives the app with no terminal: for scripts, screenshots and tests."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from textual.pilot import Pilot

from kerneldbg.ui.app import Debugger


@dataclass(frozen=True)
class Capture:
    text: str
    svg: str


async def settle(pilot: Pilot[None]) -> None:
    """Returns when every check has finished and the screen shows it."""
    app, quiet = pilot.app, 0
    assert isinstance(app, Debugger)
    while quiet < 2 and not app.failure and app.is_running:
        while app.busy and not app.failure and app.is_running:
            await asyncio.sleep(0.02)
        await pilot.pause(0.02)
        quiet = 0 if app.busy else quiet + 1


def screen_text(app: Debugger) -> str:
    # Textual offers the composed screen as SVG only, so this goes to its compositor.
    strips = app.screen._compositor.render_strips()
    return "\n".join(strip.text.rstrip() for strip in strips)


def drive(app: Debugger, keys: Sequence[str], size: tuple[int, int]) -> Capture:
    async def session() -> Capture:
        capture = Capture("", "")
        async with app.run_test(size=size, notifications=True) as pilot:
            for key in [*keys, None]:
                await settle(pilot)
                if app.failure or app.return_code is not None:
                    break
                capture = Capture(screen_text(app), app.export_screenshot())
                await pilot.press(*([key] if key else []))
        return capture

    app.wary = False
    return asyncio.run(session())
