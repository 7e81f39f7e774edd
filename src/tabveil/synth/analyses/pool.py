"""The pool: synthetic rows that stand in for the real ones wherever those need not be asked.

They give Newton's method its start, the Fisher information, and the bias that clipping gives a sum
of scores. Noisy measurements then correct their weights and second moments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabveil.columns.encode.fields import Variables
from tabveil.columns.encode.scores import Regression, Scores, Squares, triangle
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses import fitting
from tabveil.synth.analyses.extremes import with_far_tails
from tabveil.synth.analyses.hidden import hidden_rows

_HIDDEN_WEIGHT = 0.5
"""Of the hidden rows in the whitening, so that events which the pool lacks are not clipped."""
_PRIOR = 1.0
"""A prior's weight, in rows. It keeps the start finite if a synthetic group has one outcome."""
_COINS = 50
"""One row in so many gets a coin for its outcome, so that every group has both."""
_LONGEST_STEP = 2.5
"""In log odds over a term's span. Noise would throw a separated term much further."""
FLAT = 0.05
"""`left` when a group has about one event. Below it, a term counts as separated."""
_FLOOR = 0.02
"""A ridge on the scores' covariance, as a share of its usual size, for directions with no
residual."""
_BASELINE = 0.4
"""Baseline rates are not reported, so they get less of a score's length. A judgement."""
_MOST_WEIGHT = 4.0
"""The log of the most that a row's weight may grow by."""


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Variables
    own: Regression
    """The fit on `rows`."""
    is_binary: bool
    weight: Array
    """How many real rows each stands for, at the fit `own`."""
    shape: Array
    """Turns a synthetic row's terms into those of a real row, as far as second moments go."""
    mirror: Array
    """`shape` as it was at the start. If coefficients followed it later, they would feed it."""
    spread: Array
    """As `shape`, for its score."""
    coefficients: Array
    """Those that the real rows are thought to have."""
    hidden: Sequence[tuple[Variables, Array]] = ()
    """See `hidden_rows`."""
    factors: Sequence[tuple[int, float, float]] = ()
    """A term, its value in a small group, and that group's real spread over the one here."""

    @classmethod
    def of(
        cls,
        rows: Variables,
        start: Regression,
        is_binary: bool,
        each: float,
        hidden: float,
        blind: float,
    ) -> "Pool":
        """Noise hid about `hidden` rows from the synthesis, and hides `blind` from the steps."""
        prior = 0.0 if start.link == "identity" else _PRIOR
        own = fitting.fit(start, rows, prior)
        weight = np.full(rows.rows, each)
        unseen = list(hidden_rows(rows, weight, is_binary, blind))
        if not is_binary:
            rows, weight = with_far_tails(rows, weight, own, hidden)
            own = fitting.fit(own, rows, prior, weight)
        elif not own.periods:
            y = rows.y.copy()
            y[::_COINS] = np.arange(y[::_COINS].size) % 2
            rows = rows._replace(y=y)
        same = np.eye(own.coefficients.size)
        return cls(rows, own, is_binary, weight, same, same, same, own.coefficients, unseen)

    @property
    def size(self) -> int:
        return self.coefficients.size

    @property
    def count(self) -> float:
        return float(self.weight.sum())

    @property
    def model(self) -> Regression:
        return replace(self.own, coefficients=self.coefficients)

    @cached_property
    def _moved(self) -> Regression:
        """The model of `rows` that mirrors `model`."""
        start = self.own.coefficients
        return replace(self.own, coefficients=start + self.mirror.T @ (self.coefficients - start))

    @cached_property
    def _spans(self) -> Array:
        """Of each term: 0.75 if it is 0 or 1, however rare, and otherwise about two deviations."""
        gaps = self.rows.x - self.rows.x.mean(axis=1, keepdims=True)
        spans = 1.5 * (gaps**2).sum(axis=1) / np.maximum(abs(gaps).sum(axis=1), 1e-300)
        return np.r_[np.zeros(len(self.own.periods)), spans * (np.ptp(gaps, axis=1) > 0)]

    @cached_property
    def weights(self) -> Array:
        """For an event, importance weights under which y follows `coefficients`. Else `weight`."""
        if not self.is_binary:
            return self.weight
        now, drawn = (_log_likelihoods(model, self.rows) for model in (self._moved, self.own))
        if not self.own.periods:
            drawn = np.log(np.exp(drawn) * (1 - 1 / _COINS) + 0.5 / _COINS)
        ratios = np.exp(np.clip(now - drawn, -30, _MOST_WEIGHT))
        return self.weight * ratios / ratios.mean()

    @cached_property
    def scores(self) -> Array:
        """(coefficients, rows), as the real rows' would be at their own fit."""
        return self._scores(self.rows)

    @cached_property
    def hidden_scores(self) -> list[tuple[Array, Array]]:
        """For each set of `hidden` rows: their scores and weights."""
        return [(self._scores(rows), weights) for rows, weights in self.hidden]

    def _scores(self, rows: Variables) -> Array:
        scores = (self._moved if self.is_binary else self.own).scores(rows)
        if self.own.link == "log" and not self.is_binary:
            ((_, now),), ((_, then),) = (x.cells(rows) for x in (self._moved, self.own))
            scores = scores * np.minimum(now / then, np.exp(_MOST_WEIGHT))
        scale = np.ones(rows.rows)
        for j, value, factor in reversed(self.factors):  # A row counts in its first group.
            scale[rows.x[j] == value] = factor
        return self.spread @ scores * scale

    @property
    def _for_information(self) -> Array:
        """Only a survival model's information depends on the outcomes, which `weights` follow."""
        return self.weights if self.own.periods else self.weight

    def information(self, among: Array | float = 1.0) -> Array:
        own = fitting.information(self._moved, self.rows, self._for_information * among)
        return self.shape @ own @ self.shape.T

    def towards(self, target: Array) -> "Pool":
        """A term whose step is cut short is held there, and the others make up for it."""
        information, step = self.information(), target - self.coefficients
        limits = _LONGEST_STEP / np.maximum(self._spans, 1e-300)
        held = (abs(step) > limits) & (self.own.link != "identity")
        cut = step[held] - np.sign(step[held]) * limits[held]
        step[held] -= cut
        free = information[~held]
        step[~held] += fitting.solve(free[:, ~held], free[:, held] @ cut)
        step = fitting.damped(self.model, information, step)
        return replace(self, coefficients=self.coefficients + step)

    def left(self, covariance: Array, j: int) -> float:
        """The least share of the information that remains three errors off in coefficient `j`."""
        move = 3 * self.shape.T @ covariance[j] / np.sqrt(covariance[j, j] + 1e-300)
        count, own = len(self.own.periods), self._moved
        shifts = move[count:] @ self.rows.x
        now = ends = np.zeros(2)
        for k, (residual, slope) in enumerate(own.cells(self.rows)):
            shift = np.clip(shifts + (move[k] if count else 0), -50, 50)
            parts = self.weights * slope * shift**2
            changes = np.exp([shift, -shift])
            if own.link == "logit":
                mean = self.rows.y - residual
                changes = changes / (1 + mean * (changes - 1)) ** 2
            now, ends = now + parts.sum(), ends + changes @ parts
        return float((ends / (now + 1e-300)).min()) if now.any() else 0.0

    def separated(self) -> Array:
        """The terms whose rows are expected to have next to none with one of the outcomes."""
        found, plain = np.zeros(self.size, bool), fitting.inverse(self.information())
        for j in range(len(self.own.periods), self.size) if self.own.link != "identity" else ():
            found[j] = not self.left(plain, j) >= FLAT
        return found

    def whitening(self, of: str) -> Array:
        """It turns a row's part of the "information", or its score, into coordinates of about 1."""
        information = self.information() / self.count
        if of == "information":
            return _whitening(information)
        parts = [(self.scores, self.weights)]
        if self.is_binary:
            parts += [(scores, _HIDDEN_WEIGHT * counts) for scores, counts in self.hidden_scores]
        cover = sum((scores * weights) @ scores.T for scores, weights in parts) / self.count
        usual = np.trace(fitting.inverse(information) @ cover) / self.size
        whitening = _whitening(cover + (_FLOOR * usual or 1) * information)
        whitening[: len(self.own.periods)] *= _BASELINE
        return whitening

    def squares(self, question: Squares) -> tuple[Array, Array]:
        """What `question` would give for rows like these, and their weights."""
        whitening = question.scores.whitening
        if question.of == "scores":
            return triangle(whitening @ self.scores), self.weights
        own = Scores(self._moved, whitening @ self.shape)
        return Squares(own, "information").vectors(self.rows), self._for_information


def _whitening(matrix: Array) -> Array:
    """Lower triangular, so the later coordinates are free of the baseline rates."""
    scale = np.sqrt(np.diag(matrix))
    root = np.linalg.cholesky(matrix / np.outer(scale, scale) + 1e-12 * np.eye(scale.size))
    return np.linalg.inv(root) / scale


def _log_likelihoods(model: Regression, rows: Variables) -> Array:
    if not model.periods:
        ((residual, _),) = model.cells(rows)
        return np.log(np.clip(1 - abs(residual), 1e-4, 1))
    cells = model.cells(rows)
    return np.sum([(gap + mean) * np.log(mean + 1e-300) - mean for gap, mean in cells], axis=0)
