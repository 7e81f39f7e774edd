"""Fresh attackers: classifiers that give each group's chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabveil.noiseless.boosting import Boosting
from tabveil.noiseless.forest import forest_chances
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

_RIDGE, _STEPS = 1 / 0.3, 60  # Of the logistic model, which gives a bound even before it converges.


def prior(answers: Array, rows: int, size: int) -> Array:
    return np.tile(np.bincount(answers, minlength=size) / answers.size, (rows, 1))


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
        x, new, categorical = self._target_encoded(train, test)
        leaf_rows = int(np.clip(len(train) // 20, 5, 20))
        model = Boosting(
            categorical, 150, 0.15, leaf_rows=leaf_rows, l2=10, checks=len(train) // 10
        )
        return self._smoothed(model.chances(x, self.groups[train], new, self._size))

    def forest(self, train: Array, test: Array) -> Array:
        x, new, _ = self._target_encoded(train, test)
        settings = {"trees": 60, "leaf_rows": 10, "most_rows": 20_000, "seed": self.seed}
        return self._smoothed(forest_chances(x, self.groups[train], new, self._size, **settings))

    def logistic(self, train: Array, test: Array) -> Array:
        """Multinomial, on the numbers and on each class of each column."""
        from scipy import optimize, sparse, special

        rows = np.concatenate([train, test])
        blocks = [sparse.csr_array(self._numbers(rows))]
        for feature in self.features:
            one_hot = sparse.eye_array(int(feature.classes.max()) + 1, format="csr")
            blocks.append(one_hot[feature.classes[rows]])
        both = sparse.hstack(blocks, format="csr")
        x, hits = both[: len(train)], self.groups[train] == np.arange(self._size)[:, None]

        def loss(flat: Array) -> tuple[float, Array]:
            checkpoint()
            slopes = flat.reshape(-1, self._size)
            logs = special.log_softmax(np.ascontiguousarray((x @ slopes).T), axis=0)
            gradient = x.T @ (np.exp(logs) - hits).T
            gradient[1:] += _RIDGE * slopes[1:]  # The intercepts are free.
            value = _RIDGE * np.sum(slopes[1:] ** 2) / 2 - np.sum(logs * hits)
            return value / len(train), gradient.ravel() / len(train)

        start, options = np.zeros(x.shape[1] * self._size), {"maxiter": _STEPS, "gtol": 1e-4}
        slopes = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        scores = both[len(train) :] @ slopes.reshape(-1, self._size)
        return self._smoothed(special.softmax(scores, axis=1))

    def squared_error(self, target: Array, train: Array, test: Array) -> float:
        """In guessing a number: of least squares, or of boosting on its residuals if less."""
        slopes = np.linalg.lstsq(self._numbers(train), target[train])[0]
        fitted, left = (target[rows] - self._numbers(rows) @ slopes for rows in (train, test))
        (x, categorical), (new, _) = self._for_trees(train), self._for_trees(test)
        model = Boosting(categorical, checks=len(train) // 10)
        # In standard deviations, as it stops by a gain of a fixed size.
        spread = fitted.std() or 1.0
        boosted = left - spread * model.numbers(np.array(x), fitted / spread, np.array(new))
        return float(min(np.mean(left**2), np.mean(boosted**2)))

    @property
    def _size(self) -> int:
        return int(self.groups.max()) + 1

    def _smoothed(self, chances: Array) -> Array:
        """Mixed with a little of the prior, so that no group has a chance of 0."""
        return (chances + 1e-3 * prior(self.groups, 1, self._size)) / (1 + 1e-3)

    def _numbers(self, rows: Array) -> Array:
        """With a column of ones."""
        numbers = [x.numbers[rows] for x in self.features if x.numbers is not None]
        return np.nan_to_num(np.column_stack([np.ones(len(rows)), *numbers]))

    def _for_trees(self, rows: Array) -> tuple[list[Array], list[bool]]:
        """Each column, and whether it is a category."""
        columns = [(np.nan_to_num(x[rows], nan=-1e4), False) for x in self.extra]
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
        x, new = np.hsplit(np.array(columns, np.float32), [len(train)])
        return x, new, categorical + [False] * (len(columns) - len(categorical))


def _rates(cells: Array, hits: Array) -> Array:
    """`hits` is for the first cells. Each of those gets its rate from the other four fifths."""
    folds, size = np.arange(len(cells)) % 5, cells.max() + 1
    index = (folds * size + cells)[: len(hits)]
    seen, hit = (np.bincount(index, w, 5 * size).reshape(5, size) for w in (None, hits))
    rates = (hit.sum(0) - hit + 2 * hits.mean()) / (seen.sum(0) - seen + 2)
    return rates[folds, cells]
