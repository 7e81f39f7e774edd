"""Two corrections that keep the times of a history from drifting while its chain is fitted.

A row's pace is the time left in its history over the rows left. The first correction bounds the
mean of step / pace. The second spreads times within a code as the column's own bins do.
"""

from collections.abc import Mapping

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.synth.linked.chain import Term
from tabveil.synth.linked.expectations import Expectations
from tabveil.synth.linked.walk import Walk

_FEEDBACK, _BOUNDS = 2.0, (0.5, 2)
"""The bound on the mean ratio is multiplied by exp(-_FEEDBACK * lateness), within `_BOUNDS`."""
_NEWTON_STEPS, _LARGEST_RATIO = 3, 8
_TILT_POWER, _TILTS = 0.7, (0.02, 10)


class Pacing(Expectations):
    def __init__(self, walk: Walk, max_rows: int, rng: np.random.Generator) -> None:
        super().__init__(walk, max_rows, rng)
        self.step_ratios: tuple[Term, Array] | None = None
        """In a long history: the term of step given pace, and (paces, steps) of step / pace."""
        self._bound = 1.0
        self._untilted = None if walk.chain.times else walk.chain.timeline

    def _lateness(self, targets: Mapping[Term, Array]) -> float:
        """The mean quantile rank of the drawn times, less that of their target."""
        if self.step_ratios is None:
            return 0.0
        time = self.walk.chain.clock[0]
        term = next(x for x in time.terms if not x.given)
        timed = slice(self.walk.chain.features[time.feature].ordered)
        pair = self.expected(time, term), targets[term]
        now, target = (x[timed] / (x[timed].sum() + 1e-12) for x in pair)
        return float((now - target) @ (np.cumsum(target) - target / 2))

    def _correct_times(self, late: float) -> None:
        self._bound_steps(late)
        self._even_times()

    def _bound_steps(self, late: float) -> None:
        """Tilt each pace's steps by exp(-θ ratio), until their mean ratio is within the bound.

        Newton's step is θ = (mean - bound) / variance. Without it, long steps pile rows up at a
        history's end, and the short steps there make the fit lengthen the others yet more.
        """
        if self.step_ratios is None:
            return
        (term, ratios), step = self.step_ratios, self.walk.chain.clock[1]
        self._bound = float(np.clip(self._bound * np.exp(-_FEEDBACK * late), *_BOUNDS))
        capped = np.minimum(ratios, _LARGEST_RATIO)
        for _ in range(_NEWTON_STEPS):
            chances = self.expected(step, term)
            chances /= chances.sum(axis=1, keepdims=True) + 1e-12
            mean, both, level = (np.sum(chances * x, 1) for x in (ratios, ratios * capped, capped))
            tilts = (mean - self._bound) / (both - mean * level + 0.1)
            self._move(step, term, -tilts.clip(0, 1)[:, None] * capped)

    def _even_times(self) -> None:
        """Rows gather late in each code, so weigh each range by (wanted / drawn rows)^0.7."""
        chain = self.walk.chain
        if self._untilted is not None:
            wanted = self._untilted.wanted_tilts(self.walk.rows.times[self._at])
            tilts = (np.array(chain.tilts or 1) * wanted**_TILT_POWER).clip(*_TILTS)
            chain.tilts, chain.timeline = tuple(tilts.tolist()), self._untilted.tilted(tilts)
