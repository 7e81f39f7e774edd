"""The public facts of a release, as its file stores them."""

from dataclasses import dataclass, field

from tabveil.columns.encode.column import Column, Hollow, Tendency
from tabveil.columns.schema import Imprint
from tabveil.io.read.cells import Layout
from tabveil.measurements.queries import Domain
from tabveil.privacy.accountant import Budget, Charge, rounded_up
from tabveil.privacy.ledger import Total
from tabveil.synth.analyses.results import Result


@dataclass(frozen=True)
class Cited:
    """The prior of a release. The guarantee does not protect it."""

    name: str
    is_release: bool = False
    uncounted: Budget | None = None
    """What a release that was the prior had cost, as far as this one's ledger does not hold it."""
    together: Budget | None = None
    """That with this release's total."""

    @property
    def caution(self) -> str:
        if not (self.uncounted and self.together):
            return ""
        before, epsilon, delta = map(
            rounded_up, (self.uncounted.epsilon, self.together.epsilon, self.together.delta)
        )
        return (
            f"The prior {self.name} is a release that cost epsilon {before}, which this one's "
            "budget does not count. For anyone who is one unit of privacy in the data of both, "
            f"the total is epsilon {epsilon} and delta {delta}."
        )


@dataclass(frozen=True)
class Guarantee(Budget):
    """(epsilon, delta) differential privacy for a row, or for a person if `person` is set."""

    charges: tuple[Charge, ...]
    """The ledger: one entry for each noisy answer."""
    person: str | None = None
    max_rows: int = 1
    schema_drafted: bool = False
    """Whether the schema was drafted from the data. Its contents are outside the guarantee."""
    schema_reviewed: bool = False
    private: bool = True
    """False if a test supplied the noise."""
    top: str | None = None
    """Of linked tables: the unit is a row of this one, with all its descendants."""
    top_dropped: bool = False
    """Whether that table stood only for the ids in those below it, and is not released."""
    person_declared: bool = False
    """Whether the steward named `person`. In a database it may follow from the keys."""
    unit_declared: bool = False
    """Whether the steward vouched for the unit, so that no repeated id was looked for."""
    total: Total | None = None
    """Of this run and those before it, if it was charged to a ledger."""
    plan: dict[str, float] = field(default_factory=dict)
    """The rho that was planned for each stage."""
    prior: Cited | None = None

    def __str__(self) -> str:
        if not self.private:
            return "NOT PRIVATE: made with a test's noise"
        unit = "row" if self.person is None else f"person (up to {self.max_rows} rows)"
        if self.top:
            whole = f"row of {self.top}, with all its descendants"
            unit = "person, with all their rows" if self.top == "people" else whole
        if self.top_dropped:
            unit = f"{self.person}, with all its rows"
        text = f"epsilon {self.epsilon:g}, delta {self.delta:g} for each {unit}"
        if self.schema_drafted:
            text += ", apart from a schema that was drafted from the data"
        return text


@dataclass(frozen=True)
class PersonCounts:
    """Noisy counts of one column's codes, in which each person's rows share a weight of 1."""

    column: int
    counts: tuple[float, ...]
    sigma: float


@dataclass(frozen=True)
class Record:
    method: str
    guarantee: Guarantee
    layout: Layout
    columns: tuple[Column, ...]
    rules: tuple[str, ...]
    notes: dict[str, str]
    logic: tuple[str, ...] = ()
    """The rules that were found."""
    analyses: tuple[Result, ...] = ()
    imprint: Imprint = field(default_factory=Imprint)
    descriptions: dict[str, str] = field(default_factory=dict)
    """What the schema says that each column means."""
    tendencies: tuple[Tendency, ...] = ()
    """The rules that were found with exceptions, which are kept at their measured share."""
    person_counts: tuple[PersonCounts, ...] = ()
    """Where people have several rows."""
    capped_rows: tuple[float, float] | None = None
    """There too: the noisy number of rows within their caps, not clipped, and its noise."""
    hollows: tuple[Hollow, ...] = ()
    """The pairs of columns that were measured to be sharper than the model has them."""

    @property
    def released(self) -> list[Column]:
        """The table's own columns. The others are in the model only."""
        return [column for column in self.columns if not column.aspect]

    @property
    def all_rules(self) -> tuple[str, ...]:
        return (*self.rules, *self.logic)


def are_learnt(columns: tuple[Column, ...]) -> bool:
    """Whether most of the columns were learnt, and not declared."""
    plain = [column for column in columns if not column.aspect and column.size > 1]
    return 2 * sum(column.spare is not None for column in plain) > len(plain)


def domain_of(columns: tuple[Column, ...]) -> Domain:
    return Domain(tuple(c.size for c in columns), tuple(c.ordered_codes for c in columns))
