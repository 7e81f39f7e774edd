"""Tables of counts and shares: from the measurements where they hold one, else from the model."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.columns import render, wording
from tabveil.columns.analysis import Analysis
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import View, clique_of
from tabveil.rules.spell import literal, quoted
from tabveil.runtime.arrays import Array
from tabveil.runtime.environment import check_process
from tabveil.runtime.errors import LimitError, SettingError
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses.results import BY_PERSON, Estimate, Result
from tabveil.synth.generate.model import Model
from tabveil.synth.release.conditions import column_number, conditions
from tabveil.synth.release.constraints import rules_of
from tabveil.synth.release.drawing import Drawing
from tabveil.synth.release.raking import raked
from tabveil.synth.release.record import Record

MAX_CELLS = 1_000_000
"""Of one table. Past it nearly every cell would be empty in the rows that are drawn."""
MAX_SHARES = 100_000
"""Of one table of shares, whose every cell is a line of text. It holds any measured table."""
_EXACT_COLUMNS = 3
"""Every model works out a table of so many columns quickly, as its fit asks for those."""
_DRAWN_ROWS, _DRAWN_CELLS = 200_000, 10_000_000
"""The most that is drawn to be counted: a few seconds' work, and a share to within 0.002."""
_RANGES = 16
"""For a derived number with more values than this. A judgement of what a reader takes in."""
_OF_COUNTED_ROWS = (
    "no interval: people with many rows count here for more than one person and less than those "
    "rows. For an interval, declare a mean by these columns"
)


@dataclass(frozen=True)
class _Axis:
    name: str
    cells: list[str]
    missing: int | None = None
    unused: int | None = None
    """The cell of a spare code that proved empty."""


@dataclass(frozen=True)
class _Table:
    axes: list[_Axis]
    counts: Array
    sigma: float | Array | None
    """None if the table was not measured. `source` then says where it comes from."""
    source: str = ""


def measured(record: Record, evidence: Evidence) -> list[pl.DataFrame]:
    return [_frame(_of_marginal(record, marginal)) for marginal in evidence.merged()]


def marginal(
    record: Record, evidence: Evidence, fitted: Callable[[], Model], names: Sequence[str]
) -> pl.DataFrame:
    """`fitted` is called only if no measurement holds the columns with all their bins."""
    asked = _numbers(record, names)
    clique = tuple(sorted(asked))
    found = None if _any_derived(record, clique) else evidence.estimate(clique)
    table = (
        _unclipped(_of_marginal(record, found), record)
        if found
        else _modelled(record, evidence, fitted, clique, MAX_CELLS)
    )
    frame = _frame(table)
    return frame.select(
        *(pl.nth(clique.index(j)) for j in asked), pl.nth(range(len(asked), frame.width))
    )


def _unclipped(table: _Table, record: Record) -> _Table:
    """The rows that clipping took are put back in proportion to the counts.

    They are the rows of people with many alike, which may all lie in one cell. So the error is that
    of placing them as one lot: lost * sqrt(p (1 - p)) in a cell with the share p.
    """
    if record.capped_rows is None or table.sigma is None:
        return table
    (rows, noise), positive = record.capped_rows, np.maximum(table.counts, 0) + table.sigma / 10
    lost, p = max(rows - table.counts.sum(), 0), positive / positive.sum()
    errors = np.sqrt(table.sigma**2 + lost**2 * p * (1 - p) + noise**2 * p)
    return replace(table, counts=table.counts + lost * p, sigma=errors)


