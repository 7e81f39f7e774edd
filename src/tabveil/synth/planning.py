"""What a budget would buy, from a schema and a number of rows or people. No table is read.

The factors were fitted to runs of the default method on five tables, with and without a schema, at
delta 1e-9 and epsilon from 0.1 to 8. benchmarks/plan.py sets the forecasts beside other runs.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from statistics import NormalDist

import numpy as np
import sqlglot

from tabveil.columns.analysis import Analysis
from tabveil.columns.dropped import Said
from tabveil.columns.encode.column import Bin
from tabveil.columns.formula import all_analyses, from_formula
from tabveil.columns.r_syntax import as_sql
from tabveil.columns.schema import MOST_ROWS, Schema, Spec, TableSpec
from tabveil.columns.summaries import arguments_of, is_summary, with_quotes
from tabveil.columns.tree import Tree, tree_of
from tabveil.io.read.cells import Storage
from tabveil.io.read.keys import Catalogue, Keys, Link
from tabveil.measurements.evidence import by_snr
from tabveil.privacy.accountant import Budget
from tabveil.rules.parse import MAX_CHARACTERS, parse_rule
from tabveil.rules.summaries import summaries_of
from tabveil.rules.tables import Names
from tabveil.runtime.errors import SettingError, TabveilError, suggest
from tabveil.synth.analyses.declaring import design_before
from tabveil.synth.analyses.measure import parameters
from tabveil.synth.budget import (
    STAGES,
    Extent,
    TablePlan,
    TableSizes,
    before_tree_plan,
    noise_ratio,
    tree_plan,
    tree_stages,
)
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
_GROUPS = 4
"""Where no values are listed, each quarter of the rows should survive. A judgement."""
_BROKEN = re.compile(r"[=<>'*^]|\w\(|[-+/(] *$")
"""In a text that is no expression, the signs of one gone wrong."""


@dataclass(frozen=True)
class TableOutline:
    """What is public about a table, as far as the noise depends on it."""

    place: TableSpec
    """Its parent, order and cap."""
    each: float
    """Its rows for each of its parent's, on average."""
    columns: int
    """Those that are measured: neither dropped nor derived."""
    undeclared: int
    """Of them, those with neither their values nor both bounds in the schema."""
    learnt: int
    shaped: int
    """These two as in `TablePlan`."""
    thresholds: bool
    parameters: dict[str, int]
    """Of each analysis."""
    assumed: tuple[str, ...]
    """The terms that were taken for one parameter, as their values are not declared."""
    values: dict[str, int | None]
    """Of each measured column: among how many declared values its rows lie. None if undeclared."""


@dataclass(frozen=True)
class PublicOutline:
    rows: int
    """Of the top table."""
    tables: dict[str, TableOutline]
    """From the top down. A lone table has no name, and nor have the rows of a long one."""
    unknown: tuple[str, ...]
    """The columns that an analysis names and the schema does not."""


@dataclass(frozen=True)
class TableOutlook:
    share_error: float
    """Half the width of a 95% interval for the noise on one value's share, in the median column."""
    smallest_listed_group: int
    """The rows that a value which the schema lists must have to stand out from the noise."""
    smallest_unlisted_group: int | None
    """Those that any other must have to be found. None if no value is left to find."""
    swamped: bool
    rows: float
    """Those that are measured."""
    columns: dict[str, bool]
    """Whether each is swamped: a value with an even share of its rows is too small a group."""


@dataclass(frozen=True)
class Outlook:
    epsilon: float
    rho: float
    best_guess: float
    """How often an attacker can be right about one row or person, from even odds."""
    tables: dict[str, TableOutlook]
    """Those that have columns."""
    widths: dict[str, float]
    """Of each analysis's intervals, over those from as many independent real rows or people."""
    stages: dict[str, float]
    """The plan of the budget, as shares of rho."""


