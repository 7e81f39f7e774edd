"""Real rows and real ids that turn up in the release, against what chance gives."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.auditing.results.risk import Copies
from tabveil.auditing.risk.neighbours import FARTHEST, nearest
from tabveil.auditing.rows import Points
from tabveil.noiseless.intervals import ENOUGH, Bounded, proportion
from tabveil.runtime.arrays import Array

NEAR = 0.5  # A judgement.
"""A near copy is closer to a person's row than this share of the way to anyone else's."""
_RANKS = 10  # Nearest rows that are kept for each person. A judgement.


@dataclass(frozen=True, eq=False)
class AttackedPeople:
    """The people who are attacked, one row each."""

    rows: Points
    distances: Array
    """(people, ranks) to the nearest released rows."""

    @classmethod
    def of(cls, rows: Points, release: Points) -> "AttackedPeople":
        return cls(rows, nearest(rows, release, min(_RANKS, len(release))))


def _distinct_keys(rows: Points) -> Array:
    """Each person's distinct rows, as keys."""
    if not rows.repeats:
        return rows.keys
    return pl.DataFrame({"key": rows.keys, "owner": rows.owners}).unique()["key"].to_numpy()


def among(keys: Array, others: Array) -> Array:
    """As `np.isin`, with one plain sort. It is quickest if `keys` are sorted too."""
    others = np.sort(others)
    return others.take(np.searchsorted(others, keys), mode="clip") == keys


def _share(hits: Array, rows: Points) -> Bounded:
    """One person's rows may all be hit or all be missed, so only people count as trials."""
    return proportion(hits.mean(), min(hits.size, rows.persons))


def _repeats(real: Points) -> tuple[Array, int]:
    """The keys that one person has, and the number that exactly two have."""
    keys = np.sort(_distinct_keys(real))
    starts = np.r_[True, keys[1:] != keys[:-1], True, False]
    twice = starts[:-3] & ~starts[1:-2] & starts[2:-1]
    return keys[starts[:-2] & starts[1:-1]], int(twice.sum())


def exact(
    real: Points, release: Points, holdout: Points | None, stand_in: Points | None
) -> Copies | None:
    """Rows that one real person has, found in the release. None if no row is unique.

    Chance is the larger of what `stand_in` finds and of what a second real sample would.
    """
    unique, twice = _repeats(real)
    if not unique.size:
        return None
    hits = among(unique, release.keys)
    chance = _second_sample(unique.size, twice, len(release) / len(real))
    if stand_in is not None and (by_chance := among(unique, stand_in.keys)).mean() > chance.value:
        chance = _share(by_chance, real)
    control = None
    # As a unique real row is one that no other real person has, so must a control row be.
    if holdout is not None:
        keys = _distinct_keys(holdout)
        if (apart := keys[~among(keys, real.keys)]).size:
            control = _share(among(apart, release.keys), holdout)
    return Copies(int(hits.sum()), hits.size, _share(hits, real), chance, control)


def _second_sample(once: int, twice: int, size: float) -> Bounded:
    """The share of unique rows that a new sample, `size` times as large, would have too.

    By Good and Turing's estimate, such a row comes up 2 * twice / once times in a table of the same
    size. That is a mean over rows: the share is highest if their rates are all equal, and lower if
    they vary. The three figures take them as gamma-distributed, with shapes of 2, 1 and infinity.
    """
    # The ends of a 99% interval for a Poisson count, found on the scale of its square root.
    counts = (twice, max(math.sqrt(twice) - 1.3, 0) ** 2, (math.sqrt(twice + 1) + 1.3) ** 2)
    rate, low, high = (2 * count / once * size for count in counts)
    return Bounded(1 - (1 + rate / 2) ** -2, low / (1 + low), -math.expm1(-high))


def identifier(real: Points, release: Points, holdout: Points | None) -> Copies | None:
    """For tables of one column. None if its values tell nothing, as row numbers do.

    Made-up numbers hit real ones by luck as often as the numbers next to them do.
    """
    notation, stand_in = real.scales[0].notation, None
    if notation:
        (column,) = release.columns
        stand_in = replace(release, columns=[replace(column, values=column.values + notation.step)])
    found = exact(real, release, holdout, stand_in)
    return found if found and found.chance.value < 0.95 else None


def near(
    real: Points,
    count: int,
    rng: np.random.Generator,
    members: AttackedPeople,
    outsiders: AttackedPeople | None = None,
) -> Copies | None:
    """People with a released row much nearer than any other real person's, of `count` released.

    For chance, one part of the real people plays the release against the other. Real rows may
    avoid each other, as two loans of one book do, so chance is at least that of `_relabelled`.
    """
    first = real.person_ranks(rng) < count / (count + len(real))
    to_first, to_rest = (
        nearest(members.rows, real.take(np.flatnonzero(part)), strangers=True)[:, 0]
        for part in (first, ~first)
    )
    to_others = np.minimum(to_first, to_rest)
    if (to_others >= FARTHEST).any():
        return None
    hits = members.distances[:, 0] < NEAR * to_others
    rates = [np.mean(to_first < NEAR * to_rest)]
    if stand_in := _relabelled(real.at_most(count, rng), rng):
        bar = NEAR * to_others
        rates.append(
            np.mean(nearest(members.rows, stand_in, strangers=True, within=bar)[:, 0] < bar)
        )
    chance = proportion(float(max(rates)), hits.size)
    control = None
    if outsiders is not None:
        nearer = outsiders.distances[:, 0] < NEAR * nearest(outsiders.rows, real)[:, 0]
        control = proportion(nearer.mean(), nearer.size)
    return Copies(int(hits.sum()), hits.size, proportion(hits.mean(), hits.size), chance, control)


def _relabelled(real: Points, rng: np.random.Generator) -> Points | None:
    """With the column that has the most labels dealt out at random, if it has many."""
    j = int(np.argmax([len(scale.labels) for scale in real.scales]))
    if len(real.scales[j].labels) <= ENOUGH:
        return None
    index = [rng.permutation(x) if i == j else x for i, x in enumerate(real.index)]
    return replace(real, index=index)


def same_rows(real: Points, release: Points) -> bool:
    """Whether the two agree row for row once sorted, in more ways than luck could bring about."""
    same = len(real) == len(release) and np.array_equal(np.sort(real.keys), np.sort(release.keys))
    return bool(same and np.unique(real.keys).size > 3)


def overlaps(real: Points, holdout: Points) -> bool:
    """Whether far more holdout rows equal a unique real row than a separate sample's would."""
    unique, twice = _repeats(real)
    shared = proportion(among(holdout.keys, unique).mean() if unique.size else 0, len(holdout))
    return shared.low > 0.05 + 2 * (2 * twice + 10) / len(real)
