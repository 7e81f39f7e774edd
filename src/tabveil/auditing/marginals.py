"""Total variation on one, two and three columns, and where it is worst.

`tables` is always the release, the real sample and the independent columns, in that order.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing.results import Compared, MarginalError, PairPicture, Subgroup
from tabveil.auditing.rows import Points
from tabveil.measurements.queries import Clique
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

MAX_PAIRS, MAX_TRIPLES = 5000, 500  # Judgements, for time. 100 columns have 4,950 pairs.
SMALL_GROUP = (30, 0.1)  # Judgements.
"""A small subgroup has at least this many real rows, and at most this share of them."""
_GROUPS_OF_A_COLUMN = 3  # A judgement, so that one column does not fill the list.
_PICTURE_CELLS = 12  # Along a side. A judgement, for the page.


@dataclass(frozen=True)
class PairErrors:
    spots: list[MarginalError]
    subgroups: list[Subgroup]
    related: int
    lost: Compared | None
    """See `_relations_lost`."""
    slack: float


def cliques(width: int, order: int, most: int, rng: np.random.Generator) -> list[Clique]:
    """All sets of `order` columns, or `most` of them at random."""
    if math.comb(width, order) <= most:
        return list(itertools.combinations(range(width), order))
    chosen: set[Clique] = set()
    while len(chosen) < most:
        chosen.add(tuple(sorted(rng.choice(width, order, replace=False).tolist())))
    return sorted(chosen)


def mean_error(spots: Sequence[MarginalError]) -> Compared | None:
    errors = [(s.error.release, s.error.real_sample, s.error.independent) for s in spots]
    return Compared.of(np.mean(errors, axis=0)) if spots else None


def variation(
    real: Points, tables: Sequence[Points], chosen: Sequence[Clique]
) -> list[MarginalError]:
    """Worst first."""
    spots = (_spot(real, c, real.shares(c), [t.shares(c) for t in tables]) for c in chosen)
    return sorted(spots, key=lambda spot: -spot.error.excess)


def pairs(real: Points, tables: Sequence[Points], rng: np.random.Generator) -> PairErrors:
    """All that is read off the two-way tables, in one pass over them."""
    unrelated = real.independent(min(len(real), len(tables[0])), rng)
    within: list[list[Array]] = [[] for _ in real.scales]
    spots, relations = [], []
    for a, b in cliques(len(real.scales), 2, MAX_PAIRS, rng):
        checkpoint()
        truth, others = real.shares((a, b)), np.stack([t.shares((a, b)) for t in tables])
        spots.append(_spot(real, (a, b), truth, others))
        within[a].append(_conditional_errors(truth, others))
        within[b].append(_conditional_errors(truth.T, others.mT))
        relation = interaction(truth)
        strength = _mass(relation) - _mass(interaction(unrelated.shares((a, b))))
        relations.append([strength, *(_mass(relation - interaction(t)) for t in others)])
    related, lost, slack = _relations_lost(np.reshape(relations, (-1, 4)), len(unrelated))
    spots.sort(key=lambda spot: -spot.error.excess)
    return PairErrors(spots, _subgroups(real, tables[0], within), related, lost, slack)


def _mass(difference: Array) -> float:
    return float(np.abs(difference).sum() / 2)


def _spot(
    real: Points, clique: Clique, truth: Array, others: Sequence[Array] | Array
) -> MarginalError:
    names = tuple(real.scales[j].name for j in clique)
    return MarginalError(names, Compared.of([_mass(truth - shares) for shares in others]))


def interaction(shares: Array) -> Array:
    """What a pair's table holds beyond its two columns' own shares."""
    return shares - shares.sum(-1, keepdims=True) * shares.sum(-2, keepdims=True)


def _relations_lost(relations: Array, rows: int) -> tuple[int, Compared | None, float]:
    """The error in the interactions of related pairs: 0 for a real sample, 1 for independence.

    A mean over all pairs would flatter independent columns wherever most pairs are unrelated.
    Sampling moves a strength by about 0.5 / √rows, so chance seldom passes the bar.
    """
    related = relations[relations[:, 0] > 2 / math.sqrt(rows), 1:]
    release, sample, independent = related.sum(axis=0)
    if independent <= sample:
        return 0, None, 0
    lost = max((release - sample) / (independent - sample), 0)
    slack = min(math.sqrt(len(related) / rows) / (independent - sample), 0.3)
    return len(related), Compared.of([lost, 0, 1]), float(slack)


def _conditional_errors(truth: Array, others: Array) -> Array:
    """(tables, cells of the first column). A group that a table lacks has the largest error."""
    sizes = others.sum(-1, keepdims=True)
    gaps = truth / np.maximum(truth.sum(-1, keepdims=True), 1e-300)
    gaps = gaps - others / np.maximum(sizes, 1e-300)
    return np.where(sizes[..., 0] > 0, np.abs(gaps).sum(-1) / 2, 1)


def _subgroups(real: Points, release: Points, within: list[list[Array]]) -> list[Subgroup]:
    groups = []
    for j, scale in enumerate(real.scales):
        if not within[j]:
            continue
        errors, counts, shares = np.mean(within[j], axis=0), real.counts([j]), release.shares([j])
        small = (counts >= SMALL_GROUP[0]) & (counts <= SMALL_GROUP[1] * len(real))
        worst = np.argsort(errors[1] - errors[0], kind="stable")
        groups += [
            Subgroup(
                scale.name,
                scale.cell_names[cell],
                int(counts[cell]),
                float(counts[cell] / len(real)),
                float(shares[cell]),
                Compared.of(errors[:, cell]),
            )
            for cell in worst[small[worst]][:_GROUPS_OF_A_COLUMN]
        ]
    return sorted(groups, key=lambda group: -group.error.excess)


def picture(real: Points, release: Points, spot: MarginalError) -> PairPicture:
    clique = [real.names.index(name) for name in spot.columns]
    (down, left), (across, right) = (_coarse(real, release, j) for j in clique)
    truth, shown = ((left @ t.shares(clique) @ right.T).tolist() for t in (real, release))
    return PairPicture(spot, down, across, truth, shown)


def _coarse(real: Points, release: Points, j: int) -> tuple[list[str], Array]:
    """Few enough cells to draw: their names, and the matrix that sums codes into them."""
    scale, weight = real.scales[j], real.shares([j]) + release.shares([j])
    bins = scale.lows.size
    runs = np.array_split(np.arange(bins), min(bins, _PICTURE_CELLS)) if bins else []
    labels = bins + np.argsort(-weight[bins:-1], kind="stable")[: 2 if bins else _PICTURE_CELLS]
    classes, names = scale.merged(runs, labels)
    matrix = np.eye(len(names))[:, classes]
    used = matrix @ weight > 0
    return list(itertools.compress(names, used)), matrix[used]
