"""What a budget would buy, from a schema and a number of rows. No table is read.

The factors were fitted to runs of the default method on five tables, with and without a schema, at
delta 1e-9 and epsilon from 0.1 to 8. benchmarks/plan.py sets the forecasts beside other runs.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import sqlglot

from tabveil.columns.analysis import all_analyses
from tabveil.columns.schema import Schema, Spec
from tabveil.io.read.cells import Storage
from tabveil.measurements.evidence import by_snr
from tabveil.privacy.accountant import Budget
from tabveil.rules.parse import MAX_CHARACTERS, columns_of, parse_rule
from tabveil.runtime.errors import SettingError, TabveilError
from tabveil.synth.analyses.declaring import design_before
from tabveil.synth.analyses.measure import parameters
from tabveil.synth.budget import TablePlan, noise_ratio
from tabveil.synth.discover.survey import Brief
from tabveil.synth.release.forecast import is_swamped, least_noise
from tabveil.synth.release.guess import best_guess

_Z = 1.96
_DECLARED = {20.0: 1.3, 100: 1.8, 300: 2.0, 700: 3.1}
_LEARNT = {20.0: 1.3, 60: 2.1, 300: 2.7, 700: 3.9}
"""The noise on the median column's counts over `least_noise`, by the rows for each unit of that.
It grows because a larger table spends more on relations, and less on single columns."""
_NARROW = {1: 0.0, 2: 0.35, 3: 0.35, 10: 1.0}
"""How much of that excess a table of few columns has: most of its marginals hold each column."""
_KEY_NOISE, _KEY_ROWS = (1.5, 3.2), 2700
"""The search for rare values has noise of one row in `_KEY_ROWS`, within these multiples of
`least_noise`. The upper one is what the least noisy runs showed, of up to 500,000 rows."""
_NAME = re.compile(r"""[^*:^|"`]+|"[^"]+"|`[^`]+`""")
"""Whatever lacks the signs of R's formulas, which are more likely a mistake than part of a name."""
_BROKEN = re.compile(r"[=<>'*^]|\w\(|[-+/(] *$")
"""In a text that is no expression, the signs of one gone wrong."""


@dataclass(frozen=True)
class Outline:
    """What is public about a table, as far as the noise depends on it."""

    rows: int
    max_rows: int
    columns: int
    """Those that are measured: neither dropped nor derived."""
    undeclared: int
    """Of them, those with neither their values nor both bounds in the schema."""
    thresholds: bool
    parameters: dict[str, int]
    """Of each analysis."""
    unknown: tuple[str, ...]
    """The columns that an analysis names and the schema does not."""
    assumed: tuple[str, ...]
    """The terms that were taken for one parameter, as their values are not declared."""


@dataclass(frozen=True)
class Outlook:
    epsilon: float
    rho: float
    best_guess: float
    """How often an attacker can be right about one row or person, from even odds."""
    share_error: float
    """Half the width of a 95% interval for the noise on one value's share, in the median column."""
    smallest_listed_group: int
    """The rows that a value which the schema lists must have to stand out from the noise."""
    smallest_unlisted_group: int | None
    """Those that any other must have to be found. None if no value is left to find."""
    swamped: bool
    widths: dict[str, float]
    """Of each analysis's intervals, over those from as many independent real rows."""


def outline(
    schema: Schema, formulas: Sequence[str], rows: int, max_rows: int, columns: int | None
) -> Outline:
    """`columns` counts those that a partial schema leaves out too."""
    known = {name.lower() for name in schema.columns}
    named = dict.fromkeys([*_in_analyses(schema), *_in_formulas(formulas)])
    unknown = tuple(name for name in named if name.lower() not in known)
    specs = {name: x for name, x in schema.columns.items() if x.type != "drop"}
    specs |= dict.fromkeys(unknown, Spec())
    if columns is not None and columns < len(specs):
        raise SettingError(
            f"--columns is {columns}, but the schema and the analyses name {len(specs)} columns "
            "to release. Count all of them, or leave it out.",
            "columns",
        )
    further = (columns or len(specs)) - len(specs)
    measured = [spec for spec in specs.values() if not spec.derived]
    if not measured and not further:
        raise SettingError(
            "The noise depends on the number of columns, and the schema names none to measure. "
            "Give --columns N, or list them in the schema.",
            "columns",
        )
    analyses = all_analyses(schema.analyses, formulas, list(specs))
    storage = [Storage(name) for name in specs]
    terms = dict.fromkeys(text for analysis in analyses for text in analysis.x if text in specs)
    return Outline(
        rows,
        max_rows,
        len(measured) + further,
        sum(not spec.is_full for spec in measured) + further,
        bool(further) or Brief(storage, schema).needs_thresholds,
        {x.name: parameters(design_before(x, storage, schema)) for x in analyses},
        unknown,
        tuple(x for x in terms if specs[x].type in (None, "category") and not specs[x].is_full),
    )


def outlook(table: Outline, epsilon: float, delta: float) -> Outlook:
    budget = Budget.of(epsilon, delta, thresholds=table.thresholds)
    rows, cap, counts = table.rows, table.max_rows, list(table.parameters.values())
    plan = TablePlan(
        budget.rho, cap, table.columns, table.undeclared, parameters=sum(counts), rows=rows
    )
    least = least_noise(table.columns, budget.rho - plan.analyses, cap)
    factors = [by_snr(rows / least, points) for points in (_DECLARED, _LEARNT)]
    excess = np.interp(table.undeclared / table.columns, (0, 1), factors) - 1
    excess *= np.interp(table.columns, [*_NARROW], [*_NARROW.values()])
    margin = _Z * least * float(1 + excess)
    unlisted = None
    if table.undeclared:
        chance = plan.threshold_delta(budget.threshold_delta) / cap
        noise = least * np.clip(rows / _KEY_ROWS / least, *_KEY_NOISE)
        unlisted = int(np.ceil(max(2 * cap + 1 - NormalDist().inv_cdf(chance) * noise, margin)))
    ratio = noise_ratio(sum(counts), rows, plan.analyses, cap) if counts else 0
    return Outlook(
        budget.epsilon,
        budget.rho,
        best_guess(epsilon, delta, budget.rho, budget.threshold_delta) / 100,
        min(margin / rows, 1.0),
        int(np.ceil(margin)),
        unlisted,
        is_swamped(rows, table.columns, budget.rho, cap),
        dict.fromkeys(table.parameters, (cap + ratio**2) ** 0.5),
    )


def _in_analyses(schema: Schema) -> Iterator[str]:
    """The names in the schema's analyses. A text that is no expression may be one bare name."""
    texts = (text for x in schema.analyses for text in (x.y, *x.x, x.where, x.time, x.by))
    for text in texts:
        if text and text not in schema.columns and len(text) <= MAX_CHARACTERS:
            try:
                names = columns_of(sqlglot.parse_one(text, read="duckdb"))
                parse_rule(text, names, condition=False)
            except (sqlglot.errors.SqlglotError, RecursionError, TabveilError):
                names = [] if _BROKEN.search(text) else [text]
            yield from names


def _in_formulas(formulas: Iterable[str]) -> Iterator[str]:
    for formula in formulas:
        for part in re.findall(r"""(?:"[^"]*"|`[^`]*`|[^+~])+""", str(formula)):
            if _NAME.fullmatch(part := part.strip()) and part != "1":
                yield part.strip('"`')
