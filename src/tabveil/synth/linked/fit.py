"""Fit a chain to target tables by iterative proportional fitting, on rows that it draws itself.

What a row sees of its siblings depends on the model, so drawing and fitting take turns.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from tabveil.columns.encode.window import MOVES
from tabveil.measurements.queries import Query, View, shape_of
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.expectations import Expectations
from tabveil.synth.linked.shares import PooledShares
from tabveil.synth.linked.walk import Walk

_POLISHES, _POLISHING_RATE, _CLOSE = 5, 0.8, 0.025
"""Polishing stops once all shares are within `_CLOSE` of their targets in total variation."""
_LEAST_ROWS, _MOST_MOVE, _MOST_STEP = 0.05, 2.5, 4.0
_PRIOR_SD, _SHRINKAGE, _TAILS = 2.2, (0.01, 0.08), 2.5
"""Noisy targets contradict each other, so log odds have a Gaussian prior. Each move shrinks them by
their noise variance over the prior's, within `_SHRINKAGE`. Beyond `_TAILS` it is Laplace's, as some
things never happen."""
_CLOCK_SD = 1.5
"""The prior deviation of a time's own log odds, beside those of its `Timing`."""
_TIME_RATE = 0.6
"""A change in the odds of times acts again at each step of a history, so it is taken in part."""
_RAKES, _SMOOTH_MOVES = 3, 2
_SWEEPS = (2, 5)
"""Over the terms of a number, and over those of a category, which overlap and converge slowly."""


