"""After the marginals: which rare codes are real, and what lies inside each code.

The marginals hold most of the budget, so they know best where the rows are. Nothing is dropped from
a column before they have seen it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence
from tabveil.privacy.curator import Curator
from tabveil.synth.budget import Refining
from tabveil.synth.discover import rare
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding
from tabveil.synth.discover.pieces import PieceCounts, has_shape
from tabveil.synth.discover.shapes import Shape
from tabveil.synth.discover.survey import Discovery
from tabveil.synth.generate.by_column import by_column

_GROWTHS = (0.2, 0.5)
"""A set's rows over those outside it: fine at first to find heaps, then coarse for less noise."""


def shaped_columns(found: Discovery) -> list[Column]:
    return [c for c in found.columns.values() if c.name in found.sketches and has_shape(c)]


def refine(curator: Curator, found: Discovery, evidence: Evidence) -> None:
    """Spends all that is left, but for the analyses' reserve."""
    plan, columns, rows = found.plan, found.columns, evidence.rows
    if surplus := plan.surplus(curator.accountant):
        _recount(curator, evidence, surplus)
    asker = PrivateAsker(curator, plan.available("shapes", curator.accountant), 0, "shapes")
    excerpts = dict(zip(columns, by_column(evidence), strict=True))
    names = [x for x in found.sketches if not columns[x].formula or columns[x].spare is not None]
    unsaid = {name: found.sketches[name].spec.missing is None for name in names}
    pieces = {name: PieceCounts(columns, name, excerpts[name], unsaid[name]) for name in names}
    # In a long table, a question about a distance would take a pass, as one about a crowd does.
    sampled = found.crowding.names | {name for name in names if columns[name].anchor}
    crowding = Crowding(sampled, found.subsampling(curator))
    _count(list(pieces.values()), [], rows, asker.scaled(Refining.UNSEEN), crowding)

    shapes = []
    for name, own in pieces.items():
        bins, heaps = own.bins()
        column = replace(own.column, bins=tuple(bins))
        if has_shape(column) or len(bins) > len(column.regular_bins):
            shapes.append(Shape(columns, column, heaps, sum(own.labels().values()), excerpts[name]))
    curator.expect([shape.finest for shape in shapes])
    for part, growth in zip(Refining.TAILS, _GROWTHS, strict=True):
        _count(list(pieces.values()), shapes, rows, asker.scaled(part), crowding, growth)
    for shape in shapes:
        shape.density.prune()
    # The worst mean is least when a column's rho grows as the square of its error for one rho.
    needs = np.array([shape.reach() ** 1.5 for shape in shapes])
    asker = replace(asker, rho=plan.available("shapes", curator.accountant))
    for shape, need in zip(shapes, needs, strict=True):
        shape.average(asker.scaled(need / needs.sum()))

    by_name = {shape.name: shape for shape in shapes}
    for name, own in pieces.items():
        column, counted, note = own.result(found.sketches[name])
        if name in by_name:
            column, fitted = by_name[name].result(column, found.sketches[name].spec.is_full)
            counted |= {code: counted.get(code, 0) + x for code, x in fitted.items()}
        columns[name] = _with_shares(column, counted, own.other_rows(counted), rows)
        found.notes[name] += note
    if (left := plan.available("shapes", curator.accountant)) > 1e-3 * plan.rho:
        _recount(curator, evidence, left)


def _count(
    pieces: Sequence[PieceCounts],
    shapes: Sequence[Shape],
    rows: float,
    asker: PrivateAsker,
    crowding: Crowding,
    growth: float = 0,
) -> None:
    """One round."""
    asked = [(x, own) for x in pieces if (own := x.wanted())]
    if not (asked or shapes):
        return
    sigma = asker.sigma(1) * (1 + len(shapes) / 4) ** 0.5 / (1 + asker.clips)
    wanted = [*(x.wanted(sigma, growth) for x in shapes), *(x for _, x in asked)]
    counts = rare.count(wanted, rows, asker, crowding)
    for shape, answer in zip(shapes, counts, strict=False):
        shape.observe(answer, asker.clips)
    for (piece, _), answer in zip(asked, counts[len(shapes) :], strict=True):
        piece.observe(answer)


def _with_shares(
    column: Column, counted: Mapping[int, float], others: float | None, total: float
) -> Column:
    """`others` are the rows of the codes that are neither blank nor `counted`."""
    filled = sum(x for code, x in counted.items() if code != column.blank)
    if others is not None:
        filled = max(total, filled) if column.blank is None else filled + others
    if not filled:
        return column
    shares = ((int(code), float(f"{min(x / filled, 1):.5g}")) for code, x in counted.items())
    return replace(column, shares=tuple(sorted(shares)))


def _recount(curator: Curator, evidence: Evidence, rho: float) -> None:
    """What other steps did not need goes to the marginals, each in its first proportion."""
    marginals = evidence.merged()
    precisions = np.array([marginal.sigma**-2 for marginal in marginals])
    for marginal, share in zip(marginals, precisions / precisions.sum(), strict=True):
        evidence.marginals.append(curator.marginal(marginal.query, rho * share, "recounts"))
