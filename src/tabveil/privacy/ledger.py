"""The ledger file: the running total of every release from one table."""

import contextlib
import datetime
import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tabveil.privacy.accountant import Budget, check_guarantee, rho_of
from tabveil.privacy.noise import epsilon_of
from tabveil.runtime.errors import BudgetError
from tabveil.runtime.files import PathLike, replacing, unreadable

FORMAT = 4
LARGE_DELTA = 1e-3
"""No run and no new cap may have such a delta."""
IN_MEMORY = "(in memory)"
"""The place of an input that has none."""
_WAIT_SECONDS = 60
Test = Callable[[Callable[[Budget], None]], None]
"""It is handed the function by which it pays."""


@dataclass(frozen=True)
class Cap:
    """Half of `delta` is for thresholded releases, and half for the conversion to `epsilon`."""

    epsilon: float
    delta: float


@dataclass(frozen=True)
class Run(Budget):
    """What one run was charged, and what its options say of it. Older ledgers have no names."""

    time: str = ""
    """When it was charged, in UTC."""
    command: str = ""
    """`synth`, `verify`, or `prior test` for a run that ended with the test of its prior."""
    input: str = ""
    prior: str = ""
    outputs: tuple[str, ...] = ()
    """Those that it was to write."""


class Protected(NamedTuple):
    """The unit of privacy: all that has one `key` in `table`. With no key, a row of it."""

    table: str | None = None
    """None for a table that stands alone, which has no name."""
    key: str | None = None

    def __str__(self) -> str:
        each = "each row" if self.key is None else f"each {self.key!r}"
        return each if self.table is None else f"{each} of {self.table!r}"


@dataclass(frozen=True)
class Total(Budget):
    """A ledger's first runs together. It is public, as it follows from their options."""

    runs: int
    mark: str
    """Tells those runs from any other ledger's."""


@dataclass(frozen=True)
class Ledger:
    person: str | None
    """With `table`, the unit of privacy."""
    cap: Cap | None
    runs: tuple[Run, ...]
    table: str | None = None

    @property
    def checksum(self) -> str:
        """It shows a slip, not a forgery. The cap and the names of files may be edited."""
        runs = [[*(float(x).hex() for x in astuple(run)[:4]), run.time] for run in self.runs]
        unit = self.person if self.table is None else [self.table, self.person]
        return hashlib.sha256(msgspec.json.encode([unit, runs])).hexdigest()

    @property
    def unit(self) -> Protected:
        return Protected(self.table, self.person)

    def summary(self) -> Total:
        mark = replace(self, table=None).checksum[:16]
        return Total(**asdict(composed(self.runs)), runs=len(self.runs), mark=mark)

    def holds(self, total: Total) -> bool:
        """Whether it starts with those runs."""
        return replace(self, runs=self.runs[: total.runs]).summary().mark == total.mark

    def room(self, *more: Run) -> tuple[float, float]:
        """The rho and the threshold delta that the cap leaves, after any `more` runs.

        Fixed limits on both stay valid when each run is chosen after seeing the last.
        """
        assert self.cap is not None
        half, after = self.cap.delta / 2, composed([*self.runs, *more])
        return rho_of(self.cap.epsilon, half) - after.rho, half - after.threshold_delta

    def largest_epsilon(self, delta: float, threshold_delta: float = 0) -> float:
        """Of one more run under the cap, rounded down. Thresholds would only lower its rho."""
        if (rho := self.room()[0]) < 1e-12:
            return 0
        most = epsilon_of(rho, delta - threshold_delta) if rho < 700 else rho  # Or it overflows.
        return math.floor(most * 1000) / 1000


def composed(runs: Sequence[Budget]) -> Budget:
    """All of them together, at the sum of their deltas."""
    sums = (math.fsum(getattr(run, x.name) for run in runs) for x in fields(Budget))
    epsilon, delta, rho, aside = sums
    if delta < 1 and 0 < epsilon <= 1000:
        epsilon = min(epsilon, epsilon_of(rho, delta - aside))
    return Budget(epsilon, delta, rho, aside)


def charge_ledger(
    path: PathLike,
    run: Run,
    unit: Protected,
    cap: float | tuple[float, float] | None,
    test: Test | None = None,
) -> Ledger:
    """Record the whole of `run` on disk, or refuse. Call it before the first measurement.

    A `test` that may end the run comes first, once the whole is known to fit. Before each of its
    questions it records all that it will then have cost, and that stands if it raises.
    """
    with _locked(path, run.delta, cap) as (before, write):
        tables = {before.table, unit.table} - {None}
        if before.runs and (before.person != unit.key or len(tables) > 1):
            raise BudgetError(
                f"The runs in {path} protected {before.unit}, and "
                f"this one would protect {unit}. Budgets for different units do not add up. "
                "Use the same unit: if the table of people is dropped in only one of them, "
                "drop its columns instead. A separate ledger would not count what was spent."
            )
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")

        def with_run(run: Run) -> Ledger:
            runs = (*before.runs, replace(run, time=now))
            return Ledger(unit.key, before.cap, runs, before.table or unit.table)

        def pay(cost: Budget) -> None:
            write(with_run(replace(run, **asdict(cost), command="prior test", outputs=())))

        _check_prior(path, before, run)
        _check_cap(path, before, run)
        if test is not None:
            test(pay)
        write(after := with_run(run))
    return after


