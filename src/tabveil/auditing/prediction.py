"""A model of the target that is trained on the release, and judged on real rows.

An error rate says little about a rare outcome: never predicting it is nearly as good as any model.
So the same models are also scored by how well they rank the tested rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing import models
from tabveil.auditing.results import Compared, ModelScores
from tabveil.auditing.rows import Points
from tabveil.noiseless import intervals
from tabveil.noiseless.boosting import Boosting
from tabveil.noiseless.intervals import Bounded
from tabveil.runtime.arrays import Array

_MODEL = Boosting(depth=4)
_READ_BACK = 5000  # Released rows. They give an AUC to within about 0.01.


@dataclass(frozen=True, eq=False)
class _Scored:
    losses: Array
    """For each tested row: 1 for a wrong class, or a number's squared error."""
    auc: Bounded | None


def measure(
    trains: Sequence[Points], test: Points, real: Points, target: str
) -> tuple[Compared, ModelScores] | None:
    """The error rate, or for a number the root mean squared error, of boosting of depth 4.

    `trains` are the release, real rows and independent columns.
    """
    if is_number := models.is_regression(real, target):
        test, *trains = (_with_value(rows, target) for rows in (test, *trains))
        if not all(len(rows) for rows in (test, *trains)):
            return None
    score = _of_number if is_number else _of_classes
    read_back = trains[0].take(np.arange(0, len(trains[0]), len(trains[0]) // _READ_BACK + 1))
    (release,), (shuffled,) = (score(trains[i], [test], real, target) for i in (0, 2))
    sample, reverse = score(trains[1], [test, read_back], real, target)
    means = (x.losses.mean() for x in (release, sample, shuffled))
    gains = (_mean(shuffled.losses - x.losses, test.owners) for x in (release, sample))
    errors = Compared.of(mean**0.5 if is_number else mean for mean in means)
    return errors, ModelScores(release.auc, sample.auc, shuffled.auc, reverse.auc, *gains)


def _with_value(rows: Points, target: str) -> Points:
    return rows.take(np.flatnonzero(rows.labels(rows.names.index(target)) < 0))


def _parted(guessed: Array, tests: Sequence[Points]) -> list[Array]:
    return np.split(guessed, np.cumsum([len(rows) for rows in tests])[:-1])


def _of_classes(
    train: Points, tests: Sequence[Points], real: Points, target: str
) -> Iterator[_Scored]:
    """The AUC is of each class against the rest, weighted by its rows."""
    known, asked, _ = models.matrices(train, tests, target)
    classes = models.classes_of(real, target)
    guessed = models.boosted(_MODEL, known, classes.answers(train), asked, len(classes.names))
    for truths, chances in zip(map(classes.answers, tests), _parted(guessed, tests), strict=True):
        wrong = (chances.argmax(1) != truths).astype(float)
        yield _Scored(wrong, intervals.mean_auc(truths, chances))


def _of_number(
    train: Points, tests: Sequence[Points], real: Points, target: str
) -> Iterator[_Scored]:
    """The AUC is of the upper half against the lower."""
    (known, asked, _), j = models.matrices(train, tests, target), real.names.index(target)
    guessed = _MODEL.numbers(known, train.values(j), asked)
    for test, guesses in zip(tests, _parted(guessed, tests), strict=True):
        truths, middle = test.values(j), np.median(test.values(j))
        upper = truths > middle if middle < truths.max() else truths == middle
        auc = None if upper.all() else intervals.auc(guesses[upper], guesses[~upper])
        yield _Scored((guesses - truths) ** 2, auc)


def _mean(values: Array, owners: Array) -> Bounded:
    """With an interval in which people are the trials."""
    mean, people = float(values.mean()), np.unique(owners, return_inverse=True)[1]
    reach = intervals.z() * float(np.hypot.reduce(np.bincount(people, values - mean))) / values.size
    return Bounded(mean, mean - abs(reach), mean + abs(reach))
