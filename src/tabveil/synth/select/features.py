"""The functions of one column's codes that analysts put in regressions."""

import numpy as np

from tabveil.columns.decode import ticks_within
from tabveil.columns.encode.column import Column
from tabveil.runtime.arrays import Array

_RANK, _MISSING = 0.2, 0.3
"""Importances, where a number's value has 1: of its rank, and of its being missing. They were
chosen on half of the suite's tables, as were those below."""
_FEW, _LEVELS = 7, 0.6
"""A number with so few values may be a scale or a code, so its levels have that importance too."""
_MANY = 12
"""The labels of a column with more are seldom terms, and count for less."""
_RARE = 0.01
"""The least share of a code with an indicator."""
_FLOOR = 0.03
"""Added to an indicator's variance, so that the rows with a rare label are not far too long."""
_FAINT = 0.04
"""The least importance that is worth a feature, as each raises the noise on all the others."""
_DRAWS = 64


def features(column: Column, shares: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """(features, codes) scores, centred and uncorrelated under `shares`, and each one's importance.

    They are the principal components of the column's value, rank and indicators, each standardised
    and weighted by its importance. So two that nearly agree cost one feature.
    """
    indicators = np.eye(shares.size) - shares[:, None]
    indicators /= np.sqrt(shares * (1 - shares) + _FLOOR)[:, None]
    common = shares > _RARE
    weights = np.sqrt(shares) * common
    weights *= min(1, _MANY / max(common.sum(), 1)) / max(weights.sum(), 1e-9)
    if column.bins or column.ordered:
        outside = np.arange(shares.size) >= column.ordered_codes
        values = sum(b.high - b.low + 1 for b in column.bins) or column.ordered_codes
        levels = _LEVELS * weights if values <= _FEW else 0
        weights = np.r_[np.where(outside, _MISSING * common, levels), 1, _RANK]
        indicators = np.vstack([indicators, _value_and_rank(column, shares, rng)])
    table = indicators * np.sqrt(weights)[:, None]
    importances, axes = np.linalg.eigh((table * shares) @ table.T)
    kept = importances > _FAINT
    return (axes[:, kept] / np.sqrt(importances[kept])).T @ table, importances[kept]


def _value_and_rank(column: Column, shares: Array, rng: np.random.Generator) -> Array:
    """(2, codes): each code's mean of the two, standardised, where a missing cell has 0."""
    codes, bins = column.codes, len(column.bins)
    members = (codes == np.arange(shares.size)[:, None]) * column.weights
    members /= members.sum(axis=1, keepdims=True)
    if bins:
        ticks = ticks_within(column.bins, np.arange(bins).repeat(_DRAWS), rng)
        values, filled = ticks.reshape(bins, -1).mean(axis=1), np.arange(bins)
    else:
        filled = np.flatnonzero(codes < column.ordered_codes)
        values = codes[filled].astype(float)
    order = np.argsort(values, kind="stable")
    values, members = values[order], members[:, filled[order]]
    mass = shares @ members + 1e-12
    mass /= mass.sum()
    both = np.array([values, np.cumsum(mass) - mass / 2])
    both -= (both @ mass)[:, None]
    return both / np.maximum(np.sqrt(both**2 @ mass), 1e-9)[:, None] @ members.T
