"""Long histories are drawn between a first and a last time, which are measured once for a parent.

Else their steps would add up to a drift, and the few first rows would be lost in the noise.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import gammainc

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature
from tabveil.measurements.queries import View
from tabveil.runtime.arrays import Array
from tabveil.synth.linked import scales
from tabveil.synth.linked.chain import Term
from tabveil.synth.linked.fit import ChainFitter

_LONG = 10.0
"""The mean number of rows from which histories count as long."""
_TAIL = 0.002
_PACES, _SHAPE, _LEAST = 14, 0.8, 0.003
"""At one pace, steps are first taken to have a gamma distribution of that shape."""


def is_long(sizes: Sequence[Bin], steps: Sequence[Bin]) -> bool:
    """Whether histories have many rows on average, and steps that vary enough to drift."""
    some = [b for b in sizes if b.high > 0]
    rows = sum(b.weight * (b.low + b.high) / 2 for b in some)
    return steps[-1].code > 2 and rows > _LONG * sum(b.weight for b in some)


def pace_feature(steps: Sequence[Bin]) -> Feature:
    """Pace is the time left over the rows left. Code 0 is for a history that is at its end."""
    least = max(min(b.low for b in steps if b.high > 0), 1)
    edges = (0.0, 1e-9, *np.geomspace(least, steps[-1].high + 1, _PACES)[1:-1].tolist())
    return Feature("pace", len(edges) + 1, len(edges), edges=edges)


def add_pace(fitter: ChainFitter) -> None:
    """Add a term of step given pace, under which the mean step is about the pace."""
    chain = fitter.walk.chain
    number, step = [x.kind for x in chain.features].index("pace"), chain.clock[1]
    query = tuple(View.whole(x, chain.features[x].size) for x in (number, step.feature))
    step.terms.append(term := Term.flat(query))
    shares = next(fitter.guesses([query[:1]]))
    term.logs[1:-1, :-1] = _log_odds(chain.features[number].edges, chain.scale, shares)
    ratios = _step_ratios(chain.features[number].edges, chain.scale)
    fitter.step_ratios = term, np.pad(ratios, ((1, 1), (0, 1)))
    fitter.redraw()


def _means(edges: Sequence[float]) -> Array:
    return np.array([*edges[2:], 2 * edges[-1]]) * 0.75


def _step_ratios(edges: Sequence[float], steps: Sequence[Bin]) -> Array:
    """(paces, steps): the mean step of each code, over the mean pace of each."""
    lengths = np.bincount([b.code for b in steps], [b.weight * (b.low + b.high) / 2 for b in steps])
    return lengths / scales.shares_of(steps) / _means(edges)[:, None]


def _log_odds(edges: Sequence[float], steps: Sequence[Bin], shares: Array) -> Array:
    """(paces, steps): log P(step | pace) / P(step). The paces have these `edges` and `shares`."""
    lows, ties = np.array(scales.edges_of(steps)), sum(b.weight for b in steps if b.high == 0)
    means = _means(edges) / max(1 - ties, 0.05)
    below = gammainc(_SHAPE, np.maximum(lows - 0.5, 0) * _SHAPE / means[:, None])
    chances = np.diff(below, append=1) + _LEAST
    weights = shares[1:-1] + 1e-6
    odds = chances / (weights @ chances / weights.sum())
    moving = lows > 0
    total = (odds * scales.shares_of(steps))[:, moving].sum(axis=1, keepdims=True)
    odds /= total / (1 - ties + 1e-9)
    return np.log(np.where(moving, odds, 1))


def as_scale(ranges: Sequence[Bin], shares: Array) -> tuple[Bin, ...]:
    """Bins for starts and ends. Those lie in a time's tails, so ranks go through arcsin √rank."""
    codes, weights = np.array([b.code for b in ranges]), np.array([b.weight for b in ranges])
    weights = weights / np.bincount(codes, weights)[codes] * shares[codes] + 1e-9
    ranks = np.cumsum(weights) / weights.sum()
    weights = np.diff(np.arcsin(np.sqrt(ranks.clip(0, 1))), prepend=0) + 1e-9
    bins = [replace(b, weight=float(x)) for b, x in zip(ranges, weights, strict=True)]
    return scales.coded(bins, from_zero=False)


def with_tail(steps: Sequence[Bin], most: float) -> tuple[Bin, ...]:
    """Steps too rare to be seen, by which a short history can still reach a distant end."""
    edges = np.unique(np.geomspace(steps[-1].high + 1, most + 1, 5).round()).tolist()
    ranges = enumerate(itertools.pairwise(edges))
    return (*steps, *(Bin(a, b - 1, steps[-1].code, _TAIL / 2**i) for i, (a, b) in ranges))
