"""Fresh attackers. They learn from released rows whose secrets they are told, and are scored on
rows that neither they nor the mechanism were fitted to."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from tabveil.hiding.field import Field, Rows
from tabveil.hiding.findings import Score
from tabveil.hiding.problem import HideProblem
from tabveil.leakage.guesses import shown_by
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

QUICK_ROWS, MOST_ROWS, _MOST_SCORED = 40_000, 120_000, 60_000  # Judgements, for time.
_CATEGORIES, _ENCODED_GROUPS = 200, 3  # Boosting takes at most 255 categories. 3 is a judgement.


@dataclass(frozen=True, eq=False)
class AttackerView:
    """What an attacker sees of every row."""

    fields: Sequence[Field]
    rows: Rows
    extra: Sequence[Array] = ()
    """Further columns of numbers."""


@dataclass(frozen=True, eq=False)
class AttackResult:
    score: Score
    by_group: Array
    """The AUC for telling each group from the rest; NaN for one that no held-out row is in."""


def attack(
    problem: HideProblem,
    secret: Field,
    view: AttackerView,
    rng: np.random.Generator,
    thorough: bool = True,
) -> AttackResult:
    """The best that any of several attackers does, figure by figure."""
    groups = secret.groups[problem.rows[secret.name]]
    train = rng.permutation(np.flatnonzero(~problem.held_out))
    train = train[: MOST_ROWS if thorough else QUICK_ROWS]
    test = rng.permutation(np.flatnonzero(problem.held_out))[:_MOST_SCORED]
    size, seed = int(secret.groups.max()) + 1, int(rng.integers(2**31))
    guesses = [np.tile(np.bincount(groups, minlength=size) / len(groups), (len(test), 1))]
    nats = 0.0
    if view.fields:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An attacker that stops short is still an attacker.
            guesses += _guesses(_AttackTask(view, groups, size, seed), train, test, thorough)
            if secret.is_quantity and secret.ordered == secret.size and problem.measure.alpha == 1:
                nats = _regressed(view, secret.scores[problem.rows[secret.name]], train, test, seed)
    nats = max(nats, *(shown_by(groups[test], guess, problem.measure) for guess in guesses))
    return _outcome(groups[test], guesses, nats)


def boosted(
    view: AttackerView, groups: Array, train: Array, test: Array, rng: np.random.Generator
) -> Array:
    """(test rows, groups): the chances that boosting gives, having learnt from the `train` rows.

    It does not look at which very values recur, as a number that is drawn anew often does.
    """
    task = _AttackTask(view, groups, int(groups.max()) + 1, int(rng.integers(2**31)), encoded=0)
    return _boosting(task, train, test)


class _AttackTask(NamedTuple):
    view: AttackerView
    groups: Array
    size: int
    seed: int
    encoded: int = _ENCODED_GROUPS
    """The most groups whose rates are given for each value. See `_for_trees`."""


def _guesses(task: _AttackTask, train: Array, test: Array, thorough: bool) -> list[Array]:
    attackers = [_boosting, _logistic, _forest] if thorough else [_boosting]
    if len(train) < 5000 and not thorough:
        attackers.append(_logistic)
    guesses = [attacker(task, train, test) for attacker in attackers]
    guesses += [np.mean(guesses, axis=0)] * (len(guesses) > 1)
    if thorough and len(test) >= 1000:
        # A mechanism can hide the rows that it was fitted to better than it hides new ones.
        first, second = np.array_split(test, 2)
        guesses.append(np.vstack([_boosting(task, second, first), _boosting(task, first, second)]))
    return guesses


def _predicted(
    model: Any, task: _AttackTask, train: Array, x: Any, new: Any, **options: Any
) -> Array:
    checkpoint()
    result = np.zeros((new.shape[0], task.size))
    known = np.unique(task.groups[train])
    if len(known) > 1:
        model.fit(x, task.groups[train], **options)
        if getattr(model, "n_jobs", None):
            model.n_jobs = 1  # Threads add the trees up in any order, which a seed cannot repeat.
        result[:, known] = model.predict_proba(new)
    prior = np.bincount(task.groups, minlength=task.size) / len(task.groups)
    result += 1e-3 * prior
    return result / result.sum(1, keepdims=True)


def _boosting(task: _AttackTask, train: Array, test: Array) -> Array:
    from sklearn.ensemble import HistGradientBoostingClassifier

    x, new, categorical = _for_trees(task, train, test)
    model = HistGradientBoostingClassifier(
        max_iter=150,
        learning_rate=0.15,
        l2_regularization=10,
        categorical_features=categorical,
        early_stopping=True,
        n_iter_no_change=6,
        tol=1e-4,
        random_state=task.seed,
    )
    cut = len(train) // 10
    checks = np.flatnonzero(np.isin(task.groups[train[:cut]], task.groups[train[cut:]]))
    stopping = {"X_val": x[checks], "y_val": task.groups[train[checks]]}
    return _predicted(model, task, train[cut:], x[cut:], new, **stopping)


def _forest(task: _AttackTask, train: Array, test: Array) -> Array:
    from sklearn.ensemble import RandomForestClassifier

    x, new, _ = _for_trees(task, train, test)
    options = {"max_samples": min(len(x), 30_000), "random_state": task.seed, "n_jobs": -1}
    model = RandomForestClassifier(60, min_samples_leaf=10, **options)
    return _predicted(model, task, train, np.nan_to_num(x, nan=-1e4), np.nan_to_num(new, nan=-1e4))


def _logistic(task: _AttackTask, train: Array, test: Array) -> Array:
    from sklearn.linear_model import LogisticRegression

    rows, view = np.concatenate([train, test]), task.view
    blocks = [sparse.csr_array(_numbers(view, rows))]
    for field in view.fields:
        codes = field.coarse(8) if field.continuous else field.levels
        one_hot = sparse.eye_array(codes.max() + 1, format="csr")
        blocks.append(one_hot[codes[view.rows[field.name][rows]]])
    x = sparse.hstack(blocks, format="csr")
    model = LogisticRegression(C=0.3, max_iter=60)
    return _predicted(model, task, train, x[: len(train)], x[len(train) :])


def _numbers(view: AttackerView, rows: Array) -> Array:
    """With a column of ones."""
    numbers = [f.standard[view.rows[f.name][rows]] for f in view.fields if f.numeric]
    return np.nan_to_num(np.column_stack([np.ones(len(rows)), *numbers]))


def _plain(view: AttackerView, rows: Array) -> tuple[list[Array], list[bool]]:
    """Each column as trees read it, and whether it is a category."""
    columns, categorical = [x[rows] for x in view.extra], [False] * len(view.extra)
    for field in view.fields:
        cells = view.rows[field.name][rows]
        if field.numeric:
            columns.append(np.nan_to_num(field.standard[cells], nan=-1e4))
            categorical.append(False)
        if field.ordered < field.size:
            columns.append(np.clip(field.levels[cells] - field.ordered, -1, _CATEGORIES) + 1)
            categorical.append(True)
    return columns, categorical


def _for_trees(task: _AttackTask, train: Array, test: Array) -> tuple[Array, Array, list[bool]]:
    """A column with many values also gives each group's rate among other rows with that very value,
    which finds a secret that lies in the low digits or in a rare label."""
    rows = np.concatenate([train, test])
    columns, categorical = _plain(task.view, rows)
    counts = np.bincount(task.groups[train])
    common = np.argsort(-counts)[: min(task.encoded, len(counts) - 1)]
    for field in (f for f in task.view.fields if len(f.texts) > 32):
        cells = task.view.rows[field.name][rows]
        columns += [_rates(cells, task.groups[train] == group) for group in common]
    x, new = np.split(np.column_stack(columns).astype(np.float32), [len(train)])
    return x, new, categorical + [False] * (len(columns) - len(categorical))


def _rates(cells: Array, hits: Array) -> Array:
    """`hits` is for the first cells. Each of those gets its rate from the other four fifths."""
    folds, size = np.arange(len(cells)) % 5, cells.max() + 1
    index = (folds * size + cells)[: len(hits)]
    seen, hit = (np.bincount(index, w, 5 * size).reshape(5, size) for w in (None, hits))
    rates = (hit.sum(0) - hit + 2 * hits.mean()) / (seen.sum(0) - seen + 2)
    return rates[folds, cells]


def _regressed(view: AttackerView, scores: Array, train: Array, test: Array, seed: int) -> float:
    """A bound on mutual information in nats, from guessing a secret that was made Gaussian."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    slopes = np.linalg.lstsq(_numbers(view, train), scores[train])[0]
    errors = [scores[rows] - _numbers(view, rows) @ slopes for rows in (train, test)]
    (x, categorical), (new, _) = _plain(view, train), _plain(view, test)
    model = HistGradientBoostingRegressor(
        categorical_features=categorical, early_stopping=True, random_state=seed
    )
    boosted = errors[1] - model.fit(np.column_stack(x), errors[0]).predict(np.column_stack(new))
    least = min(np.mean(errors[1] ** 2), np.mean(boosted**2))
    return math.log((scores[test].var() + 1e-9) / (least + 1e-9)) / 2


def _outcome(truth: Array, guesses: list[Array], nats: float) -> AttackResult:
    """One who is reliably wrong has learnt as much as one who is reliably right."""
    counts = np.bincount(truth, minlength=guesses[0].shape[1])
    pairs = np.where((counts > 0) & (counts < len(truth)), counts * (len(truth) - counts), np.nan)
    own = np.arange(len(truth)), truth
    sums = [np.bincount(truth, rankdata(g, axis=0)[own], len(counts)) for g in guesses]
    aucs = (np.array(sums) - counts * (counts + 1) / 2) / pairs
    shares = counts / len(truth)
    auc = 0.5 + np.abs(np.nansum((aucs - 0.5) * shares, axis=1)).max()
    # The standard error of an AUC near one half. It is smaller for any other.
    error = np.nansum(np.sqrt((len(truth) + 1) / (12 * pairs)) * shares) or 0.5
    score = Score(float(auc), float(min(0.5, 1.96 * error)), nats / math.log(2))
    return AttackResult(score, 0.5 + np.abs(aucs - 0.5).max(0))
