"""Fit soft particles to noisy measurements, by Adam on the Gaussian likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.compiled import all_cores
from tabveil.generate.mixture import kernels
from tabveil.generate.mixture.model import Mixture
from tabveil.measurements import Array, Evidence, Marginal, Moments, View, cells_of
from tabveil.progress import Progress, quiet

F = np.float32


@dataclass(frozen=True)
class Settings:
    particles: int = 512
    rate: float = 0.15
    weight_rate: float = 0.02
    spread: float = 0.5
    pull: float = 0.3
    smooth: float = 0.02
    bend: float = 0.0
    knee: float = 1.0
    epsilon: float = 1e-6
    power: float = 1.0


class Fitter:
    """Keeps its particles between calls, so that a selector can refit after every round."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator, settings: Settings) -> None:
        self._evidence, self._settings = evidence, settings
        domain = evidence.domain
        base = np.log(np.concatenate([evidence.shares(j) for j in range(len(domain))]))
        self._state = np.zeros((3, base.size, settings.particles), F)
        self._state[0] = base[:, None] + rng.normal(0, settings.spread, self._state[0].shape)
        self._mass = np.zeros((3, settings.particles), F)

    def fit(self, steps: int, progress: Progress = quiet) -> Mixture:
        evidence, settings = self._evidence, self._settings
        with all_cores() as threads:
            layout = _Layout(evidence)
            table = np.ones((layout.height, settings.particles), F)
            lanes = np.zeros((min(threads, 8), layout.height + 1, settings.particles), F)
            for start, end, _, first, last in layout.columns:
                kernels.spread(self._state[0], start, end, layout.merges[first:last], table)
            moments = evidence.moments and _MomentLoss(evidence, evidence.moments, layout.unit)
            self._state[1:], self._mass[1:] = 0, 0
            boost = (1 / layout.unit / 1000) ** (1 - settings.power)
            for step in range(1, steps + 1):
                weights = self._weights()
                kernels.marginal_gradients(
                    layout.terms, layout.targets, layout.precisions, table, weights, lanes
                )
                if moments:
                    moments.add_gradient(table, weights, lanes[0])
                pace = min(1, 3 * (1 - (step - 1) / steps), step / 5) / (1 - 0.9**step)
                correction = 1 / (1 - 0.99**step)
                self._move_weights(lanes[:, -1].sum(axis=0), weights, pace, correction)
                numbers = [
                    settings.rate * pace,
                    correction,
                    settings.epsilon,
                    settings.pull * boost,
                ]
                numbers += [settings.smooth * boost, settings.knee, settings.bend * boost]
                kernels.update(
                    self._state,
                    table,
                    weights,
                    lanes,
                    layout.columns,
                    layout.merges,
                    np.array(numbers, F),
                )
                progress("Fitting", step / steps)
        return Mixture(evidence.domain, table[: self._state.shape[1]].copy(), self._weights())

    def _weights(self) -> Array:
        weights = np.exp(self._mass[0] - self._mass[0].max())
        return weights / weights.sum()

    def _move_weights(
        self, gradient: Array, weights: Array, pace: float, correction: float
    ) -> None:
        logits, moment, square = self._mass
        gradient = gradient - gradient @ weights + self._settings.pull * logits
        moment += 0.1 * (gradient - moment)
        square += 0.01 * (gradient**2 - square)
        logits -= self._settings.weight_rate * pace * moment / (np.sqrt(square * correction) + 1e-6)


class _Layout:
    """The measurements as flat arrays for the kernels.

    They work on one table with a column for each particle. Its rows are the shares of all codes,
    a row of ones that stands in for the views that a marginal of fewer than three columns lacks,
    and the cells of the merged views.
    """

    def __init__(self, evidence: Evidence) -> None:
        domain, rows = evidence.domain, evidence.rows
        marginals = sorted(evidence.merged(), key=lambda m: -cells_of(m.query))
        # The typical noise as a share of the rows. The loss is the likelihood times this, which
        # makes the priors count for less as the noise falls.
        joint = [m.sigma for m in evidence.marginals if len(m.query) > 1]
        self.unit = max(float(np.median(joint or [m.sigma for m in marginals])) / rows, 1e-6)
        ones = int(domain.starts[-1])
        self.height = ones + 1
        first_row = self._place_views(evidence, marginals)
        terms, targets, precisions, start = [], [], [], 0
        for marginal in marginals:
            order = np.argsort(marginal.counts.shape, kind="stable")
            views = [marginal.query[axis] for axis in order]
            places = [x for view in views for x in (first_row[view], view.size)]
            terms.append([ones, 1] * (3 - len(views)) + places + [start])
            targets.append(marginal.counts.transpose(order).ravel() / rows)
            noise = max(marginal.sigma / rows, 1e-6)
            precisions.append(np.full(marginal.counts.size, self.unit / noise**2))
            start += marginal.counts.size
        self.terms = np.array(terms, dtype=np.int64)
        self.targets = np.concatenate(targets).astype(F)
        self.precisions = np.concatenate(precisions).astype(F)

    def _place_views(self, evidence: Evidence, marginals: Sequence[Marginal]) -> dict[View, int]:
        domain = evidence.domain
        views = list(dict.fromkeys(view for marginal in marginals for view in marginal.query))
        first_row, columns = {}, []
        merges: list[tuple[int, int]] = []
        for column, start in enumerate(domain.starts[:-1].tolist()):
            first = len(merges)
            for view in (view for view in views if view.column == column):
                first_row[view] = start if view.is_whole else self.height
                if not view.is_whole:
                    merges += [(start + c, self.height + cell) for c, cell in enumerate(view.cells)]
                    self.height += view.size
            end = start + domain.sizes[column]
            columns.append((start, end, domain.ordered[column], first, len(merges)))
        # Threads take runs of columns, so the large ones are dealt out evenly.
        by_size = sorted(columns, key=lambda column: column[0] - column[1])
        self.columns = np.array(by_size[0::2] + by_size[1::2], dtype=np.int64)
        self.merges = np.array(merges, dtype=np.int64).reshape(-1, 2)
        return first_row


class _MomentLoss:
    """Squared error of the second moments. They need only each particle's means and variances."""

    def __init__(self, evidence: Evidence, moments: Moments, unit: float) -> None:
        embedding, starts = moments.embedding, evidence.domain.starts
        width, length = len(embedding.columns) + 1, float(embedding.radius)
        scores = np.zeros((width, starts[-1] + 1), F)
        scores[0, -1] = embedding.constant / length
        for i, (column, values) in enumerate(zip(embedding.columns, embedding.scores, strict=True)):
            scores[i + 1, starts[column] : starts[column + 1]] = np.array(values) / length
        self._powers = np.vstack([scores, scores**2])
        self._target = (moments.sums / (evidence.rows * length**2)).astype(F)
        noise = np.maximum(moments.sigma / embedding.gains / (evidence.rows * length**2), 1e-6)
        self._precision = (unit / noise**2).astype(F)

    def add_gradient(self, table: Array, weights: Array, gradient: Array) -> None:
        height = self._powers.shape[1]
        means, squares = np.split(self._powers @ table[:height], 2)
        fitted = (means * weights) @ means.T
        np.fill_diagonal(fitted, squares @ weights)
        residual = (fitted - self._target) * self._precision
        diagonal = residual.diagonal().copy()
        np.fill_diagonal(residual, 0)
        in_means = residual @ means
        in_squares = np.broadcast_to(diagonal[:, None], squares.shape)
        gradient[:height] += self._powers.T @ np.vstack([in_means, in_squares])
        gradient[-1] += (in_means * means).sum(axis=0) / 2 + diagonal @ squares
