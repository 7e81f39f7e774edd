"""One round of counts of all columns, with the least noise on their rarest classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.questions import Pieces, Ranges
from tabveil.columns.encode.weighted import Crossed, Lengths, Weighted
from tabveil.measurements.significance import HINT
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import MOST_ROWS_TOGETHER, Crowding

RARE = 0.015
"""A class of up to this share of the rows has the whole weight. Above it, weight² is RARE / share,
so that every class adds the same to the rows' mean squared length."""
_WHOLE = 256
"""Weights are integers, up to this."""
_FOR_THE_RADIUS, _BIAS = 0.05, 0.5
"""Of a round's rho; and the part of a loss to clipping that stays once its mean is made up for."""
_LABELS = 0.25
"""Where columns are counted one by one, the rho for a column's labels beside that for its tails."""


class Wanted(NamedTuple):
    question: Pieces | Ranges | Crossed
    shares: Array
    """For each class: the share of the rows that are as rare, or infinity if it is not wanted."""


class Counts(NamedTuple):
    rows: Array
    sigmas: Array
    """Infinite for a class that was not counted."""

    def pooled(self, other: "Counts") -> "Counts":
        """The mean of two independent counts, by their precisions."""
        precisions = np.maximum(self.sigmas**-2 + other.sigmas**-2, 1e-300)
        sums = self.rows / self.sigmas**2 + other.rows / other.sigmas**2
        return Counts(sums / precisions, precisions**-0.5)


def count(
    wanted: Sequence[Wanted], rows: float, asker: PrivateAsker, crowding: Crowding
) -> list[Counts]:
    """Spends the asker's allowance.

    Together they would take a pass over a long table, and lose what clipping people gains.
    """
    has_tails = np.array([isinstance(x.question, Ranges) for x in wanted], bool)
    alone = (has_tails & asker.clips) | (rows > MOST_ROWS_TOGETHER)
    parts = np.where(has_tails, 1, _LABELS)
    parts /= parts.sum()
    found = {i: _alone(wanted[i], rows, asker.scaled(parts[i]), crowding) for i in _places(alone)}
    if rest := _places(~alone):
        answers = together([wanted[i] for i in rest], rows, asker.scaled(parts[rest].sum()))
        found |= dict(zip(rest, answers, strict=True))
    return [found[i] for i in range(len(wanted))]


def _places(mask: Array) -> list[int]:
    return np.flatnonzero(mask).tolist()


def _alone(wanted: Wanted, rows: float, asker: PrivateAsker, crowding: Crowding) -> Counts:
    question = wanted.question
    if isinstance(question, Ranges):
        answer = asker.fine_histogram(question, 1)
    else:
        assert isinstance(question, Pieces)
        answer = crowding.about(asker, *question.columns).histogram(question, 1)
    return Counts(answer.counts, np.where(np.isinf(wanted.shares), np.inf, answer.sigma))


def together(wanted: Sequence[Wanted], rows: float, asker: PrivateAsker) -> list[Counts]:
    weights = [np.ceil(_WHOLE * np.sqrt(RARE / np.maximum(x.shares, RARE))) for x in wanted]
    vectors = Weighted(
        tuple(x.question for x in wanted), tuple(tuple(map(int, x)) for x in weights)
    )
    radius, *losses = _radius(vectors, rows, asker.scaled(_FOR_THE_RADIUS))
    asker = replace(asker, rho=asker.rho * (1 - _FOR_THE_RADIUS))
    sums = np.split(asker.weighted(vectors, radius), np.cumsum([x.size for x in weights])[:-1])
    found = []
    for total, weight in zip(sums, weights, strict=True):
        counts = total / np.maximum(weight, 1)
        noise = np.where(weight > 0, asker.sigma(1) * radius / np.maximum(weight, 1), np.inf)
        lost = np.interp((weight / _WHOLE) ** 2, (0, 1), losses)
        bias = counts * lost / (1 - lost)
        found.append(Counts(counts + bias, np.hypot(noise / (1 - lost), _BIAS * bias)))
    return found


def _radius(vectors: Weighted, rows: float, asker: PrivateAsker) -> tuple[int, float, float]:
    """The clipping radius with the least squared error, and what common and rare classes lose."""
    longest = float(np.linalg.norm([max(x) for x in vectors.weights]))
    steps = np.arange(np.ceil(4 * np.log2(max(longest / _WHOLE, 1))) + 1)
    radii = np.append(_WHOLE - 1, np.ceil(_WHOLE * 2 ** (steps / 4)))
    answer = asker.histogram(Lengths(vectors, tuple(map(int, radii))), 1)
    seen = np.where(answer.counts > answer.threshold(HINT / 4), answer.counts, 0.0)
    feared = seen.copy()
    for i in range(1, seen.size):  # Rows too few to show may halve with each step.
        feared[i] = seen[i] or min(feared[i - 1] / 2, answer.sigma)
    cuts = np.maximum(1 - radii[1:, None] / np.sqrt(radii[1:] * radii[:-1]), 0)

    def lost(counts: Array) -> Array:
        """A row's chance to be in a given rare class grows about as its squared length."""
        chances = (counts * radii**2)[1:]
        return cuts @ chances / max(chances.sum(), 1)

    noise = asker.sigma(1 / _FOR_THE_RADIUS) * radii[1:] / _WHOLE / (RARE * rows)
    best = np.argmin(np.hypot(_BIAS * lost(feared), noise / (1 - lost(feared))))
    common = cuts[best] @ seen[1:] / max(rows, seen.sum())
    return int(radii[1 + best]), float(common), float(lost(seen)[best])
