"""How large each table is, and how many of a person's rows are measured."""

from collections.abc import Mapping
from dataclasses import replace

from tabveil.columns.schema import MOST_ROWS
from tabveil.measurements.significance import SURE, threshold
from tabveil.privacy.linked import LinkedCurator
from tabveil.synth.budget import COUNTS, Extent, for_an_extent
from tabveil.synth.linked import scales

_UNSURE_PEOPLE = 1000
_ENOUGH_ROWS, _ENOUGH_PEOPLE = 1_000_000, 10_000
"""Of all tables, which bounds the memory. The people over the root of rho: 57,000 at ε = 1."""


def measured_extents(
    curator: LinkedCurator, tables: Mapping[str, tuple[str | None, int | None]]
) -> dict[str, Extent]:
    """`tables` has each one's parent and declared cap."""
    (top, *lower), rho = tables, curator.accountant.budget.rho
    people, sigma = curator.people(COUNTS[0] * rho)
    people = max(people if people > threshold(sigma, SURE) else min(people, _UNSURE_PEOPLE), 1)
    found, limits = {top: Extent(1, people, 1)}, {top: 1}
    for name in lower:
        parent, cap = tables[name]
        limit = limits[name] = min(limits[str(parent)] * (cap or MOST_ROWS), MOST_ROWS)
        edges = scales.doubling(limit)
        noisy = curator.sizes(name, edges.tolist(), for_an_extent(people, rho, len(lower)))
        found[name] = Extent.of(scales.believed(edges, limit, noisy), rho, limit)
    return found


def sampled(extents: Mapping[str, Extent], rho: float) -> tuple[int, dict[str, Extent]]:
    """Of very many people, one in so many shows the links as well; and the extents of those."""
    people, rows = next(iter(extents.values())).rows, sum(x.rows for x in extents.values())
    subsampling = max(
        int(min(rows / _ENOUGH_ROWS, people / max(_ENOUGH_PEOPLE / rho**0.5, 4e4))), 1
    )
    return subsampling, {name: replace(x, rows=x.rows / subsampling) for name, x in extents.items()}
