"""Models as judges: one of the target, and one that tells released rows from real ones.

An error rate says little about a rare outcome: never predicting it is nearly as good as any model.
So the models of the target are also scored by how well they rank the tested rows.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tabveil.auditing import models
from tabveil.auditing.classes import Classes
from tabveil.auditing.comparison import Comparison
from tabveil.auditing.results.findings import Compared
from tabveil.auditing.results.utility import ModelScores
from tabveil.auditing.rows import Points
from tabveil.noiseless import intervals
from tabveil.noiseless.boosting import Boosting
from tabveil.noiseless.intervals import Bounded
from tabveil.runtime.arrays import Array

_MODEL = Boosting(depth=4)
_READ_BACK = 5000  # Released rows. They give an AUC to within about 0.01.


def classifier(tables: Comparison, rng: np.random.Generator) -> Compared | None:
    """A row on both sides would mislead it, so a paired row and its original keep to one side."""
    real, release, ranks = tables.real, tables.release, tables.real.person_ranks(rng)
    left, right = np.flatnonzero(ranks < 0.5), np.flatnonzero(ranks >= 0.5)
    if not left.size:
        return None
    half = real.take(left)
    contests = [
        (half, release.take(right)) if tables.paired else (real, release),
        (half, real.take(right).at_most(len(release), rng)),
        (half if tables.paired else real, tables.independent),
    ]
    scores = [models.classifier_auc(a, b, rng) for a, b in contests]
    return Compared.of(score.value for score in scores if score) if all(scores) else None


def measure(
    tables: Comparison, target: str | None, rng: np.random.Generator
) -> tuple[Compared, ModelScores] | None:
    """The error rate, or for a number the root mean squared error, of boosting of depth 4.

    With no holdout, a quarter of the real people are the test, and the baseline omits them.
    """
    real, release, test = tables.real, tables.release, tables.holdout
    if target is None or target not in real.names:
        return None
    if test is None:
        tested = real.person_ranks(rng) < 0.25
        rest = np.flatnonzero(~tested)
        test, real = real.take(np.flatnonzero(tested)), real.take(rest)
        release = release.take(rest) if tables.paired else release
    count, j = min(len(release), models.TRAINING_ROWS), real.names.index(target)
    trains = [rows.at_most(count, rng) for rows in (release, real, tables.independent)]
    if is_number := models.is_regression(tables.real, target):
        test, *trains = (x.take(np.flatnonzero(x.labels(j) < 0)) for x in (test, *trains))
    if not all((test, *trains)):
        return None
    score = partial(_scores, None if is_number else models.classes_of(tables.real, target), j)
    read_back = trains[0].take(np.arange(0, len(trains[0]), len(trains[0]) // _READ_BACK + 1))
    (released,), (shuffled,) = score(trains[0], test), score(trains[2], test)
    sample, reverse = score(trains[1], test, read_back)
    means = (losses.mean() for losses, _ in (released, sample, shuffled))
    gains = (_mean(shuffled[0] - losses, test.owners) for losses, _ in (released, sample))
    errors = Compared.of(mean**0.5 if is_number else mean for mean in means)
    return errors, ModelScores(released[1], sample[1], shuffled[1], reverse[1], *gains)


def _scores(
    classes: Classes | None, j: int, train: Points, *tests: Points
) -> Iterator[tuple[Array, Bounded | None]]:
    """For each test: its rows' losses (1 for a wrong class, or a squared error), and an AUC.

    That is of each class against the rest, weighted by its rows; or of a number's upper half.
    """
    known, asked, _ = models.matrices(train, tests, train.names[j])
    if classes:
        guessed = models.boosted(_MODEL, known, classes.answers(train), asked, len(classes.names))
    else:
        guessed = _MODEL.numbers(known, train.values(j), asked)
    for test, guesses in zip(tests, np.split(guessed, [len(tests[0])]), strict=False):
        if classes:
            truths = classes.answers(test)
            yield (guesses.argmax(1) != truths).astype(float), intervals.mean_auc(truths, guesses)
        else:
            truths, middle = test.values(j), np.median(test.values(j))
            upper = truths > middle if middle < truths.max() else truths == middle
            auc = None if upper.all() else intervals.auc(guesses[upper], guesses[~upper])
            yield (guesses - truths) ** 2, auc


def _mean(values: Array, owners: Array) -> Bounded:
    """With an interval in which people are the trials."""
    mean, people = float(values.mean()), np.unique(owners, return_inverse=True)[1]
    reach = intervals.z() * float(np.hypot.reduce(np.bincount(people, values - mean))) / values.size
    return Bounded(mean, mean - abs(reach), mean + abs(reach))
