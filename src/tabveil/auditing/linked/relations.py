"""What links carry: numbers of children, parent against child, siblings, and the gaps in time.

Each error stands beside two yardsticks: people drawn again from the real ones, and the real
children dealt out at random, which is what perfect single tables would give.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabveil.auditing.linked import views
from tabveil.auditing.linked.classes import Bands, detail
from tabveil.auditing.linked.family import Family
from tabveil.auditing.linked.views import LinkedColumn, Number
from tabveil.auditing.marginals import interaction
from tabveil.auditing.results import Aspect, Compared, LinkError, MarginalError, Spread
from tabveil.auditing.rows import Classes
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

RESAMPLES = 10  # A judgement, for time. They give the spread of luck to within a quarter.
_PAIRS = 150  # Of each aspect of each table. A judgement, for time.
_WORST = 3  # A judgement, for the page.


@dataclass(frozen=True, eq=False)
class Yardsticks:
    real: Family
    release: Family
    dealt: Family
    resamples: Array
    """(real people, resamples): how often each is drawn."""
    classes: Mapping[str, Sequence[Classes]]

    @classmethod
    def of(cls, real: Family, release: Family, rng: np.random.Generator) -> "Yardsticks":
        """A resample is smaller, to have the noise of both samples: see `utility.real_sample`."""
        n, m = real.people, release.people
        draws = rng.integers(n, size=(RESAMPLES, max(round(n * m / (n + m)), 1)))
        resamples = np.stack([np.bincount(x, minlength=n) for x in draws], 1).astype(np.uint8)
        bands = detail(min(n, m))
        classes = {
            name: [Classes.of(x.rows, j, bands, 3 * bands) for j in range(len(x.rows.scales))]
            for name, x in real.tables.items()
        }
        return cls(real, release, real.dealt(rng), resamples, classes)

    @property
    def families(self) -> tuple[Family, Family, Family]:
        return self.real, self.release, self.dealt

    def bands(self, values: Array) -> Bands:
        return Bands.of(values, detail(min(self.real.people, self.release.people)))


class _Variable(NamedTuple):
    name: str
    codes: Array
    size: int


class _CodedPairing(NamedTuple):
    """A `Pairing` in classes."""

    left: list[_Variable]
    right: list[_Variable]
    owners: Array


def errors(sticks: Yardsticks, rng: np.random.Generator) -> Iterator[LinkError]:
    for aspect, name, seen in views.of_families(sticks.families):
        real, *others = (
            _CodedPairing(
                [_coded(sticks, family, *x) for x in zip(view.left, seen[0].left, strict=True)],
                [_coded(sticks, family, *x) for x in zip(view.right, seen[0].right, strict=True)],
                view.owners,
            )
            for family, view in zip(sticks.families, seen, strict=True)
        )
        ordered = sticks.real.tables[name].times is not None
        yield _error(aspect, name, ordered, real, others, sticks.resamples, rng)


def spreads(sticks: Yardsticks, scales: Mapping[str, tuple[float, bool]]) -> Iterator[Spread]:
    """`scales` has each order column's step, and whether it is a date."""
    for name, table in sticks.real.lower.items():
        sizes = [family.sizes(name).astype(float) for family in sticks.families]
        owners = sticks.real.tables[str(table.parent)].rows.owners
        if owners.size:
            yield _spread("children", name, sizes, owners, sticks, (1, False))
        if table.times is not None and table.followed.size:
            gaps = [views.steps(family.tables[name]) for family in sticks.families]
            owners = table.rows.owners[table.followed]
            yield _spread("gaps", name, gaps, owners, sticks, scales[name])


def lost_of(distances: Array, related: Array) -> tuple[int, float | None, float]:
    """How far the release is on the way from a real sample to rows dealt out, and luck's share.

    `distances` is (pairs, 2 + resamples): the release's, the dealt rows', and the resamples'.
    """
    release, dealt, *samples = distances[related].sum(0)
    if not related.any() or (span := dealt - np.mean(samples)) <= 0:
        return 0, None, 0.0
    lost = max(float((release - np.mean(samples)) / span), 0.0)
    return int(related.sum()), lost, float(3 * np.std(samples, ddof=1) / span)


