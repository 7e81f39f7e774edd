"""The pairs of variables that a link makes. Each list has an entry for each of `Baselines.all`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabveil.auditing.classes import Binned, binned_numbers
from tabveil.auditing.linked.baselines import Baselines
from tabveil.auditing.linked.tables import is_date, unit_of
from tabveil.auditing.results.links import Aspect
from tabveil.auditing.scales import short
from tabveil.columns.encode.column import Notation
from tabveil.runtime.arrays import Array

_TAIL = 0.98  # A judgement: a cap that cuts off more of the families shows in the last class.


class Variable(NamedTuple):
    binned: Binned
    """For contrasts."""
    codes: list[Array]
    """For total variation: each observation's class, of so many as `size`."""
    size: int


Pairing = tuple[list[Variable], list[Variable], list[Array]]
"""Each variable on the left is set against each on the right. Last, the observations' people."""


def banded(base: Baselines, values: Sequence[Array]) -> tuple[Array, list[Array]]:
    """For counts or gaps: the bands' upper ends, and the codes. Larger values and NaN come last."""
    levels = [*np.arange(1, 2 * base.bands) / (2 * base.bands), _TAIL]
    known = values[0][~np.isnan(values[0])]
    ends = np.unique([0, *np.quantile(known if known.size else [0], levels, method="lower")])
    codes = (np.where(np.isnan(x), ends.size + 1, np.searchsorted(ends, x)) for x in values)
    return ends, [x.astype(np.uint8) for x in codes]


def _number(base: Baselines, name: str, values: list[Array], clock: Notation | None) -> Variable:
    """A count of rows, or a gap in the units of `clock`."""

    def show(value: float) -> str:
        unit, size = unit_of(value)
        return f"{short(value / size)} {unit}" if clock and clock.temporal else short(value)

    ends, codes = banded(base, values)
    return Variable(binned_numbers(name, values[:2], show), codes, ends.size + 2)


def _columns(base: Baselines, table: str, rows: Sequence[Array], prefix: str) -> list[Variable]:
    """`rows` has the table's row for each observation."""
    return [
        Variable(
            replace(x, name=prefix + x.name, rows=rows[:2]),
            [base.codes(people, table, j)[at] for people, at in zip(base.all, rows, strict=True)],
            len(base.classes[table][j].names),
        )
        for j, x in enumerate(base.binned[table])
    ]


def _against(base: Baselines, table: str, prefix: str) -> tuple[list[Variable], list[Array]]:
    """A table's columns and people, with each row as an observation."""
    tables = [people.tables[table] for people in base.all]
    columns = _columns(base, table, [np.arange(len(x)) for x in tables], prefix)
    return columns, [x.rows.owners for x in tables]


def _ancestors(base: Baselines, name: str) -> Iterator[tuple[str, list[Array]]]:
    for each in zip(*(people.ancestors(name) for people in base.all), strict=True):
        yield each[0][0], [rows for _, rows in each]


def _children(base: Baselines, name: str) -> Pairing:
    """The number of rows, against the parent's columns and its numbers in earlier tables."""
    parent = str(base.real.tables[name].parent)
    beside = [x for x, table in base.real.lower.items() if table.parent == parent]
    *earlier, own = (
        _number(base, f"rows of {x}" if x else "rows", [y.sizes(x) for y in base.all], None)
        for x in beside[: beside.index(name) + 1]
    )
    above, owners = _against(base, parent, f"{parent}.")
    return [*above, *earlier], [own], owners


def _parents(base: Baselines, name: str) -> Pairing:
    above = (_columns(base, table, rows, f"{table}.") for table, rows in _ancestors(base, name))
    return [*itertools.chain.from_iterable(above)], *_against(base, name, "")


def _siblings(base: Baselines, name: str) -> Pairing:
    tables = [people.tables[name] for people in base.all]
    first = [x.followed for x in tables]
    prefix = "a sibling's " if tables[0].times is None else "the next "
    owners = [x.rows.owners[rows] for x, rows in zip(tables, first, strict=True)]
    later = _columns(base, name, [x + 1 for x in first], prefix)
    return _columns(base, name, first, ""), later, owners


def _gaps(base: Baselines, name: str) -> Pairing:
    if (table := base.real.tables[name]).times is None:
        return [], [], []
    earlier, later, owners = _siblings(base, name)
    gap = _number(base, "the gap", [x.tables[name].gaps for x in base.all], table.clock)
    return [*earlier, *later], [gap], owners


def _since(base: Baselines, name: str) -> Pairing:
    """The time since each date of an ancestor, or since its order if both are plain numbers."""
    clock, waits = base.real.tables[name].clock, []
    for above, rows in _ancestors(base, name) if clock else ():
        ancestor, each = base.real.tables[above], [*zip(base.all, rows, strict=True)]
        for j, scale in enumerate(ancestor.rows.scales):
            both = clock, scale.notation
            are_numbers = scale.name == ancestor.order and all(x and not x.temporal for x in both)
            if are_numbers or all(map(is_date, both)):
                since = (
                    x.tables[name].moments - x.tables[above].rows.values(j)[y] for x, y in each
                )
                label = f"the time since {above}.{scale.name}"
                waits.append(_number(base, label, [x.round(6) for x in since], clock))
    own, owners = _against(base, name, "") if waits else ([], [])
    return own, waits, owners


PAIRINGS: dict[Aspect, Callable[[Baselines, str], Pairing]] = {
    "children": _children,
    "parents": _parents,
    "siblings": _siblings,
    "gaps": _gaps,
    "since": _since,
}
