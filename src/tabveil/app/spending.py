"""A project's ledger, as its pages show it. The ledger itself refuses what passes the cap."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import tabveil
from tabveil.app.projects import Project
from tabveil.app.runs import Run
from tabveil.runtime.errors import BudgetError, TabveilError

FIRST_CAP = 3.0


class Balance(NamedTuple):
    cap: float = 0.0
    cap_delta: float = 0.0
    spent: float = 0.0
    delta: float = 0.0
    left: float = 0.0
    """The largest epsilon of one more run."""
    entries: tuple[Any, ...] = ()
    unit: str = ""
    problem: str = ""
    """Why the ledger cannot be used."""

    @property
    def is_untouched(self) -> bool:
        return not (self.entries or self.problem)


def balance(project: Project) -> Balance:
    try:
        found = tabveil.ledger(project.ledger, delta=project.choices.delta)
    except TabveilError as error:
        return Balance(problem=f"{error} Nothing can be spent until the ledger is back.")
    if found.cap is None:
        return Balance(problem=f"{project.ledger} has lost its cap. Set one on the Ledger page.")
    # The ledger allows a little more, as its cap has a larger delta than the total that is shown.
    # Epsilons add up about as squares do, so this keeps that total under the cap too.
    cap = found.cap.epsilon
    room = math.floor(100 * math.sqrt(max(cap**2 - found.epsilon**2, 0))) / 100
    left = min(found.left or 0, room if found.runs else cap)
    return Balance(cap, found.cap.delta, found.epsilon, found.delta, left, found.runs, found.unit)


def set_cap(project: Project, cap: float, delta: float) -> None:
    found = tabveil.ledger(project.ledger)  # One that is missing must not start from nothing.
    if found.runs and found.cap and (cap > found.cap.epsilon or delta != found.cap.delta):
        raise BudgetError(
            f"Some of the budget is spent, so keep δ at {found.cap.delta:g}, and ε at "
            f"{found.cap.epsilon:g} or below.",
            "cap",
        )
    tabveil.ledger(project.ledger, cap=(cap, delta))


def check(found: Balance, epsilon: float) -> None:
    if found.problem:
        raise BudgetError(found.problem)
    if epsilon <= found.left:
        return
    if not found.is_untouched:
        remedy = "Choose a smaller ε." if found.left else "More rows of a release are still free."
    elif found.left < found.cap:
        remedy = "Choose a smaller ε or δ, or raise the cap on the Ledger page."
    else:
        remedy = "Choose a smaller ε, or raise the cap on the Ledger page."
    raise BudgetError(
        f"ε = {epsilon:g} would pass the cap, which leaves room for {found.left:g}. {remedy}",
        "epsilon",
    )


def spent_by(found: Balance, run: Run) -> float:
    """By the ledger, which knows of a charge even if the run was killed the moment after."""
    if run.is_measured:
        return run.job.epsilon
    own = run.folder.parts[-3:]
    first, last = run.status.started, run.status.started + run.status.seconds

    def is_own(entry: Any) -> bool:
        if entry.outputs:
            return any(Path(x).parts[-5:-2] == own for x in entry.outputs)
        # A run that ended with the test of its prior names no output.
        return (
            bool(run.job.epsilon)
            and first <= datetime.fromisoformat(entry.time).timestamp() <= last
        )

    return sum(x.epsilon for x in found.entries if is_own(x))