class ChainFitter(Expectations):
    def __init__(self, walk: Walk, max_rows: int, rng: np.random.Generator) -> None:
        super().__init__(walk, max_rows, rng)
        self._targets: dict[Term, Array] = {}
        self._shrinkage: dict[Term, Array] = {}
        self._aims: dict[Outcome, Array] = {}
        self._pooled: dict[Term, PooledShares] = {}
        self._noise: dict[Outcome, float] = {}

    def add_shares(self, outcome: Outcome, shares: Array, sigma: float) -> None:
        """`sigma` is the noise on each. Later marginals correct them."""
        term = Term.flat((View.whole(outcome.feature, shares.size),))
        self._pooled[term] = PooledShares(outcome.feature, shares, sigma)
        self._noise[outcome] = sigma
        self.add(outcome, term, shares)

    def retarget(self, outcome: Outcome, term: Term, target: Array) -> None:
        """For a term of a chain that was fitted before. The prior has had its say in it."""
        self._targets[term], self._shrinkage[term] = target, np.zeros(target.shape)

    def pool(self, query: Query, shares: Array, sigmas: Array, clipped: bool) -> None:
        for term, pooled in self._pooled.items():
            if pooled.add(query, shares, sigmas, clipped):
                self._targets[term] = pooled.shares

    def surprise(self, outcome: Outcome, term: Term, target: Array) -> Array:
        """What `add` would change in each cell, as a target is raked to the model's margins."""
        now = self.expected(outcome, term)
        return self._raked(outcome, term, target, now, 0) - now

    def add(
        self,
        outcome: Outcome,
        term: Term,
        target: Array,
        sigma: Array | float = 0,
        ordered: Sequence[int] = (),
    ) -> None:
        """`target` had the noise `sigma`; NaN is unknown. Axes have `ordered` leading cells."""
        ratios = (sigma / (np.nan_to_num(target) + 1e-9) / _PRIOR_SD) ** 2
        self._shrinkage[term] = ratios.clip(*_SHRINKAGE) if term.given else np.zeros_like(ratios)
        self._chances_of(outcome)
        # The new target knows all that an earlier one of the same features did.
        for other in (x for x in outcome.terms if _clique(x) == _clique(term)):
            self._targets.pop(other, None)
        outcome.terms.append(term)
        self._targets[term] = target
        if len(ordered) == 2 and not self.walk.chain.is_repeat(term):
            self._smooth(outcome, term, ordered)
        self._update(outcome, term, 1.0)
        if outcome in self.walk.chain.clock:  # A change in one of them moves the others.
            self._chances |= self.walk.chances(outcome, self._at)

    def settle(self, rate: float = 1.0, times: bool = True) -> None:
        """Draw the rows anew, and move each term towards its target, the clock's if `times`."""
        self.redraw()
        clock = self.walk.chain.clock
        outcomes = [x for x in self.walk.chain.outcomes if times or x not in clock]
        self._aims = {x: self._aim(x, rate) for x in outcomes}
        for outcome in outcomes:
            if outcome in clock[1:]:
                self._chances.pop(outcome, None)
            terms = [term for term in outcome.terms if term in self._targets]
            terms.sort(key=lambda term: -len(term.given))
            is_category = self.walk.chain.features[outcome.feature].ordered < 3
            sweeps = _SWEEPS[is_category and outcome not in clock]
            for _ in range(1 if self.walk.chain.is_intensity(outcome) else sweeps):
                for term in terms:
                    self._update(outcome, term, rate)
        self._aims.clear()

    def polish(self) -> None:
        """Bring each outcome to its shares, and leave the other terms as they are."""
        outcomes = self.walk.chain.outcomes
        for turn in range(_POLISHES - 2 * self.walk.chain.is_long):
            self.redraw()
            singles = {x: self._single(x) for x in outcomes}
            nows = {x: self.expected(x, term) for x, term in singles.items()}
            gaps = (now - self._within_reach(x, now) for x, now in nows.items())
            if max(abs(gap).sum() for gap in gaps) < 2 * _CLOSE:
                return
            self._aims = {x: self._aim(x, _POLISHING_RATE / (1 + turn / 3)) for x in outcomes}
            for outcome in outcomes:
                if outcome in self.walk.chain.clock[1:]:
                    self._chances.pop(outcome, None)
                self._update(outcome, singles[outcome], 1)
            self._aims.clear()

    def _single(self, outcome: Outcome) -> Term:
        return next(term for term in outcome.terms if not term.given)

    def _aim(self, outcome: Outcome, rate: float) -> Array:
        """The shares to fit in this pass: a damped step from the present ones to the target.

        Later siblings copy a change in a row, which multiplies its effect by `gain`: 1 plus the
        regression of their summed moves on the row's score.
        """
        term, rows, at = self._single(outcome), self.walk.rows, self._at
        chances = self._chances_of(outcome)
        now, feature = self.expected(outcome, term), self.walk.chain.features[outcome.feature]
        target = self._within_reach(outcome, now)
        rate *= _TIME_RATE if feature.kind == "move" else 1
        direction = np.log((target + 1e-3) / (now + 1e-3))
        direction -= direction @ now
        moves = direction[feature.values(rows, np.arange(len(rows)))]
        later = np.cumsum(moves)[at + rows.left[at]] - np.cumsum(moves)[at]
        # The response of a sum to a tilt is its covariance with the score.
        scores = moves[at] - chances[:, : direction.size] @ direction
        gain = 1 if outcome.constant else 1 + max(scores @ later, 0) / (scores @ scores + 1e-12)
        if not self.walk.chain.is_intensity(outcome):
            # Where a row has little choice, proportional fitting alone would take many moves.
            size = rate * direction @ (target - now) * at.size / (gain * scores @ scores + 1e-12)
            move = min(size, _MOST_STEP) * direction
            self._move(outcome, term, move.clip(-_MOST_MOVE, _MOST_MOVE))
        return now + (target - now) * rate / gain

    def _within_reach(self, outcome: Outcome, now: Array) -> Array:
        """Its target shares, but for what is settled before the rows are drawn."""
        chain, target = self.walk.chain, self._targets[self._single(outcome)]
        feature = chain.features[outcome.feature]
        if feature.kind == "move":  # Each table's number of rows.
            ways = (target * (now > 0)).reshape(-1, MOVES) + 1e-9
            totals = now.reshape(-1, MOVES).sum(axis=1)
            return (ways * (totals / ways.sum(axis=1))[:, None]).ravel()
        if chain.is_paced(outcome):
            return now
        if outcome in chain.clock:
            # Where few rows can fall, noise would call for boundless odds, which move all others.
            logs = self._single(outcome).logs[0]
            trust = now * target / (now * target + (self._noise[outcome] / _CLOCK_SD) ** 2 + 1e-20)
            wanted = np.log((target + 1e-9) / (now + 1e-9)).clip(-_MOST_STEP, _MOST_STEP)
            target = now * np.exp(trust * wanted - (1 - trust) * (logs - logs @ now))
        return target / target.sum()

    def _smooth(self, outcome: Outcome, term: Term, ordered: Sequence[int]) -> None:
        """Interpolate a coarse term's log odds over ordered codes, so that a trend is no stair."""
        if not any(n > 2 and not x.is_whole for x, n in zip(term.query, ordered, strict=True)):
            return
        fine = Term.flat(tuple(View.whole(x.column, len(x.cells)) for x in term.query))
        masses = self.expected(outcome, fine)
        left, right = (
            _between(view, cells, masses.sum(axis=1 - axis))
            for axis, (view, cells) in enumerate(zip(term.query, ordered, strict=True))
        )
        outcome.terms.insert(-1, fine)
        for _ in range(1 if self.walk.chain.is_intensity(outcome) else _SMOOTH_MOVES):
            self._move(outcome, fine, left @ self._wanted(outcome, term).clip(-1, 1) @ right.T)

    def _update(self, outcome: Outcome, term: Term, rate: float) -> None:
        shrink, logs = self._shrinkage[term], term.logs.reshape(shape_of(term.query))
        self._move(
            outcome,
            term,
            rate * self._wanted(outcome, term, shrink * logs.clip(-_TAILS, _TAILS)) / (1 + shrink),
        )

    def _wanted(self, outcome: Outcome, term: Term, penalty: Array | float = 0) -> Array:
        now, least = self.expected(outcome, term), _LEAST_ROWS / self._at.size
        goal = self._raked(outcome, term, self._targets[term], now, penalty)
        is_move = self.walk.chain.features[outcome.feature].kind == "move"
        rate = _TIME_RATE if is_move or outcome in self.walk.chain.clock else 1
        return rate * np.log((goal + least) / (now + least)).clip(-_MOST_MOVE, _MOST_MOVE)

    def _raked(
        self, outcome: Outcome, term: Term, goal: Array, now: Array, penalty: Array | float
    ) -> Array:
        """The target, raked to the margins that an earlier term or the window sets."""
        aim = self._aims.get(outcome)
        if not term.given and (aim is None or self.walk.chain.is_intensity(outcome)):
            goal = self._within_reach(outcome, now)
        elif not term.given:
            goal = self._aims[outcome]
        goal = np.where(now > 0, (np.where(np.isnan(goal), now, goal) + 1e-9) * np.exp(-penalty), 0)
        last, margins = now.ndim - 1, list[tuple[int, ...]]()
        for other in itertools.takewhile(lambda x: x is not term, outcome.terms):
            places = {view.column: axis for axis, view in enumerate(term.given)}
            if all(view.column in places for view in other.given) and len(other.given) < last:
                margins.append((*(places[view.column] for view in other.given), last))
        if self.walk.chain.is_pace(term):  # It alone says how long the steps are on the whole.
            shares = term.drawn.matrix @ self._targets[self._single(outcome)]
            goal, margins = goal * shares / (goal.sum(axis=0) + 1e-300), []
        if not self.walk.chain.is_repeat(term):
            margins.append(tuple(range(last)))
        for margin in list(dict.fromkeys(margins)) * _RAKES:
            others = tuple(axis for axis in range(now.ndim) if axis not in margin)
            wanted = now.sum(others, keepdims=True)
            if margin == (last,) and aim is not None:
                wanted = term.drawn.matrix @ aim
            goal *= wanted / (goal.sum(others, keepdims=True) + 1e-300)
        return goal


def _between(view: View, ordered: int, masses: Array) -> Array:
    """(codes, cells): each ordered code lies between the two cells whose middles are nearest."""
    found, cells = view.matrix.T.astype(float), np.array(view.cells)
    if ordered > 2:
        weights = masses[cells < ordered] + 1e-9
        ranks, inside = np.cumsum(np.sqrt(weights)) - np.sqrt(weights) / 2, cells[cells < ordered]
        middles = np.bincount(inside, weights * ranks) / np.bincount(inside, weights)
        found[cells < ordered, :ordered] = np.array(
            [np.interp(ranks, middles, x) for x in np.eye(ordered)]
        ).T
    return found


def _clique(term: Term) -> set[int]:
    return {view.column for view in term.given}
