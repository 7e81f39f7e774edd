"""The command `ledger`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import tabveil
from tabveil.cli.declaring import argument, option
from tabveil.cli.flags import cap_of
from tabveil.cli.terminal import terminal


def ledger(
    path: Annotated[Path, argument("What `synth --ledger` keeps.", "FILE")],
    cap: Annotated[
        float | None, option("Start a ledger with this limit, or lower it.", "E")
    ] = None,
    cap_delta: Annotated[float | None, option("Its delta. Default: 10 x --delta.", "D")] = None,
    delta: Annotated[float, option("That of the next run.", "D")] = 1e-9,
) -> None:
    """List every run on these people, their total, and what is left. It spends no budget."""
    terminal.show(_lines(tabveil.ledger(path, cap=cap_of(cap, cap_delta), delta=delta), delta))


def _lines(found: "tabveil.Statement", delta: float) -> Iterator[str]:
    from tabveil.privacy.accountant import rounded_up as up

    for number, run in enumerate(found.runs, 1):
        when, what = run.time[:16].replace("T", " "), run.command or "a run"
        yield f"{number}. {when} UTC  {what}: epsilon {up(run.epsilon)}, delta {run.delta:g}"
        places = [("input", run.input), ("prior", run.prior), *(("output", x) for x in run.outputs)]
        yield from (f"     {role:<6}  {place}" for role, place in places if place)
    if found.runs:
        yield f"Total: epsilon {up(found.epsilon)}, delta {up(found.delta)} for {found.unit}."
    else:
        yield "No run yet."
    if found.cap is None:
        yield "No cap. To set one, give --cap."
        return
    cap = f"Cap: epsilon {found.cap.epsilon:g}, delta {found.cap.delta:g}."
    if found.left:
        yield f"{cap} One more run fits with epsilon up to {found.left:g}, at delta {delta:g}."
    else:
        yield f"{cap} Nothing is left for a run at delta {delta:g}."
