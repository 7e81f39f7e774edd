"""A release with the real rows in their order: how far they moved, and what they still tell.

Fresh attackers learn from released rows whose secret they are told.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.auditing import models
from tabveil.auditing.options import SEED
from tabveil.auditing.results.paired import Attacker, CellChanges, Paired, SecretLeakage
from tabveil.auditing.rows import Points
from tabveil.leakage.guesses import shown_by
from tabveil.leakage.terms import Measure, in_unit
from tabveil.noiseless import intervals
from tabveil.noiseless.intervals import Bounded
from tabveil.noiseless.learners import Attackers, SeenColumn, prior
from tabveil.runtime.arrays import Array

_MEASURES = {
    "mutual_information": Measure(),
    "alpha_leakage": Measure(2.0),
    "maximal_alpha_leakage": Measure(2.0, worst_prior=True),
    "maximal_leakage": Measure(math.inf, worst_prior=True),
}
_FOLDS, _TESTED, _ROWS = 3, 8000, 90_000  # Judgements, for time.
_ATTACKERS: dict[str, Callable[[Attackers, Array, Array], Array]] = {
    "boosting": Attackers.boosting,
    # Where exact values tell nothing alone, trees overfit their rates and miss the rest.
    "boosting on ranges": lambda x, *rows: replace(x, encoded=0, extra=()).boosting(*rows),
    "randomised trees": Attackers.forest,
    "logistic regression": Attackers.logistic,
}


def measure(
    real: Points, release: Points, compared: Sequence[str], secrets: Sequence[str]
) -> Paired:
    """`real` and `release` have all their columns, as an id can give a secret away too."""
    before, after = real.select(compared), release.select(compared)
    columns, changed, costs = [], np.zeros(len(real)), np.zeros(len(real))
    for j, name in enumerate(before.names):
        moved, cost = _changes(before, after, j)
        columns.append(_change(name, moved, cost))
        changed += moved / len(before.scales)
        costs += cost / len(before.scales)
    aligned, untouched = _is_aligned(before, after), {c.name for c in columns if not c.changed}

    def leakage_of(column: str) -> SecretLeakage | None:
        classes = models.classes_of(real, column)
        answers = classes.answers(real)
        groups = [
            _change(classes.names[value], changed[answers == value], costs[answers == value])
            for value in np.unique(answers)
        ]
        views = (real.select(set(release.names) - {column}), release.select(untouched - {column}))
        released = dropped = floor = _guess(release, answers)
        if set(release.names) != untouched - {column}:  # Else the column was merely dropped.
            dropped, floor = (_guess(rows, answers) for rows in views)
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
            *released.most_exposed(classes.names),
        )

    found = list(filter(None, map(leakage_of, secrets))) if aligned else []
    columns.sort(key=lambda change: -change.distortion)
    found.sort(key=lambda secret: -secret.attackers[0].auc.value)
    return Paired(aligned, float(costs.mean()), float(changed.mean()), columns, found)


def _changes(before: Points, after: Points, j: int) -> tuple[Array, Array]:
    """For each cell, whether it changed and at what cost: 1, or squared standard deviations."""
    moves = (after.values(j) - before.values(j)) / before.scales[j].spread
    # Writing a number in 32 bits, or with 15 digits, does not change it.
    moved = (np.abs(moves) > 1e-5) | (before.ticks(j) != after.ticks(j)) & (np.abs(moves) > 1e-9)
    relabelled = before.labels(j) != after.labels(j)
    return moved | relabelled, np.where(moved, moves**2, relabelled)


def _change(name: str, changed: Array, costs: Array) -> CellChanges:
    """From each row's share of cells that changed, and its mean cost."""
    means = (changed.mean(), costs.mean(), (changed > 0).mean())
    return CellChanges(name, changed.size, *map(float, means))


def _agreement(a: Array, b: Array) -> float:
    """Cohen's kappa of two lists of codes: 0 by luck, and 1 if they are equal."""
    size = int(max(a.max(), b.max())) + 1
    luck = np.bincount(a, minlength=size) @ np.bincount(b, minlength=size) / a.size**2
    return float((np.mean(a == b) - luck) / (1 - luck)) if luck < 1 else 0.0


