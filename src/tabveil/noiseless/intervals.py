"""Confidence intervals, all at 99%.

`tries` is the number of attacks of which the best is reported: the intervals then hold together.
"""

import math
from statistics import NormalDist

import numpy as np
from msgspec import Struct, structs

from tabveil.runtime.arrays import Array

CONFIDENCE = 0.99  # A judgement: with so many figures, 95% would often raise a false alarm.
ENOUGH = 30
"""Trials. With fewer, sampling alone moves a count by a fifth, and a mean is far from normal."""


class Bounded(Struct, frozen=True):
    """With its 99% confidence interval."""

    value: float
    low: float
    high: float


def z(tries: int = 1) -> float:
    """Half an interval's width, in standard errors."""
    return NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * tries))


def proportion(share: float, trials: int, tries: int = 1) -> Bounded:
    """Wilson's score interval."""
    share, pull = float(share), z(tries) ** 2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Bounded(share, min(max(centre - reach, 0), share), max(min(centre + reach, 1), share))


def difference(a: Bounded, b: Bounded) -> Bounded:
    """Of two independent proportions, by Newcombe's method."""
    gap = a.value - b.value
    below = math.hypot(a.value - a.low, b.high - b.value)
    return Bounded(gap, gap - below, gap + math.hypot(a.high - a.value, b.value - b.low))


def exceeds(count: float, other: float, sizes: tuple[int, int], tries: int = 1) -> bool:
    """Whether `count` of `sizes[0]` rows is clearly a larger share than `other` of `sizes[1]`.

    Were both samples of one population, each row that counts would be in the first with one chance.
    That binomial test needs no estimate of how common such rows are.
    """
    from scipy.special import betainc

    chance = betainc(count, other + 1, sizes[0] / sum(sizes)) if count > 0 else 1.0
    return bool(chance < (1 - CONFIDENCE) / (2 * tries))


def auc(positives: Array, negatives: Array, tries: int = 1) -> Bounded:
    """The chance that a positive outscores a negative, with DeLong's interval."""
    wins, losses = _beaten(positives, negatives), _beaten(negatives, positives)
    value, width = float(wins.mean()), z(tries)
    reach = width * math.sqrt(wins.var() / wins.size + losses.var() / losses.size)
    # A handful of rows can be ranked perfectly by luck, and the variance is then zero.
    reach = max(reach, width**2 / (min(wins.size, losses.size) + width**2))
    return Bounded(value, max(value - reach, 0), min(value + reach, 1))


def class_aucs(truths: Array, chances: Array, tries: int = 1) -> Array:
    """(classes, 3): each one's AUC against the rest, and its ends. NaN if either side is empty."""
    result = np.full((chances.shape[1], 3), np.nan)
    for k in np.unique(truths) if np.ptp(truths) else ():
        result[k] = structs.astuple(auc(chances[truths == k, k], chances[truths != k, k], tries))
    return result


def mean_auc(truths: Array, chances: Array, tries: int = 1, people: int = 0) -> Bounded | None:
    """`class_aucs`, weighted by the classes' rows. It is wider if they are of fewer `people`."""
    value, low, high = class_aucs(truths, chances, tries)[truths].mean(0).tolist()
    wider = math.sqrt(truths.size / (people or truths.size))
    ends = max(value - (value - low) * wider, 0), min(value + (high - value) * wider, 1)
    return None if math.isnan(value) else Bounded(value, *ends)


def _beaten(scores: Array, rivals: Array) -> Array:
    """The share of `rivals` under each score. A tie counts half."""
    rivals = np.sort(rivals)
    ranks = np.searchsorted(rivals, scores, "left") + np.searchsorted(rivals, scores, "right")
    return ranks / (2 * rivals.size)
