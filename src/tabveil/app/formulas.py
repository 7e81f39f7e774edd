"""Rules and formulas, as the product reads them, from the lists and fields of a form."""

import re

from tabveil.app.choices import Names
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError

COMPARISONS = {
    "=": "is",
    "<>": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
    "IS NULL": "is missing",
    "IS NOT NULL": "is not missing",
}


def rule(visit: Visit) -> str:
    if typed := visit.text("rule"):
        return typed
    then, when = _condition(visit, "then"), _condition(visit, "when")
    then = visit.needed("then", then, "Choose a column, or type the rule.")
    return f"NOT ({when}) OR {then}" if when else then


def formula(visit: Visit, names: Names) -> str:
    if typed := visit.text("formula"):
        return typed
    outcome = visit.needed(
        "y", _column(visit, "y", names), "Choose the outcome, or type a formula."
    )
    if value := visit.text("y-value"):
        outcome = f"({outcome} = {_literal(value)})"
    if time := _column(visit, "time", names):
        outcome = f"Surv({time}, {outcome})"
    terms = [_quoted(*names[x]) for x in visit.several("x", names)]
    return f"{outcome} ~ {' + '.join(terms) or 1}"


def _condition(visit: Visit, field: str) -> str | None:
    names = visit.project.names()
    if (column := _column(visit, field, names)) is None:
        return None
    comparison = visit.picked(f"{field}-is", COMPARISONS) or "="
    if comparison.startswith("IS"):
        return f"{column} {comparison}"
    value, other = visit.text(f"{field}-value"), _column(visit, f"{field}-other", names)
    if (value is None) == (other is None):
        raise SettingError("Give either a value or another column.", f"{field}-value")
    return f"{column} {comparison} {other or _literal(str(value))}"


def _column(visit: Visit, field: str, names: Names) -> str | None:
    name = visit.picked(field, names)
    return None if name is None else _quoted(*names[name])


def _quoted(*parts: str) -> str:
    return ".".join('"{}"'.format(x.replace('"', '""')) for x in parts if x)


def _literal(text: str) -> str:
    """A number, a date, or text. Quotes around it make it text."""
    if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text):
        return text
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        return f"DATE '{text}'"
    bare = text[1:-1] if re.fullmatch(r"'.+'|\".+\"", text) else text
    return "'{}'".format(bare.replace("'", "''"))
