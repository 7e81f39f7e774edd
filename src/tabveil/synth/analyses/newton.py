"""Private Newton steps from the synthetic rows' fit to the real rows'.

After Avella-Medina, Bradshaw and Loh, "Differentially private inference via noisy optimization".
The start and the curvature come from the pool, so most of the budget goes on the last step.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tabveil.columns.encode.fields import Terms
from tabveil.columns.encode.scores import Lengths, RowVectors, Scores, Shells, Squares, lengths
from tabveil.privacy.curator import Curator
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses import moments, small_groups, tails
from tabveil.synth.analyses.pool import Pool
from tabveil.synth.analyses.step import NewtonStep, radius_for, step_from
from tabveil.synth.analyses.tails import Tail
from tabveil.synth.budget import Estimation

_STEPS, _MOST_MATCHES = 14, 4
_NEAR, _SHORT = 4.0, 0.3
"""A step is the last but one if it is within so many of its errors, or so many standard errors."""
_SLOPE_ERROR = 0.2
"""The share of a step's length by which it misses."""
_OVERSHOT = 0.8
"""The share of a step that the next may take back. From 1 the steps would grow without end."""
_CHEAP = 0.01
"""A relative error of the second moments at which they are measured after every step."""


class Collinear(Exception):
    """The real rows' terms do not vary along its argument, as far as noise lets that be seen."""


class Separated(Exception):
    """The coefficients that are not 0 in its argument run off to infinity, with those signs."""


class Diverged(Exception):
    """The steps overshoot, or leave most rows behind. Real rows lie far beyond the pool's."""


@dataclass
class Allowance:
    """One analysis's questions, each paid with a share of what it has left."""

    curator: Curator
    rho: float
    subsampling: int = 1
    """Of a large table, all but the last question count one row in so many."""

    def sigma(self, share: float) -> float:
        return self.curator.sum_sigma(self.rho * share) * self.subsampling

    def ask(self, terms: Terms, question: RowVectors, radius: float, share: float) -> Array:
        rho, self.rho = self.rho * share, self.rho * (1 - share)
        total = self.curator.clipped_sum(terms, question, radius, rho, "analyses", self.subsampling)
        return total * self.subsampling


@dataclass(frozen=True)
class Solution:
    last: NewtonStep
    pool: Pool
    """At the coefficients that the last step started from."""
    information_errors: Array
    """For each coefficient, the relative error of its Fisher information, per unit of `sigma`."""
    sigma: float
    """The noise on a count, in the measurement of the information."""
    was_surprised: bool
    """Whether that measurement showed the pool to be wrong."""
    has_settled: bool


