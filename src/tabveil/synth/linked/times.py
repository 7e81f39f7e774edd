"""Between a history's times, which are on a grid, and the values of its order column."""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import DecodedRows, aspects_of
from tabveil.columns.encode.column import Bin, Column
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import CLEAR, threshold
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.parse import Node, Rule, columns_of
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.timing import DAY, Habits

_FAINT = 0.1
_DAYS_OF_EACH = np.array([1, 1, 1, 27.4])
"""In a month, for each class of the aspect "day"."""


def tick_of(column: Column) -> float:
    """The step of its grid: in seconds, if it holds dates."""
    return column.notation.step * column.unit


def ranges_of(column: Column) -> list[Bin]:
    """Its bins on its grid. An ordered label stands at its place among the labels."""
    if not column.bins:
        labels = enumerate(column.labels)
        return [Bin(i, i, x.code, x.weight) for i, x in labels if x.role == "value"]
    found, end = [], -np.inf
    for b in column.bins:
        low, high = np.ceil(b.low / column.unit), np.floor(b.high / column.unit)
        if max(low, end + 1) <= high:
            found.append(Bin(float(max(low, end + 1)), end := float(high), b.code, b.weight))
    return found


def calendar_of(column: Column, shares: Array) -> tuple[tuple[Bin, ...], tuple[float, ...]]:
    """From its codes' `shares`: its ranges with theirs, and each code's of rows with no time."""
    ranges, timeless = ranges_of(column), column.has_role("missing", "other")
    if column.bins:
        timeless = timeless | column.has_role("value")
    labels = np.bincount(column.codes, column.weights * timeless, column.size)
    timed = np.bincount([b.code for b in ranges], [b.weight for b in ranges], column.size)
    each = shares / (timed + labels + 1e-300)
    weighted = (Bin(b.low, b.high, b.code, float(b.weight * each[b.code]) + 1e-12) for b in ranges)
    return tuple(weighted), tuple((labels * each).tolist())


def codes_at(ranges: Sequence[Bin], times: Array) -> Array:
    at = np.searchsorted([b.low for b in ranges[1:]], times, side="right")
    return np.array([b.code for b in ranges], np.uint8)[at]


def put(decoded: DecodedRows, column: Column, times: Array) -> None:
    """A row with no time keeps its label, or gets the column's blank."""
    pieces, timed, name = decoded.pieces[column.name], ~np.isnan(times), column.name
    if not column.bins:
        pieces[timed] = times[timed]
        return
    ticks, blank = times * column.unit, column.piece("missing", "other", "value")
    pieces[timed] = np.searchsorted([b.low for b in column.bins[1:]], ticks[timed], side="right")
    if blank is not None:
        pieces[~timed & (pieces < len(column.bins))] = blank
    unlabelled = np.where(pieces < len(column.bins), decoded.values[name], np.nan)
    decoded.values[name] = np.where(timed, column.notation.values(ticks), unlabelled)


def bounds(
    column: Column, rules: Sequence[Rule], above: Sequence[Column], values: DecodedRows
) -> tuple[Array, Array] | None:
    """Each row's earliest and latest time, where a rule compares it with its ancestors' columns."""
    if not (column.bins and above):
        return None
    by_name, notation = {x.name: x for x in above}, column.notation
    earliest, latest = np.full((2, len(values)), np.nan)
    for limit, is_upper, is_strict in _limits(column.name, rules):
        if set(columns_of(limit)) <= set(by_name):
            value = Evaluator(by_name, values).value(limit)
            time = value.read("moment" if notation.temporal else "number") / notation.step
            slack = -1e-6 if is_strict else 1e-6
            if is_upper:
                latest = np.fmin(latest, np.floor(time / column.unit + slack))
            else:
                earliest = np.fmax(earliest, np.ceil(time / column.unit - slack))
    return earliest, latest


def habits(
    column: Column, columns: Sequence[Column], tick: float, evidence: Evidence | None = None
) -> Habits:
    """For times in units of `tick` seconds. The marginals know them better than the columns do."""
    found = []
    for aspect in aspects_of(column, columns):
        kind, shares = aspect.aspect.kind if aspect.aspect else "", aspect.weights
        if noisy := evidence and evidence.estimate((columns.index(aspect),)):
            shares, noise = noisy.counts[aspect.codes], threshold(noisy.sigma, CLEAR)
            # A class that is lost in faint noise does not occur. In loud noise it may.
            is_faint = noise < _FAINT * shares.max()
            shares = np.where(shares < noise, 0, shares) if is_faint else shares.clip(noisy.sigma)
        shares = shares[aspect.has_role("value")] / (_DAYS_OF_EACH if kind == "day" else 1)
        if kind != "hour" or tick < DAY:
            found.append((kind, tuple((shares / shares.max()).tolist())))
    return Habits(tick, tuple(found))


def _limits(name: str, rules: Sequence[Rule]) -> Iterator[tuple[Node, bool, bool]]:
    """What the column is always compared with, whether that lies above, and whether strictly."""

    def is_it(node: Node) -> bool:
        return isinstance(node.unnest(), exp.Column) and node.unnest().name == name

    for clause in (clause for rule in rules for clause in rule.clauses()):
        if isinstance(clause, exp.Between) and is_it(clause.this):
            yield from ((clause.args["low"], False, False), (clause.args["high"], True, False))
        elif isinstance(clause, exp.LT | exp.LTE | exp.GT | exp.GTE | exp.EQ):
            ways = [True, False] if isinstance(clause, exp.EQ) else [clause.key in ("lt", "lte")]
            is_strict = isinstance(clause, exp.LT | exp.GT)
            if is_it(clause.left):
                yield from ((clause.right, is_less, is_strict) for is_less in ways)
            elif is_it(clause.right):
                yield from ((clause.left, not is_less, is_strict) for is_less in ways)