def outline(
    schema: Schema,
    formulas: Sequence[str],
    rows: int,
    said: Said,
    columns: int | None = None,
    rows_each: float | Mapping[str, float] | None = None,
) -> PublicOutline:
    """`columns` counts those that a partial schema leaves out too. The tables share them evenly."""
    places = _places(schema, said)
    written = [name for name, place in places.items() if not place.drop]
    specs, unknown = _columns(places, schema, formulas, written[0])
    listed = sum(map(len, specs.values()))
    if columns is not None and columns < listed:
        raise SettingError(
            f"--columns is {columns}, but the schema and the analyses name {listed} columns "
            "to release. Count all of them, or leave it out.",
            "columns",
        )
    parts = np.array_split(range((columns or listed) - listed), len(written))
    further = dict.fromkeys(places, 0) | dict(zip(written, map(len, parts), strict=True))
    names = Names({x: list(specs[x]) for x in places}, {x: y.parent for x, y in places.items()})
    analyses, each, tables = _analyses(schema, formulas, names), _each(places, rows_each), {}
    for name, place in places.items():
        seen = specs[name] | {x: specs[table][y] for x, (table, y) in names.above(name).items()}
        made = (x.name for x in summaries_of(analyses[name], names))
        storage, wide = [Storage(x) for x in (*seen, *made)], Schema(seen)
        terms = dict.fromkeys(x for analysis in analyses[name] for x in analysis.x if x in seen)
        # A lookup's values are the keys of a public table.
        own = [Storage(x) for x in specs[name] if x not in _looking(place) and not seen[x].derived]
        brief, more = Brief(own, wide), further[name]
        values: dict[str, int | None] = dict.fromkeys(_looking(place), _GROUPS)
        for x, spec in ((x.name, seen[x.name]) for x in own):
            values[x] = (len(spec.values or ()) or _GROUPS) if spec.is_full else None
        types = [seen[x.name].type for x in brief.open] + [None] * more
        tables[name] = TableOutline(
            place,
            each.get(name, 1),
            columns=sum(not x.derived for x in specs[name].values()) + more,
            undeclared=sum(not seen[x.name].is_full for x in own) + more,
            learnt=len(types),
            shaped=len(types) - types.count("category") - types.count(None) // 2,
            thresholds=bool(more) or brief.needs_thresholds,
            parameters={
                x.name: parameters(design_before(x, storage, wide)) for x in analyses[name]
            },
            assumed=tuple(
                x for x in terms if seen[x].type in (None, "category") and not seen[x].is_full
            ),
            values=values | ({f"({more} not in the schema)": None} if more else {}),
        )
    if not any(table.columns for table in tables.values()):
        raise SettingError(
            "The noise depends on the number of columns, and the schema names none to measure. "
            "Give --columns N, or list them in the schema.",
            "columns",
        )
    return PublicOutline(rows, tables, unknown)


def outlook(outline: PublicOutline, epsilon: float, delta: float) -> Outlook:
    tables, people = outline.tables, outline.rows
    needing = sum(table.thresholds for table in tables.values())
    budget = Budget.of(epsilon, delta, thresholds=bool(needing))
    rho, counts = budget.rho, {name: sum(x.parameters.values()) for name, x in tables.items()}
    if len(tables) == 1:
        ((name, table),) = tables.items()
        cap = table.place.max_rows or 1
        plans = {name: _plan(table, rho, cap, people, counts[name])}
        stages, analyses = plans[name].stages, {name: plans[name].analyses}
    else:
        cap, sizes = 1, _sizes(outline, rho)  # In a tree, an analysis gives each person one weight.
        left = rho - before_tree_plan(people, rho, len(tables) - 1, is_long="" in tables)
        reserves = tree_plan(sizes, rho, left)
        plans = {
            name: _plan(tables[name], reserves[name, "own"], x.extent.max_rows, x.extent.rows, 0)
            for name, x in sizes.items()
            if x.columns
        }
        stages = tree_stages(reserves, (plan.stages for plan in plans.values()), rho)
        analyses = {name: reserves[name, "analyses"] for name in tables}
    aside = budget.threshold_delta / max(needing, 1)
    return Outlook(
        budget.epsilon,
        rho,
        best_guess(epsilon, delta, rho, budget.threshold_delta) / 100,
        {x: _table_outlook(tables[x], plan, aside) for x, plan in plans.items()},
        {
            x: math.sqrt(cap + noise_ratio(counts[name], people, analyses[name], cap) ** 2)
            for name, table in tables.items()
            for x in table.parameters
        },
        {stage: stages.get(stage, 0) / rho for stage in STAGES},
    )