def shares(record: Record, evidence: Evidence, model: Model, names: Sequence[str]) -> Result:
    """Each cell's share of the population that the rows are a sample of.

    Where people have several rows, each person counts once. The standard errors count sampling and
    noise. A table that was not measured, or not by person, has none.
    """
    asked, guarantee = _numbers(record, names), record.guarantee
    clique = tuple(sorted(asked))
    of_people = evidence_of_people(record, evidence)
    found = None
    if not _any_derived(record, clique):
        found = _finest(of_people, clique) or _finest(evidence, clique)
    notes, errors = [], None
    if found:
        table = _of_marginal(record, found)
        if not all(v.is_whole for v in found.query):
            notes.append("measured with some values merged")
        if _finest(of_people, clique):
            values, errors = _measured_shares(found, of_people)
            if not of_people.is_counted:
                notes.append("the number of rows is lost in the noise")
            if guarantee.max_rows > 1 or (guarantee.person is not None and not guarantee.top):
                notes.append(BY_PERSON)
        else:
            # Each measurement clips people by its own radius, so each has a total of its own.
            values = _measured_shares(found, Evidence(evidence.domain, [found]))[0]
            notes.append(_OF_COUNTED_ROWS)
    else:
        table = _modelled(record, evidence, lambda: model, clique, MAX_SHARES)
        values = table.counts / table.counts.sum()
        notes.append(f"not measured: from the {table.source}, with no interval")
    order = [clique.index(j) for j in asked]
    axes, values = [table.axes[i] for i in order], values.transpose(order)
    errors = None if errors is None else errors.transpose(order)
    terms = [_terms(axis) for axis in axes]
    estimates = tuple(
        Estimate(
            " AND ".join(own[i] for own, i in zip(terms, cell, strict=True)),
            float(values[cell]),
            None if errors is None else float(errors[cell]),
            "; ".join(notes),
            is_share=True,
        )
        for cell in itertools.product(*terms)
    )
    first, *others = (axis.name for axis in axes)
    name = f"shares of {', '.join([first, *others])}"
    return Result(Analysis(name, first, tuple(others), "mean"), "mean", estimates)


def evidence_of_people(record: Record, evidence: Evidence) -> Evidence:
    """The measurements in which each person counts once."""
    if record.guarantee.max_rows == 1:
        return evidence
    domain, own = evidence.domain, record.person_counts
    return Evidence(
        domain, [Marginal(domain.whole(x.column), np.array(x.counts), x.sigma) for x in own]
    )


def _numbers(record: Record, names: Sequence[str]) -> list[int]:
    if not names:
        raise SettingError("A table needs a column. Name one or more of the release's columns.")
    return list(dict.fromkeys(column_number(name, record.columns) for name in names))


def is_derived(column: Column) -> bool:
    """Whether its values are worked out from other columns, so that its codes do not tell them."""
    return bool(column.boxes or (column.formula and column.ordered_codes <= 1))


def _any_derived(record: Record, clique: Sequence[int]) -> bool:
    return any(is_derived(record.columns[j]) for j in clique)


def _finest(evidence: Evidence, clique: Sequence[int]) -> Marginal | None:
    """Noisy counts on `clique`, with as few codes merged as any measurement has."""
    parts = [x.summed(clique) for x in evidence.marginals if {*clique} <= {*clique_of(x.query)}]
    merged = Evidence(evidence.domain, parts).merged()
    return max(merged, key=lambda x: (x.counts.size, -x.sigma), default=None)


def _measured_shares(found: Marginal, evidence: Evidence) -> tuple[Array, Array]:
    """The shares and their errors.

    The counts are shifted to add up to the total of all measurements. What is left of their noise
    is then independent of that total's, since the cells of a measurement have equal noise.
    """
    rows, cells = evidence.rows, found.counts.size
    counts = found.counts.astype(float)
    values = np.clip((counts - counts.mean()) / rows + 1 / cells, 0, 1)
    if not evidence.is_counted:
        return values, np.ones_like(values)
    noise = found.sigma**2 * (1 - 1 / cells) + ((values - 1 / cells) * evidence.total()[1]) ** 2
    # Agresti and Coull's share keeps an empty cell unsure. At worst a person's rows are all alike.
    steadied = (values * rows + 2) / (rows + 4)
    return values, np.sqrt(noise / rows**2 + steadied * (1 - steadied) / rows)


