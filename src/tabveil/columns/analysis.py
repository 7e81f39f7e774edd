"""An analysis as it is declared: a table of the schema, or a formula."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tabveil.runtime.errors import SettingError, suggest

ModelName = Literal["mean", "linear", "logistic", "poisson", "survival"]
_QUOTES = "\"'`"


@dataclass(frozen=True)
class Analysis:
    """Its texts are in the language of the rules, or are the bare names of columns."""

    name: str
    y: str
    x: tuple[str, ...] = ()
    model: ModelName | None = None
    """None: it follows from the type of `y`."""
    where: str | None = None
    time: str | None = None
    by: str | None = None
    """The groups of the survival curves. By default, the first of `x` that has groups."""


def from_formula(formula: str, names: Sequence[str]) -> Analysis:
    """`y ~ a + b`, with column names only. `y ~ 1` is a mean."""
    left, tilde, right = str(formula).partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise SettingError(
            f'The analysis {formula!r} is no formula. Write one such as "died ~ age + sex".',
            "analyses",
        )
    parts = re.findall(r"""(?:"[^"]*"|`[^`]*`|[^+])+""", right)
    y, *x = (_column(formula, part, names) for part in [left, *parts] if part.strip() != "1")
    return Analysis(" ".join(formula.split()), y, tuple(x), None if x else "mean")


def _column(formula: str, text: str, names: Sequence[str]) -> str:
    name = text.strip() if text.strip() in names else text.strip().strip(_QUOTES)
    alike = [name] if name in names else [x for x in names if x.lower() == name.lower()]
    if len(alike) != 1:
        raise SettingError(
            f"The analysis {formula!r} names {name!r}, which is not a released column. "
            f"{suggest(name, names)} A formula has only names and +. For a condition or a "
            "product, declare [analyses.NAME] in the schema.",
            "analyses",
        )
    return alike[0]


def all_analyses(
    declared: Iterable[Analysis], formulas: str | Iterable[str], names: Sequence[str]
) -> list[Analysis]:
    """The schema's, then the formulas', each once."""
    texts = [formulas] if isinstance(formulas, str) else formulas
    return list(dict.fromkeys([*declared, *(from_formula(text, names) for text in texts)]))
