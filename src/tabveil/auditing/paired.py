"""A release with the real rows in their order: how far they moved, and what they still tell.

Fresh attackers learn from released rows whose secret they are told.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from tabveil.auditing import models
from tabveil.auditing.results import Attacker, CellChanges, Paired, SecretLeakage
from tabveil.auditing.rows import Rows
from tabveil.leakage.guesses import shown_by
from tabveil.leakage.terms import Measure, in_unit
from tabveil.noiseless import intervals
from tabveil.noiseless.intervals import Estimate
from tabveil.runtime.arrays import Array

_MEASURES = {
    "mutual_information": Measure(),
    "alpha_leakage": Measure(2.0),
    "maximal_alpha_leakage": Measure(2.0, worst_prior=True),
    "maximal_leakage": Measure(math.inf, worst_prior=True),
}
_FOLDS, _TESTED, _ROWS = 3, 8000, 90_000  # Judgements, for time.
_SMOOTHING = 10  # A judgement.
"""Rows' worth of the prior in the rate of each exact value."""


def measure(
    real: Rows, release: Rows, compared: Sequence[str], secrets: Sequence[str], seed: int
) -> Paired:
    """`real` and `release` have all their columns, as an id can give a secret away too."""
    before, after = real.select(compared), release.select(compared)
    changed, costs = _changes(before, after)
    columns = [_change(name, changed[[j]], costs[[j]]) for j, name in enumerate(before.names)]
    aligned, untouched = _is_aligned(before, after), {c.name for c in columns if not c.changed}

    def leakage_of(column: str) -> SecretLeakage | None:
        classes = models.Classes.of(real, column)
        answers, size = classes.answers(real), len(classes.names)
        groups = [
            _change(classes.names[value], changed[:, answers == value], costs[:, answers == value])
            for value in np.unique(answers)
        ]
        views = (real.select(set(release.names) - {column}), release.select(untouched - {column}))
        released, dropped, floor = (_guess(rows, answers, size, seed) for rows in (release, *views))
        if np.unique(released.truths).size < 2:
            return None
        return SecretLeakage(
            column,
            sorted(groups, key=lambda group: -group.changed),
            _in_runs(answers),
            released.attackers(),
            dropped.attackers()[0].auc.value,
            max(floor.attackers()[0].auc.value, 0.5),
            float(np.bincount(released.truths).max() / released.truths.size),
            released.leakage(),
            dropped.leakage(),
        )

    found = list(filter(None, map(leakage_of, secrets))) if aligned else []
    columns.sort(key=lambda change: -change.distortion)
    found.sort(key=lambda secret: -secret.attackers[0].auc.value)
    return Paired(aligned, float(costs.mean()), float(changed.mean()), columns, found)


def _changes(before: Rows, after: Rows) -> tuple[Array, Array]:
    """For each cell, whether it changed and at what cost: 1, or squared standard deviations."""
    spreads = np.array([[scale.spread] for scale in before.scales])
    moves = (after.values - before.values) / spreads
    # Writing a number in 32 bits, or with 15 digits, does not change it.
    moved = (np.abs(moves) > 1e-5) | (before.ticks != after.ticks) & (np.abs(moves) > 1e-9)
    relabelled = before.labels != after.labels
    return moved | relabelled, np.where(moved, moves**2, relabelled)


def _change(name: str, changed: Array, costs: Array) -> CellChanges:
    means = (changed.mean(), costs.mean(), changed.any(0).mean())
    return CellChanges(name, changed.shape[1], *map(float, means))


def _agreement(a: Array, b: Array) -> float:
    """Cohen's kappa of two lists of codes: 0 by luck, and 1 if they are equal."""
    size = int(max(a.max(), b.max())) + 1
    luck = np.bincount(a, minlength=size) @ np.bincount(b, minlength=size) / a.size**2
    return float((np.mean(a == b) - luck) / (1 - luck)) if luck < 1 else 0.0


def _beyond_luck(agreement: float, rows: int) -> bool:
    return agreement > min(0.1 + 3 / math.sqrt(rows), 0.6)


def _in_runs(codes: Array) -> bool:
    return _beyond_luck(_agreement(codes[1:], codes[:-1]), codes.size)


def _is_aligned(before: Rows, after: Rows) -> bool:
    """Whether the release follows the real table row by row.

    On shuffled rows every attack would fail, and the release would look safe. Sorting both tables
    by a column aligns that column alone, so it takes most columns, or one that is not sorted.
    """
    closeness = []
    for j, scale in enumerate(before.scales):
        ours, theirs = before.codes[j], after.codes[j]
        if not np.ptp(ours) or not np.ptp(theirs):
            continue
        closeness.append(_agreement(ours, theirs))
        if closeness[-1] > 0.99 and not _in_runs(ours):
            return True
        if scale.lows.size > 2:  # Noise takes a number out of its bin, but not far.
            places = [
                np.nan_to_num(scale.places(r.values[j], r.labels[j])) for r in (before, after)
            ]
            if np.ptp(places, axis=1).all():
                closeness[-1] = max(closeness[-1], np.corrcoef(places)[0, 1])
    # A release in which nothing varies is the same in any order.
    return _beyond_luck(float(np.median(closeness)), len(before)) if closeness else True


