"""The ledger file: the running total of every release from one table."""

import datetime
import hashlib
import math
import os
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec

from tabveil.privacy.accountant import Budget, check_guarantee, rho_of
from tabveil.privacy.noise import epsilon_of
from tabveil.runtime.errors import BudgetError
from tabveil.runtime.files import PathLike, replacing, unreadable

FORMAT = 3
LARGE_DELTA = 1e-3
"""No run and no new cap may have such a delta."""
_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Cap:
    """Half of `delta` is for thresholded releases, and half for the conversion to `epsilon`."""

    epsilon: float
    delta: float


@dataclass(frozen=True)
class Run(Budget):
    time: str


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
    def rho(self) -> float:
        return math.fsum(run.rho for run in self.runs)

    @property
    def threshold_delta(self) -> float:
        return math.fsum(run.threshold_delta for run in self.runs)

    @property
    def checksum(self) -> str:
        """It shows a slip, not a forgery. The cap is policy, and may be edited."""
        runs = [[*(float(x).hex() for x in astuple(run)[:4]), run.time] for run in self.runs]
        unit = self.person if self.table is None else [self.table, self.person]
        return hashlib.sha256(msgspec.json.encode([unit, runs])).hexdigest()

    def summary(self) -> Total:
        mark = replace(self, table=None).checksum[:16]
        return Total(*self.total(), self.rho, self.threshold_delta, len(self.runs), mark)

    def holds(self, total: Total) -> bool:
        """Whether it starts with those runs."""
        return replace(self, runs=self.runs[: total.runs]).summary().mark == total.mark

    def total(self) -> tuple[float, float]:
        """The (epsilon, delta) of all runs together, at the sum of their deltas."""
        delta = math.fsum(run.delta for run in self.runs)
        plain = math.fsum(run.epsilon for run in self.runs)
        if delta >= 1 or plain > 1000:
            return plain, delta
        return min(plain, epsilon_of(self.rho, delta - self.threshold_delta)), delta


def charge_ledger(
    path: PathLike, budget: Budget, unit: Protected, cap: float | tuple[float, float] | None
) -> Ledger:
    """Record the whole of `budget` on disk, or refuse. Call it before the first measurement."""
    real = Path(os.path.realpath(path))
    try:
        with filelock.FileLock(f"{real}.lock", timeout=_WAIT_SECONDS):
            before = read_ledger(real) if real.exists() else Ledger(unit.key, None, ())
            tables = {before.table, unit.table} - {None}
            if before.person != unit.key or len(tables) > 1:
                raise BudgetError(
                    f"The runs in {path} protected {Protected(before.table, before.person)}, and "
                    f"this one would protect {unit}. Budgets for different units do not add up. "
                    "Use the same unit: if the table of people is dropped in only one of them, "
                    "drop its columns instead. A separate ledger would not count what was spent."
                )
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
            capped = replace(before, cap=_cap(path, before.cap, cap, budget))
            if capped != before:  # A new cap stands even if it refuses this very run.
                _write(real, capped)
            runs = (*before.runs, Run(**asdict(budget), time=now))
            after = replace(capped, runs=runs, table=before.table or unit.table)
            _check_cap(path, before, after)
            _write(real, after)
    except filelock.Timeout:
        raise BudgetError(f"Another run keeps {path} locked. Try again when it ends.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    return after


def _write(path: Path, ledger: Ledger) -> None:
    document = {"format": FORMAT, **asdict(ledger), "checksum": ledger.checksum}
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def read_ledger(path: Path) -> Ledger:
    try:
        document = msgspec.json.decode(path.read_bytes())
        if (newer := document["format"] > FORMAT) is False and (ledger := _checked(document)):
            return ledger
    except (msgspec.MsgspecError, TypeError, KeyError, ValueError):
        newer = False
    if newer:
        raise BudgetError(f"{path} was written by a newer tabveil. Upgrade tabveil.")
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
        if (
            not math.isclose(run.rho, due.rho, rel_tol=1e-3)
            or run.threshold_delta != due.threshold_delta
        ):
            return None
    return ledger if old or document["checksum"] == ledger.checksum else None


def _cap(
    path: PathLike, stored: Cap | None, asked: float | tuple[float, float] | None, budget: Budget
) -> Cap | None:
    if asked is None:
        return stored
    default_delta = (
        stored.delta if stored else min(10 * budget.delta, (LARGE_DELTA + budget.delta) / 2)
    )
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


def _check_cap(path: PathLike, before: Ledger, after: Ledger) -> None:
    """Fixed limits on rho and delta stay valid when each run is chosen after seeing the last."""
    if after.cap is None:
        return
    rho, delta = rho_of(after.cap.epsilon, after.cap.delta / 2), after.cap.delta / 2
    if after.rho <= rho and after.threshold_delta <= delta:
        return
    asked, left = after.runs[-1], rho - before.rho
    if after.threshold_delta > delta:
        remedy = "Use a smaller --delta, or a complete schema."
    elif left > 1e-12 and (most := epsilon_of(left, asked.delta - asked.threshold_delta)) >= 0.001:
        remedy = f"An epsilon of up to {math.floor(most * 1000) / 1000:g} would fit."
    else:
        remedy = "Sample from a saved release instead: that is free."
    raise BudgetError(
        f"This run would pass the cap in {path} (epsilon {after.cap.epsilon:g}, delta "
        f"{after.cap.delta:g}). It asks for rho {asked.rho:.4g}, "
        f"and {max(left, 0):.4g} is left. {remedy}",
        "epsilon",
    )
