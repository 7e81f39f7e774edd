"""Fresh attackers. They learn from released rows whose secrets they are told, and are scored on
rows that neither they nor the mechanism were fitted to."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tabveil.hiding.dependence import form_predicts
from tabveil.hiding.field import MOST_GROUPS, RealColumn, Rows
from tabveil.hiding.findings import Score
from tabveil.hiding.problem import HideProblem, take
from tabveil.leakage.guesses import shown_by
from tabveil.noiseless.intervals import class_aucs
from tabveil.noiseless.learners import Attackers, SeenColumn, prior
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report
from tabveil.runtime.pool import Pool

QUICK_ROWS, MOST_ROWS, _MOST_SCORED = 40_000, 120_000, 60_000  # Judgements, for time.
_GUESSES = 8  # The most that one attack makes.


def attackers_of(
    fields: Sequence[RealColumn], rows: Rows, groups: Array, rng: np.random.Generator
) -> Attackers:
    """Those who guess `groups` from these columns of `rows`."""
    features = [_feature(field, rows[field.name]) for field in fields]
    for forms in (f.forms_in(rows) for f in fields if form_predicts(f, rows, groups)):
        features.append(SeenColumn(None, forms, forms, None))
    return Attackers(features, groups, int(rng.integers(2**31)))


def _feature(field: RealColumn, cells: Array) -> SeenColumn:
    labels = np.clip(field.levels - field.ordered, -1, 200) + 1
    return SeenColumn(
        field.standard[cells] if field.numeric else None,
        labels[cells] if field.ordered < field.size else None,
        (field.coarse(8) if field.continuous else field.levels)[cells],
        cells if len(field.texts) > MOST_GROUPS else None,
    )


class AttackResult(NamedTuple):
    score: Score
    by_group: Array
    """The AUC for telling each group from the rest; NaN for one that no held-out row is in."""


def _used(problem: HideProblem, rng: np.random.Generator, thorough: bool) -> Array:
    """The rows that an attack learns from and then those that score it, each in random order."""
    known, scored = (rng.permutation(np.flatnonzero(problem.held_out == x)) for x in (False, True))
    return np.append(known[: MOST_ROWS if thorough else QUICK_ROWS], scored[:_MOST_SCORED])


def subsampled(problem: HideProblem, rng: np.random.Generator, thorough: bool) -> HideProblem:
    """With no more rows than an attack reads, so that no others are released for it."""
    used = _used(problem, rng, thorough)
    return replace(problem, rows=take(problem.rows, used), held_out=problem.held_out[used])


def attack(
    problem: HideProblem,
    secret: RealColumn,
    rows: Rows,
    rng: np.random.Generator,
    thorough: bool = True,
    fields: Sequence[RealColumn] | None = None,
    extra: Sequence[Array] = (),
) -> AttackResult:
    """The best that any of several attackers does, figure by figure.

    They see the `fields` of `rows`, by default all that are visible, and any `extra` numbers.
    """
    fields = problem.roles.visible if fields is None else fields
    used = _used(problem, rng, thorough)
    train, test = np.flatnonzero(~problem.held_out[used]), np.flatnonzero(problem.held_out[used])
    secrets, seen = problem.rows[secret.name][used], take(rows, used)
    groups, size = secret.groups[secrets], int(secret.groups.max()) + 1
    attackers = replace(attackers_of(fields, seen, groups, rng), extra=[x[used] for x in extra])
    guesses, nats = [prior(groups, len(test), size)], 0.0
    if fields:
        for done, guess in enumerate(_guesses(attackers, train, test, thorough), 1):
            guesses.append(np.pad(guess, [(0, 0), (0, size - guess.shape[1])]))
            if thorough:
                report("Attacking", done / _GUESSES)
        if secret.is_quantity and secret.ordered == secret.size and problem.measure.alpha == 1:
            # For a Gaussian X, I(X;Z) is at least log(variance / squared error) / 2.
            scores = secret.scores[secrets]
            error = attackers.squared_error(scores, train, test)
            nats = math.log((scores[test].var() + 1e-9) / (error + 1e-9)) / 2
    nats = max(nats, *(shown_by(groups[test], guess, problem.measure) for guess in guesses))
    return _outcome(groups[test], guesses, nats)


class AttackPool(Pool):
    def __init__(self, problem: HideProblem, rng: np.random.Generator) -> None:
        super().__init__("Attacking")
        self.problem, self._rng = problem, rng

    def attack(self, secret: RealColumn, rows: Rows, **options: Any) -> Future[AttackResult]:
        return self.start(attack, self.problem, secret, rows, *self._rng.spawn(1), **options)


def quick_bits(
    problem: HideProblem, rows: Rows, rng: np.random.Generator, fields: Sequence[RealColumn]
) -> float:
    """What the quicker attackers learn of all the secrets."""
    secrets = problem.roles.secrets
    return sum(attack(problem, x, rows, rng, False, fields).score.bits for x in secrets)


def _guesses(attackers: Attackers, train: Array, test: Array, thorough: bool) -> Iterator[Array]:
    # Where exact values tell nothing alone, as in most releases, trees overfit their rates.
    has_rates = any(feature.values is not None for feature in attackers.features)
    for own in [attackers, replace(attackers, encoded=0)] if has_rates else [attackers]:
        learners, guesses = [own.boosting, own.forest] if thorough else [own.boosting], []
        if own is attackers and (thorough or len(train) < 5000):
            learners.append(own.logistic)
        for learner in learners:
            guesses.append(learner(train, test))
            yield guesses[-1]
        if len(guesses) > 1:
            yield np.mean(guesses, axis=0)
    if thorough and len(test) >= 1000:
        # A mechanism can hide the rows that it was fitted to better than it hides new ones.
        a, b = np.array_split(test, 2)
        yield np.vstack([attackers.boosting(b, a), attackers.boosting(a, b)])


def _outcome(truth: Array, guesses: list[Array], nats: float) -> AttackResult:
    """An AUC counts by its distance from a half, as a reliably wrong guess tells as much."""
    gains = np.array([class_aucs(truth, guess)[:, 0] for guess in guesses]) - 0.5
    counts = np.bincount(truth, minlength=gains.shape[1])
    shares, pairs = counts / len(truth), counts * (len(truth) - counts)
    auc = 0.5 + np.abs(np.nansum(gains * shares, axis=1)).max()
    # The Mann-Whitney standard error of an AUC near one half. It is smaller for any other.
    error = np.sqrt((len(truth) + 1) / (12 * pairs[pairs > 0])) @ shares[pairs > 0] or 0.5
    score = Score(float(auc), float(min(0.5, 1.96 * error)), nats / math.log(2))
    return AttackResult(score, 0.5 + np.abs(gains).max(0))
