"""From the references between tables to a tree of those about people, with orders and caps."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from tabveil.columns import names
from tabveil.columns.links import nearness
from tabveil.columns.personal import identifying
from tabveil.io.read.cells import Cells, Table
from tabveil.io.read.keys import Key, keys_in
from tabveil.io.read.source import Source
from tabveil.noiseless.links import BLANK, hashed
from tabveil.profile.guess_links import Reference
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError, suggest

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
    tables: Mapping[str, Table], found: Sequence[Reference], people: str | None
) -> dict[str, Reference | None]:
    """Each table of the tree and its link, parents first. The top is `people`, if that is given."""
    if people is not None and people not in tables:
        raise SettingError(
            f"There is no table {people!r} for --people. {suggest(people, tables)}", "people"
        )
    found = [x for x in found if x.parent != x.table]
    return tree_below(people or _people(tables, found), found)


def _people(tables: Mapping[str, Table], found: Sequence[Reference]) -> str:
    """By the first sign that any table shows. Of several, one above all the others is taken if it
    holds their households or the same people."""
    linked = [x for x in tables if any(x in (y.table, y.parent) for y in found)] or list(tables)
    lists = {x.parent for x in found if _is_short_list(x, tables)} - {x.table for x in found}
    pointing = {x.table for x in found if x.parent not in lists}
    roots = [name for name in linked if name not in {*lists, *pointing}]
    keyed = {x.parent for x in found if any(map(names.is_person_id, x.key + x.columns))}
    named = [x for x in linked if names.is_unit(x) or x in keyed]
    named = [x for x in named if not names.is_staff(x)] or named
    personal = [x for x in linked if not named and any(identifying(x, Source.of(tables[x])))]
    personal = [x for x in personal if not names.is_thing(x)]
    plain = [x for x in roots if not _describes_codes(tables[x])]
    options = named or personal or [x for x in plain if not names.is_thing(x)] or linked
    highest = [x for x in options if set(options) <= set(tree_below(x, found))]
    largest = max(tables[x].rows for x in options)
    is_sure = len(highest) == 1 and (options is not linked or len(linked) == 1)
    if is_sure and (names.is_group(highest[0]) or tables[highest[0]].rows == largest):
        return highest[0]
    raise SettingError(
        "The draft cannot tell which table's rows are the people. Say which, with --people TABLE: "
        f"perhaps {' or '.join(map(repr, options[:12]))}.",
        "people",
    )


def _is_short_list(x: Reference, tables: Mapping[str, Table]) -> bool:
    parent = tables[x.parent]
    is_short = parent.rows <= min(_LIST_ROWS, tables[x.table].rows / _LIST_USES)
    return is_short and _describes_codes(parent)


def tree_below(root: str, found: Sequence[Reference]) -> dict[str, Reference | None]:
    """A table that points to a visit and to its patient hangs from the visit, if it has one."""
    reached = [root]
    for name in reached:
        reached += dict.fromkeys(
            x.table for x in found if x.parent == name and x.table not in reached
        )
    tree: dict[str, Reference | None] = {root: None}
    depths = {root: 0}

    def can_name(x: Reference) -> bool:
        """In a schema, all guessed links to a table name one key."""
        others = (y for y in tree.values() if y and y.parent == x.parent and y.strength < 4)
        return x.strength == 4 or all(y.key == x.key for y in others)

    while options := [x for x in found if x.parent in tree and x.table not in tree and can_name(x)]:
        waiting = {x.table for x in found if x.parent in reached and x.parent not in tree}
        name = next((x.table for x in options if x.table not in waiting), options[0].table)
        by_column: dict[Key, Reference] = {}
        for x in sorted((x for x in options if x.table == name), key=lambda x: depths[x.parent]):
            by_column.setdefault(x.columns, x)  # One column that fits several is the highest's.
        link = max(
            by_column.values(),
            key=lambda x: (x.strength > 1, nearness(x.is_filled, depths[x.parent]), x.strength),
        )
        tree[name], depths[name] = link, depths[link.parent] + 1
    return tree


def cap_of(table: Table, link: Key) -> int:
    """A round number, so that it is no one person's count."""
    links = hashed(keys_in(link, table))
    counts = np.unique(links[links != BLANK], return_counts=True)[1]
    most = np.quantile(counts, _COVERED, method="higher") if counts.size else 1
    return next((x for x in _ROUND if x >= most), _ROUND[-1])


def order_of(table: Table, link: Key, types: Mapping[str, str]) -> str | None:
    """Of the columns that differ among siblings: a date, or a number by which they stand in the
    file or that is named as a time. The more of these hold, the better."""
    links = hashed(keys_in(link, table))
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
