"""Total variation on one, two and three columns, and where it is worst."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tabveil.auditing.classes import Classes
from tabveil.auditing.comparison import MOST_PAIRS, Comparison, cliques
from tabveil.auditing.results.findings import Compared, MarginalError
from tabveil.auditing.results.utility import PairPicture, Subgroup
from tabveil.auditing.rows import Points
from tabveil.measurements.queries import Clique
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

_MOST_TRIPLES = 500  # A judgement, for time.
_SMALL_GROUP = 0.1  # At most this share of the real rows. A judgement.
_GROUPS_OF_A_COLUMN = 3  # A judgement, so that one column does not fill the list.
_PICTURE_CELLS = 12  # Along a side. A judgement, for the page.


class PairErrors(NamedTuple):
    spots: list[MarginalError]
    subgroups: list[Subgroup]
    related: int
    lost: Compared | None
    """See `_relations_lost`."""
    slack: float


def mean_error(spots: Sequence[MarginalError]) -> Compared | None:
    return Compared.of(np.mean([structs.astuple(x.error) for x in spots], 0)) if spots else None


def variation(tables: Comparison, order: int, rng: np.random.Generator) -> list[MarginalError]:
    """Worst first."""
    width = len(tables.real.scales)
    chosen = cliques(width, order, _MOST_TRIPLES if order > 1 else width, rng)
    return sorted((_spot(tables.real, x, tables.shares(x)) for x in chosen), key=_by_excess)


def pairs(tables: Comparison, rng: np.random.Generator) -> PairErrors:
    """All that is read off the two-way tables, in one pass over them."""
    real = tables.real
    unrelated = real.independent(min(len(real), len(tables.release)), rng)
    within: list[list[Array]] = [[] for _ in real.scales]
    spots, relations = [], []
    for a, b in cliques(len(real.scales), 2, MOST_PAIRS, rng):
        checkpoint()
        spots.append(_spot(real, (a, b), shares := tables.shares((a, b))))
        within[a].append(_conditional_errors(shares))
        within[b].append(_conditional_errors(shares.mT))
        truth, *others = interaction(shares)
        strength = _mass(truth) - _mass(interaction(unrelated.shares((a, b))))
        relations.append([strength, *(_mass(truth - x) for x in others)])
    lost = _relations_lost(np.reshape(relations, (-1, 4)), len(unrelated))
    groups = [x for j, own in enumerate(within) if own for x in _subgroups(tables, j, own)]
    return PairErrors(sorted(spots, key=_by_excess), sorted(groups, key=_by_excess), *lost)


def _by_excess(found: MarginalError | Subgroup) -> float:
    return -found.error.excess


def _mass(difference: Array) -> float:
    return float(np.abs(difference).sum() / 2)


def _spot(real: Points, clique: Clique, shares: Array) -> MarginalError:
    names = tuple(real.scales[j].name for j in clique)
    return MarginalError(names, Compared.of(_mass(shares[0] - x) for x in shares[1:]))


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


def _conditional_errors(shares: Array) -> Array:
    """(other tables, cells of the first column). A group that a table lacks has an error of 1."""
    sizes = shares.sum(-1, keepdims=True)
    given = shares / np.maximum(sizes, 1e-300)
    return np.where(sizes[1:, :, 0] > 0, np.abs(given[0] - given[1:]).sum(-1) / 2, 1)


def _subgroups(tables: Comparison, j: int, within: list[Array]) -> Iterator[Subgroup]:
    errors, counts, shares = np.mean(within, axis=0), tables.real.counts([j]), tables.shares([j])
    small = (counts >= ENOUGH) & (counts <= _SMALL_GROUP * len(tables.real))
    scale, worst = tables.real.scales[j], np.argsort(errors[1] - errors[0], kind="stable")
    for cell in worst[small[worst]][:_GROUPS_OF_A_COLUMN]:
        (real, released), error = shares[:2, cell].tolist(), Compared.of(errors[:, cell])
        yield Subgroup(scale.name, scale.cell_names[cell], int(counts[cell]), real, released, error)


def picture(tables: Comparison, spot: MarginalError) -> PairPicture:
    clique = [tables.real.names.index(name) for name in spot.columns]
    (down, left), (across, right) = (_coarse(tables, j) for j in clique)
    return PairPicture(spot, down, across, *(left @ tables.shares(clique)[:2] @ right.T).tolist())


def _coarse(tables: Comparison, j: int) -> tuple[list[str], Array]:
    """Few enough cells to draw: their names, and the matrix that sums codes into them."""
    scale, weight = tables.real.scales[j], tables.shares([j])[:2].sum(0)
    bins = scale.lows.size
    runs = np.array_split(np.arange(bins), min(bins, _PICTURE_CELLS)) if bins else []
    labels = bins + np.argsort(-weight[bins:-1], kind="stable")[: 2 if bins else _PICTURE_CELLS]
    classes = Classes.merging(scale, runs, labels)
    used = classes.sums @ weight > 0
    return list(itertools.compress(classes.names, used)), classes.sums[used]