def set_cap(path: PathLike, cap: float | tuple[float, float], delta: float) -> Ledger:
    """Make a ledger, or change its cap: once it has a run, only downwards. `delta` is a run's."""
    with _locked(path, delta, None) as (stored, write):
        ledger = replace(stored, cap=_cap(path, stored.cap if stored.runs else None, cap, delta))
        write(ledger)
    return ledger


@contextlib.contextmanager
def _locked(
    path: PathLike, delta: float, cap: float | tuple[float, float] | None
) -> Iterator[tuple[Ledger, Callable[[Ledger], None]]]:
    """The ledger and a way to replace it. A new cap stands even if it refuses this very run."""
    import filelock

    real = Path(os.path.realpath(path))
    try:
        with filelock.FileLock(f"{real}.lock", timeout=_WAIT_SECONDS):
            stored = read_ledger(real) if real.exists() else Ledger(None, None, ())
            capped = replace(stored, cap=_cap(path, stored.cap, cap, delta))
            if capped != stored:
                _write(real, capped)
            yield capped, partial(_write, real)
    except filelock.Timeout:
        raise BudgetError(f"Another run keeps {path} locked. Try again when it ends.") from None
    except OSError as error:
        raise unreadable(path, error) from None


def _write(path: Path, ledger: Ledger) -> None:
    document = {"format": FORMAT, **asdict(ledger), "checksum": ledger.checksum}
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def read_ledger(path: Path) -> Ledger:
    try:
        document = msgspec.json.decode(path.read_bytes())
        if document["format"] > FORMAT:
            raise BudgetError(f"{path} was written by a newer tabveil. Upgrade tabveil.")
        if ledger := _checked(document):
            return ledger
    except BudgetError:
        raise
    except (msgspec.MsgspecError, TypeError, KeyError, ValueError):
        pass
    except OSError as error:
        raise unreadable(path, error) from None
    raise BudgetError(
        f"{path} is damaged, is not a ledger, or has had its runs edited. Restore it from a "
        "backup: a new ledger would forget what was spent."
    )


def _checked(document: dict[str, Any]) -> Ledger | None:
    """Format 1 had no checksum, so each of its runs is held against its own epsilon."""
    if old := document["format"] == 1:
        document["runs"] = [run["budget"] | {"time": run["time"]} for run in document["runs"]]
    ledger = msgspec.convert(document, Ledger)
    if ledger.cap:
        check_guarantee(ledger.cap.epsilon, ledger.cap.delta)
    for run in ledger.runs if old else ():
        due = Budget.of(run.epsilon, run.delta, thresholds=run.threshold_delta != 0)
        is_due = math.isclose(run.rho, due.rho, rel_tol=1e-3)
        if not is_due or run.threshold_delta != due.threshold_delta:
            return None
    return ledger if old or document["checksum"] == ledger.checksum else None


def _cap(
    path: PathLike, stored: Cap | None, asked: float | tuple[float, float] | None, delta: float
) -> Cap | None:
    if asked is None:
        return stored
    default_delta = stored.delta if stored else min(10 * delta, (LARGE_DELTA + delta) / 2)
    cap = Cap(*asked) if isinstance(asked, tuple) else Cap(asked, default_delta)
    check_guarantee(cap.epsilon, cap.delta)
    if not stored and cap.delta >= LARGE_DELTA:
        raise BudgetError(
            f"--cap-delta must be below {LARGE_DELTA:g}, or the cap would say little.", "cap"
        )
    if stored and (cap.epsilon > stored.epsilon or cap.delta != stored.delta):
        raise BudgetError(
            f"{path} has a cap of epsilon {stored.epsilon:g} at delta {stored.delta:g}, "
            "which a run cannot loosen. Leave out --cap, or edit the file if the policy has "
            "changed.",
            "cap",
        )
    return Cap(float(cap.epsilon), float(cap.delta))


def _check_prior(path: PathLike, ledger: Ledger, run: Run) -> None:
    """Last year's raw table may share no row with this year's, so no count would show it."""
    is_named = run.prior not in ("", run.input) and IN_MEMORY not in run.prior
    if is_named and any(x.input == run.prior for x in ledger.runs):
        raise BudgetError(
            f"The prior {run.prior} was the private input of a run in {path}, and a prior is not "
            "protected. Give that run's saved release instead. If the table has since been made "
            "public, give a copy of it.",
            "prior",
        )


def _check_cap(path: PathLike, ledger: Ledger, asked: Run) -> None:
    if ledger.cap is None:
        return
    rho, delta = ledger.room(asked)
    if min(rho, delta) >= 0:
        return
    if delta < 0:
        remedy = "Use a smaller --delta, or a complete schema."
    elif most := ledger.largest_epsilon(asked.delta, asked.threshold_delta):
        remedy = f"An epsilon of up to {most:g} would fit."
    else:
        remedy = "Sample from a saved release instead: that is free."
    raise BudgetError(
        f"This run would pass the cap in {path} (epsilon {ledger.cap.epsilon:g}, delta "
        f"{ledger.cap.delta:g}). It asks for rho {asked.rho:.4g}, "
        f"and {max(ledger.room()[0], 0):.4g} is left. {remedy}",
        "epsilon",
    )
