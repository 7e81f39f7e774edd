"""An expression's value in each row, by that row alone, with SQL's three-valued logic.

A column's type may come from a noisy vote, so no mix of types is an error: each comparison reads
its two sides in the one way that suits both, and what cannot be read so is unknown.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from sqlglot import exp

from tabveil.io.read import dates, numbers
from tabveil.runtime.arrays import Array

Node = exp.Expr
INTERVAL_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400, "WEEK": 604800}
CONSTANTS = (exp.Literal, exp.Boolean, exp.Null, exp.Cast, exp.Interval)
FUNCTIONS: dict[type, Callable[..., Array]] = {
    exp.Ln: np.log,
    exp.Log: lambda base, x: np.log(x) / np.log(base),
    exp.Exp: np.exp,
    exp.Sqrt: np.sqrt,
    exp.Pow: np.power,
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.Add: np.add,
    exp.Sub: np.subtract,
    exp.Mul: np.multiply,
    exp.Div: np.divide,
    exp.Mod: np.fmod,
}


@dataclass(frozen=True)
class Value:
    """`numbers` has NaN for unknown. A truth is 1 or 0, and a moment is in seconds."""

    kind: Literal["number", "moment", "text"]
    numbers: Array
    labels: Callable[[], pl.Series] | None = None
    """The cells that are words, and null for the others."""
    missing: Array | None = None
    null: Array | None = None
    """Where IS NULL holds, if that is also of a label that still equals itself, such as NA."""

    def read(self, kind: str) -> Array:
        if self.kind == "text" and kind == "moment" and self.labels:
            return dates.seconds(dates.parts(self.labels()), True)
        return self.numbers


@functools.lru_cache(1024)
def numbers_of(*texts: str | None) -> Array:
    """The result is shared, so it is read-only."""
    cells = [text and {"true": "1", "false": "0"}.get(text.lower(), text) for text in texts]
    found = numbers.values(numbers.plain(pl.Series(cells, dtype=pl.String), "."))
    found.flags.writeable = False
    return found


def _truth(known: Array, value: Array) -> Value:
    return Value("number", np.where(known, value, np.nan))


class Expressions(ABC):
    """Evaluates the trees that `rules.parse` lets through."""

    @abstractmethod
    def column(self, name: str) -> Value: ...

    def value(self, node: Node) -> Value:
        node = node.unnest()
        return constant(node) if isinstance(node, CONSTANTS) else self._computed(node)

    def _computed(self, node: Node) -> Value:
        if isinstance(node, exp.Column):
            return self.column(node.name)
        if type(node) in FUNCTIONS:
            sides = filter(None, [node.this, node.args.get("expression")])
            return _applied(FUNCTIONS[type(node)], [self.value(side) for side in sides])
        first = self.value(node.this)
        if isinstance(node, exp.Neg | exp.Abs):
            return Value(
                "number", -first.numbers if isinstance(node, exp.Neg) else abs(first.numbers)
            )
        if isinstance(node, exp.Not):
            return _not(first)
        result = self._combine(node, first)
        return _not(result) if node.args.get("negate") else result

    def _combine(self, node: Node, first: Value) -> Value:
        if isinstance(node, exp.In):
            result = Value("number", np.array(0.0))
            for option in node.expressions:
                result = _or(result, _compare(operator.eq, first, self.value(option)))
            return result
        if isinstance(node, exp.Between):
            low, high = (self.value(node.args[end]) for end in ("low", "high"))
            return _and(_compare(operator.ge, first, low), _compare(operator.le, first, high))
        second = self.value(node.expression)
        if isinstance(node, exp.Is):
            missing = np.isnan(first.numbers) if first.missing is None else first.missing
            null = missing if first.null is None else first.null
            is_null = isinstance(node.expression, exp.Null)
            return _truth(np.array(True), null if is_null else first.numbers == second.numbers)
        if isinstance(node, exp.And | exp.Or):
            return (_and if isinstance(node, exp.And) else _or)(first, second)
        if isinstance(node, exp.Predicate):
            return _compare(_OPERATORS[type(node)], first, second)
        return _calculate(_OPERATORS[type(node)], first, second)


def constant(node: Node) -> Value:
    if isinstance(node, exp.Interval):
        seconds = float(node.this.name) * INTERVAL_SECONDS[node.text("unit").upper().rstrip("S")]
        return Value("number", np.array([seconds / dates.DAY]))
    if isinstance(node, exp.Cast):
        return Value("moment", constant(node.this).read("moment"))
    if isinstance(node, exp.Null):
        return Value("number", np.array([np.nan]))
    if isinstance(node, exp.Boolean):
        return Value("number", np.array([float(node.this)]))
    text = pl.Series([node.name])
    if node.is_string:
        return Value("text", numbers_of(node.name), lambda: text, np.array([False]))
    return Value("number", numbers_of(node.name))


def _applied(function: Callable[..., Array], values: list[Value]) -> Value:
    """A moment counts in days. The log of 0 is unknown, as is any power of an unknown."""
    sides = [x.numbers / (dates.DAY if x.kind == "moment" else 1) for x in values]
    with np.errstate(all="ignore"):
        result = function(*sides)
        return Value("number", np.where(np.isfinite(result + sum(sides)), result, np.nan))


def _not(value: Value) -> Value:
    return Value("number", 1 - abs(np.sign(value.numbers)))


def _and(first: Value, second: Value) -> Value:
    return _not(_or(_not(first), _not(second)))


def _or(first: Value, second: Value) -> Value:
    """True if either is, and else unknown if either is."""
    true = np.fmax(abs(first.numbers), abs(second.numbers)) > 0
    return Value("number", np.where(true, 1, first.numbers + second.numbers))


def _compare(how: Callable[[Any, Any], Any], first: Value, second: Value) -> Value:
    kinds = {first.kind, second.kind}
    if kinds == {"text"} and first.labels and second.labels:
        return Value("number", how(first.labels(), second.labels()).cast(pl.Float64).to_numpy())
    left, right = (
        side.read("moment" if "moment" in kinds else "number") for side in (first, second)
    )
    result = _truth(~np.isnan(left + right), how(left, right))
    if how not in (operator.eq, operator.ne) or not np.isnan(result.numbers).any():
        return result
    # A word, such as "<5" in a column of numbers, equals itself and no number.
    present = [
        ~(np.isnan(side.numbers) if side.missing is None else side.missing)
        for side in (first, second)
    ]
    same = np.array(False)
    if first.labels and second.labels:
        same = (first.labels() == second.labels()).cast(pl.Float64).to_numpy() == 1
    words = _truth(present[0] & present[1], same == (how is operator.eq))
    return Value("number", np.where(np.isnan(result.numbers), words.numbers, result.numbers))


def _calculate(how: Callable[[Any, Any], Any], first: Value, second: Value) -> Value:
    """The difference of two moments is in days, and so is a number that is added to one."""
    dated = "moment" in (first.kind, second.kind)
    with np.errstate(all="ignore"):
        if dated and "number" not in (first.kind, second.kind):
            return Value("number", how(first.read("moment"), second.read("moment")) / dates.DAY)
        if dated:
            left, right = (
                side.numbers * (1 if side.kind == "moment" else dates.DAY)
                for side in (first, second)
            )
            return Value("moment", np.round(how(left, right), 5))
        # Rounded, so that 0.1 + 0.2 equals 0.3 as it does on paper.
        result = how(first.numbers, second.numbers)
        scale = 10.0 ** (
            14 - np.ceil(np.log10(abs(first.numbers) + abs(second.numbers) + abs(result) + 1))
        )
        result = np.where(scale >= 1, np.rint(result * scale) / scale, result)
    return Value("number", np.where(np.isfinite(result), result, np.nan))
