"""Make a birth and an age agree. Rows that already do are left as they are."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode import ages
from tabveil.columns.encode.column import Age, Column, Reckoning
from tabveil.io.read import dates
from tabveil.runtime.arrays import Array


def put(
    decoded: DecodedRows,
    columns: Mapping[str, Column],
    column: Column,
    age: Age,
    rng: np.random.Generator,
) -> None:
    """`column` is the one of `age` that is worked out."""

    def days(name: str, otherwise: float) -> Array:
        if not name:
            return np.full(len(decoded), otherwise, float)
        return ages.days_of(decoded.values[name], columns[name].notation)

    born, on, stated = (
        days(age.birth, ages.YEAR_ZERO),
        days(age.on, age.day),
        decoded.values[age.age],
    )
    step, notation = columns[age.age].notation.step, column.notation
    first, last = ages.births(age.reckoning, stated, step, on)
    rows = np.flatnonzero((born < first - age.spread) | (born > last + age.spread))
    born, on, stated = born[rows], on[rows], stated[rows]
    on += np.rint(rng.uniform(-age.spread, age.spread, rows.size))
    late = _is_late(age, on, bool(age.on) and columns[age.on].notation.temporal, rng)
    exact = replace(age.reckoning, late=0.0)
    if column.name == age.age:
        found = _age(exact, step, born, on) - late
    else:
        days_born = _birth(column, born, *ages.births(exact, stated + late, step, on), rng)
        found = ages.years_of(days_born)
        if notation.temporal:
            found = days_born * dates.DAY + decoded.values[column.name][rows] % dates.DAY
    ticks = np.clip(notation.ticks(found), column.low, column.high)
    decoded.values[column.name][rows] = notation.values(ticks)


def _is_late(age: Age, on: Array, is_dated: bool, rng: np.random.Generator) -> Array:
    """Whether the birthday is still to come, where only the year of birth is given."""
    chance: Array | float = age.reckoning.late
    if is_dated and 0 < age.reckoning.late < 1:
        chance = 1 - (on - ages.start_of((ages.years_of(on) - 1970) * 12)) / ages.YEAR
    return rng.random(on.size) < chance


def _age(reckoning: Reckoning, step: float, born: Array, on: Array) -> Array:
    """The greatest that the person has reached. The mean length of a year misses it by a step."""
    guess = np.floor((on - born) / ages.length_of(reckoning) / step + reckoning.rounding) * step
    if reckoning.by == "days":
        return guess
    reached = (born <= ages.births(reckoning, guess + x, step, on)[1] for x in (0, step))
    return guess + (sum(reached) - 1) * step


def _birth(
    column: Column, drawn: Array, first: Array, last: Array, rng: np.random.Generator
) -> Array:
    """From `first` to `last`, and in the column's range if that leaves a day.

    It keeps the month and the day that were `drawn` if it can, as they follow the column's habits.
    """
    ends = np.array([(b.low, b.high) for b in column.bins]).ravel()
    known = ages.days_of(column.notation.values(ends), column.notation)
    meets = (first <= known.max()) & (last >= known.min())
    first = np.where(meets, np.maximum(first, known.min()), first)
    last = np.where(meets, np.minimum(last, known.max()), last)
    found = anywhere = first + np.floor(rng.random(first.size) * (last - first + 1))
    for period in (1, 12):
        months = np.rint((anywhere - drawn) / (period * ages.YEAR / 12)) * period
        near = ages.moved(drawn, months)
        near = ages.moved(drawn, months + period * ((near < first) * 1 - (near > last)))
        found = np.where((near >= first) & (near <= last), near, found)
    return found
