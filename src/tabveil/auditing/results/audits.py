"""The JSON's outer parts: the inputs, and the audit of each release."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from tabveil import __version__
from tabveil.auditing.results.analyses import AnalysisAudit, figures_of_analyses
from tabveil.auditing.results.contrasts import Contrasts, figures_of_contrasts
from tabveil.auditing.results.details import Details
from tabveil.auditing.results.findings import Values
from tabveil.auditing.results.links import Links
from tabveil.auditing.results.paired import Paired
from tabveil.auditing.results.risk import Risk
from tabveil.auditing.results.utility import Utility
from tabveil.auditing.results.verdict import Verdict


class Limit(Struct, frozen=True):
    name: str
    ceiling: float
    value: float | None
    met: bool


class _Judged(Struct, frozen=True):
    name: str
    rows: int
    """Of a database, those of the top table."""
    figures: dict[str, float | None]
    unmeasured: dict[str, str]
    """Why each figure that is None cannot be had."""
    verdict: Verdict
    limits: list[Limit]


class ReleaseAudit(_Judged, frozen=True):
    utility: Utility
    risk: Risk
    paired: Paired | None
    details: Details
    analyses: list[AnalysisAudit]
    contrasts: Contrasts
    links: Links | None = None
    persons: Risk | None = None
    """Both are for a table of histories. The second has the attacks on whole persons."""

    @property
    def tables(self) -> dict[str, "ReleaseAudit"]:
        return {"": self}


class DatabaseAudit(_Judged, frozen=True):
    """A release of linked tables. A figure that single tables have is that of the worst."""

    links: Links
    persons: Risk | None
    tables: dict[str, ReleaseAudit]

    @property
    def analyses(self) -> list[AnalysisAudit]:
        return [analysis for table in self.tables.values() for analysis in table.analyses]


class Profile(Struct, frozen=True):
    """One column's shares, for its picture."""

    column: str
    cells: list[str]
    steps: int
    """How many of the leading cells are even steps of a number. The others are drawn apart."""
    ends: tuple[str, str]
    real: list[float]
    released: list[list[float] | None]
    """For each release, or None if it lacks the column."""


class AuditInputs(Struct, frozen=True):
    real: str
    rows: int
    columns: int
    holdout: str | None
    holdout_rows: int | None
    target: str | None
    downstream: Literal["error rate", "root mean squared error"] | None
    sensitive: list[str]
    person: str | None
    paired: bool
    identifiers: list[str]
    notes: list[str]
    order: str | None = None


class _Header(Struct, frozen=True, kw_only=True):
    notice: str = (
        "Confidential report: it is computed on real rows, without noise. Keep it private."
    )
    format: int = 1
    tabveil: str = __version__


class AuditResults(_Header, frozen=True, kw_only=True):
    releases: list[ReleaseAudit]
    inputs: AuditInputs
    profiles: list[Profile]


class TableInputs(Struct, frozen=True):
    inputs: AuditInputs
    profiles: list[Profile]


class DatabaseResults(_Header, frozen=True, kw_only=True):
    releases: list[DatabaseAudit]
    inputs: AuditInputs
    """Its rows are the people."""
    tables: dict[str, TableInputs]


Results = AuditResults | DatabaseResults


def figures_in(
    tables: Collection[ReleaseAudit], links: Links | None, persons: Risk | None
) -> Values:
    for table in tables:
        utility, details = table.utility, table.details
        yield from ((name, x.release) for name, x in (utility.measures | details.measures).items())
        yield "prediction_lost", utility.prediction.lost if utility.prediction else None
        yield from [("vanished_outcomes", len(details.vanished)), ("broken_rules", details.broken)]
        yield from table.risk.figures()
        yield from table.paired.figures() if table.paired else ()
    yield from figures_of_analyses([x for table in tables for x in table.analyses])
    # One table of histories has no name, and its own pairs include those of a row and its person.
    across = (x for x in (links.errors if links else ()) if (x.aspect, x.table) != ("parents", ""))
    yield from figures_of_contrasts(
        [*(x.contrasts for x in tables), *(x.contrasts for x in across)]
    )
    yield from links.figures() if links else ()
    yield from persons.figures(whole=True) if persons else ()
