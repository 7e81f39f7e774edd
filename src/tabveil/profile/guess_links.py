"""Which columns of a database point to which tables: as declared, or by names and values."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tabveil.columns.names import is_id
from tabveil.io.read.cells import Table
from tabveil.io.read.keys import Catalogue, Key, keys_in
from tabveil.noiseless.links import BLANK, hashed
from tabveil.runtime.arrays import Array

# Judgements. Real exports have a few repeated keys and orphans.
_UNIQUE, _FILLED = 0.9, 0.99
_FOUND_BY_NAME, _FOUND_BY_VALUES = 0.5, 0.95
_TELLING = 20
"""So many distinct values do not all stand among a sparse key's by luck."""
_PLAIN_KEYS = ("id", "key", "pk", "no", "nr", "number", "code", "index", "rowid", "uuid")


@dataclass(frozen=True)
class Reference:
    table: str
    columns: Key
    parent: str
    key: Key
    strength: int
    """4: declared. 3: named after the parent. 2: named as its key. 1: by the values alone."""
    is_filled: bool
    """Whether nearly every row has the link."""
    found: float = 1.0
    """The share of the column's filled cells that the key has."""
    used: int = 0
    """The keys that some row points to."""
    repeats: bool = True
    """Whether rows share it."""


@dataclass(frozen=True, eq=False)
class _Column:
    key: Key
    values: Array
    """The distinct hashes, with no blank."""
    counts: Array
    rows: int
    is_amount: bool
    """Whether it holds fractions or moments, which are no keys."""
    is_dense: bool
    """Whether it holds most integers of its range, as ages and row numbers both do."""

    @classmethod
    def of(cls, table: Table, key: Key) -> "_Column":
        hashes = hashed(keys := keys_in(key, table))
        values, counts = np.unique(hashes[hashes != BLANK], return_counts=True)
        numbers = keys.numbers[~np.isnan(keys.numbers)]
        numeric = 2 * numbers.size > values.size
        moments = keys.texts.str.contains(r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b|^\d\d?:\d\d").sum()
        is_amount = 2 * moments > values.size or (numeric and bool((numbers % 1).any()))
        is_dense = numeric and bool(np.ptp(numbers) < 3 * values.size)
        return cls(key, values, counts, table.rows, is_amount, is_dense)

    @property
    def name(self) -> str:
        return self.key[0]

    @property
    def is_unique(self) -> bool:
        return self.values.size >= max(_UNIQUE * self.rows, 1)


def references(tables: Mapping[str, Table], catalogue: Catalogue) -> list[Reference]:
    """At most one for each column and parent, the best first. No two tables point to each other."""
    columns = {n: {x: _Column.of(table, (x,)) for x in table.cells} for n, table in tables.items()}
    found = [
        _reference(
            name, _Column.of(table, x.columns), x.table, _Column.of(tables[x.table], x.key), 4
        )
        for name, table in tables.items()
        for x in catalogue.keys_of(name).lookups
        if x.table in tables
    ]
    declared = {(x.table, column) for x in found for column in x.columns}
    for x in _guessed(columns):
        # A first name may be nearly unique, but is no key of a table that declares others.
        keys = catalogue.keys_of(x.parent).candidates
        if (x.table, *x.columns) not in declared and (not keys or x.key in keys or is_id(x.key[0])):
            found.append(x)
    named = {(x.table, x.columns) for x in found if x.strength > 1}
    found = [x for x in found if x.strength > 1 or (x.table, x.columns) not in named]
    order = list(tables)

    def rank(x: Reference) -> tuple[object, ...]:
        return (
            -x.strength,
            -x.repeats,
            # Any small integers lie among the row numbers that an export added.
            bare(x.key[0]) in ("index", "rowid"),
            catalogue.keys_of(x.parent).primary not in ((), x.key),
            -round(x.found, 2),
            -is_id(x.key[0]),
            -tables[x.parent].rows,
            order.index(x.parent),
        )

    best: dict[frozenset[str], Reference] = {}
    kept = []
    for x in sorted(found, key=rank):
        first = best.setdefault(frozenset((x.table, x.parent)), x)
        if first is x or x.strength == 4 or (x.strength == 3 and first.table == x.table):
            kept.append(x)
    return kept


def own_key(table: Table, name: str) -> Key:
    """A column that names the rows of a table to which nothing points."""
    named = (x for x in table.cells if is_id(x) or names_table(x, name, "id"))
    exact = (x for x in named if np.setdiff1d(hashed(table.cells[x]), BLANK).size == table.rows)
    return tuple(exact)[:1]


def _guessed(columns: Mapping[str, Mapping[str, _Column]]) -> Iterator[Reference]:
    keys = [
        (name, x)
        for name, own in columns.items()
        for x in own.values()
        if x.is_unique and not x.is_amount
    ]
    for table, own in columns.items():
        for column in (x for x in own.values() if x.values.size and not x.is_amount):
            for parent, key in keys:
                if parent == table or not (strength := _strength(table, column, parent, key)):
                    continue
                x = _reference(table, column, parent, key, strength)
                # Any small integers lie among row numbers, but few of them reach most rows.
                spread = strength > 1 or not key.is_dense or 2 * x.used > key.values.size
                if spread and x.found >= (_FOUND_BY_NAME if strength > 1 else _FOUND_BY_VALUES):
                    yield x


def _strength(table: str, column: _Column, parent: str, key: _Column) -> int:
    """0 if the names speak against a link, or the values could not show one."""
    is_plain = bare(key.name) in _PLAIN_KEYS
    is_key = is_plain or is_id(key.name) or names_table(key.name, parent, "id")
    if is_key and names_table(column.name, parent, key.name):
        return 3
    if bare(column.name) == bare(key.name):
        # Each table may have an id of its own, and the shorter's then lie among the longer's.
        return 1 if column.is_unique and key.is_dense and is_plain else 2
    if column.is_unique and key.is_dense:
        return 0
    telling = column.values.size >= _TELLING and not names_table(column.name, table, "id")
    return int(telling and (not key.is_dense or (is_key and is_id(column.name))))


def _reference(table: str, column: _Column, parent: str, key: _Column, strength: int) -> Reference:
    inside = np.isin(column.values, key.values)
    found = column.counts[inside].sum() / max(column.counts.sum(), 1)
    is_filled = bool(column.counts.sum() >= _FILLED * column.rows)
    facts = is_filled, float(found), int(inside.sum()), not column.is_unique
    return Reference(table, column.key, parent, key.key, strength, *facts)


def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def names_table(column: str, table: str, key: str) -> bool:
    """As patient_id, id_patient and patient do for the table patients."""
    whole = bare(table)
    stems = {whole, re.sub("ies$", "y", whole), *(whole.removesuffix(x) for x in ("s", "es"))}
    ends = {"", bare(key), *_PLAIN_KEYS}
    return any(bare(column) in (stem + end, end + stem) for stem in stems for end in ends)
