"""The options of a synthesis, and the checks on them that need no rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tabveil.columns.dropped import Said
from tabveil.columns.schema import MOST_ROWS, Schema, load_schema
from tabveil.io.output import destination
from tabveil.io.read.dialect import Dialect
from tabveil.measurements.queries import Clique
from tabveil.privacy.accountant import check_guarantee
from tabveil.privacy.ledger import LARGE_DELTA
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.errors import SchemaError, SettingError, TabveilError, is_count, suggest
from tabveil.runtime.files import PathLike
from tabveil.synth.methods import generator_named, method_named

Workload = Mapping[Any, float]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `synthesize`, once they are known to agree. All of them are public."""

    epsilon: float
    delta: float = 1e-9
    schema: Schema = field(default_factory=Schema)
    prior: Any = None
    """A public table or database, or a release, as the user gave it."""
    method: str = "auto"
    generator: str | None = None
    target: str | None = None
    workload: Workload | None = None
    analyses: str | Sequence[str] = ()
    """Formulas, beside the schema's analyses."""
    person: str | None = None
    max_rows: int | None = None
    order: str | None = None
    unit: str | None = None
    """ "row" or "person": the steward vouches for the unit, whatever looks like an id."""
    rare: str = "bucket"
    logic: bool | None = None
    table: str | Sequence[str] | None = None
    query: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    ledger: PathLike | None = None
    cap: float | tuple[float, float] | None = None
    save: PathLike | None = None
    output: Any = None
    """A path, or the `Address` of a database."""
    rows: int | None = None
    """Those that go into `output`."""
    card: PathLike | None = None
    cluster: Any = None
    device: str = "cpu"
    seed: int | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Request":
        """From those of a function's arguments that are options. None stands for the default."""
        given = {x.name: arguments.get(x.name) for x in fields(cls)}
        options = {name: x for name, x in given.items() if x is not None or name == "epsilon"}
        options["output"] = destination(given["output"], bool(arguments.get("replace")))
        return cls(**options | {"schema": load_schema(given["schema"])})  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        check_rows(self.rows)
        if self.output is None and self.rows is not None:
            raise SettingError(
                "rows goes with output. To get rows as a table, call sample(rows).", "rows"
            )
        check_guarantee(self.epsilon, self.delta)
        if self.delta >= LARGE_DELTA:
            raise SettingError(
                f"A delta of {self.delta:g} is the chance that the promise fails for each person, "
                f"and must be below {LARGE_DELTA:g}. Keep --delta far below 1 / people; the "
                "default is 1e-9.",
                "delta",
            )
        if self.schema.drafted and not self.schema.reviewed:
            raise SchemaError(
                "The schema was drafted from the data, without noise, and nobody has reviewed it. "
                "Its values and bounds would be published as they are. Keep those that are public "
                "knowledge, delete the rest, and set reviewed = true under [draft]."
            )
        self.said.check()
        if self.rare not in ("bucket", "omit"):
            raise SettingError(f"--rare must be 'bucket' or 'omit', not {self.rare!r}.", "rare")
        if self.cap is not None and self.ledger is None:
            raise SettingError("A cap needs a ledger to keep it in. Give --ledger FILE too.", "cap")
        if not method_named(self.method).steerable and (self.target is not None or self.workload):
            raise SettingError(
                f"The method {self.method!r} cannot be steered. "
                "Leave out --target, or use 'auto' or 'aim'.",
                "method",
            )
        if self.person is None and self.max_rows is not None:
            raise _unpaired()
        cap = self.max_rows
        if cap is not None and not (is_count(cap) and 1 <= cap <= MOST_ROWS):
            raise SettingError(
                f"--max-rows must be a whole number from 1 to {MOST_ROWS:,}, not {cap!r}.",
                "max_rows",
            )

    @property
    def generator_name(self) -> str:
        return generator_named(self.generator or method_named(self.method).generator)

    @property
    def privacy_unit(self) -> PrivacyUnit:
        return PrivacyUnit(self.person, int(self.max_rows or 1))

    @property
    def said(self) -> Said:
        return Said(self.person, self.order, self.max_rows, self.unit)

    def check_capped(self) -> None:
        """Where people are not modelled, the steward says how many of their rows count."""
        if self.person is not None and self.max_rows is None:
            raise _unpaired()

    def cautions(self) -> Iterator[str]:
        """Options that are valid, and more likely a slip."""
        if self.ledger is not None and not Path(self.ledger).exists():
            yield (
                f"The ledger {self.ledger} is new, so its total starts at zero. If this table was "
                "released before, give the ledger of those runs."
            )


def check_rows(rows: int | None) -> None:
    if rows is not None and not is_count(rows):
        raise SettingError(
            f"The number of rows must be a whole number from 0 up, not {rows!r}.", "rows"
        )


def _unpaired() -> TabveilError:
    return SettingError(
        "--person and --max-rows go together: name the id column, and how many rows of each "
        "person to use. Or give --person with --order, to keep whole histories.",
        "max_rows",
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
                raise SettingError(
                    f"{name!r} is not a released column, so it cannot be a target. "
                    f"{suggest(name, names)}"
                )
        if not (
            1 <= len(set(columns)) <= 3
            and isinstance(weight, int | float)
            and 0 < weight < math.inf
        ):
            raise SettingError(
                "A workload maps one to three columns to a positive weight, "
                f"not {key!r} to {weight!r}.",
                "workload",
            )
        workload[tuple(sorted({names.index(name) for name in columns}))] = float(weight)
    return workload
