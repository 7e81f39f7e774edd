"""Between a history's times, which are on a grid, and the values of its order column."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import DecodedRows, aspects_of
from tabveil.columns.encode.aspects import calendar_classes
from tabveil.columns.encode.column import Column
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.parse import Node, Rule, columns_of
from tabveil.runtime.arrays import Array

_DAYS_OF_EACH = np.array([1, 1, 1, 27.4])
"""In a month, for each class of the aspect "day"."""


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


def habits(column: Column, columns: Sequence[Column]) -> Callable[[Array], Array] | None:
    """How likely each time is, by its month, day, weekday and hour."""
    aspects = aspects_of(column, columns)

    def weights(times: Array) -> Array:
        seconds, found = column.notation.values(times * column.unit).ravel(), np.ones(times.size)
        for aspect in aspects:
            kind = aspect.aspect.kind if aspect.aspect else ""
            shares = aspect.weights[aspect.has_role("value")]
            shares = shares / _DAYS_OF_EACH if kind == "day" else shares
            found *= (shares / shares.max())[calendar_classes(seconds, kind)]
        return found.reshape(times.shape)

    return weights if aspects else None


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
