"""What a row's other cells tell of its secrets: a small network for each fold.

They train side by side on the same batches, and each is blind to the rows of its own fold.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from tabveil.hiding import folds
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Weights, normal
from tabveil.hiding.problem import HideProblem, Roles, chunks, length, resample, take
from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

UNITS = 32  # Of the hidden layer. A judgement.
_ROWS, _BATCH, _RATE, _DECAY = 120_000, 256, 0.01, 20.0
"""Judgements: the most rows and a batch of them, Adam's step, and a weight's prior precision."""
_ROUND, _ROUNDS, _PATIENCE, _CHECKS, _MEMORY = 25, 40, 4, 8000, 0.96
"""Judgements: steps between checks, the most checks, those that may bring no gain, the rows that
they use, and the share of the weights' running mean that a step leaves."""
_MOMENT_RATE, _SQUARE_RATE = 0.3, 0.03  # Adam's. Judgements, for fits of a few hundred steps.


def descent(weights: Weights, floor: float) -> Callable[[Weights, float, int], None]:
    """Adam on `weights`, in place, as these fits end sooner than JAX could compile them.

    It takes the slopes, the rate and the step from 0. Slopes under `floor` take shorter steps.
    """
    adam = Adam(*np.array([_MOMENT_RATE, _SQUARE_RATE, floor**2, 0], np.float32))
    moments = {name: np.zeros((2, array.size), np.float32) for name, array in weights.items()}

    def descend(slopes: Weights, rate: float, step: int) -> None:
        for name, slope in slopes.items():
            adam_steps(adam, weights[name].reshape(-1), moments[name], slope.ravel(), rate, step)

    return descend


@kernel
def adam_steps(
    adam: Adam, values: Array, moments: Array, slopes: Array, rate: float, step: int
) -> None:
    """Step number `step`, from 0, of flat arrays in place. `moments` is (2, values)."""
    pace = np.float32(rate / (1 - (1 - adam.moment_rate) ** (step + 1)))
    correction = np.float32(1 / (1 - (1 - adam.square_rate) ** (step + 1)))
    for i in range(len(values)):
        state = values[i], moments[0, i], moments[1, i]
        values[i], moments[0, i], moments[1, i] = adam_step(
            adam, state, slopes[i], pace, correction
        )


def _inputs(roles: Roles) -> list[RealColumn]:
    return [roles.binned[field.name] for field in roles.observed]


def width(roles: Roles) -> int:
    return 1 + sum(f.size + 2 * f.numeric for f in _inputs(roles))


def _design(fields: Sequence[RealColumn], rows: Rows) -> sparse.csr_array:
    """A 1, then for each column its level and, if it is a number, its rank and its size."""
    count, start = length(rows), 1
    places, values = [np.zeros(count, int)], [np.ones(count)]
    for field in fields:
        cells = rows[field.name]
        places.append(start + field.levels[cells])
        values.append(np.where(field.levels[cells] < field.ordered, 0.5, 1.0))
        start += field.size
        if field.numeric:
            places += [np.full(count, start), np.full(count, start + 1)]
            values += [field.scores[cells], np.nan_to_num(field.standard[cells]).clip(-4, 4)]
            start += 2
    entries = np.column_stack(values).astype(np.float32).ravel(), np.column_stack(places).ravel()
    return sparse.csr_array((*entries, len(places) * np.arange(count + 1)), (count, start))


def _forward(weights: Weights, design: sparse.csr_array, sizes: list[int]) -> tuple[Array, Array]:
    """The hidden units and each group's chance, both (folds, ..., rows).

    The first layer gives the hidden units, and then a linear term for each group.
    """
    first = (design @ weights["first"]).T.reshape(folds.MOST, -1, design.shape[0]).copy()
    hidden = np.maximum(first[:, :UNITS], 0)
    scores = first[:, UNITS:] + weights["last"] @ hidden
    for part in np.split(scores, np.cumsum(sizes)[:-1], axis=1):
        np.exp(part - part.max(1, keepdims=True), out=part)
        part /= part.sum(1, keepdims=True)
    return hidden, scores


def chances(weights: Weights, roles: Roles, rows: Rows) -> Array:
    """(groups of all secrets, rows), each row's by the network of its own fold."""
    result = np.empty((sum(roles.group_counts), length(rows)), np.float32)
    for which in chunks(length(rows), _CHECKS):
        part = take(rows, which)
        each = _forward(weights, _design(_inputs(roles), part), roles.group_counts)[1]
        result[:, which] = each[folds.of(part), :, np.arange(length(part))].T
    return result


def _truth_of(roles: Roles, rows: Rows) -> Array:
    """(groups of all secrets, rows): whether the row is in the group."""
    return np.vstack([f.groups[rows[f.name]] == np.c_[: f.groups.max() + 1] for f in roles.secrets])


def fit(problem: HideProblem, rng: np.random.Generator) -> Weights:
    """The running mean of the weights, from the check at which it predicted best."""
    roles, count = problem.roles, min(length(problem.fitted), _ROWS)
    rows, sizes = resample(problem.fitted, count, rng), roles.group_counts
    design = _design(_inputs(roles), rows)
    truth = _truth_of(roles, rows)
    own = (folds.of(rows) == np.c_[: folds.MOST])[:, None]
    first = normal(
        rng, (design.nnz / count) ** -0.5, design.shape[1], folds.MOST, UNITS + len(truth)
    )
    first[..., UNITS:] = 0
    first[0, :, UNITS:] = np.log(truth.mean(1) + 1 / count)
    weights = {
        "first": first.reshape(len(first), -1),
        "last": normal(rng, 0.02, folds.MOST, len(truth), UNITS),
    }
    parts = [slice(start, None, -(-count // _BATCH)) for start in range(-(-count // _BATCH))]
    batches = [(design[part], truth[:, part], ~own[..., part]) for part in parts]
    descend, mean = descent(weights, 1e-6), {name: array.copy() for name, array in weights.items()}
    best, least, waited, checked = mean, np.inf, 0, design[:_CHECKS]
    for done in range(_ROUNDS):
        checkpoint()
        for step in range(done * _ROUND, (done + 1) * _ROUND):
            slopes = _slopes(weights, *batches[step % len(batches)], sizes, _DECAY / count)
            descend(slopes, _RATE, step)
            mean = {n: mean[n] + (1 - _MEMORY) * (weights[n] - mean[n]) for n in mean}
        logs = np.log(_forward(mean, checked, sizes)[1] + 1e-9)
        loss = -(logs * (own[..., :_CHECKS] & truth[:, :_CHECKS])).sum() / checked.shape[0]
        waited = 0 if loss < least - 2e-4 else waited + 1
        if loss < least:
            best, least = mean, loss
        if waited >= _PATIENCE:
            break
    return best


def _slopes(
    weights: Weights,
    design: sparse.csr_array,
    truth: Array,
    shown: Array,
    sizes: list[int],
    decay: float,
) -> Weights:
    """Of the mean log-loss on the rows that each fold is `shown`, plus a Gaussian prior's."""
    hidden, guessed = _forward(weights, design, sizes)
    errors = (guessed - truth) * shown / np.float32(design.shape[0])
    inner = (weights["last"].transpose(0, 2, 1) @ errors) * (hidden > 0)
    first = design.T @ np.concatenate([inner, errors], axis=1).reshape(-1, design.shape[0]).T
    first[1:] += decay / 4 * weights["first"][1:]
    return {
        "first": first,
        "last": errors @ hidden.transpose(0, 2, 1) + decay / 4 * weights["last"],
    }
