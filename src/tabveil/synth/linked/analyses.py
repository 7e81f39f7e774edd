"""Analyses of one table of a tree, which may name its ancestors' columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.columns.schema import Schema
from tabveil.privacy.curator import Curator
from tabveil.privacy.linked import LinkedCurator
from tabveil.rules.parse import columns_of
from tabveil.rules.summaries import summaries_named, summaries_of
from tabveil.runtime.errors import InputError, SettingError, TabveilError
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses import declaring
from tabveil.synth.analyses import measure as measuring
from tabveil.synth.analyses.describing import TABLE_ONE, Description, describe
from tabveil.synth.analyses.design import trees_of
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked import summaries
from tabveil.synth.linked.drawing import TreeDrawing
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.population import in_turn
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release import estimating
from tabveil.synth.release.forecast import least_noise

_ACROSS = "the release has no general measurement of columns of different tables"
_FITTING_ROWS, _MOST_ROWS, _MOST_PEOPLE = 50_000, 150_000, 300_000
_SUMMARISED_ROWS = 600_000
_NOISE_ON_A_COUNT = 1.5
"""In a lone table, over `least_noise`. A judgement."""


def measure(
    curator: Curator | LinkedCurator,
    record: TreeRecord,
    name: str,
    asked: Mapping[Analysis, Analysis],
    rows: float,
    rho: float,
    rng: np.random.Generator,
) -> list[str]:
    """The results go into the table's member. Returns the warnings."""
    member = record.members[name]
    try:
        start = start_of(record, name, list(asked), rows, rng)
    except TabveilError as reason:  # No row can be drawn, which sampling will say again.
        member.analyses = tuple(measuring.refused(x, reason) for x in asked.values())
    else:
        member.analyses = results_of(curator, record, name, asked, start, rho)
    return list(declaring.warnings(member.analyses))


def start_of(
    record: TreeRecord, name: str, local: Sequence[Analysis], rows: float, rng: np.random.Generator
) -> measuring.Start:
    member = record.members[name]
    if record.is_lone and (own := member.own):
        above, width = [], len(own.evidence.domain.varied)
        draw, factor = partial(own.drawing({}).plain, rng=rng), _NOISE_ON_A_COUNT
    else:
        above, width = _named_above(record, name, local), len(member.names)
        draw, factor = partial(_joined, record, name, above, rng=rng), len(record.members)
    sigma = factor * least_noise(max(width, 1), record.guarantee.rho, member.max_rows)
    return measuring.Start.of(local, [*member.columns, *above], draw, rows, sigma, member.max_rows)


def results_of(
    curator: Curator | LinkedCurator,
    record: TreeRecord,
    name: str,
    asked: Mapping[Analysis, Analysis],
    start: measuring.Start,
    rho: float,
) -> tuple[Result, ...]:
    columns = [x.name for x in start.columns if not x.aspect]
    table = curator_of(curator, record, name, columns, rho)
    results = measuring.measure(table, list(asked), start)
    return tuple(_as_declared(x, asked[x.analysis]) for x in results)


def curator_of(
    curator: Curator | LinkedCurator, record: TreeRecord, name: str, columns: list[str], rho: float
) -> Curator:
    """Of these columns of one table and its ancestors, with `rho`. A lone table's has it all."""
    if isinstance(curator, Curator):
        return curator
    places, accountant = record.names.above(name), curator.accountant
    made = summaries_named(columns, record.names)
    own = [x for x in columns if x not in places and not record.names.is_summary(x)]
    above, cap = [places[x] for x in columns if x in places], record.members[name].max_rows
    fields = summaries.inputs_of(record, made)
    return curator.table(name, own, cap, accountant.part(rho), above, None, made, fields)


def answer(record: TreeRecord, formula: str) -> Result:
    """The measured analysis that is the same model, or else what the release tells of it."""
    ((name, asked),) = record.placed(Schema(), formula).items()
    ((local, declared),), member = asked.items(), record.members[name]
    above = _named_above(record, name, [local])
    reason = _ACROSS if above else obstacle(member)
    if member.own and not reason:
        result = estimating.answer(local, member.analyses, member.own.estimator)
    else:
        if record.is_lone and member.own:
            drawn = member.own.drawing({}).plain(_FITTING_ROWS, seeded(0))
        else:
            drawn = _joined(record, name, above, _FITTING_ROWS, seeded(0))
        result = estimating.figure(local, member.analyses, [*member.columns, *above], drawn, reason)
    return _as_declared(result, declared)


def obstacle(member: Member) -> str:
    """Why nothing undeclared has an interval in this table, if that is so."""
    if member.own is None:
        return "the table has no columns but keys"
    if member.max_rows > 1:
        return "people have several rows, of which the release counts neither all nor one each"
    return ""


def table_one(record: TreeRecord, by: str | None) -> Description:
    """Of the table that `by` is of, or else the top one."""
    name, by = (record.top.name, None) if by is None else placed_group(record, by)
    member = record.members[name]
    if member.own is None or obstacle(member):
        raise SettingError(
            f"There is no Table 1 here, as {obstacle(member)}. Declare its means as analyses, or "
            "measure them with tabveil verify.",
            "by",
        )
    return describe(member.own.estimator, by, member.names)


def placed_group(record: TreeRecord, by: str) -> tuple[str, str]:
    """The table of a column or condition, and its spelling there."""
    if record.is_lone:
        return record.top.name, by
    name, local = record.names.analysis(Analysis(TABLE_ONE, by))
    return name, local.y


def _named_above(record: TreeRecord, name: str, analyses: Sequence[Analysis]) -> list[Column]:
    """The ancestors' columns that they name, and the summaries of a person."""
    made = [summaries.column_of(record, x) for x in summaries_of(analyses, record.names)]
    names = [*record.names.columns[name], *record.names.above(name), *(x.name for x in made)]
    trees = (tree for analysis in analyses for tree in trees_of(analysis, names))
    return [*record.above(name, (x for tree in trees for x in columns_of(tree))), *made]


def _joined(
    record: TreeRecord, name: str, above: Sequence[Column], count: int, rng: np.random.Generator
) -> DecodedRows:
    """About `count` rows, or fewer if people have very many: one at random of each person."""
    made = summaries_named((x.name for x in above), record.names)
    tables, each = {name}.union(*(x.tables() for x in made)), max(record.rows_each(name), 1e-3)
    most = min(_MOST_ROWS / each, _SUMMARISED_ROWS / max(sum(map(record.rows_each, tables)), 1))
    people = min(math.ceil(min(count / min(each, 1), max(most, 1))), _MOST_PEOPLE)
    last = [x for x in in_turn(record.members) if x in tables][-1]
    drawing = TreeDrawing(record, {}, rng, until=last)
    drawn = (block := drawing.below(drawing.plain_top(people)))[name]
    order = rng.permutation(len(drawn.rows))
    kept = np.sort(order[np.unique(drawn.rows.person[order], return_index=True)[1]])
    if not kept.size:
        raise InputError(f"The release has next to no rows in {name!r}.")
    places = record.names.above(name)
    joined = drawn.beside(places, [x for x in above if x.name in places])
    return summaries.beside(joined, record, made, block, drawn.rows.person).take(kept)


def _as_declared(result: Result, declared: Analysis) -> Result:
    """With its curves' groups spelt as the user spelt them."""
    local, spelt = result.analysis.by or "", declared.by or ""
    curves = tuple(replace(x, group=x.group.replace(local, spelt, 1)) for x in result.curves)
    return replace(result, analysis=declared, curves=curves)
