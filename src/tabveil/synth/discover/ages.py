"""An age beside the date or the year of birth, on a day that another column has or that is fixed.

The columns' noisy distributions suggest which might be such, and about when the fixed day is. The
exponential mechanism picks among those, and then among days that lie ever closer together.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode import ages
from tabveil.columns.encode.column import Age, Column, Formula, Reckoning
from tabveil.columns.encode.relations import Aged, Breaks
from tabveil.io.read import dates
from tabveil.measurements.significance import LIKELY
from tabveil.rules.spell import quoted
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.arithmetic import Search, worked_out
from tabveil.synth.discover.asking import PrivateAsker

_OLDEST, _YEARS = 130, (1800, 2100)
_BY_CHANCE, _MOST_PAIRS = 0.5, 12
"""Independent columns must break a candidate in that share of the rows."""
_MOST_BROKEN = 0.15
"""Of the rows. It is more than for a sum, as the model alone has most births years from the age."""
_WIDEST = 1.2
"""Rows may lie so much further from the fixed day than its measured spread, which is noisy."""
_BIRTHDAYS, _MONTHS, _EITHER_YEAR = Reckoning(), Reckoning("months"), Reckoning("years", late=0.5)
_BY_DAYS = (Reckoning("days"), Reckoning("days", 365))
_ROUNDED = tuple(replace(x, rounding=0.5) for x in _BY_DAYS)
_NEAR_YEARS, _NEAR_FORTNIGHTS, _NEAR_DAYS = 4, 22, 18
"""To each side of the best day so far."""

Draws = Sequence[tuple[Column, Array]]


def find(search: Search, columns: Sequence[Column], asker: PrivateAsker, rows: float) -> list[Aged]:
    """Besides the search's allowance, it uses up to about six of the asker's."""
    # The tails are the noisiest part of a column, and would sway the means and deviations below.
    draws = [
        (c, np.clip(x, *np.quantile(x, [0.05, 0.95], method="nearest")))
        for c, x in search.draws(columns)
    ]
    found: list[Aged] = []
    dated = [(c, ages.days_of(x, c.notation)) for c, x in draws if _is_dated(c, x)]
    stated = [(c, x) for c, x in draws if _may_be_age(c, x)]
    parts = (0.5**k for k in itertools.count())

    def fitted(rough: Aged) -> Aged:
        return _fitted(rough, asker.scaled(next(parts)), rows)

    # An age goes with one birth. A date says more than a year does, and a column more than a day.
    for temporal in (True, False):
        births = [(c, x) for c, x in dated if c.notation.temporal == temporal]
        if not temporal:
            years = [
                Aged(c, None, x.birth, 0, Reckoning("years")) for c, _ in births for x in found
            ]
            found += search.found(years, lambda a, b: a[0] == b[0])
        for candidates in (_on_a_column, _on_a_day):
            taken = {x.age.name for x in found}
            own = [x for x in stated if x[0].name not in taken]
            ranked = sorted(
                candidates(own, [x for x in births if x[0].name not in taken], dated),
                key=lambda pair: pair[0],
            )
            options = [x for _, group in ranked[:_MOST_PAIRS] for x in group]
            found += search.found(options, lambda a, b: a[0] == b[0], fitted, _MOST_BROKEN)
    return _directed(found, asker.clips)


def _directed(found: Sequence[Aged], several_rows: bool) -> list[Aged]:
    """Other columns go with the age, so that is modelled and the birth is worked out.

    But not where a birth must also suit another age, or stay the same in `several_rows`.
    """
    directed: list[Aged] = []
    for relation in found:
        used = {name for x in directed for name in x.columns}
        is_used = bool(relation.birth and relation.birth.name in used)
        relation = replace(relation, from_birth=is_used or several_rows)
        if relation.result.name not in used:  # So there is no cycle.
            directed.append(relation)
    return directed


def _is_dated(column: Column, values: Array) -> bool:
    if column.notation.temporal:
        return column.kind in ("date", "datetime")
    return column.notation.step == 1 and _YEARS[0] <= values.min() <= values.max() <= _YEARS[1]


def _may_be_age(column: Column, values: Array) -> bool:
    return not column.notation.temporal and 0 <= values.min() < values.max() <= 12 * _OLDEST


def _reckonings(age: Column, *dated: Column) -> list[Reckoning]:
    """Those that differ in many rows. `_fitted` tells apart the others."""
    if not all(column.notation.temporal for column in dated):
        return [_EITHER_YEAR] if age.notation.step == 1 else []
    if age.notation.step < 1:
        return [*_BY_DAYS, *_ROUNDED]
    return [_BIRTHDAYS, _MONTHS, _ROUNDED[0], Reckoning("years")]


def _on_a_column(stated: Draws, births: Draws, dated: Draws) -> Iterator[tuple[float, list[Aged]]]:
    """Each with how far off its means are."""
    for (age, years), (birth, born), (on, days) in itertools.product(stated, births, dated):
        if on is birth or age is birth or age is on:
            continue
        options, least = list[Aged](), np.inf
        for reckoning in _reckonings(age, birth, on):
            lived = (years + age.notation.step / 2) * ages.length_of(reckoning)
            sides = sorted(float(x.std()) for x in (lived, born, days))
            off = abs((days - born - lived).mean()) / (0.5 * sides[2] + 2 * ages.YEAR)
            if off < 1 and sides[2] < 1.5 * (sides[0] + sides[1]) + ages.YEAR:
                relation = Aged(age, birth, on, 0, reckoning)
                if (relation.gaps_of(years, born, days) != 0).mean() > _BY_CHANCE:
                    options, least = [*options, relation], min(least, off)
        if options:
            yield least, options


def _on_a_day(stated: Draws, births: Draws, _: Draws) -> Iterator[tuple[float, list[Aged]]]:
    """Where the ages mirror the births, each with how far off their widths are."""
    for (age, years), (birth, born) in itertools.product(stated, births):
        whole = age.notation.step == 1
        by_day = [_BIRTHDAYS, _MONTHS] if whole else [_ROUNDED[0]]
        for reckoning in by_day if birth.notation.temporal else _reckonings(age, birth):
            since = np.linspace(0, age.notation.step, years.size)  # The last birthday.
            lived = (years + since) * ages.length_of(reckoning)
            widths = [np.ptp(np.quantile(x, [0.1, 0.9])) + ages.YEAR / 2 for x in (lived, born)]
            day = float(np.median(np.sort(lived)[::-1] + np.sort(born)))
            relation = Aged(age, birth, None, round(day), reckoning)
            off = abs(np.log(widths[0] / widths[1]))
            if (
                off < 0.4
                and (relation.gaps_of(years, born, np.array(day)) != 0).mean() > _BY_CHANCE
            ):
                yield float(off), _nearby(relation, 365, _NEAR_YEARS, birth.notation.temporal)


def _nearby(relation: Aged, days: int, count: int, loosely: bool = True) -> list[Aged]:
    """On a grid of `days`. If `loosely`, each also passes the rows that a day near it would."""
    slack = days * 0.6 if loosely else 0
    return [
        replace(relation, day=relation.day + k * days, slack=slack)
        for k in range(-count, count + 1)
    ]


def _fitted(rough: Aged, asker: PrivateAsker, rows: float) -> Aged:
    """With the very day, and way of counting. Uses up to about three allowances."""

    def best(options: Sequence[Aged], noise: float, part: float) -> Aged:
        return options[asker.scaled(part).with_noise(noise).best_kept(options, 1)]

    if rough.reckoning.late:
        return _with_birthdays(rough, asker.scaled(0.5).with_noise(rows / 400))
    if rough.on is None:
        # A day that is off by one is wrong for a 365th of the rows.
        rough = best(_nearby(rough, 14, _NEAR_FORTNIGHTS), rows / 250, 0.2)
        rough = best(_nearby(rough, 1, _NEAR_DAYS, loosely=False), rows / 3000, 1.3)
    if rough.reckoning == _BIRTHDAYS:
        answer = asker.scaled(0.25).with_noise(rows / 400).histogram(Breaks(((rough,),)), 1)
        if answer.counts[0] > answer.threshold(LIKELY):
            options = [replace(rough, reckoning=x) for x in (_BIRTHDAYS, *_BY_DAYS)]
            if rough.on is None:  # Years of 365 days end a few weeks earlier.
                options[2:] = _nearby(replace(options[2], day=rough.day - 12), 1, 12, False)
            rough = best(options, rows / 1000, 0.5)
    return rough if rough.on else _with_spread(rough, asker.scaled(0.5).with_noise(rows / 400))


def _with_spread(exact: Aged, asker: PrivateAsker) -> Aged:
    """Ages may have been taken over a period, on days that the table does not have.

    If those are uniform within h units of age of the fixed day, a share h / 2 is off by one unit.
    """
    width = ages.length_of(exact.reckoning) * exact.age.notation.step
    answer = asker.histogram(Breaks(((replace(exact, slack=width),), (exact,))), 1)
    _, near, kept = np.maximum(answer.counts, 0)
    if near < answer.threshold(LIKELY):
        return exact
    return replace(exact, slack=round(_WIDEST * width * min(2 * near / (near + kept), 1)))


def _with_birthdays(rough: Aged, asker: PrivateAsker) -> Aged:
    """A year of birth gives an age or the one below it. Count the rows that have each."""
    exact = replace(rough, reckoning=Reckoning("years"))
    answer = asker.histogram(Breaks(((rough,), (exact,))), 1)
    _, late, kept = np.where(answer.counts > answer.threshold(LIKELY), answer.counts, 0)
    if late and not kept and rough.on is None:
        return replace(exact, day=rough.day - 365)
    share = round(float(late / max(late + kept, 1)), 3)
    return replace(rough, reckoning=Reckoning("years", late=share))


def recoded(relation: Aged) -> tuple[Column, str]:
    """The column that is worked out, and what to tell the steward."""
    age, birth, on, result = relation.age, relation.birth, relation.on, relation.result
    day = str(dates.spell(np.array([relation.day * dates.DAY], float), dates.ISO_DATE)[0])
    by_years = relation.reckoning.by == "years"
    rule = Age(
        age.name,
        birth.name if birth else "",
        on.name if on else "",
        relation.day,
        relation.reckoning,
        round(relation.slack / _WIDEST),
    )
    when = f"within {rule.spread:g} days of {day}" if rule.spread else f"on {day}"
    column = worked_out(result, "")
    return replace(column, formula=Formula(_text(relation, day), age=rule)), (
        f"the year of {on.name!r}"
        if on and not birth
        else f"made to agree with {(birth if result is age and birth else age).name!r} "
        + (f"at {on.name!r}" if on else f"in {day[:4]}" if by_years else when)
    )


def _text(relation: Aged, day: str) -> str:
    """Its value but for the calendar. It tells what the column depends on."""
    by_years = any(c and not c.notation.temporal for c in (relation.birth, relation.on))

    def term(column: Column | None) -> str:
        if column and column.notation.temporal and (by_years or not relation.birth):
            return f"(1970 + ({quoted(column.name)} - DATE '1970-01-01') / {ages.YEAR})"
        return quoted(column.name) if column else day[:4] if by_years else f"DATE '{day}'"

    on, length = term(relation.on), ages.length_of(relation.reckoning)
    if not relation.birth:
        return on
    if relation.result is relation.age:
        return (
            f"{on} - {term(relation.birth)}"
            if by_years
            else f"({on} - {term(relation.birth)}) / {length}"
        )
    return f"{on} - {quoted(relation.age.name)}" + ("" if by_years else f" * {length}")
