"""Models that are trained on one table and judged on another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.auditing.classes import Classes
from tabveil.auditing.rows import Points
from tabveil.noiseless import intervals
from tabveil.noiseless.boosting import Boosting
from tabveil.noiseless.intervals import Bounded
from tabveil.runtime.arrays import Array

TRAINING_ROWS, _CLASSIFIER_ROWS = 200_000, 20_000  # Judgements, for time.
_MOST_CLASSES = 12  # A judgement: boosting grows a tree for each class.


def classes_of(real: Points, column: str) -> Classes:
    """A column as something to guess: its commonest values, or five bands of a number."""
    return Classes.of(real, real.names.index(column), 5, _MOST_CLASSES)


def features(rows: Points) -> tuple[Array, Array]:
    """(columns, rows) for boosting, and which of the columns are unordered categories."""
    is_label = np.array([scale.notation is None for scale in rows.scales], dtype=bool)
    unordered = is_label & np.array([not scale.ranked for scale in rows.scales], dtype=bool)
    cells = {j: x.codes if is_label[j] else x.points for j, x in enumerate(rows.columns)}
    return rows.stacked(cells, np.float32), unordered


def matrices(train: Points, tests: Sequence[Points], target: str) -> tuple[Array, Array, Array]:
    """`features` without the target: the training rows', all the tested rows', and the mask."""
    (known, unordered), *asked = (features(rows.without(target)) for rows in (train, *tests))
    return known, np.hstack([matrix for matrix, _ in asked]), unordered


def boosted(model: Boosting, known: Array, answers: Array, asked: Array, size: int) -> Array:
    """(asked, size). It grows a tree for each class in each round, so many get fewer rounds."""
    rounds = min(model.rounds, 300 // int(np.count_nonzero(np.bincount(answers))))
    return replace(model, rounds=rounds).chances(known, answers, asked, size)


def is_regression(real: Points, target: str) -> bool:
    j = real.names.index(target)
    return bool(np.count_nonzero(real.counts([j])[: real.scales[j].lows.size]) > 2)


def classifier_auc(a: Points, b: Points, rng: np.random.Generator) -> Bounded | None:
    """How well boosting tells the rows of `a` from those of `b`, on people that it has not seen."""
    count = min(len(a), len(b), _CLASSIFIER_ROWS)
    a, b = a.at_most(count, rng), b.at_most(count, rng)
    (first, unordered), second = features(a), features(b)[0]
    both, is_first = np.hstack([first, second]), np.repeat([1, 0], count)
    tested = np.concatenate([a.person_ranks(rng), b.person_ranks(rng)]) < 0.4
    if np.unique(is_first[tested]).size < 2 or np.unique(is_first[~tested]).size < 2:
        return None
    model = Boosting(unordered, rounds=40, rate=0.2)
    scores = model.chances(both[:, ~tested], is_first[~tested], both[:, tested], 2)[:, 1]
    return intervals.auc(scores[is_first[tested] == 1], scores[is_first[tested] == 0])