def _modelled(
    record: Record,
    evidence: Evidence,
    fitted: Callable[[], Model],
    clique: Sequence[int],
    most: int,
) -> _Table:
    columns, query = [record.columns[j] for j in clique], evidence.domain.whole(*clique)
    _check_size(columns, [_RANGES if is_derived(c) and c.bins else c.size for c in columns], most)
    check_process()
    rules = rules_of(record.all_rules, record.columns)
    is_ruled = any(column.name in rule.columns for rule in rules for column in columns)
    if len(clique) <= _EXACT_COLUMNS and not is_ruled and not _any_derived(record, clique):
        model = raked(fitted(), record.columns, evidence.domain)
        if masks := conditions({}, record.columns)[1]:
            kept, share = model.given(masks)
            model = kept if share > 0 else model
        chances = model.marginal(query).astype(float)
        axes = [_axis(record, view) for view in query]
        return _Table(axes, chances / chances.sum() * evidence.rows, None, "model")
    count = min(_DRAWN_ROWS, _DRAWN_CELLS // len(record.columns))
    drawing = Drawing(record, rules, evidence, fitted(), {})
    batches = drawing.batches(count, seeded(0), record.analyses)
    drawn = DecodedRows.joined(list(batches), [column.name for column in columns])
    axes, cells = [], []
    for column, view in zip(columns, query, strict=True):
        axis, own = (
            _derived_axis(column, drawn)
            if is_derived(column)
            else (_axis(record, view), column.codes[drawn.pieces[column.name]])
        )
        axes.append(axis)
        cells.append(own)
    shape = [len(axis.cells) for axis in axes]
    _check_size(columns, shape, most)
    flat = np.zeros(count, np.int64)
    for own, size in zip(cells, shape, strict=True):
        flat = flat * size + own
    counts = np.bincount(flat, minlength=math.prod(shape)).reshape(shape)
    return _Table(axes, counts * evidence.rows / count, None, "synthetic rows")


def _check_size(columns: Sequence[Column], sizes: Sequence[int], most: int) -> None:
    # NumPy holds 32 axes on every version. Only columns of one value get that far.
    if math.prod(sizes) > most or len(sizes) > 32:
        raise LimitError(
            f"A table of these {len(columns)} columns is too large: the limit is {most:,} cells "
            "and 32 columns. Name fewer columns, or count in sampled rows."
        )


def _derived_axis(column: Column, drawn: DecodedRows) -> tuple[_Axis, Array]:
    """The values that were drawn, or ranges of them that hold equal shares; and each row's cell."""
    if column.boxes:
        texts = render.spelled(column, drawn).fill_null("")
        names = texts.unique().sort()
        return _Axis(column.name, names.to_list()), names.search_sorted(texts).to_numpy()
    pieces, bins = drawn.pieces[column.name], len(column.bins)
    ticks = column.notation.ticks(drawn.values[column.name][pieces < bins])
    distinct = starts = np.unique(ticks)
    if distinct.size > _RANGES:
        starts = np.unique(np.quantile(ticks, np.arange(_RANGES) / _RANGES, method="lower"))
    ends = [*distinct[np.searchsorted(distinct, starts[1:]) - 1], *distinct[-1:]]
    spans = [column.span(low, high) for low, high in zip(starts, ends, strict=True)]
    cells = pieces.astype(np.int64) - bins + len(spans)
    cells[pieces < bins] = np.searchsorted(starts, ticks, side="right") - 1
    blank = column.piece("missing")
    missing = None if blank is None else blank - bins + len(spans)
    return _Axis(column.name, [*spans, *(x.text for x in column.labels)], missing), cells


def _of_marginal(record: Record, found: Marginal) -> _Table:
    return _Table([_axis(record, view) for view in found.query], found.counts, found.sigma)


def _axis(record: Record, view: View) -> _Axis:
    column = record.columns[view.column]
    groups = [[c for c, x in enumerate(view.cells) if x == cell] for cell in range(view.size)]

    def alone(code: int | None) -> int | None:
        return groups.index([code]) if code is not None and [code] in groups else None

    cells = [wording.counted(column, group) for group in groups]
    return _Axis(column.name, cells, alone(column.blank), alone(unused_code(column)))


def unused_code(column: Column) -> int | None:
    """The spare code, if it proved empty."""
    return next((x.code for x in column.labels if x.role == "omitted" and not x.text), None)


def _terms(axis: _Axis) -> dict[int, str]:
    name = axis.name if axis.name.isidentifier() else quoted(axis.name)
    return {
        i: f"{name} IS NULL" if i == axis.missing else f"{name} = {literal(text)}"
        for i, text in enumerate(axis.cells)
        if i != axis.unused
    }


def _frame(table: _Table) -> pl.DataFrame:
    size = table.counts.size
    cells = np.unravel_index(np.arange(size), table.counts.shape)
    data = {
        axis.name: pl.Series(axis.cells, dtype=pl.String).gather(index)
        for axis, index in zip(table.axes, cells, strict=True)
    }
    errors = np.full(table.counts.shape, np.nan if table.sigma is None else table.sigma, float)
    figures = {
        "count": pl.Series(table.counts.ravel().astype(float)),
        "standard_error": pl.Series(errors.ravel(), nan_to_null=True),
    }
    if table.source:
        figures["source"] = pl.repeat(table.source, size, eager=True)
    for name, values in figures.items():
        while name in data:
            name += "_"
        data[name] = values
    return pl.DataFrame(data)
