"""The share of people who ever had a row of one kind, and ever had one of another."""

import numpy as np

from tabveil.auditing.linked.family import Family
from tabveil.auditing.linked.relations import Yardsticks, lost_of
from tabveil.auditing.results import Compared, LinkError, Together
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.arrays import Array

_KINDS, _PEOPLE = 200, 100_000  # Judgements, for time and memory.
_SURE = 5  # Standard errors. Of 20,000 pairs, luck takes one so far once in a hundred audits.
_SHOWN = 6  # A judgement, for the page.

Kind = tuple[str, int, int]
"""A table, a column and a class."""


def measure(
    sticks: Yardsticks, rng: np.random.Generator
) -> tuple[LinkError, list[Together]] | None:
    """None if no kind of row is common enough."""
    kinds = kinds_of(sticks, rng)
    real, *others = (holders(sticks, x, kinds, people_of(x, rng)) for x in sticks.families)
    n, m = real.shape[1], others[0].shape[1]
    truth = _both(real)
    asked = np.triu(truth * n >= ENOUGH) & (truth < 0.99)
    if not asked.any():
        return None
    draws = (rng.integers(n, size=max(round(n * m / (n + m)), 1)) for _ in sticks.resamples)
    shares = np.array([_both(x)[asked] for x in (*others, *(real[:, i] for i in draws))]).T
    wanted = truth[asked]
    distances = np.abs(shares - wanted[:, None])
    noise = np.sqrt(wanted * (1 - wanted) * (1 / n + 1 / min(n, m)))
    release, dealt, *samples = distances.sum(0) / wanted.sum()
    error = Compared.of([release, np.mean(samples), dealt])
    lost = lost_of(distances, distances[:, 1] > _SURE * noise)
    pairs, examples, seen = np.argwhere(asked), list[Together](), set[int]()
    for i in np.argsort(-distances[:, 0] / noise, kind="stable"):
        if len(examples) < _SHOWN and seen.isdisjoint(pair := pairs[i].tolist()):
            seen.update(pair)
            names = tuple(dict.fromkeys(" = ".join(names_of(sticks, kinds[k])) for k in pair))
            examples.append(Together(names, float(wanted[i]), *shares[i, :2].tolist()))
    return LinkError("ever", None, False, error, *lost, []), examples


def kinds_of(sticks: Yardsticks, rng: np.random.Generator) -> list[Kind]:
    kinds = [
        (name, j, int(k))
        for name, table in sticks.real.lower.items()
        for j, classes in enumerate(sticks.classes[name])
        for k in np.flatnonzero(np.bincount(classes.of_code[table.rows.codes[j]]) >= ENOUGH)
    ]
    return [kinds[i] for i in np.sort(rng.permutation(len(kinds))[:_KINDS])]


def people_of(family: Family, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(family.people)[:_PEOPLE])


def holders(sticks: Yardsticks, family: Family, kinds: list[Kind], people: Array) -> Array:
    """(kinds, people)"""
    has = np.zeros((len(kinds), people.size), bool)
    for row, (name, j, k) in zip(has, kinds, strict=True):
        rows = family.tables[name].rows
        owners = rows.owners[(sticks.classes[name][j].of_code == k)[rows.codes[j]]]
        row[:] = np.bincount(owners, minlength=family.people)[people] > 0
    return has


def _both(has: Array) -> Array:
    ones = has.astype(np.float32)
    return (ones @ ones.T).astype(float) / has.shape[1]


def names_of(sticks: Yardsticks, kind: Kind) -> tuple[str, str]:
    """Of its column, and of its class."""
    name, j, k = kind
    column = sticks.real.tables[name].rows.names[j]
    table = f"{name}." if len(sticks.real.lower) > 1 else ""
    return f"{table}{column}", sticks.classes[name][j].names[k]
