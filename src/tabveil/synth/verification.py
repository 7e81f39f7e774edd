"""Measure an analyst's later models on the real rows, with a saved release as their start."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tabveil.columns import declared
from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.fields import Field
from tabveil.io.read.cells import Layout
from tabveil.io.read.header import Expected
from tabveil.io.read.source import open_source
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.ledger import Protected
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.noise import Noise
from tabveil.runtime.environment import check_libraries
from tabveil.runtime.errors import InputError, SettingError, TabveilError, suggest
from tabveil.runtime.progress import Progress, quiet
from tabveil.synth import spending
from tabveil.synth.analyses import measure, regression
from tabveil.synth.analyses.design import terms_of
from tabveil.synth.analyses.results import Result
from tabveil.synth.budget import TablePlan
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding
from tabveil.synth.discover.reading import decimal_mark
from tabveil.synth.release.record import Guarantee, Record
from tabveil.synth.request import Request
from tabveil.synth.unit import check_table


class Verified(NamedTuple):
    results: tuple[Result, ...]
    guarantee: Guarantee
    layout: Layout
    """Of the table that was given."""


def verify(
    data: Any,
    record: Record,
    start: measure.Start,
    analyses: Sequence[Analysis],
    request: Request,
    noise: Noise,
    progress: Progress = quiet,
) -> Verified:
    """The unit of privacy is the release's. Of `request`, the budget, ledger and dialect count."""
    check_libraries()
    fields: dict[str, Field] = {}
    for analysis in analyses:
        if isinstance(design := start.design(analysis), TabveilError):
            raise design
        if obstacle := regression.obstacle_to(design, start.synthetic(design).rows):
            raise SettingError(
                f"The analysis {analysis.name!r} cannot be verified: {obstacle}.", "analyses"
            )
        terms = terms_of(design, start.fields, [*design.terms, *design.groups])
        fields |= {field.name: field for field in terms.fields}
    unit, names = request.privacy_unit, record.layout.names
    categories = [column.name for column in record.released if not column.bins]
    progress("Reading", 0)
    source = open_source(data, request.dialect, Expected(names, unit.column, categories), None)
    layout, separator = source.layout, source.layout.dialect.get("separator")
    for name in (x for x in fields if x not in layout.names):
        raise InputError(
            f"The table has no column {name!r}. {suggest(name, layout.names)} "
            "Give the table that the release was made from."
        )
    for storage in (x for x in layout.columns if x.name in fields):
        declared.check_supported(storage)
    check_table(source, request)
    budget = Budget.of(request.epsilon, request.delta, thresholds=False)
    curator = Curator(source, Accountant(budget), noise, unit)
    del source  # From here on, only the curator has the rows.
    numeric = (x.name for x in fields.values() if x.holds != "text" or x.notation)
    before = record.layout
    is_alike = bool(before.dialect) and before.dialect.get("separator") == separator
    mark = before.decimal if is_alike and layout.decimal is None else None
    marked = list(numeric) if layout.decimal is None and not mark else []
    if mark:
        curator.read_with(mark)
    _vet(curator, [x for x in record.released if x.name in fields], marked)
    progress("Reading", 1)
    protected = Protected(None, unit.column)
    spent = spending.begin(request, budget, protected, noise, confidential(curator))
    if marked:
        rho = TablePlan(
            budget.rho, curator.max_rows, marked=len(marked), rows=start.rows
        ).decimal_mark
        asker = PrivateAsker(curator, rho, 0, "types")
        curator.read_with(decimal_mark(marked, separator or "", asker, Crowding()))
    results = measure.measure(curator, analyses, start, curator.accountant.rho_left, progress)
    charges = tuple(curator.accountant.charges)
    # The release's columns are used, and so whatever its schema took from the rows.
    drafted, reviewed = record.guarantee.schema_drafted, record.guarantee.schema_reviewed
    spent = replace(spent, charges=charges, schema_drafted=drafted, schema_reviewed=reviewed)
    return Verified(results, spent, layout)


def _vet(curator: Curator, used: Sequence[Column], marked: Sequence[str]) -> None:
    """Only a category that the release has whole can show that the table spells it otherwise."""
    try:
        curator.vet([x for x in used if not x.bins and x.piece("other") is None], marked)
    except TabveilError as refusal:
        refusal.add_note("Here the release stands for the schema. Give the table it was made from.")
        raise


def confidential(curator: Curator | LinkedCurator) -> list[str]:
    return [f"Confidential, not for publication: {x}" for x in curator.confidential_remarks()]