def _plan(table: TableOutline, rho: float, cap: int, rows: float, parameters: int) -> TablePlan:
    """With the sizes that a survey is expected to find."""
    plan = TablePlan(
        rho,
        cap,
        table.columns,
        table.learnt,
        logic=bool(table.learnt),
        parameters=parameters,
        rows=rows,
        shaped=table.shaped,
        spared=table.learnt,
    )
    return replace(plan, left=rho - plan.looks)


def _table_outlook(table: TableOutline, plan: TablePlan, delta: float) -> TableOutlook:
    """The table's thresholds share `delta`."""
    rows, cap = plan.rows, plan.max_rows
    least = least_noise(table.columns, plan.rho - plan.analyses, cap)
    factors = [by_snr(rows / least, points) for points in (_DECLARED, _LEARNT)]
    excess = np.interp(table.undeclared / table.columns, (0, 1), factors) - 1
    excess *= np.interp(table.columns, [*_NARROW], [*_NARROW.values()])
    margin, unlisted = _Z * least * float(1 + excess), None
    if table.undeclared:
        deviations = -NormalDist().inv_cdf(plan.threshold_delta(delta) / cap)
        noise = least * np.clip(rows / _KEY_ROWS / least, *_KEY_NOISE)
        unlisted = math.ceil(max(2 * cap + 1 + deviations * noise, margin))
    radius = round(cap**0.7) if table.place.parent else cap  # As in `Member.is_swamped`.
    swamped = is_swamped(rows, table.columns, plan.rho, radius)
    columns = {
        name: bool(rows < (count * margin if count else _GROUPS * (unlisted or 0)))
        for name, count in table.values.items()
    }
    return TableOutlook(
        min(margin / rows, 1.0), math.ceil(margin), unlisted, swamped, rows, columns
    )


def _sizes(outline: PublicOutline, rho: float) -> dict[str, TableSizes]:
    """A person's number of rows in a table is taken to be geometric, up to six times its mean."""
    found, means, limits = {}, dict[str | None, float]({None: 1}), dict[str | None, int]({None: 1})
    for name, x in outline.tables.items():
        parent, cap = x.place.parent, x.place.max_rows or MOST_ROWS
        mean = means[name] = means[parent] * x.each
        limit = limits[name] = min(limits[parent] * cap, MOST_ROWS) if parent else 1
        most = min(math.ceil(6 * mean), limit) if mean > 1 else 1
        counts = np.unique(np.geomspace(1, most, 40).round())
        at_least = outline.rows * min(mean, 1) * (1 - 1 / max(mean, 1)) ** (counts - 1)
        weights = -np.diff(at_least, append=0)
        totals = [Bin(n, n, code=0, weight=w) for n, w in zip(counts, weights, strict=True)]
        found[name] = TableSizes(
            parent,
            x.columns,
            x.learnt,
            bool(x.place.order),
            min(cap, most),
            sum(x.parameters.values()),
            Extent.of(totals, rho, limit),
        )
    return found


def _places(schema: Schema, said: Said) -> Mapping[str, TableSpec]:
    """A lone table is a tree of one. A long one has people above it, with no columns."""
    if schema.tables:
        return tree_of(schema, Catalogue("the schema", tuple(schema.tables)), said).tables
    link = Link((said.person,) if said.person else (), "people" if said.order else "")
    rows = TableSpec(schema, Keys(link=link), said.order, said.max_rows)
    if said.order is None:
        return {"": rows}
    return {"people": TableSpec(drop=True), "": rows}


def _looking(place: TableSpec) -> list[str]:
    return [x for link in place.keys.lookups for x in place.keys.own(link)]


