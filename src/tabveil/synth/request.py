"""The options of a synthesis, and the checks on them that need no rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tabveil.columns.schema import MOST_ROWS, Schema
from tabveil.io.read.dialect import Dialect
from tabveil.measurements.queries import Clique
from tabveil.privacy.accountant import Budget, check_guarantee
from tabveil.privacy.noise import ExactNoise, Noise
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.errors import TabveilError, is_count, suggest
from tabveil.runtime.files import PathLike
from tabveil.synth.methods import method_named
from tabveil.synth.release.record import Guarantee

Workload = Mapping[Any, float]
_ABSURD_DELTA = 1e-3
"""No table that is large enough to synthesize has so few rows that this is below 1 / rows."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `synthesize`, once they are known to agree. All of them are public."""

    epsilon: float
    delta: float = 1e-9
    schema: Schema = field(default_factory=Schema)
    method: str = "auto"
    generator: str | None = None
    target: str | None = None
    workload: Workload | None = None
    analyses: str | Sequence[str] = ()
    """Formulas, beside the schema's analyses."""
    person: str | None = None
    max_rows: int | None = None
    order: str | None = None
    rare: str = "bucket"
    logic: bool | None = None
    dialect: Dialect = field(default_factory=Dialect)
    ledger: PathLike | None = None
    cap: float | tuple[float, float] | None = None
    save: PathLike | None = None
    cluster: Any = None
    device: str = "cpu"
    seed: int | None = None

    def __post_init__(self) -> None:
        check_guarantee(self.epsilon, self.delta)
        if self.rare not in ("bucket", "omit"):
            raise TabveilError(f"--rare must be 'bucket' or 'omit', not {self.rare!r}.")
        if self.cap is not None and self.ledger is None:
            raise TabveilError("A cap needs a ledger to keep it in. Give --ledger FILE too.")
        if not method_named(self.method).steerable and (self.target is not None or self.workload):
            raise TabveilError(
                f"The method {self.method!r} cannot be steered. "
                "Leave out --target, or use 'auto' or 'aim'."
            )
        if self.order is not None and self.person in (None, self.order):
            raise TabveilError(
                "--order goes with --person: name the id column, and another that orders each "
                "person's rows."
            )
        if self.order is None and (self.person is None) != (self.max_rows is None):
            raise TabveilError(
                "--person and --max-rows go together: name the id column, and how many rows of "
                "each person to use. Or give --person with --order, to keep whole histories."
            )
        cap = self.max_rows
        if cap is not None and not (is_count(cap) and 1 <= cap <= MOST_ROWS):
            raise TabveilError(
                f"--max-rows must be a whole number from 1 to {MOST_ROWS:,}, not {cap!r}."
            )

    @property
    def unit(self) -> PrivacyUnit:
        return PrivacyUnit(self.person, int(self.max_rows or 1))

    def guarantee(self, budget: Budget, noise: Noise) -> Guarantee:
        """With no charges yet."""
        return replace(
            Guarantee.of(budget, []),
            person=self.person,
            max_rows=self.unit.max_rows,
            schema_drafted=self.schema.drafted,
            schema_reviewed=self.schema.reviewed,
            private=type(noise) is ExactNoise,
        )

    def cautions(self) -> Iterator[str]:
        """Options that are valid, and more likely a slip."""
        if self.delta >= _ABSURD_DELTA:
            yield (
                f"A delta of {self.delta:g} is the chance that the promise fails for each person, "
                "which is far too high. Keep --delta far below 1 / rows; the default is 1e-9."
            )
        if self.ledger is not None and not Path(self.ledger).exists():
            yield (
                f"The ledger {self.ledger} is new, so its total starts at zero. If this table was "
                "released before, give the ledger of those runs."
            )
        if self.schema.drafted and not self.schema.reviewed:
            yield (
                "The schema was drafted from the data, without noise, and is not marked as "
                "reviewed. Its values and bounds are published as they are. Check that each is "
                "public knowledge, then set reviewed = true in it."
            )


def numbered_workload(request: Request, names: list[str]) -> dict[Clique, float]:
    """The target and the workload, by the places of their columns in `names`."""
    entries = [
        *(request.workload or {}).items(),
        *([] if request.target is None else [(request.target, 1.0)]),
    ]
    workload = {}
    for key, weight in entries:
        columns = [str(name) for name in (key if isinstance(key, tuple | frozenset) else [key])]
        for name in columns:
            if name not in names:
                raise TabveilError(
                    f"{name!r} is not a released column, so it cannot be a target. "
                    f"{suggest(name, names)}"
                )
        if not (
            1 <= len(set(columns)) <= 3
            and isinstance(weight, int | float)
            and 0 < weight < math.inf
        ):
            raise TabveilError(
                "A workload maps one to three columns to a positive weight, "
                f"not {key!r} to {weight!r}."
            )
        workload[tuple(sorted({names.index(name) for name in columns}))] = float(weight)
    return workload
