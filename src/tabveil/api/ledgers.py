"""`ledger`: what has been spent on a group of people, and what is left."""

from dataclasses import dataclass
from pathlib import Path

from tabveil.privacy.accountant import check_guarantee
from tabveil.privacy.ledger import Cap, Run, read_ledger, set_cap
from tabveil.runtime.events import entry_point
from tabveil.runtime.files import PathLike, check_outputs


@dataclass(frozen=True)
class Statement:
    """A ledger, as it stands."""

    runs: tuple[Run, ...]
    """Each has its `time`, `command`, `input`, `prior`, `outputs`, `epsilon` and `delta`."""
    unit: str
    """What the runs protect, such as "each row". The first run settles it."""
    epsilon: float
    """With `delta`, the guarantee of all runs together."""
    delta: float
    cap: Cap | None
    left: float | None
    """The largest epsilon at which one more run is sure to fit under the cap, if there is one."""


@entry_point
def ledger(
    path: PathLike, *, cap: float | tuple[float, float] | None = None, delta: float = 1e-9
) -> Statement:
    """Every run that was charged to a ledger, and their total. It spends nothing.

    Args:
        path: The file that `synthesize` was given as its `ledger`.
        cap: An epsilon, or (epsilon, delta). It makes a new ledger with this limit, or changes the
            limit of one that exists. Once that has a run, it can only be lowered.
        delta: That of the next run. A new cap's delta is ten times this, by default.
    """
    check_guarantee(1, delta)
    if cap is None:
        found = read_ledger(Path(path))
    else:
        check_outputs([path], [])
        found = set_cap(path, cap, delta)
    left = None
    if found.cap:  # A run that learns undeclared values takes half of its delta for thresholds.
        has_delta = found.room(Run(0, delta, 0, delta / 2))[1] >= 0
        left = found.largest_epsilon(delta) if has_delta else 0.0
    total, unit = found.summary(), str(found.unit) if found.runs else ""
    return Statement(found.runs, unit, total.epsilon, total.delta, found.cap, left)
