"""From the references between tables to a tree of those about people, with orders and caps."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from tabveil.io.read.cells import Cells, Table
from tabveil.profile.guess_links import Reference
from tabveil.profile.links import BLANK, hashed
from tabveil.runtime.arrays import Array

# Judgements. A list of codes is short and narrow, and each of its rows is used often.
_LIST_ROWS, _LIST_COLUMNS, _LIST_USES = 100, 4, 20
_SORTED = 0.99
_COVERED = 0.99
"""The share of the parents with rows that a cap leaves whole."""
_ROUND = (
    *range(1, 10),
    *(x * 10**k for k in range(5) for x in (10, 12, 15, 20, 25, 30, 40, 50, 75)),
)
_TIME_NAME = (
    r"(?i)(^|[^a-z])(date|days?|time|week|month|year|wave|visit|seq(uence)?|step)([^a-z]|$)"
)


def _describes_codes(table: Table) -> bool:
    """Whether it is narrow, and has a name or a description for each row, as a lookup has."""
    texts = (x for x in table.cells.values() if np.isnan(x.numbers).all())
    named = any(np.unique(x.index).size == table.rows for x in texts)
    return named and len(table.cells) <= _LIST_COLUMNS


def parents_of(
    tables: Mapping[str, Table], found: Sequence[Reference]
) -> dict[str, Reference | None]:
    """Each table of the tree and its link, parents first.

    In doubt the higher table is taken for the people, since that errs on the side of privacy.
    """
    lists = {x.parent for x in found if _is_short_list(x, tables)} - {x.table for x in found}
    found = [x for x in found if x.parent not in lists and x.parent != x.table]
    people = [name for name in tables if name not in lists]
    roots = [name for name in people if all(x.table != name for x in found)] or people

    def merit(root: str) -> tuple[int, ...]:
        inward = [x for x in found if x.parent == root]
        is_list = bool(inward) and _describes_codes(tables[root])
        used = max((x.used for x in inward), default=tables[root].rows)
        return (
            bool(inward),
            not is_list,
            len(_below(root, found)),
            len(inward),
            used,
            -tables[root].rows,
        )

    return _below(max(roots, key=merit), found)


def _is_short_list(x: Reference, tables: Mapping[str, Table]) -> bool:
    parent = tables[x.parent]
    is_short = parent.rows <= min(_LIST_ROWS, tables[x.table].rows / _LIST_USES)
    return is_short and _describes_codes(parent)


def _below(root: str, found: Sequence[Reference]) -> dict[str, Reference | None]:
    """A table that points to a visit and to its patient hangs from the visit."""
    reached = [root]
    for name in reached:
        reached += dict.fromkeys(
            x.table for x in found if x.parent == name and x.table not in reached
        )
    tree: dict[str, Reference | None] = {root: None}
    depths, keys = {root: 0}, dict[str, str]()
    while options := [
        x
        for x in found
        if x.parent in tree and x.table not in tree and keys.get(x.parent, x.key) == x.key
    ]:
        waiting = {x.table for x in found if x.parent in reached and x.parent not in tree}
        name = next((x.table for x in options if x.table not in waiting), options[0].table)
        by_column: dict[str, Reference] = {}
        for x in sorted((x for x in options if x.table == name), key=lambda x: depths[x.parent]):
            by_column.setdefault(x.column, x)  # One column that fits several is the highest's.
        link = max(by_column.values(), key=lambda x: (x.strength > 1, depths[x.parent], x.strength))
        tree[name], depths[name], keys[link.parent] = link, depths[link.parent] + 1, link.key
    return tree


def cap_of(table: Table, link: str) -> int:
    """A round number, so that it is no one person's count."""
    links = hashed(table.cells[link])
    counts = np.unique(links[links != BLANK], return_counts=True)[1]
    most = np.quantile(counts, _COVERED, method="higher") if counts.size else 1
    return next((x for x in _ROUND if x >= most), _ROUND[-1])


def order_of(table: Table, link: str, types: Mapping[str, str]) -> str | None:
    """Of the columns that differ among siblings: a date, or a number by which they stand in the
    file or that is named as a time. The more of these hold, the better."""
    links = hashed(table.cells[link])
    rows = np.argsort(links, kind="stable")
    siblings = links[rows][1:] == links[rows][:-1]
    scores = {}
    for name, kind in types.items():
        is_date = kind in ("date", "datetime")
        if not is_date and kind not in ("integer", "real", "time"):
            continue
        cells = table.cells[name]
        steps = np.diff(_values(cells, kind)[rows])[siblings]
        known = steps[~np.isnan(steps)]
        if known.any() and 2 * known.size > steps.size and (known != 0).mean() > 0.1:
            rises = (known >= 0).mean() >= _SORTED and known.size >= _LIST_USES
            scores[name] = 2 * is_date + 2 * int(rises) + bool(re.search(_TIME_NAME, name))
    return max((name for name in scores if scores[name]), key=scores.__getitem__, default=None)


def _values(cells: Cells, kind: str) -> Array:
    is_number = kind in ("integer", "real")
    return (cells.numbers if is_number else cells.moments.seconds(True))[cells.index]
