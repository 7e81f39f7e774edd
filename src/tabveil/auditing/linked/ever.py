"""The share of people who ever had a row of one kind, and ever had one of another."""

from collections.abc import Callable, Iterator

import numpy as np

from tabveil.auditing.linked.family import Family
from tabveil.auditing.linked.relations import RESAMPLES, Yardsticks, lost_of
from tabveil.auditing.results import Aspect, Compared, LinkError, Together
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.arrays import Array

_KINDS, _PEOPLE = 200, 100_000  # Judgements, for time and memory.
_SURE = 5  # Standard errors. Of 20,000 pairs, luck takes one so far once in a hundred audits.
_GONE = 0.6  # Of the way to rows dealt out. A judgement, as for relations.
_SHOWN = 6  # A judgement, for the page.

Kind = tuple[str, int, int]
"""A table, a column and a class."""


def measure(
    sticks: Yardsticks, rng: np.random.Generator
) -> Iterator[tuple[LinkError, list[Together]]]:
    kinds = kinds_of(sticks, rng)
    real, *others = (holders(sticks, x, kinds, people_of(x, rng)) for x in sticks.families)
    n, m = real.shape[1], others[0].shape[1]
    draws = (rng.integers(n, size=max(round(n * m / (n + m)), 1)) for _ in range(RESAMPLES))
    shares = np.stack([_both(x) for x in (real, *others, *(real[:, i] for i in draws))], axis=-1)

    def names(*pair: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(" = ".join(names_of(sticks, kinds[k])) for k in pair))

    return compared("ever", shares, np.triu(shares[..., 0] < 0.99), (n, m), names)


def compared(
    aspect: Aspect,
    shares: Array,
    asked: Array,
    people: tuple[int, int],
    names: Callable[..., tuple[str, ...]],
) -> Iterator[tuple[LinkError, list[Together]]]:
    """The error of the shares that are `asked` and common enough, if any is; and the worst of them.

    `shares` is (..., kind, kind, 3 + resamples): the real, released, dealt and resampled people's.
    `people` counts the real and the released. `names` is given a share's index.
    """
    n, m = people
    asked = asked & (shares[..., 0] * n >= ENOUGH)
    if not asked.any():
        return
    wanted, others = shares[asked][:, 0], shares[asked][:, 1:]
    distances = np.abs(others - wanted[:, None])
    noise = np.sqrt(np.maximum(wanted * (1 - wanted), 1 / n) * (1 / n + 1 / min(n, m)))
    release, dealt, *samples = distances.sum(0) / wanted.sum()
    error = Compared.of([release, np.mean(samples), dealt])
    related = distances[:, 1] > _SURE * noise
    gone = related & (distances[:, 0] > np.maximum(_SURE * noise, _GONE * distances[:, 1]))
    cells, examples, seen = np.argwhere(asked), list[Together](), set[int]()
    for i in np.lexsort([-distances[:, 0] / noise, ~gone]):
        if len(examples) < _SHOWN and seen.isdisjoint(pair := cells[i, -2:].tolist()):
            seen.update(pair)
            found = names(*cells[i]), float(wanted[i]), float(others[i, 0]), float(others[i, 1])
            examples.append(Together(*found, aspect, bool(gone[i])))
    yield LinkError(aspect, None, False, error, *lost_of(distances, related), []), examples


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
