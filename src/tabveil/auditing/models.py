"""Models that are trained on one table and judged on another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import ExtraTreeClassifier

from tabveil.auditing.rows import Rows
from tabveil.noiseless import intervals
from tabveil.noiseless.intervals import Estimate
from tabveil.runtime.arrays import Array

TRAINING_ROWS, _CLASSIFIER_ROWS, _TREES = 200_000, 20_000, 24  # Judgements, for time.
MAX_CLASSES, BANDS = 12, 5  # Judgements. Boosting grows a tree for each class.


@dataclass(frozen=True, eq=False)
class Classes:
    """A column as something to guess: its commonest values, or five bands of a number."""

    column: str
    of_code: Array
    names: list[str]

    @classmethod
    def of(cls, real: Rows, column: str) -> "Classes":
        j = real.names.index(column)
        scale, counts = real.scales[j], real.counts([j])
        bins = scale.lows.size
        runs = [np.array([cell]) for cell in np.flatnonzero(counts[:bins])]
        if len(runs) > (BANDS if (scale.lows < scale.highs).any() else MAX_CLASSES - 2):
            middles = np.cumsum(counts[:bins]) - counts[:bins] / 2
            band = np.minimum(middles * BANDS // counts[:bins].sum(), BANDS - 1)
            runs = [np.flatnonzero(band == value) for value in np.unique(band)]
        labels = bins + np.argsort(-counts[bins:-1], kind="stable")[: MAX_CLASSES - len(runs)]
        return cls(column, *scale.merged(runs, labels[counts[labels] > 0]))

    def answers(self, rows: Rows) -> Array:
        return self.of_code[rows.codes[rows.names.index(self.column)]]


def features(rows: Rows) -> tuple[Array, Array]:
    """(rows, columns) for boosting, and which of the columns are unordered categories."""
    is_label = np.array([scale.notation is None for scale in rows.scales], dtype=bool)
    unordered = is_label & np.array([not scale.ranked for scale in rows.scales], dtype=bool)
    return np.where(is_label[:, None], rows.codes, rows.points).T, unordered


def boosted(known: Array, answers: Array, asked: Array, size: int, **settings: object) -> Array:
    """(asked, size): gradient boosting's chance of each class."""
    seen = np.unique(answers)
    if seen.size < 2 or not known.shape[1]:
        return prior(answers, len(asked), size)
    # Boosting grows one tree for each class in each round.
    rounds = 100 if seen.size < 4 else 300 // seen.size
    defaults = {"max_iter": rounds, "early_stopping": False, "random_state": 0}
    model = HistGradientBoostingClassifier(**defaults | settings).fit(known, answers)
    return chances_of(model, asked, size)


def chances_of(model: Any, asked: Any, size: int) -> Array:
    """A fitted classifier's, with 0 for each class that it never saw."""
    return model.predict_proba(asked) @ np.eye(size)[model.classes_]


def forest(known: Array, answers: Array, asked: Array, size: int, leaf: int) -> Array:
    """Like `boosted`, by randomised trees. With a `leaf` of 1 they remember every row.

    The trees are grown one at a time, as a whole forest of that kind would fill the memory.
    """
    if not known.shape[1]:
        return prior(answers, len(asked), size)
    chances, known = np.zeros((len(asked), size)), np.asfortranarray(known, np.float32)
    for seed in range(_TREES):
        tree = ExtraTreeClassifier(max_features=0.4, min_samples_leaf=leaf, random_state=seed)
        chances += chances_of(tree.fit(known, answers), asked, size) / _TREES
    return chances


def prior(answers: Array, rows: int, size: int) -> Array:
    return np.tile(np.bincount(answers, minlength=size) / answers.size, (rows, 1))


def is_regression(real: Rows, target: str) -> bool:
    j = real.names.index(target)
    return bool(np.count_nonzero(real.counts([j])[: real.scales[j].lows.size]) > 2)


def classifier_auc(a: Rows, b: Rows, rng: np.random.Generator) -> Estimate | None:
    """How well boosting tells the rows of `a` from those of `b`, on people that it has not seen."""
    count = min(len(a), len(b), _CLASSIFIER_ROWS)
    a, b = a.at_most(count, rng), b.at_most(count, rng)
    (first, unordered), second = features(a), features(b)[0]
    both, is_first = np.vstack([first, second]), np.repeat([1, 0], count)
    tested = np.concatenate([a.person_ranks(rng), b.person_ranks(rng)]) < 0.4
    if np.unique(is_first[tested]).size < 2 or np.unique(is_first[~tested]).size < 2:
        return None
    settings = {"max_iter": 40, "learning_rate": 0.2, "categorical_features": unordered}
    scores = boosted(both[~tested], is_first[~tested], both[tested], 2, **settings)[:, 1]
    return intervals.auc(scores[is_first[tested] == 1], scores[is_first[tested] == 0])
