"""The release card. It is given only what a saved release holds, so it may be published."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tabveil
from tabveil.columns import wording
from tabveil.columns.encode.column import Column, Tendency
from tabveil.io.read.cells import Layout
from tabveil.measurements.evidence import Evidence
from tabveil.privacy.accountant import rounded_up
from tabveil.synth.budget import STAGES, by_stage
from tabveil.synth.release import card_estimates
from tabveil.synth.release.card_precision import Precision
from tabveil.synth.release.forecast import forecast
from tabveil.synth.release.guess import best_guess
from tabveil.synth.release.record import Guarantee, Record
from tabveil.synth.release.tables import evidence_of_people, is_derived, unused_code

_Z = 1.96
_DIALECT = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon", ".": "point"}
_LISTED, _FEW = 12, 6
"""The most labels and numbers that a column's entry names one by one: about two lines and one."""


@dataclass(frozen=True)
class ColumnEntry:
    """One column, as a data dictionary has it."""

    name: str
    meaning: str
    kind: str
    released: str
    remark: str


@dataclass(frozen=True)
class Spending:
    stage: str
    answers: int
    rho: float
    delta: float
    planned: float
    purposes: dict[str, float]


@dataclass(frozen=True)
class ColumnCounts:
    """One column's noisy counts."""

    name: str
    note: str
    cells: list[tuple[str, float]]
    margin: float
    """Half the width of a 95% interval, or 0 where the counts are neither of people nor of rows."""

    @property
    def top(self) -> float:
        return max((max(count, 0) + self.margin for _, count in self.cells), default=0) or 1


@dataclass(frozen=True)
class TablePart:
    """What the card says of one table. A lone table has no name."""

    name: str
    entries: Sequence[ColumnEntry] = ()
    rules: Sequence[str] = ()
    logic: Sequence[str] = ()
    analyses: Sequence[card_estimates.Shown] = ()
    tallies: Sequence[ColumnCounts] = ()
    combinations: Sequence[tuple[str, ...]] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    max_rows: int | None = None
    """The most rows of one person that were counted, if a person may have several."""
    tendencies: Sequence[Tendency] = ()
    precision: Precision | None = None
    obstacle: str = ""
    """Why there is no `precision`."""

    @classmethod
    def of(cls, record: Record, evidence: Evidence) -> "TablePart":
        released, guarantee = {column.name for column in record.columns}, record.guarantee
        of_people = evidence_of_people(record, evidence)
        counted = of_people if of_people.marginals else evidence
        return cls(
            "",
            [_entry(record, column) for column in record.released],
            record.rules,
            record.logic,
            [card_estimates.shown(result) for result in record.analyses],
            [_tally(record, counted, j, counted is of_people) for j in range(len(record.columns))],
            _combinations(record, evidence),
            {name: note for name, note in record.notes.items() if name not in released},
            None if guarantee.person is None else guarantee.max_rows,
            record.tendencies,
        )


def render(record: Record, evidence: Evidence, part: TablePart) -> str:
    guarantee, (rows, error) = record.guarantee, evidence.total()
    return page(
        "card.html",
        guarantee,
        {"": record.layout},
        imprint=record.imprint,
        method=record.method,
        parts=[part],
        rows=max(rows, 0),
        rows_margin=_Z * error,
        swamped=forecast(evidence, guarantee, guarantee.threshold_delta > 0),
    )


def page(template: str, guarantee: Guarantee, layouts: Mapping[str, Layout], **values: Any) -> str:
    """`layouts` are those of the input's tables, by name."""
    from tabveil.report import pages

    total = guarantee.total or guarantee
    return pages.render(
        template,
        version=tabveil.__version__,
        guarantee=guarantee,
        unit="person" if guarantee.person is not None or guarantee.top else "row",
        total=total,
        runs=guarantee.total.runs if guarantee.total else 1,
        rounded_up=rounded_up,
        best_guess=best_guess(total.epsilon, total.delta, total.rho, total.threshold_delta),
        layouts=[(name, layout, _dialect(layout)) for name, layout in layouts.items()],
        spending=_spending(guarantee),
        **values,
    )


def _dialect(layout: Layout) -> dict[str, str]:
    return {key.replace("_", " "): _DIALECT.get(x, x) for key, x in layout.dialect.items()}


def _entry(record: Record, column: Column) -> ColumnEntry:
    labels = {storage.name: storage.label for storage in record.layout.columns}
    meaning = record.descriptions.get(column.name) or labels.get(column.name, "")
    texts = [x.text for x in column.labels if x.role in ("value", "other")]
    texts = list(column.boxes[1:]) or texts
    parts = [
        *texts[:_LISTED],
        *([f"and {len(texts) - _LISTED:,} more"] if len(texts) > _LISTED else []),
    ]
    remark = ""
    if column.formula:
        verb = "Looked up by" if column.formula.listed else "Worked out as"
        remark = f"{verb} {column.formula.text}"
    elif column.anchor:
        relation = "on a scale that follows" if column.anchor.scales else "as a distance from"
        remark = f"Drawn {relation} {column.anchor.column}"
    if column.bins and not column.formula:
        is_few = len(column.bins) <= _FEW and all(b.low == b.high for b in column.bins)
        ends = [(b.low, b.high) for b in column.bins]
        parts[:0] = [column.span(*x) for x in (ends if is_few else [(ends[0][0], ends[-1][1])])]
    if not parts and not remark:
        return ColumnEntry(column.name, meaning, "empty", "None: every cell is missing", "")
    if parts and column.piece("missing") is not None:
        parts.append("or missing")
    kind = "list" if column.boxes else "number" if column.kind == "real" else column.kind
    return ColumnEntry(column.name, meaning, kind, "; ".join(parts), remark)


def _spending(guarantee: Guarantee) -> list[Spending]:
    found = []
    for stage, charges in by_stage(guarantee.charges).items():
        purposes, planned = defaultdict[str, float](float), guarantee.plan.get(stage, 0)
        for charge in charges:
            purposes[charge.purpose] += charge.rho
        rho, delta = sum(purposes.values()), sum(charge.delta for charge in charges)
        if charges or planned:
            found.append(Spending(STAGES[stage], len(charges), rho, delta, planned, purposes))
    return found


def _tally(record: Record, evidence: Evidence, j: int, has_margin: bool) -> ColumnCounts:
    column = record.columns[j]
    note = record.notes.get(column.name, "modelled apart, and not a column of the release")
    estimate = evidence.estimate((j,))
    if estimate is None or column.size == 1:
        return ColumnCounts(column.name, note, [], 0)
    cells = [
        (_cell_name(column, code), float(count))
        for code, count in enumerate(estimate.counts)
        if code != unused_code(column)
    ]
    return ColumnCounts(column.name, note, cells, _Z * estimate.sigma if has_margin else 0)


def _cell_name(column: Column, code: int) -> str:
    if {label.role for label in column.labels if label.code == code} == {"omitted"}:
        return "(rare, left out)"
    if is_derived(column) and code == 0:
        return "(any value)"
    text = wording.counted(column, [code], clamped=True) or "(missing)"
    text += "(missing)" if text.endswith(" | ") else ""
    return text.removeprefix(f"{column.anchor.column} ") if column.anchor else text


def _combinations(record: Record, evidence: Evidence) -> list[tuple[str, ...]]:
    """The sets of two or more columns that were counted together."""
    cliques = {tuple(view.column for view in m.query) for m in evidence.marginals}
    return [tuple(record.columns[j].name for j in c) for c in sorted(cliques) if len(c) > 1]
