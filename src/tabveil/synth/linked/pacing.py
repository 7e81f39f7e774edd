"""What a history's times need besides the odds of their codes."""

from collections.abc import Mapping

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.synth.linked.chain import Term
from tabveil.synth.linked.expectations import Expectations
from tabveil.synth.linked.walk import Walk

_BRAKE, _BRAKINGS, _HASTES, _FELT_HASTE = 2.0, 3, (0.5, 2), 8
"""Judgements: how hard lateness acts, Newton's steps, the bounds on the mean of a step over its
pace, and the most that one counts for."""
_TILT_PACE, _TILTS = 0.7, (0.02, 10)


class Pacing(Expectations):
    def __init__(self, walk: Walk, max_rows: int, rng: np.random.Generator) -> None:
        super().__init__(walk, max_rows, rng)
        self.haste: tuple[Term, Array] | None = None
        """In a long history: the term of paces and steps, and each step over each pace."""
        self._most_haste = 1.0
        self._untilted = None if walk.chain.times else walk.chain.timeline

    def _lateness(self, targets: Mapping[Term, Array]) -> float:
        """By how much of their rank the drawn times lie after their target."""
        if self.haste is None:
            return 0.0
        time = self.walk.chain.clock[0]
        term = next(x for x in time.terms if not x.given)
        timed = slice(self.walk.chain.features[time.feature].ordered)
        pair = self.expected(time, term), targets[term]
        now, target = (x[timed] / (x[timed].sum() + 1e-12) for x in pair)
        return float((now - target) @ (np.cumsum(target) - target / 2))

    def _pace(self, late: float) -> None:
        self._brake(late)
        self._even_times()

    def _brake(self, late: float) -> None:
        """Hold the mean step to the pace, or to more or less of it if the times call for that.

        Longer steps pile a history's rows up at its end. The short steps there would then make the
        fit lengthen the others yet more.
        """
        if self.haste is None:
            return
        (term, haste), step = self.haste, self.walk.chain.clock[1]
        self._most_haste = float(np.clip(self._most_haste * np.exp(-_BRAKE * late), *_HASTES))
        felt = np.minimum(haste, _FELT_HASTE)
        for _ in range(_BRAKINGS):
            chances = self.expected(step, term)
            chances /= chances.sum(axis=1, keepdims=True) + 1e-12
            mean, both, usual = ((chances * x).sum(axis=1) for x in (haste, haste * felt, felt))
            tilts = (mean - self._most_haste) / (both - mean * usual + 0.1)
            self._move(step, term, -tilts.clip(0, 1)[:, None] * felt)

    def _even_times(self) -> None:
        """Short steps gather a history's rows at the late end of each code, unless tilted back."""
        chain = self.walk.chain
        if self._untilted is not None:
            wanted = self._untilted.wanted_tilts(self.walk.rows.times[self._at])
            tilts = (np.array(chain.tilts or 1) * wanted**_TILT_PACE).clip(*_TILTS)
            chain.tilts, chain.timeline = tuple(tilts.tolist()), self._untilted.tilted(tilts)