def _columns(
    places: Mapping[str, TableSpec], schema: Schema, formulas: Sequence[str], first: str
) -> tuple[dict[str, dict[str, Spec]], tuple[str, ...]]:
    """Each table's released columns, and the names that only an analysis has.

    Such a name belongs to the table before its dot, or else to the analysis's, or to the `first`.
    """
    specs = {
        name: dict.fromkeys(filter(None, [x.order, *_looking(x)]), Spec()) | dict(x.schema.columns)
        for name, x in places.items()
    }
    whole = replace(schema, analyses=(*schema.analyses, *map(from_formula, formulas)))
    named = [(first, x) for x in _in_analyses(whole, places)]
    named += [
        (name, x) for name, place in places.items() for x in _in_analyses(place.schema, places)
    ]
    unknown = []
    for home, text in named:
        table, dot, column = text.partition(".")
        is_placed = bool(dot and table and table in schema.tables and table in places)
        known = specs[table] if is_placed else [x for own in specs.values() for x in own]
        if (column := column if is_placed else text).lower() not in map(str.lower, known):
            specs[table if is_placed else home][column] = Spec()
            unknown.append(text)
    for name, place in places.items():
        made = Tree(places, {}).made(name) - {*_looking(place)}
        kept = (x for x in specs[name].items() if x[0] not in made)
        specs[name] = {column: spec for column, spec in kept if spec.type != "drop"}
    return specs, tuple(unknown)


def _analyses(schema: Schema, formulas: Sequence[str], names: Names) -> dict[str, list[Analysis]]:
    if not schema.tables:
        return {"people": [], "": all_analyses(schema.analyses, formulas, names.columns[""])}
    tables = {x: y.schema for x, y in schema.tables.items() if x in names.columns}
    tables = {name: Schema(analyses=x.analyses) for name, x in tables.items()}
    placed = names.placed(Schema(analyses=schema.analyses), tables, formulas)
    return {name: list(x.analyses) for name, x in placed.items()}


def _each(
    places: Mapping[str, TableSpec], given: float | Mapping[str, float] | None
) -> dict[str, float]:
    """For each lower table. By default the root of its cap, or 5 if it has none."""
    caps = {name: place.max_rows for name, place in places.items() if place.parent}
    if given is not None and not caps:
        raise SettingError(
            "--rows-each is for a database, or a long table with --order. Leave it out.",
            "rows_each",
        )
    means = given if isinstance(given, Mapping) else dict.fromkeys(caps, given)
    for name, mean in means.items():
        if name not in caps:
            advice = "Give only the number." if "" in caps else suggest(str(name), caps)
            raise SettingError(
                f"--rows-each: no table {name!r} has a parent. {advice}", "rows_each"
            )
        if mean is not None and not (isinstance(mean, Real) and 1e-6 <= float(mean) <= MOST_ROWS):
            raise SettingError(
                f"--rows-each must be a number from 0.000001 to {MOST_ROWS:,}, not {mean!r}.",
                "rows_each",
            )
    return {x: min(means.get(x) or (cap or 25) ** 0.5, cap or MOST_ROWS) for x, cap in caps.items()}


def _in_analyses(schema: Schema, tables: Collection[str]) -> Iterator[str]:
    """The names in the schema's analyses. A text that is no expression may be one bare name."""
    texts = [text for x in schema.analyses for text in (x.y, *x.x, x.where, x.time, x.by)]
    for text in texts:  # The arguments of a summary are added on the way.
        if text and text not in schema.columns and len(text) <= MAX_CHARACTERS:
            try:
                found = sqlglot.parse_one(text := with_quotes(text), read="duckdb").find_all(
                    sqlglot.exp.Column
                )
                names = [".".join(part.name for part in column.parts) for column in found]
                if not any("." in name for name in names):
                    parse_rule(text, names, condition=False)
            except (sqlglot.errors.SqlglotError, RecursionError, TabveilError):
                names = [] if _BROKEN.search(text) else [text]
            inner = (x for name in names if is_summary(name) for x in arguments_of(name))
            texts += [as_sql(x, lambda _: None) for x in inner if x not in tables]
            yield from (name for name in names if not is_summary(name))
