"""What a release is good for: each error beside a real sample and independent columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tabveil.auditing import geometry, marginals, models, prediction
from tabveil.auditing.jobs import Jobs
from tabveil.auditing.options import stream
from tabveil.auditing.results import Compared, ModelScores, Utility
from tabveil.auditing.rows import Points, renumbered

_SUBGROUPS, _PICTURES = 10, 3  # How many are reported. Judgements, for the page.


@dataclass(frozen=True, eq=False)
class Comparison:
    """One release, with the real table and the holdout cut down to its columns."""

    real: Points
    release: Points
    holdout: Points | None
    independent: Points
    paired: bool


def start(
    jobs: Jobs, comparison: Comparison, sample: Points, target: str | None
) -> Callable[[], Utility]:
    """Call the result once the jobs are done. A measure that cannot be had is left out."""
    real, release, width = comparison.real, comparison.release, len(comparison.real.scales)
    tables = [release, sample, comparison.independent]
    predicted = jobs.start(_downstream, comparison, target, stream(16))
    told = jobs.start(_classifier, comparison, stream(17))
    paired = jobs.start(marginals.pairs, real, tables, stream(18))
    shapes = jobs.start(geometry.errors, real, tables, stream(19))
    single, triple = (
        jobs.start(marginals.variation, real, tables, marginals.cliques(width, *x, stream(20)))
        for x in ((1, width), (3, marginals.MAX_TRIPLES))
    )

    def utility() -> Utility:
        pairs, (errors, model) = paired.result(), predicted.result() or (None, None)
        measures = {
            "tv1": marginals.mean_error(single.result()),
            "tv2": marginals.mean_error(pairs.spots),
            "tv3": marginals.mean_error(triple.result()),
            "relations_lost": pairs.lost,
            **shapes.result(),
            "classifier_auc": told.result(),
            "downstream_error": errors,
        }
        slack = {"relations_lost": pairs.slack}
        if errors:
            tested = len(real) / 4 if comparison.holdout is None else len(comparison.holdout)
            slack["downstream_error"] = 3 * errors.independent / tested**0.5
        return Utility(
            {name: errors for name, errors in measures.items() if errors},
            slack,
            pairs.related,
            single.result(),
            pairs.spots,
            pairs.subgroups[:_SUBGROUPS],
            [marginals.picture(real, release, spot) for spot in pairs.spots[:_PICTURES]],
            model,
        )

    return utility


def real_sample(real: Points, count: int, rng: np.random.Generator) -> Points:
    """A stand-in for `count` new rows from the real table's population.

    New rows differ from the real table by the sampling noise of both, with a variance that goes as
    1 / count + 1 / rows. A resample has only its own, so it is made smaller to match. People are
    drawn whole.
    """
    drawn = max(round(real.persons * count / (count + len(real))), 1)
    times = np.bincount(rng.integers(real.persons, size=drawn), minlength=real.persons)
    return real.take(np.repeat(np.arange(len(real)), times[renumbered(real.owners)]))


def _classifier(comparison: Comparison, rng: np.random.Generator) -> Compared | None:
    """A row on both sides would mislead the classifier, so twins are kept to one side."""
    real, release, ranks = comparison.real, comparison.release, comparison.real.person_ranks(rng)
    left, right = np.flatnonzero(ranks < 0.5), np.flatnonzero(ranks >= 0.5)
    if not left.size:
        return None
    half = real.take(left)
    duels = [
        (half, release.take(right)) if comparison.paired else (real, release),
        (half, real.take(right).at_most(len(release), rng)),
        (half if comparison.paired else real, comparison.independent),
    ]
    scores = [models.classifier_auc(a, b, rng) for a, b in duels]
    return Compared.of(score.value for score in scores if score) if all(scores) else None


def _downstream(
    comparison: Comparison, target: str | None, rng: np.random.Generator
) -> tuple[Compared, ModelScores] | None:
    """With no holdout, a quarter of the real people are the test, and the yardstick omits them."""
    real, release, test = comparison.real, comparison.release, comparison.holdout
    if target is None or target not in real.names:
        return None
    if test is None:
        tested = real.person_ranks(rng) < 0.25
        rest = np.flatnonzero(~tested)
        test, real = real.take(np.flatnonzero(tested)), real.take(rest)
        release = release.take(rest) if comparison.paired else release
    if not len(test) or not len(real):
        return None
    count = min(len(release), models.TRAINING_ROWS)
    trains = [rows.at_most(count, rng) for rows in (release, real, comparison.independent)]
    return prediction.measure(trains, test, comparison.real, target)
