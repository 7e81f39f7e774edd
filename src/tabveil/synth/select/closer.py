"""Two kinds of pair that analysts care about and the rounds serve badly, measured after them.

Two number columns that follow each other closely, as a child's height does its age, lie in a narrow
band, which merged cells blur. And a rare outcome has too few rows to win a round against the rest.
"""

from collections.abc import Sequence

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import Query, View
from tabveil.measurements.significance import LIKELY, stands_out, threshold
from tabveil.privacy.curator import Candidate, Curator
from tabveil.synth.budget import Most
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.model import Model
from tabveil.synth.generate.pairs import strips
from tabveil.synth.select.candidates import coarse

_CLOSE, _MOST_PAIRS, _CELLS = 0.35, 4, 16
"""The least rank correlation, and each side's cells."""
_RARE, _MOST_OUTCOMES, _CAUSE_CELLS = 0.025, 2, 4


def has_rare_outcome(columns: Sequence[Column]) -> bool:
    """Whether the survey saw a column that may be one."""
    counts = (np.bincount(c.codes, c.weights) for c in columns if 1 < c.size <= 4 and not c.formula)
    return any(x.max() > (1 - 1.5 * _RARE) * x.sum() for x in counts)


def measure(curator: Curator, evidence: Evidence, model: Model, rho: float) -> None:
    """Spends at most `rho`."""
    whole, unit = curator.accountant.budget.rho, curator.sigma(1)
    if rho < 1e-4 * whole:
        return
    outcomes, pairs = _outcomes(evidence), _close_pairs(evidence, model)
    for view, rows in outcomes:
        each = min(
            (14 * unit / rows) ** 2, whole * Most.RARE_OUTCOME, rho / (len(outcomes) + bool(pairs))
        )
        if curator.sigma(each) < rows / 3.5:
            rho -= each
            query = curator.choose(_causes(view, evidence, model), 1, 0.25 * each)[0]
            evidence.marginals.append(curator.marginal(query, 0.75 * each, "rare outcomes"))
    for query in pairs:
        each = min((1300 * unit / evidence.rows) ** 2, whole * Most.CLOSE_PAIR, rho / len(pairs))
        evidence.marginals.append(curator.marginal(query, each, "close pairs"))


def _outcomes(evidence: Evidence) -> list[tuple[View, float]]:
    """For columns of two values, one of them rare: that one against the rest, and its rows."""
    found, own = [], by_column(evidence)
    for j in evidence.domain.varied:
        if evidence.domain.sizes[j] <= 4 and (estimate := own[j].estimate((j,))):
            *rest, rare, _ = np.argsort(counts := estimate.counts)
            is_rare = threshold(estimate.sigma, LIKELY) < counts[rare] < _RARE * own[j].rows
            if is_rare and not stands_out(counts[rest], estimate.sigma, LIKELY).any():
                found.append((View.merging(j, np.arange(counts.size) == rare), float(counts[rare])))
    return sorted(found, key=lambda outcome: -outcome[1])[:_MOST_OUTCOMES]


def _causes(outcome: View, evidence: Evidence, model: Model) -> list[Candidate]:
    """Scored by how far the rows with the outcome are from independence."""
    found, own = [], by_column(evidence)
    for j in (j for j in evidence.domain.varied if j != outcome.column):
        views = outcome, coarse(own[j], j, _CAUSE_CELLS)
        query = views if outcome.column < j else views[::-1]
        guess = np.outer(*(model.marginal((view,)) for view in query)) * own[j].rows
        scored = np.indices(guess.shape)[query.index(outcome)] == 1
        found.append(Candidate(query, guess, 0, 1, scored))
    return found


def _close_pairs(evidence: Evidence, model: Model) -> list[Query]:
    ordered, own, scored = evidence.domain.ordered, by_column(evidence), []
    views = [_ranks(own[j], j) for j in evidence.domain.varied if ordered[j] > _CELLS]
    ends = np.array([view.cells[ordered[view.column] - 1] + 1 for view in views])
    cells = np.arange(max(ends, default=0))
    for i, (strip, starts) in enumerate(strips(model, views)):
        # (later views, cells, their cells), with nothing where a value is out of the order.
        inside = cells < ends[i + 1 :, None]
        joints = (strip[: ends[i], (starts[:, None] + cells) * inside] * inside).swapaxes(0, 1)
        shares = np.maximum(joints.sum(axis=(1, 2), dtype=float), 1e-9)
        sides = joints.sum(axis=2), joints.sum(axis=1)
        a, b = ((x.cumsum(axis=1) - x / 2) / shares[:, None] - 0.5 for x in sides)
        merits = np.abs(12 * np.einsum("vi,vij,vj->v", a, joints, b))
        close = np.flatnonzero(merits > _CLOSE * shares)
        scored += [(merits[k], (views[i], views[i + 1 + k])) for k in close]
    return [query for _, query in sorted(scored, key=lambda x: -x[0])[:_MOST_PAIRS]]


def _ranks(evidence: Evidence, column: int) -> View:
    """The ordered codes in cells of about equal shares."""
    shares = evidence.shares(column)
    cells, shares = np.arange(shares.size) + _CELLS, shares[: evidence.domain.ordered[column]]
    cells[: shares.size] = (np.cumsum(shares) - shares / 2) / shares.sum() * _CELLS
    return View.merging(column, cells)
