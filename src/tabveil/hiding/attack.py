"""Fresh attackers. They learn from released rows whose secrets they are told, and are scored on
rows that neither they nor the mechanism were fitted to."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabveil.hiding.field import MOST_GROUPS, RealColumn, Rows
from tabveil.hiding.findings import Score
from tabveil.hiding.problem import HideProblem
from tabveil.leakage.guesses import shown_by
from tabveil.noiseless.intervals import class_aucs
from tabveil.noiseless.learners import Attackers, SeenColumn, prior
from tabveil.runtime.arrays import Array

QUICK_ROWS, MOST_ROWS, _MOST_SCORED = 40_000, 120_000, 60_000  # Judgements, for time.


def attackers_of(
    fields: Sequence[RealColumn], rows: Rows, groups: Array, rng: np.random.Generator
) -> Attackers:
    """Those who guess `groups` from these columns of `rows`."""
    features = [_feature(field, rows[field.name]) for field in fields]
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
    groups = secret.groups[problem.rows[secret.name]]
    train = rng.permutation(np.flatnonzero(~problem.held_out))
    train = train[: MOST_ROWS if thorough else QUICK_ROWS]
    test = rng.permutation(np.flatnonzero(problem.held_out))[:_MOST_SCORED]
    attackers = replace(attackers_of(fields, rows, groups, rng), extra=extra)
    guesses, nats = [prior(groups, len(test), int(groups.max()) + 1)], 0.0
    if fields:
        guesses += _guesses(attackers, train, test, thorough)
        if secret.is_quantity and secret.ordered == secret.size and problem.measure.alpha == 1:
            # For a Gaussian X, I(X;Z) is at least log(variance / squared error) / 2.
            scores = secret.scores[problem.rows[secret.name]]
            error = attackers.squared_error(scores, train, test)
            nats = math.log((scores[test].var() + 1e-9) / (error + 1e-9)) / 2
    nats = max(nats, *(shown_by(groups[test], guess, problem.measure) for guess in guesses))
    return _outcome(groups[test], guesses, nats)


def quick_bits(
    problem: HideProblem, rows: Rows, rng: np.random.Generator, fields: Sequence[RealColumn]
) -> float:
    """What the quicker attackers learn of all the secrets."""
    secrets = problem.roles.secrets
    return sum(attack(problem, x, rows, rng, False, fields).score.bits for x in secrets)


def _guesses(attackers: Attackers, train: Array, test: Array, thorough: bool) -> list[Array]:
    guesses = [attackers.boosting(train, test)]
    if thorough or len(train) < 5000:
        guesses.append(attackers.logistic(train, test))
    if thorough:
        guesses.append(attackers.forest(train, test))
    if len(guesses) > 1:
        guesses.append(np.mean(guesses, axis=0))
    if thorough and len(test) >= 1000:
        # A mechanism can hide the rows that it was fitted to better than it hides new ones.
        a, b = np.array_split(test, 2)
        guesses.append(np.vstack([attackers.boosting(b, a), attackers.boosting(a, b)]))
    return guesses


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