@dataclass(frozen=True, eq=False)
class _Guesses:
    """Each attacker's chances for rows that it was not trained on."""

    truths: Array
    chances: dict[str, Array]
    people: int

    def attackers(self) -> list[Attacker]:
        found = [self._judged(name, chances) for name, chances in self.chances.items()]
        return sorted(found, key=lambda attacker: -attacker.auc.value)

    def _judged(self, name: str, chances: Array) -> Attacker:
        """The AUC is that of each value against the others, weighted by its rows."""
        tries, (values, counts) = len(self.chances), np.unique(self.truths, return_counts=True)
        split = [(chances[self.truths == v, v], chances[self.truths != v, v]) for v in values]
        each = [intervals.auc(*pair, tries) for pair in split]
        value, low, high = np.average([(e.value, e.low, e.high) for e in each], 0, counts).tolist()
        wider = (self.truths.size / self.people) ** 0.5
        auc = Estimate(
            value, max(value - (value - low) * wider, 0), min(value + (high - value) * wider, 1)
        )
        right = np.mean(chances.argmax(1) == self.truths)
        return Attacker(name, auc, intervals.proportion(right, self.people, tries))

    def leakage(self) -> dict[str, float]:
        """In bits. Each attacker gives a lower bound, so the largest is kept."""
        return {
            name: in_unit(max(shown_by(self.truths, c, m) for c in self.chances.values()), "bits")
            for name, m in _MEASURES.items()
        }


def _guess(rows: Rows, answers: Array, size: int, seed: int) -> _Guesses:
    """By cross-validation over people, stopped once enough rows have been tested."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(rows))[:_ROWS]
    rows, answers = rows.take(chosen), answers[chosen]
    folds = (rows.person_ranks(rng) * _FOLDS).astype(int)
    tested: list[Array] = []
    parts: dict[str, list[Array]] = {name: [] for name in _ATTACKERS}
    for fold in np.unique(folds):
        test = folds == fold
        if sum(map(len, tested)) >= _TESTED:
            break
        train = test if test.all() else ~test
        tested.append(np.flatnonzero(test))
        for name, attacker in _ATTACKERS.items():
            blind = test.all() or not rows.scales or np.unique(answers[train]).size < 2
            prior = models.prior(answers, int(test.sum()), size)
            parts[name].append(prior if blind else attacker(rows, answers, train, size))
    order = np.concatenate(tested)
    chances = {name: np.vstack(part) for name, part in parts.items()}
    return _Guesses(answers[order], chances, np.unique(rows.owners[order]).size)


def _boosting(rows: Rows, answers: Array, train: Array, size: int) -> Array:
    matrix, unordered = models.features(rows)
    traces = [t for j in range(len(rows.scales)) for t in _traces(rows, j, answers, train)]
    known = np.column_stack([matrix, *traces])
    settings = {"categorical_features": np.flatnonzero(unordered), "l2_regularization": 1.0}
    settings["min_samples_leaf"] = int(np.clip(train.sum() // 20, 5, 40))
    return models.boosted(known[train], answers[train], known[~train], size, **settings)


def _traces(rows: Rows, j: int, answers: Array, train: Array) -> list[Array]:
    """What a mechanism may leave in a column's exact values, which bins and trees would miss.

    They are how far a value lies off the column's grid, how often it occurs, and how often it goes
    with each of the commonest secrets.
    """
    scale = rows.scales[j]
    exact = np.where(rows.labels[j] < 0, rows.values[j], -1e31 * (1 + rows.labels[j] % 2**40))
    _, value, counts = np.unique(exact, return_inverse=True, return_counts=True)
    if counts.size <= scale.size:
        return []
    traces = [counts[value].astype(float)]
    if scale.notation:
        traces.append(np.nan_to_num(rows.values[j] / scale.notation.step - rows.ticks[j]).round(4))
    # A training row's rates come from the other half, or they would hold its own answer.
    half = np.arange(len(rows)) % 2 == 0
    for secret in np.argsort(-np.bincount(answers))[: min(3, answers.max())]:
        rates, hits = np.empty(len(rows)), answers == secret
        for side in (half, ~half):
            seen = train & ~side
            total = np.bincount(value[seen], minlength=counts.size) + _SMOOTHING
            right = np.bincount(value[seen], hits[seen], counts.size) + _SMOOTHING * hits.mean()
            rates[side] = (right / total)[value[side]]
        traces.append(rates)
    return traces


def _forest(rows: Rows, answers: Array, train: Array, size: int) -> Array:
    points = rows.points.T
    return models.forest(points[train], answers[train], points[~train], size, leaf=10)


def _linear(rows: Rows, answers: Array, train: Array, size: int) -> Array:
    numbers = np.where(rows.labels < 0, np.clip(rows.points, -5, 5), 0).T
    known = sparse.hstack([OneHotEncoder().fit_transform(rows.codes.T), numbers], format="csr")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=0.3, max_iter=60).fit(known[train], answers[train])
    return models.chances_of(model, known[~train], size)


_ATTACKERS: dict[str, Callable[[Rows, Array, Array, int], Array]] = {
    "boosting": _boosting,
    "randomised trees": _forest,
    "logistic regression": _linear,
}
