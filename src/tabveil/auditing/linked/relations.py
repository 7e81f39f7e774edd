"""What links carry: numbers of children, parent against child, siblings, and the gaps in time."""

import itertools
from collections.abc import Sequence

import numpy as np

from tabveil.auditing.classes import MISSING
from tabveil.auditing.linked.baselines import RESAMPLES, Baselines, compared, lost_of
from tabveil.auditing.linked.pairs import PAIRINGS, banded
from tabveil.auditing.linked.tables import unit_of
from tabveil.auditing.options import stream
from tabveil.auditing.results.findings import Compared, MarginalError
from tabveil.auditing.results.links import Aspect, LinkError, Spread
from tabveil.auditing.utility import contrasts
from tabveil.auditing.utility.marginals import interaction
from tabveil.columns.encode.column import Notation
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

_PAIRS = 150  # Of each aspect of each table. A judgement, for time.
_WORST = 3  # A judgement, for the page.


def measure(base: Baselines, aspect: Aspect, name: str) -> LinkError | None:
    """One aspect of one table, if the real people show it."""
    left, right, owners = PAIRINGS[aspect](base, name)
    if not (left and right and owners[0].size):
        return None
    pairs = list(itertools.product(range(len(left)), range(len(right))))
    stream(11).shuffle(pairs)
    pairs = sorted(pairs, key=lambda x: aspect != "siblings" or x[0] != x[1])[:_PAIRS]
    totals, beyond, spots = [], [], []
    for a, b in ((left[i], right[k]) for i, k in pairs):
        checkpoint()
        cells = [x.astype(np.intp) * b.size + y for x, y in zip(a.codes, b.codes, strict=True)]
        shares = _shares(base, cells, owners[0], a.size * b.size)
        totals.append(_variation(shares))
        relations = interaction(shares.reshape(-1, a.size, b.size))
        beyond.append(np.abs(relations[0] - relations[1:]).sum((1, 2)) / 2)
        spots.append(MarginalError((a.binned.name, b.binned.name), compared(totals[-1])))
    # A column's own error is its table's fault, and not the link's. A wait exists only by a link.
    distances = np.array(totals if aspect in ("gaps", "since") else beyond)
    noise = distances[:, 2:]
    lost = lost_of(distances, distances[:, 1] > 2 * noise.mean(1) + 3 * noise.std(1, ddof=1) + 1e-9)
    worst = sorted(spots, key=lambda spot: -spot.error.excess)[:_WORST]
    by, of = ([x.binned for x in side] for side in (left, right))
    between = contrasts.measure([(by, of), (of, by)], owners[:2], (), stream(14))
    ordered, error = base.real.tables[name].times is not None, compared(np.mean(totals, axis=0))
    return LinkError(aspect, name, ordered, error, *lost, worst, between)


def spreads(base: Baselines) -> list[Spread]:
    """Each table's numbers of rows for a parent, and its gaps in time."""
    found = []
    for name, table in base.real.lower.items():
        if (owners := base.real.tables[str(table.parent)].rows.owners).size:
            sizes = [x.sizes(name) for x in base.all]
            means = np.array([x @ sizes[0] / max(x.sum(), 1) for x in base.resamples[owners].T])
            real, released = (float(x.sum() / max(x.size, 1)) for x in sizes[:2])
            parts = _histogram(base, sizes, owners, Notation())
            found.append(
                Spread("children", name, *parts, (real, released), float(3 * means.std(ddof=1)))
            )
        if table.times is not None and table.followed.size:
            gaps = [x.tables[name].gaps for x in base.all]
            owners = table.rows.owners[table.followed]
            found.append(
                Spread("gaps", name, *_histogram(base, gaps, owners, table.clock or Notation()))
            )
    return found


def _histogram(
    base: Baselines, values: Sequence[Array], owners: Array, clock: Notation
) -> tuple[list[str], list[float], list[float], Compared]:
    ends, codes = banded(base, values)
    (unit, size), names = unit_of(ends[-1]) if clock.temporal else ("", 1), ["0"]
    for low, high in itertools.pairwise(ends):
        shown = f"{high / size:,.6g}" if size <= clock.step else f"{high / size:,.3g}"
        names.append(shown if high - low < 1.5 * clock.step else f"up to {shown}")
    names.append(f"over {names[-1].removeprefix('up to ')}")
    names = [*(f"{name} {unit}".rstrip() for name in names), MISSING]
    shares = _shares(base, codes, owners, len(names))
    real, released = shares[:2, used := shares[:2].sum(0) > 0].tolist()
    return list(itertools.compress(names, used)), real, released, compared(_variation(shares))


def _shares(base: Baselines, cells: Sequence[Array], owners: Array, size: int) -> Array:
    """Of each of `cells`, and then of the first, whose people are `owners`, in each resample."""
    drawn = np.zeros((size, RESAMPLES), np.int64)
    _add_rows(cells[0].astype(np.intp, copy=False), owners, base.resamples, drawn)
    stacked = np.vstack([*(np.bincount(x, minlength=size) for x in cells), drawn.T])
    return stacked / np.maximum(stacked.sum(1, keepdims=True), 1)


@kernel
def _add_rows(cells: Array, owners: Array, resamples: Array, sums: Array) -> None:
    for i in range(cells.size):
        for k in range(RESAMPLES):
            sums[cells[i], k] += resamples[owners[i], k]


def _variation(shares: Array) -> Array:
    """What each table lacks of the first, so that one with no rows has the largest error."""
    return np.maximum(shares[0] - shares[1:], 0).sum(1)
