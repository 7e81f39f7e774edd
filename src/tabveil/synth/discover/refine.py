"""After the marginals: which rare codes are real, and what lies inside each code.

The marginals hold most of the budget, so they know best where the rows are. Nothing is dropped from
a column before they have seen it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence
from tabveil.privacy.curator import Curator
from tabveil.runtime.arrays import Array
from tabveil.synth.discover import rare, shapes, spares, top_codes
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.survey import Discovery
from tabveil.synth.generate.by_column import by_column

_NOISE = 1 / 1500
"""Of the rows. It places the share beyond the 1% quantile to about a tenth."""
_FOR_RARE, _FOR_SPARES = 0.05, 0.015
"""The most of rho. Chosen on the studies of benchmarks/studies.py, as are the next two."""
_FOR_SHAPES = {0.3: 0.25, 1.0: 0.18}
"""The same, by what `_NOISE` would cost of rho. A small table's tails are out of reach anyway."""
_WITHIN_REACH = {0.025: 2, 0.1: 1}
"""Rare values get up to twice their share, where `_NOISE` costs so little of rho that it tells."""
_FOR_TOPS, _TOPS_NOISE = 0.03, 0.006
"""The most of rho for top codes. With noise above that share of the rows, none would be seen."""
_SURPLUS = 0.03
"""Of rho. Less than this is not worth the time that counting every marginal again takes."""


@dataclass(frozen=True)
class Allowance:
    """The rho that is held back from the selector."""

    shapes: float
    rare: float
    spares: float
    tops: float

    @classmethod
    def of(cls, curator: Curator, found: Discovery, rho: float) -> "Allowance":
        columns = found.columns.values()
        enough = (curator.sigma(1) / (found.rows * _NOISE)) ** 2
        shaped = sum(c.name in found.sketches and shapes.has_shape(c) for c in columns)
        spared = max(sum(c.spare is not None for c in columns), bool(found.sketches))
        more = float(np.interp(enough / rho, [*_WITHIN_REACH], [*_WITHIN_REACH.values()]))
        for_shapes = float(np.interp(enough / rho, [*_FOR_SHAPES], [*_FOR_SHAPES.values()]))
        tops = min(rho * _FOR_TOPS * min(shaped / 4, 1), 64 * enough * shaped)
        return cls(
            min(rho * for_shapes * min(shaped / 4, 1) ** 0.7, 16 * enough * shaped),
            min(rho * _FOR_RARE * more, 4 * enough * spared),
            min(rho * _FOR_SPARES * more, 4 * enough * spared),
            tops if tops and curator.sigma(tops) < found.rows * _TOPS_NOISE else 0.0,
        )

    @property
    def total(self) -> float:
        return self.shapes + self.rare + self.spares + self.tops

    @property
    def least(self) -> float:
        """The shapes can do with less."""
        return self.total - 0.4 * self.shapes


def refine(curator: Curator, found: Discovery, evidence: Evidence, allowance: Allowance) -> None:
    """Spends all that is left."""
    if (
        surplus := curator.accountant.rho_left - allowance.total
    ) > _SURPLUS * curator.accountant.budget.rho:
        _recount(curator, evidence, surplus)
    columns, places = found.columns, {name: j for j, name in enumerate(found.columns)}
    total, excerpts = evidence.rows, dict(zip(columns, by_column(evidence), strict=True))
    shaped = [c.name for c in columns.values() if c.name in found.sketches and shapes.has_shape(c)]
    left = curator.accountant.rho_left - allowance.rare - allowance.spares
    asker = PrivateAsker(curator, min(allowance.tops, left / 2), 0, "shapes")
    heaps = top_codes.heaps_of([columns[name] for name in shaped], total, asker, found.crowding)
    learnt = [c for c in columns.values() if c.name in found.sketches]
    learnt = [c for c in learnt if not c.formula or c.spare is not None]
    counts = {c.name: rare.counts_of(excerpts[c.name], places[c.name]) for c in learnt}
    grids = shapes.Shapes(heaps, found, excerpts, total)
    for_shapes = curator.accountant.rho_left - allowance.rare - allowance.spares
    if found.stride(curator) > 1:
        beyond = (x for column in learnt for x in spares.questions(column, columns))
        curator.expect([*grids.questions(), *beyond])
    outside = grids.count(PrivateAsker(curator, for_shapes, 0, "shapes"))
    asker = PrivateAsker(curator, allowance.rare, found.delta, "rare values")
    parts = rare.confirmed(learnt, counts, outside, grids.doubts(), total, asker, found.crowding)
    grids.settle(parts)
    parts = {name: [x for x in own if x.code >= 0] for name, own in parts.items()}
    wide = sum(any(part.is_wide for part in x) for x in parts.values())
    spare_rho = allowance.spares if shaped else curator.accountant.rho_left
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
    asker = PrivateAsker(curator, curator.accountant.rho_left, 0, "shapes")
    for column, fitted in grids.finish(asker):
        columns[column.name] = column
        rows[column.name] |= fitted
    for name, counted in rows.items():
        columns[name] = _with_shares(columns[name], counted, counts[name].counts, total)
    if curator.accountant.rho_left > 1e-3 * curator.accountant.budget.rho:
        _recount(curator, evidence, curator.accountant.rho_left)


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