class Newton:
    def __init__(self, allowance: Allowance, terms: Terms, pool: Pool) -> None:
        self._allowance, self._terms, self._pool = allowance, terms, pool
        self._errors, self._sigma, self._surprised = np.zeros(pool.size), 0.0, False
        self._has_fitted = False

    def solve(self) -> Solution:
        """It spends all of the allowance, unless it raises one of the above.

        The estimate is the last step's alone. The earlier ones are too noisy to see a far tail, so
        a mean with them would hide one that the last has found.
        """
        # Later, information that vanishes would be that of a separated term, which must stay in.
        if (lost := self._match_moments("information")) is not None:
            raise Collinear(lost)
        self._pool = replace(self._pool, mirror=self._pool.shape)
        moved = np.zeros(self._pool.size)
        for _ in range(_STEPS):
            early = self._step(self._tail(rescale=True), Estimation.NEWTON_STEP)
            has_settled = early.length < max(_NEAR * early.error, _SHORT)
            start, pull = self._pool.coefficients, self._pool.information() @ moved
            if not has_settled and (start - early.target) @ pull > _OVERSHOT * moved @ pull:
                raise Diverged
            self._pool = self._pool.towards(early.target)
            moved = self._pool.coefficients - start
            if (ends := self._pool.coefficients * self._pool.separated()).any():
                raise Separated(ends)
            if self._pool.own.link != "identity" and (self._is_cheap() or not has_settled):
                self._match_moments("information")
            if has_settled:
                break
        if not self._pool.is_binary and (question := small_groups.question_for(self._pool)):
            sigma = self._allowance.sigma(Estimation.GROUPS)
            noisy = self._allowance.ask(self._terms, question, 1.0, Estimation.GROUPS)
            self._pool = small_groups.rescaled(self._pool, question, noisy, sigma)
            early = replace(early, error=early.error * max(1, *(x for *_, x in self._pool.factors)))
        if self._is_cheap() or not self._pool.is_binary:
            self._match_moments("scores")
        tail, was_sampled = self._tail(rescale=False), self._allowance.subsampling > 1
        self._allowance.subsampling = 1
        last = self._step(tail, 1.0)
        has_settled &= (
            last.length < _NEAR * max(_NEAR * early.error, last.error, _SHORT) or was_sampled
        )
        move = _SLOPE_ERROR / 2 * (last.target - self._pool.coefficients)
        last = replace(last, bias=last.bias + np.outer(move, move))
        return Solution(last, self._pool, self._errors, self._sigma, self._surprised, has_settled)

    def _is_cheap(self) -> bool:
        noise = self._allowance.sigma(Estimation.MOMENTS) * self._pool.size
        return noise < _CHEAP * self._pool.count

    def _match_moments(self, of: Literal["information", "scores"]) -> Array | None:
        """Transform the pool to have the real rows' second moments, again while they differ.

        Returns a direction in which they go on shrinking, if there is one.
        """
        for _ in range(_MOST_MATCHES):
            pool, sigma = self._pool, self._allowance.sigma(Estimation.MOMENTS)
            whitening = pool.whitening(of)
            question = Squares(Scores(pool.model, whitening), of)
            vectors, weights = pool.squares(question)
            radius = moments.radius_for(vectors, weights, sigma)
            noisy = self._allowance.ask(self._terms, question, radius, Estimation.MOMENTS)
            found = moments.compare(vectors, weights, radius, noisy, radius * sigma)
            transform = np.linalg.solve(whitening, found.transform @ whitening)
            if of == "scores":
                self._pool = replace(pool, spread=found.scale**0.5 * transform @ pool.spread)
            else:
                errors = ((found.error @ whitening) ** 2).sum(axis=0) / (whitening**2).sum(axis=0)
                self._errors, self._sigma = errors / sigma, sigma
                self._surprised |= found.differs
                weight, shape = pool.weight * found.scale, transform @ pool.shape
                self._pool = replace(
                    pool, weight=weight, shape=shape, spread=transform @ pool.spread
                )
            if not found.differs or (of == "scores" and not self._is_cheap()):
                return None
        return None if found.lost is None else whitening.T @ found.lost

    def _tail(self, rescale: bool) -> Tail:
        """An event's score is bounded, so there the pool is believed unless counts are cheap."""
        pool, whitening = self._pool, self._pool.whitening("scores")
        tail = Tail(lengths(whitening @ pool.scores), pool.weights)
        if pool.is_binary and not self._is_cheap():
            return tail
        sigma = self._allowance.sigma(Estimation.COUNT)
        question = Lengths(Scores(pool.model, whitening), tails.RADII)
        noisy = self._allowance.ask(self._terms, question, 1.0, Estimation.COUNT)
        unit, fits = 1.0, True
        if rescale and not pool.is_binary:
            unit, fits = tails.stretch(tail, noisy, sigma)
        if not fits and self._has_fitted:  # Before that, it is only the start that is far off.
            raise Diverged
        self._has_fitted |= fits
        self._pool = pool if unit == 1 else replace(pool, spread=pool.spread * unit)
        return tails.measured(tail, noisy, sigma, unit)

    def _step(self, tail: Tail, share: float) -> NewtonStep:
        pool, sigma = self._pool, self._allowance.sigma(share)
        whitening, radius = pool.whitening("scores"), radius_for(pool, tail, sigma)
        question = Shells(Scores(pool.model, whitening), radius)
        noisy = self._allowance.ask(self._terms, question, 1.0, share)
        return step_from(pool, whitening, tail, radius, noisy, sigma)
