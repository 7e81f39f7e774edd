"""Attacks on whole persons. A history can give someone away though no row of it is rare."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse

from tabveil.auditing.linked.summaries import summarised
from tabveil.auditing.linked.tables import People
from tabveil.auditing.results.risk import Risk
from tabveil.auditing.risk import attacks, copies
from tabveil.auditing.rows import Points, Readings
from tabveil.auditing.scales import Scale
from tabveil.runtime.arrays import Array

_HOLDERS = 200  # Released people. A commoner row says little, and is slow to match. A judgement.
_BATCH = 500  # Targets that are matched at once. A judgement, for memory.
_WHOLE = Scale("person", None, (), pl.Series(dtype=pl.String), np.zeros(0), np.zeros(0, int))


def measure(
    real: People,
    release: People,
    holdout: People | None,
    sensitive: Sequence[str],
    rng: np.random.Generator,
) -> Risk:
    """`sensitive` are columns of the top table, which are guessed from all else about a person."""
    whole, released = _fingerprints(real), _fingerprints(release)
    # Families of the real sizes, in which each cell is drawn on its own.
    drawn = {n: replace(x, rows=x.rows.independent(len(x), rng)) for n, x in real.tables.items()}
    chance = _fingerprints(People(drawn)).at_most(release.persons, rng)
    exact = copies.exact(whole, released, _fingerprints(holdout) if holdout else None, chance)
    rows, fake, *apart = summarised(real, [release, *filter(None, [holdout])])
    tables = rows, fake, apart[0] if apart else None

    def shared_rows(side: int, people: Array) -> Array:
        return _shared_rows(holdout if holdout and side else real, people, release)

    risk, same = attacks.measure(*tables, shared_rows), copies.same_rows(whole, released)
    return Risk(exact, risk.near, {}, risk.membership, attacks.inference(*tables, sensitive), same)


def _row_keys(family: People) -> dict[str, Array]:
    """Equal rows of different tables get different keys."""
    return {name: _mixed(x.rows.keys, i) for i, (name, x) in enumerate(family.tables.items())}


def _mixed(keys: Array, salt: int) -> Array:
    return pl.Series(keys).hash(salt).to_numpy(writable=True)


def _fingerprints(family: People) -> Points:
    """One cell for each person. It is the same for the same tree of rows, whatever their keys."""
    sums = _row_keys(family)
    for name, table in reversed(family.lower.items()):
        np.add.at(sums[str(table.parent)], table.parents, _mixed(sums[name], 0))
    labels, people = (next(iter(sums.values())) >> np.uint64(1)).astype(np.int64), family.persons
    column = Readings(_WHOLE, np.full(people, np.nan), labels)
    return Points([column], [np.arange(people)], np.arange(people))


def _shared_rows(family: People, targets: Array, release: People) -> Array:
    """The most of a person's rows that any one released person has. Rare rows weigh more.

    It finds a copy that was cut short, or whose other rows were changed.
    """
    (keys, owners), (theirs, holders) = _items(family), _items(release)
    known, index, counts = np.unique(theirs, return_inverse=True, return_counts=True)
    rare = counts[index] <= _HOLDERS
    held = sparse.csr_array(
        (np.ones(rare.sum()), (index[rare], holders[rare])), (known.size, release.persons)
    )
    at = np.minimum(np.searchsorted(known, keys), known.size - 1)
    found = known[at] == keys
    weights = np.log((release.persons + 1) / np.where(found, counts[at], 1))
    own = sparse.csr_array(
        (weights[found], (owners[found], at[found])), (family.persons, known.size)
    )
    batches = np.array_split(targets, -(-targets.size // _BATCH))
    best = np.concatenate([(own[x] @ held).max(axis=1).toarray().ravel() for x in batches])
    return (best / np.bincount(owners, weights, family.persons)[targets]).round(9)


def _items(family: People) -> tuple[Array, Array]:
    """Each person's distinct rows, of all tables, and the person."""
    keys, owners = _row_keys(family).values(), (x.rows.owners for x in family.tables.values())
    frame = pl.DataFrame({"key": np.concatenate([*keys]), "owner": np.concatenate([*owners])})
    distinct = frame.unique(maintain_order=True)
    return distinct["key"].to_numpy(), distinct["owner"].to_numpy()
