"""How empty the thin parts of each closely related pair of columns really are.

A model that is fitted to noisy counts blurs a pair: it ranks the cells about rightly by their lift
over independence, but leaves too many rows in the low ones. So the cells are put in tiers by lift,
and each tier is counted afresh. That has the noise of one count, however many cells it has.
"""

from collections.abc import Sequence

import numpy as np

from tabveil.columns.encode.column import Column, Hollow
from tabveil.columns.encode.questions import Pieces
from tabveil.columns.encode.weighted import Crossed
from tabveil.measurements.queries import View
from tabveil.measurements.significance import HINT, SURE, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover import rare
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.generate.model import Model
from tabveil.synth.generate.pairs import shortfalls

_LIFTS = (0.1, 0.25, 0.5, 1, 2, 4, 8)
_THIN = 0.35
"""Of the model's rows: the most in all of a pair's tiers that are counted."""
_SHORT, _MOST_PAIRS = 0.6, 40
"""Pairs are chosen by the rows that their cells lack of this lift."""


def hollow_pairs(
    columns: Sequence[Column], model: Model, lift: float, least: float, most: int
) -> list[tuple[View, View]]:
    """Those whose cells lack over the share `least` of rows to reach `lift`, the emptiest first."""
    views = [View.whole(j, c.size) for j, c in enumerate(columns) if c.size > 1 and not c.aspect]
    lacking, (firsts, seconds) = shortfalls(model, views, lift), np.triu_indices(len(views), 1)
    best = np.argsort(-lacking, kind="stable")[: min((lacking > least).sum(), most)]
    return [(views[firsts[k]], views[seconds[k]]) for k in best]


def measured(
    columns: Sequence[Column], model: Model, rows: float, asker: PrivateAsker
) -> list[Hollow]:
    """Spends the asker's allowance, if any pair is worth it. The emptiest pair comes last."""
    least = threshold(asker.sigma(1), SURE) / rows
    pairs = hollow_pairs(columns, model, _SHORT, least, _MOST_PAIRS)[::-1]
    # A column that many others follow stays as it is drawn.
    ties = np.bincount([x.column for pair in pairs for x in pair], minlength=len(columns))
    pairs = [(a, b) if ties[a.column] >= ties[b.column] else (b, a) for a, b in pairs]
    by_name, tiered = {c.name: c for c in columns}, [_tiers(model.marginal(x)) for x in pairs]
    coded = {j: Pieces.of(c, by_name) for j, c in enumerate(columns) if ties[j]}
    wanted = [
        rare.Wanted(Crossed(coded[a.column], coded[b.column], tiers), np.append(shares, np.inf))
        for (a, b), (tiers, shares) in zip(pairs, tiered, strict=True)
    ]
    answers = rare.together(wanted, rows, asker) if wanted else []
    found = []
    for (a, b), (tiers, shares), (counts, sigmas) in zip(pairs, tiered, answers, strict=True):
        ratios = _ratios(shares * rows, counts[:-1], sigmas[:-1])
        caps = (float(f"{x:.3g}") for x in np.where(ratios < 1, ratios * shares, 1))
        found.append(Hollow(a.column, b.column, tiers, tuple(caps)))
    return found


def _tiers(joint: Array) -> tuple[tuple[tuple[int, ...], ...], Array]:
    """Each cell's tier, and the model's share of the rows in each but the last, the fullest."""
    chance = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    tiers = np.searchsorted(_LIFTS, joint / np.maximum(chance, 1e-30))
    shares = np.bincount(tiers.ravel(), joint.ravel())
    counted = int((np.cumsum(shares) < _THIN).sum())
    return tuple(map(tuple, np.minimum(tiers, counted).tolist())), shares[:counted]


def _ratios(expected: Array, counts: Array, sigmas: Array) -> Array:
    """Real rows over the model's, by isotonic regression. All 1 unless they are clearly fewer."""
    expected = np.maximum(expected, 1e-3)
    weights = (expected / sigmas) ** 2
    ratios = np.clip(_isotonic(counts / expected, weights), 0, 1)
    return np.where(weights @ (1 - ratios) ** 2 > threshold(1, HINT / 2) ** 2, ratios, 1)


def _isotonic(values: Array, weights: Array) -> Array:
    """For a few values: fit[k] = max over i <= k of min over j >= k of the mean from i to j."""
    count = values.size
    least = [
        np.minimum.accumulate((np.cumsum((values * weights)[i:]) / np.cumsum(weights[i:]))[::-1])
        for i in range(count)
    ]
    return np.array([max(x[count - 1 - k] for x in least[: k + 1]) for k in range(count)])
