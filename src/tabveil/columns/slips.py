"""Texts that are valid SQL and do not mean what their writer did.

Only what a user declares is checked. A saved release keeps the meaning that it was made with.
"""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import sqlglot
from sqlglot import exp

from tabveil.columns.encode.expressions import CONSTANTS, FUNCTIONS, Node, constant

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, *FUNCTIONS)
_ORDERS = (exp.LT, exp.LTE, exp.GT, exp.GTE)
_BARE_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2(19|20)\d\d")


@lru_cache
def slip_in(text: str) -> str | None:
    """What is wrong and how to write it, to follow the text in a sentence.

    A text that does not parse has none: `rules.parse` refuses it.
    """
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        tree = sqlglot.parse_one(text, read="duckdb")
        return next((slip for node in tree.walk() for slip in _slips(node)), None)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None


def _slips(node: Node) -> Iterator[str]:
    if any(comment[:1].strip() for comment in node.comments or ()):
        yield "has a comment, as -- starts one. Put a space after it, or write - (-1)."
    if isinstance(node, exp.Connector | exp.Not):
        yield from _of_connective(node)
    if isinstance(node, exp.Predicate) and not isinstance(node, exp.Is):
        yield from _of_comparison(node, [x.unnest() for x in node.iter_expressions()])
    if _is_timestamp(node) and np.isnan(constant(node).numbers[0]):
        yield f"has {node.this.sql()}, which is no date or time. Write DATE '2020-01-31'."
    if _is_bare_date(node):
        yield f"works out {node.sql()} as a number. Write a date as DATE '2020-01-31'."
    if isinstance(node, _ARITHMETIC) and any(map(_is_word, node.iter_expressions())):
        yield 'does arithmetic on text. Put a column\'s name in "double" quotes, or in none.'


def _of_connective(node: Node) -> Iterator[str]:
    for side in (x.unnest() for x in node.iter_expressions()):
        if isinstance(side, (*CONSTANTS, *_ARITHMETIC)) and not isinstance(side, exp.Boolean):
            yield (
                f"has {side.sql()} where {node.key.upper()} needs a condition. "
                "Write each comparison in full, or as in ward IN (1, 2)."
            )


def _of_comparison(node: Node, sides: list[Node]) -> Iterator[str]:
    is_chained = any(isinstance(x, exp.Predicate) for x in node.iter_expressions())
    if is_chained and not any(isinstance(x, exp.Boolean) for x in sides):
        yield (
            "chains comparisons, which SQL reads as comparing the first one's truth. Join them "
            "with AND, as in 20 <= age AND age <= 30, or put the one that is meant so in brackets."
        )
    if any(isinstance(x, exp.Null) for x in sides):
        yield "compares with NULL, which is never true. Write IS NULL or IS NOT NULL."
    is_equality = isinstance(node, exp.EQ | exp.In)
    if is_equality and any(x.is_string and not x.name for x in sides):
        yield "compares with '', and an empty cell is missing. Write IS NULL."
    if is_equality and any(isinstance(x, exp.Sub) and _is_of_numbers(x) for x in sides):
        yield "subtracts one number from another. Write a range as age BETWEEN 20 AND 30."
    if any(map(_is_word, sides)) and not node.find(exp.Column):
        yield 'compares no column. Put a column\'s name in "double" quotes, or in none.'
    if isinstance(node, _ORDERS) and _is_condition_and_number(sides):
        yield "compares a condition's truth with a number. Join two comparisons with AND."
    if isinstance(node, exp.Between) and _is_descending(node.args["low"], node.args["high"]):
        yield "has the larger end of BETWEEN first, so it is never true. Swap the ends."


def _is_word(node: Node) -> bool:
    """Text that is neither a number nor a date."""
    return node.is_string and not re.search(r"^\W*\d", node.name)


def _is_timestamp(node: Node) -> bool:
    is_cast = isinstance(node, exp.Cast) and node.this.is_string
    return is_cast and node.args["to"].this in exp.DataType.TEMPORAL_TYPES


def _is_of_numbers(node: Node) -> bool:
    return all(x.is_number for x in node.iter_expressions())


def _is_bare_date(node: Node) -> bool:
    if not (isinstance(node, exp.Sub | exp.Div) and type(node.this) is type(node)):
        return False
    parts = node.this.this, node.this.expression, node.expression
    spelt = ("-" if isinstance(node, exp.Sub) else "/").join(x.name for x in parts)
    return all(isinstance(x, exp.Literal) for x in parts) and bool(_BARE_DATE.fullmatch(spelt))


def _is_condition_and_number(sides: list[Node]) -> bool:
    """As in (20 <= age) <= 30. Against 0 or 1, the truth may be meant."""
    numbers = [float(x.to_py()) for x in sides if x.is_number]
    return any(isinstance(x, exp.Predicate) for x in sides) and any(
        not 0 <= x <= 1 for x in numbers
    )


def _is_descending(low: Node, high: Node) -> bool:
    if low.is_number and high.is_number:
        return bool(low.to_py() > high.to_py())
    if not all(_is_timestamp(x) or x.is_string for x in (low, high)):
        return False
    first, last = (constant(x).read("moment")[0] for x in (low, high))
    return bool(first > last)
