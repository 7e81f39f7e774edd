"""How one budget is shared among the tables, and how many of a person's rows are measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.schema import MOST_ROWS
from tabveil.measurements.queries import View
from tabveil.privacy.linked import LinkedCurator
from tabveil.synth.linked import offers, scales
from tabveil.synth.linked.entries import Entry

_FOR_PEOPLE, _FOR_EXTENTS, _MOST_FOR_EXTENTS = 0.002, 0.003, 0.06
"""Of rho: for their number, and the least for a table and the most for all, for their rows."""
_RARE = 1 / 500
"""The noise on a count of the people with so many rows, as a share of all people."""
_UNSURE_PEOPLE = 1000
_ENOUGH_ROWS, _ENOUGH_PEOPLE = 1_500_000, 40_000
"""The latter over the root of rho: about 230,000 at ε = 1."""
_NOISE_COST = 250.0
"""The error that noise leaves, for each deviation of it over the rows."""
_TOP, _OWN, _UNKNOWN, _SIZES, _LINKS = 1.4, 0.95, 0.6, 0.27, 2.3
"""What a column needs in the top table and in another, and besides if it is not declared; and the
same for each cell of the sizes and each column of the links. They were chosen on the benchmarks."""


@dataclass(frozen=True)
class Extent:
    """A table's size, as the noisy numbers of each person's rows show it."""

    max_rows: int
    rows: float
    """Those that are measured."""
    most: int
    """Hardly anyone has more."""
    families: float = 0
    """The people with more than one."""
    each: float = 1
    """The rows that are measured, of a person who has any."""

    @property
    def noise(self) -> float:
        """For each row. A person's rows spread over cells, so it grows more slowly than they do."""
        return float(self.max_rows**0.8 / self.rows)

    @classmethod
    def of(cls, totals: Sequence[Bin], sigma: float, limit: int) -> "Extent":
        """The bound at which the rows left out and the noise cost least together.

        `sigma` is the noise on a count of people for all of the budget.
        """
        sizes = np.array([(b.low * max(b.high, 1)) ** 0.5 for b in totals])
        people, most = np.array([b.weight for b in totals]), max(int(totals[-1].high), 1)
        bounds = np.unique(np.geomspace(1, min(most, limit), 40).round())
        kept = np.maximum(np.minimum(sizes, bounds[:, None]) @ people, 1)
        best = int(np.argmin(_NOISE_COST * sigma * bounds / kept - kept / kept[-1]))
        rows, families = float(kept[best]), float(people[sizes > 1].sum())
        return cls(int(bounds[best]), rows, most, families, rows / max(people[sizes > 0].sum(), 1))


def measured_extents(
    curator: LinkedCurator, tables: Mapping[str, tuple[str | None, int | None]]
) -> dict[str, Extent]:
    """`tables` has each one's parent and declared cap."""
    (top, *lower), rho = tables, curator.accountant.budget.rho
    people, sigma = curator.people(_FOR_PEOPLE * rho)
    people = max(people if people > 4 * sigma else min(people, _UNSURE_PEOPLE), 1)
    found, limits = {top: Extent(1, people, 1)}, {top: 1}
    for name in lower:
        parent, cap = tables[name]
        limit = limits[name] = min(limits[str(parent)] * (cap or MOST_ROWS), MOST_ROWS)
        most = _MOST_FOR_EXTENTS / len(lower)
        share = min(max(1 / (2 * (_RARE * people) ** 2 * rho), _FOR_EXTENTS), most)
        edges, part = scales.doubling(limit), curator.accountant.part(share * rho)
        window = curator.window(top, [offers.binned("count", edges.tolist(), name)], 1, part)
        whole = View(0, tuple(range(edges.size)))
        noisy = window.marginal((whole,), part.rho_left, "numbers of rows")
        found[name] = Extent.of(scales.believed(edges, limit, noisy), (2 * rho) ** -0.5, limit)
    return found


def sampled(extents: Mapping[str, Extent], rho: float) -> tuple[int, dict[str, Extent]]:
    """Of very many people, one in so many shows the links as well; and the extents of those."""
    people, rows = next(iter(extents.values())).rows, max(x.rows for x in extents.values())
    stride = max(int(min(rows / _ENOUGH_ROWS, people / max(_ENOUGH_PEOPLE / rho**0.5, 1e5))), 1)
    return stride, {name: replace(x, rows=x.rows / stride) for name, x in extents.items()}


@dataclass(frozen=True)
class Shares:
    """Of rho, for one table."""

    own: float
    sizes: float
    links: float


def shares_of(extents: Mapping[str, Extent], entries: Mapping[str, Entry]) -> dict[str, Shares]:
    """An error of cells / √rho, summed over the parts, is least when rho grows as cells^(2/3).

    A table's error counts by the share of the people who have rows in it. Otherwise the smallest
    table, which no budget could save, would take the most.
    """
    people = next(iter(extents.values())).rows
    noise = {name: x.noise * min(x.rows / x.each / people, 1) for name, x in extents.items()}
    needs = {}
    for name, extent in extents.items():
        entry = entries[name]
        parent, width = entry.member.parent, len(entry.names)
        own = width + _UNKNOWN * len(entry.setup.brief.open if entry.setup else ())
        if parent is None:
            needs[name] = (_TOP * own * noise[name], 0.0, 0.0)
            continue
        seen = len(entries[parent].names) + 1
        counts = min(entry.cap or extent.most, extent.most, scales.MOST_CODES)
        sizes = _SIZES * seen**0.7 * max(counts, 2) * noise[parent]
        links = _LINKS * (width + bool(entry.member.order)) * seen**0.3 * noise[name]
        needs[name] = (_OWN * own * noise[name], sizes, links * (1 if counts > 1 else 0.6))
    total = (np.array(list(needs.values())) ** (2 / 3)).sum()
    return {name: Shares(*(np.array(x) ** (2 / 3) / total).tolist()) for name, x in needs.items()}
