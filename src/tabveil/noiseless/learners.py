"""Classifiers that give each class's chance, and the fresh attackers that are made of them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint


def prior(answers: Array, rows: int, size: int) -> Array:
    return np.tile(np.bincount(answers, minlength=size) / answers.size, (rows, 1))


def chances_of(
    model: Any, known: Any, answers: Array, asked: Any, size: int, **options: Any
) -> Array:
    """(asked, size), from a scikit-learn classifier. With nothing to learn from, the prior."""
    checkpoint()
    if np.unique(answers).size < 2 or not known.shape[1]:
        return prior(answers, asked.shape[0], size)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A model that has not converged still gives a bound.
        model.fit(known, answers, **options)
    if getattr(model, "n_jobs", None):
        model.n_jobs = 1  # Threads add the trees up in any order, which a seed cannot repeat.
    return model.predict_proba(asked) @ np.eye(size)[model.classes_]


class SeenColumn(NamedTuple):
    """One column as attackers read it, with an entry for each row. It may lack some readings."""

    numbers: Array | None
    """In standard deviations, with NaN for a label."""
    labels: Array | None
    """Codes under 255, which is as many categories as boosting takes."""
    classes: Array
    """Codes of labels and ranges, for the linear model."""
    values: Array | None
    """A code for each exact value, if there are many."""


@dataclass(frozen=True, eq=False)
class Attackers:
    """Each learns the groups of the `train` rows, and gives chances as (test rows, groups)."""

    features: Sequence[SeenColumn]
    groups: Array
    seed: int
    extra: Sequence[Array] = ()
    """Further columns of numbers, for the trees."""
    encoded: int = 3
    """The most groups whose rate is given for each exact value. A judgement, for time."""

    def boosting(self, train: Array, test: Array) -> Array:
        """It stops early, by the first tenth of `train`."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        x, new, categorical = self._target_encoded(train, test)
        cut, groups = len(train) // 10, self.groups[train]
        checks = np.flatnonzero(np.isin(groups[:cut], groups[cut:]))
        model = HistGradientBoostingClassifier(
            max_iter=150,
            learning_rate=0.15,
            l2_regularization=10,
            min_samples_leaf=int(np.clip(len(train) // 20, 5, 20)),
            categorical_features=categorical,
            early_stopping=bool(checks.size),
            n_iter_no_change=6,
            tol=1e-4,
            random_state=self.seed,
        )
        stopping = {"X_val": x[checks], "y_val": groups[checks]} if checks.size else {}
        return self._predicted(model, train[cut:], x[cut:], new, **stopping)

    def forest(self, train: Array, test: Array) -> Array:
        from sklearn.ensemble import RandomForestClassifier

        x, new, _ = self._target_encoded(train, test)
        options = {"max_samples": min(len(x), 30_000), "random_state": self.seed, "n_jobs": -1}
        model = RandomForestClassifier(60, min_samples_leaf=10, **options)
        return self._predicted(model, train, *(np.nan_to_num(y, nan=-1e4) for y in (x, new)))

    def logistic(self, train: Array, test: Array) -> Array:
        from sklearn.linear_model import LogisticRegression

        rows = np.concatenate([train, test])
        blocks = [sparse.csr_array(self._numbers(rows))]
        for feature in self.features:
            one_hot = sparse.eye_array(int(feature.classes.max()) + 1, format="csr")
            blocks.append(one_hot[feature.classes[rows]])
        x, model = sparse.hstack(blocks, format="csr"), LogisticRegression(C=0.3, max_iter=60)
        return self._predicted(model, train, x[: len(train)], x[len(train) :])

    def squared_error(self, target: Array, train: Array, test: Array) -> float:
        """In guessing a number: of least squares, or of boosting on its residuals if less."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        slopes = np.linalg.lstsq(self._numbers(train), target[train])[0]
        fitted, left = (target[rows] - self._numbers(rows) @ slopes for rows in (train, test))
        (x, categorical), (new, _) = self._for_trees(train), self._for_trees(test)
        model = HistGradientBoostingRegressor(
            categorical_features=categorical, early_stopping=True, random_state=self.seed
        )
        boosted = left - model.fit(np.column_stack(x), fitted).predict(np.column_stack(new))
        return float(min(np.mean(left**2), np.mean(boosted**2)))

    def _predicted(self, model: Any, train: Array, x: Any, new: Any, **options: Any) -> Array:
        """Mixed with a little of the prior, so that no group has a chance of 0."""
        size = int(self.groups.max()) + 1
        result = chances_of(model, x, self.groups[train], new, size, **options)
        result += 1e-3 * prior(self.groups, 1, size)
        return result / result.sum(1, keepdims=True)

    def _numbers(self, rows: Array) -> Array:
        """With a column of ones."""
        numbers = [x.numbers[rows] for x in self.features if x.numbers is not None]
        return np.nan_to_num(np.column_stack([np.ones(len(rows)), *numbers]))

    def _for_trees(self, rows: Array) -> tuple[list[Array], list[bool]]:
        """Each column, and whether it is a category."""
        columns = [(x[rows], False) for x in self.extra]
        for feature in self.features:
            if feature.numbers is not None:
                columns.append((np.nan_to_num(feature.numbers[rows], nan=-1e4), False))
            if feature.labels is not None:
                columns.append((feature.labels[rows], True))
        return [x for x, _ in columns], [is_category for _, is_category in columns]

    def _target_encoded(self, train: Array, test: Array) -> tuple[Array, Array, list[bool]]:
        """A column with many values also gives each group's rate among other rows with that very
        value, which finds a secret that lies in the low digits or in a rare label."""
        rows, groups = np.concatenate([train, test]), self.groups[train]
        (columns, categorical), counts = self._for_trees(rows), np.bincount(groups)
        common = np.argsort(-counts)[: min(self.encoded, len(counts) - 1)]
        for values in (x.values[rows] for x in self.features if x.values is not None):
            columns += [_rates(values, groups == group) for group in common]
        x, new = np.split(np.column_stack(columns).astype(np.float32), [len(train)])
        return x, new, categorical + [False] * (len(columns) - len(categorical))


def _rates(cells: Array, hits: Array) -> Array:
    """`hits` is for the first cells. Each of those gets its rate from the other four fifths."""
    folds, size = np.arange(len(cells)) % 5, cells.max() + 1
    index = (folds * size + cells)[: len(hits)]
    seen, hit = (np.bincount(index, w, 5 * size).reshape(5, size) for w in (None, hits))
    rates = (hit.sum(0) - hit + 2 * hits.mean()) / (seen.sum(0) - seen + 2)
    return rates[folds, cells]
