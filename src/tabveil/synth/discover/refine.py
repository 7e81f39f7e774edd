"""After the marginals: which rare codes are real, and what lies inside each code.

The marginals hold most of the budget, so they know best where the rows are. Nothing is dropped from
a column before they have seen it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence
from tabveil.privacy.curator import Curator
from tabveil.runtime.arrays import Array
from tabveil.synth.discover import rare, shapes, spares, top_codes
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.survey import Discovery
from tabveil.synth.generate.by_column import by_column


def shaped_columns(found: Discovery) -> list[Column]:
    return [c for c in found.columns.values() if c.name in found.sketches and shapes.has_shape(c)]


def refine(curator: Curator, found: Discovery, evidence: Evidence) -> None:
    """Spends all that is left, but for the analyses' reserve."""
    plan, reserves = found.plan, found.plan.reserves
    available = partial(plan.available, accountant=curator.accountant)
    if surplus := plan.surplus(curator.accountant):
        _recount(curator, evidence, surplus)
    columns, places = found.columns, {name: j for j, name in enumerate(found.columns)}
    total, excerpts = evidence.rows, dict(zip(columns, by_column(evidence), strict=True))
    shaped = shaped_columns(found)
    asker = PrivateAsker(curator, min(reserves["top codes"], available("shapes") / 2), 0, "shapes")
    heaps = top_codes.heaps_of(shaped, total, asker, found.crowding)
    learnt = [c for c in columns.values() if c.name in found.sketches]
    learnt = [c for c in learnt if not c.formula or c.spare is not None]
    counts = {c.name: rare.counts_of(excerpts[c.name], places[c.name]) for c in learnt}
    grids = shapes.Shapes(heaps, found, excerpts, total)
    if found.subsampling(curator) > 1:
        beyond = (x for column in learnt for x in spares.questions(column, columns))
        curator.expect([*grids.questions(), *beyond])
    outside = grids.count(PrivateAsker(curator, available("shapes"), 0, "shapes"))
    asker = PrivateAsker(curator, reserves["rare values"], found.delta, "rare values")
    parts = rare.confirmed(
        learnt, counts, outside, grids.unconfirmed(), total, asker, found.crowding
    )
    grids.settle(parts)
    parts = {name: [x for x in own if x.code >= 0] for name, own in parts.items()}
    wide = sum(any(part.is_wide for part in x) for x in parts.values())
    spare_rho = reserves["spare codes"] if shaped else available("spare codes")
    asker = replace(asker, rho=spare_rho / max(wide, 1))
    rows: dict[str, dict[int, float]] = {}
    for column in learnt:
        name, sketch = column.name, found.sketches[column.name]
        rows[name] = {}
        for part in parts[name]:
            rows[name][part.code] = rows[name].get(part.code, 0) + part.rows
        if column.spare is not None:
            own = [part for part in parts[name] if part.code == column.spare]
            columns[name], note = spares.split(
                column, columns, sketch, own, total, asker, found.crowding
            )
            found.notes[name] += note
    asker = PrivateAsker(curator, available("spare codes"), 0, "shapes")
    for column, fitted in grids.finish(asker):
        columns[column.name] = column
        rows[column.name] |= fitted
    for name, counted in rows.items():
        columns[name] = _with_shares(columns[name], counted, counts[name].counts, total)
    if available("spare codes") > 1e-3 * plan.rho:
        _recount(curator, evidence, available("spare codes"))


def _with_shares(
    column: Column, counted: Mapping[int, float], counts: Array, total: float
) -> Column:
    others = [code for code in range(column.size) if code not in counted]
    free = [code for code in others if code != column.blank]
    filled = sum(counted.values()) + max(counts[free].sum(), 0)
    if column.blank is None and free:
        filled = max(total, sum(counted.values()))
    if not any(counted.values()) and not free:
        return column
    shares = ((code, float(f"{x / max(filled, 1):.5g}")) for code, x in sorted(counted.items()))
    return replace(column, shares=tuple(shares))


def _recount(curator: Curator, evidence: Evidence, rho: float) -> None:
    """What other steps did not need goes to the marginals, each in its first proportion."""
    marginals = evidence.merged()
    precisions = np.array([marginal.sigma**-2 for marginal in marginals])
    for marginal, share in zip(marginals, precisions / precisions.sum(), strict=True):
        evidence.marginals.append(curator.marginal(marginal.query, rho * share, "recounts"))
