"""What a row's other cells tell of its secrets: a small network for each fold.

They train side by side on the same batches, and each is blind to the rows of its own fold.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tabveil.hiding import folds
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Weights, normal
from tabveil.hiding.problem import HideProblem, Roles, chunks, length, resample, take
from tabveil.hiding.transport.layers import Descent, Design
from tabveil.runtime.adam import Adam
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report

UNITS = 32  # Of the hidden layer. A judgement.
_ROWS, _BATCH, _RATE, _DECAY = 120_000, 256, 0.01, 20.0
"""Judgements: the most rows and a batch of them, Adam's step, and a weight's prior precision."""
_ROUND, _ROUNDS, _PATIENCE, _CHECKS, _FORGETTING = 25, 40, 4, 8000, 0.04
"""Judgements: steps between checks, the most checks, those that may bring no gain, the rows that
they use, and the rate of the weights' running mean."""
ADAM = Adam(0.3, 0.03, 1e-12, 0)  # Judgements, for fits of a few hundred steps.


def _inputs(roles: Roles) -> list[RealColumn]:
    return [roles.binned[field.name] for field in roles.observed]


def width(roles: Roles) -> int:
    return 1 + sum(f.size + 2 * f.numeric for f in _inputs(roles))


def _entries(roles: Roles, rows: Rows) -> Iterator[list[tuple[Any, Any]]]:
    """For each column its level and, if it is a number, its rank and its size."""
    start = 1
    for field in _inputs(roles):
        cells, end = rows[field.name], start + field.size
        levels = field.levels[cells]
        entries: list[Any] = [(start + levels, np.where(levels < field.ordered, 0.5, 1.0))]
        if field.numeric:
            sizes = np.nan_to_num(field.standard[cells]).clip(-4, 4)
            entries += [(end, field.scores[cells]), (end + 1, sizes)]
        start = end + 2 * field.numeric
        yield entries


def _design(roles: Roles, rows: Rows) -> Design:
    return Design.of([(0, 1), *(x for own in _entries(roles, rows) for x in own)], length(rows))


def _forward(weights: Weights, first: Array, sizes: list[int]) -> tuple[Array, Array]:
    """The hidden units and each group's chance, both (folds, ..., rows).

    `first` is (rows, outputs): for each fold the hidden units, and a linear term for each group.
    """
    first = first.reshape(len(first), len(weights["last"]), -1).transpose(1, 2, 0)
    hidden = np.maximum(first[:, :UNITS], 0)
    scores = np.ascontiguousarray(weights["last"] @ hidden + first[:, UNITS:])
    for part in np.split(scores, np.cumsum(sizes)[:-1], axis=1):
        np.exp(part - part.max(1, keepdims=True), out=part)
        part /= part.sum(1, keepdims=True)
    return hidden, scores


def _by_own_fold(weights: Weights, roles: Roles, rows: Rows, first: Array) -> Array:
    each = _forward(weights, first, roles.group_counts)[1]
    return each[folds.of(rows), :, np.arange(len(first))].T


def chances(weights: Weights, roles: Roles, rows: Rows) -> Array:
    """(groups of all secrets, rows), each row's by the network of its own fold."""
    result = np.empty((sum(roles.group_counts), length(rows)), np.float32)
    for which in chunks(length(rows), _CHECKS):
        part = take(rows, which)
        first = _design(roles, part).times(weights["first"])
        result[:, which] = _by_own_fold(weights, roles, part, first)
    return result


def shuffled_chances(
    weights: Weights, roles: Roles, rows: Rows, rng: np.random.Generator
) -> Iterator[Array]:
    """`chances` with each free column shuffled in turn, which shuffles its part of `first`."""
    whole = _design(roles, rows).times(weights["first"])
    for entries in list(_entries(roles, rows))[len(roles.kept) :]:
        own = Design.of(entries, length(rows)).times(weights["first"])
        yield _by_own_fold(weights, roles, rows, whole - own + own[rng.permutation(len(own))])


def _truth_of(roles: Roles, rows: Rows) -> Array:
    """(groups of all secrets, rows): whether the row is in the group."""
    return np.vstack([f.groups[rows[f.name]] == np.c_[: f.groups.max() + 1] for f in roles.secrets])


def fit(problem: HideProblem, rng: np.random.Generator) -> Weights:
    """The running mean of the weights, from the check at which it predicted best."""
    roles, count = problem.roles, min(length(problem.fitted), _ROWS)
    rows, sizes = resample(problem.fitted, count, rng), roles.group_counts
    design, truth = _design(roles, rows), _truth_of(roles, rows)
    own = (folds.of(rows) == np.c_[: folds.MOST])[:, None]
    scale = design.places.shape[1] ** -0.5
    first = normal(rng, scale, width(roles), folds.MOST, UNITS + len(truth))
    first[..., UNITS:] = 0
    first[0, :, UNITS:] = np.log(truth.mean(1) + 1 / count)
    last = normal(rng, 0.02, folds.MOST, len(truth), UNITS)
    descent = Descent({"first": first.reshape(len(first), -1), "last": last}, ADAM)
    batches, checked = -(-count // _BATCH), design.rows(np.arange(count)[:_CHECKS])
    best, least, waited = descent.mean, np.inf, 0
    for done in range(_ROUNDS):
        report("Fitting transport", done / _ROUNDS)
        for _ in range(_ROUND):
            part = np.arange(descent.steps % batches, count, batches)
            batch = design.rows(part), truth[:, part], ~own[..., part]
            slopes = _slopes(descent.weights, *batch, sizes, _DECAY / count)
            descent.step(slopes, _RATE, _FORGETTING)
        guessed = _forward(descent.mean, checked.times(descent.mean["first"]), sizes)[1]
        logs = np.log(guessed + 1e-9) * (own[..., :_CHECKS] & truth[:, :_CHECKS])
        loss = -logs.sum() / len(checked.places)
        waited = 0 if loss < least - 2e-4 else waited + 1
        if loss < least:
            best, least = {name: array.copy() for name, array in descent.mean.items()}, loss
        if waited >= _PATIENCE:
            break
    return best


def _slopes(
    weights: Weights, design: Design, truth: Array, shown: Array, sizes: list[int], decay: float
) -> Weights:
    """Of the mean log-loss on the rows that each fold is `shown`, plus a Gaussian prior's."""
    hidden, guessed = _forward(weights, design.times(weights["first"]), sizes)
    count = len(design.places)
    errors = (guessed - truth) * shown / np.float32(count)
    inner = (errors.transpose(0, 2, 1) @ weights["last"]) * (hidden.transpose(0, 2, 1) > 0)
    by_row = np.concatenate([inner.transpose(1, 0, 2), errors.transpose(2, 0, 1)], axis=2)
    first = design.slopes(by_row.reshape(count, -1), len(weights["first"]))
    first[1:] += decay / 4 * weights["first"][1:]
    return {
        "first": first,
        "last": errors @ hidden.transpose(0, 2, 1) + decay / 4 * weights["last"],
    }