def _beyond_luck(agreement: float, rows: int) -> bool:
    """Whether a kappa is over 0.1 by three standard errors, or is large in any case."""
    return agreement > min(0.1 + 3 / math.sqrt(rows), 0.6)


def _in_runs(codes: Array) -> bool:
    return _beyond_luck(_agreement(codes[1:], codes[:-1]), codes.size)


def _is_aligned(before: Points, after: Points) -> bool:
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
                np.nan_to_num(scale.places(r.values(j), r.labels(j))) for r in (before, after)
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
        tries = len(self.chances)
        auc = intervals.mean_auc(self.truths, chances, tries, self.people)
        assert auc is not None
        right = np.mean(chances.argmax(1) == self.truths)
        return Attacker(name, auc, intervals.proportion(right, self.people, tries))

    def most_exposed(self, names: Sequence[str]) -> tuple[str, Bounded]:
        """The value with the surest AUC against all the others, by any attacker."""
        values, found = np.unique(self.truths), []
        for chances, k in itertools.product(self.chances.values(), values):
            both, tries = chances[:, [k, k]] * [-1, 1], values.size * len(self.chances)
            if auc := intervals.mean_auc((self.truths == k).astype(int), both, tries, self.people):
                found.append((names[k], auc))
        return max(found, key=lambda x: x[1].low)

    def leakage(self) -> dict[str, float]:
        """In bits. Each attacker gives a lower bound, so the largest is kept."""
        return {
            name: in_unit(max(shown_by(self.truths, c, m) for c in self.chances.values()), "bits")
            for name, m in _MEASURES.items()
        }


def _guess(rows: Points, answers: Array) -> _Guesses:
    """By cross-validation over people, stopped once enough rows have been tested."""
    rng = np.random.default_rng(SEED)
    chosen = rng.permutation(len(rows))[:_ROWS]
    rows, answers = rows.take(chosen), answers[chosen]
    folds = (rows.person_ranks(rng) * _FOLDS).astype(int)
    attackers, tested = _attackers(rows, answers), list[Array]()
    parts: dict[str, list[Array]] = {name: [] for name in _ATTACKERS}
    for fold in np.unique(folds):
        if sum(map(len, tested)) >= _TESTED:
            break
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        tested.append(test)
        blind = prior(answers, test.size, int(answers.max()) + 1)
        can_learn = rows.scales and np.unique(answers[train]).size > 1
        for name, attacker in _ATTACKERS.items():
            parts[name].append(attacker(attackers, train, test) if can_learn else blind)
    order = np.concatenate(tested)
    chances = {name: np.vstack(part) for name, part in parts.items()}
    return _Guesses(answers[order], chances, rows.take(order).persons)


def _attackers(rows: Points, answers: Array) -> Attackers:
    """They also see what a mechanism may leave in a column's exact values, and bins would miss:
    how often a value occurs, and how far it lies off the column's grid."""
    features, traces = [], []
    for j, scale in enumerate(rows.scales):
        is_value, codes = rows.labels(j) < 0, rows.codes[j]
        exact = np.where(is_value, rows.values(j), -1e31 * (1 + rows.labels(j) % 2**40))
        _, values, counts = np.unique(exact, return_inverse=True, return_counts=True)
        numbers = np.where(is_value, rows.point(j), np.nan) if scale.notation else None
        labels = None if is_value.all() else np.where(is_value, 0, codes + 1)
        is_fine = counts.size > scale.size
        features.append(
            SeenColumn(numbers, labels, codes, values.astype(np.int32) if is_fine else None)
        )
        if is_fine:
            traces.append(counts.astype(np.float32)[values])
        if is_fine and scale.notation:
            offsets = rows.values(j) / scale.notation.step - rows.ticks(j)
            traces.append(np.nan_to_num(offsets).round(4).astype(np.float32))
    return Attackers(features, answers, SEED, traces)