def _coded(
    sticks: Yardsticks, family: Family, x: LinkedColumn | Number, real: LinkedColumn | Number
) -> _Variable:
    if isinstance(x, LinkedColumn):
        classes, codes = sticks.classes[x.table][x.j], family.tables[x.table].rows.codes[x.j]
        return _Variable(
            x.name, classes.of_code.astype(np.uint8)[codes[x.rows]], len(classes.names)
        )
    assert isinstance(real, Number)
    bands = sticks.bands(real.values)
    return _Variable(x.name, bands.codes(x.values).astype(np.uint8), bands.size)


def _error(
    aspect: Aspect,
    name: str,
    ordered: bool,
    real: _CodedPairing,
    others: Sequence[_CodedPairing],
    resamples: Array,
    rng: np.random.Generator,
) -> LinkError:
    pairs = list(itertools.product(range(len(real.left)), range(len(real.right))))
    rng.shuffle(pairs)
    pairs = sorted(pairs, key=lambda x: aspect != "siblings" or x[0] != x[1])[:_PAIRS]
    totals, beyond, spots = [], [], []
    for a, b in pairs:
        checkpoint()
        shape = real.left[a].size, real.right[b].size
        cells = [
            x.left[a].codes.astype(np.intp) * shape[1] + x.right[b].codes for x in (real, *others)
        ]
        truth, *tables = _shares(cells, real.owners, resamples, math.prod(shape)).reshape(
            -1, *shape
        )
        totals.append(_variation(truth, np.array(tables)))
        beyond.append(np.abs(interaction(truth) - interaction(np.array(tables))).sum((1, 2)) / 2)
        spots.append(MarginalError((real.left[a].name, real.right[b].name), _compared(totals[-1])))
    # A column's own error is its table's fault, and not the link's. A wait exists only by a link.
    distances = np.array(totals if aspect in ("gaps", "since") else beyond)
    luck = distances[:, 2:]
    related = distances[:, 1] > 2 * luck.mean(1) + 3 * luck.std(1, ddof=1) + 1e-9
    worst = sorted(spots, key=lambda spot: -spot.error.excess)[:_WORST]
    error = _compared(np.mean(totals, axis=0))
    return LinkError(aspect, name, ordered, error, *lost_of(distances, related), worst)


def _spread(
    aspect: Aspect,
    name: str,
    values: Sequence[Array],
    owners: Array,
    sticks: Yardsticks,
    scale: tuple[float, bool],
) -> Spread:
    bands = sticks.bands(values[0])
    shares = _shares([bands.codes(x) for x in values], owners, sticks.resamples, bands.size)
    used = shares[:2].sum(0) > 0
    cells = list(itertools.compress(bands.names(*scale), used))
    error = _compared(_variation(shares[0], shares[1:]))
    real, released = shares[:2, used].tolist()
    if aspect == "gaps":
        return Spread(aspect, name, cells, real, released, error)
    means = np.array([x @ values[0] / max(x.sum(), 1) for x in sticks.resamples[owners].T])
    both = float(values[0].mean()), float(values[1].sum() / max(values[1].size, 1))
    return Spread(aspect, name, cells, real, released, error, both, float(3 * means.std(ddof=1)))


def _shares(cells: Sequence[Array], owners: Array, resamples: Array, size: int) -> Array:
    """Of each of `cells`, and then of the first, whose people are `owners`, in each resample."""
    drawn = np.zeros((size, RESAMPLES), np.int64)
    _add_rows(cells[0], owners, resamples, drawn)
    stacked = np.vstack([*(np.bincount(x, minlength=size) for x in cells), drawn.T])
    return stacked / np.maximum(stacked.sum(1, keepdims=True), 1)


@kernel
def _add_rows(cells: Array, owners: Array, resamples: Array, sums: Array) -> None:
    for i in range(cells.size):
        for k in range(RESAMPLES):
            sums[cells[i], k] += resamples[owners[i], k]


def _variation(truth: Array, tables: Array) -> Array:
    """What a table lacks, so that one with no rows has the largest error."""
    return np.maximum(truth - tables, 0).reshape(len(tables), -1).sum(1)


def _compared(distances: Array) -> Compared:
    return Compared.of([distances[0], distances[2:].mean(), distances[1]])
