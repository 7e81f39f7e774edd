"""Attacks on a synthetic table. They treat its real people and the holdout's people alike."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tabveil.auditing import copies, marginals, models
from tabveil.auditing.copies import AttackedPeople
from tabveil.auditing.options import stream
from tabveil.auditing.results import Inference, Membership, MembershipAttack, Risk
from tabveil.auditing.rows import Classes, Points
from tabveil.auditing.utility import Comparison
from tabveil.noiseless import intervals
from tabveil.noiseless.boosting import Boosting
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

FALSE_ALARMS = 0.01  # The rate at which `membership_tpr` is defined.
_TARGETS = 4000  # Members, and holdout people, whose neighbours are searched for. For time.
_MARGINALS = 150  # Of each order. A judgement, for time.
_PEOPLE = 20_000  # Whose sensitive value is guessed. A judgement, for time.


def measure(
    comparison: Comparison, further: Mapping[str, Callable[[int, Array], Array]] | None = None
) -> Risk:
    """Near copies and membership.

    A `further` attack on membership scores some people of the real table (0) or the holdout (1).
    """
    real, release, rng = comparison.real, comparison.release, stream(3)
    sides = filter(None, (real, comparison.holdout))
    members, *control = (AttackedPeople.of(x.people(_TARGETS, rng), release) for x in sides)
    outsiders, further = control[0] if control else None, further or {}
    return Risk(
        near=copies.near(real, len(release), members, outsiders, rng),
        membership=_membership(comparison, members, outsiders, further, rng) if outsiders else None,
        same_rows=copies.same_rows(real, release),
    )


def inference(comparison: Comparison, sensitive: Sequence[str]) -> list[Inference]:
    secrets = (name for name in sensitive if name in comparison.release.names)
    return [guess for name in secrets for guess in _inference(comparison, name, stream(4))]


def _membership(
    comparison: Comparison,
    members: AttackedPeople,
    outsiders: AttackedPeople,
    further: Mapping[str, Callable[[int, Array], Array]],
    rng: np.random.Generator,
) -> Membership:
    """Was this person in the table? The attacks know the person's whole row.

    No score depends on which of the two groups a row is in, so a release that owes nothing to its
    people gives an AUC of one half.
    """
    groups = (members, outsiders)
    scores = {
        "nearest row": [-group.distances[:, 0] for group in groups],
        "isolated match": [_isolation(group.distances) for group in groups],
        "inflated counts": _inflation(comparison, [group.rows for group in groups], rng),
    }
    for name, attack in further.items():
        scores[name] = [attack(side, group.rows.owners) for side, group in enumerate(groups)]
    attacks = [_judged(name, *pair, tries=len(scores)) for name, pair in scores.items()]
    shared = copies.among(outsiders.rows.keys, comparison.real.keys).mean()
    return Membership(
        sorted(attacks, key=lambda attack: -attack.auc.value),
        len(members.rows),
        len(outsiders.rows),
        intervals.proportion(FALSE_ALARMS, len(outsiders.rows)),
        float(1 - shared / 2),
    )


def _judged(name: str, inside: Array, outside: Array, *, tries: int) -> MembershipAttack:
    bar = np.quantile(outside, 1 - FALSE_ALARMS, method="higher")
    exposed = intervals.proportion(np.mean(inside > bar), inside.size, tries)
    return MembershipAttack(name, intervals.auc(inside, outside, tries), exposed)


def _isolation(distances: Array) -> Array:
    """How much nearer the nearest row is than the next ones: a common row is near to many."""
    return distances.mean(1) - distances[:, 0]


def _inflation(
    comparison: Comparison, groups: list[Points], rng: np.random.Generator
) -> list[Array]:
    """How much fuller a person's cells are in the release than among everyone else.

    This is the trace that a method which fits marginals leaves. The attacker is given the counts of
    the real table and the holdout together, less the row in question.
    """
    real, release, holdout = comparison.real, comparison.release, comparison.holdout
    assert holdout is not None
    scores = [np.zeros(len(rows)) for rows in groups]
    scaling = len(release) / (len(real) + len(holdout))
    for order in (1, 2, 3):
        for clique in marginals.cliques(len(real.scales), order, _MARGINALS, rng):
            checkpoint()
            released = release.counts(clique).ravel()
            everyone = (real.counts(clique) + holdout.counts(clique)).ravel()
            for score, rows in zip(scores, groups, strict=True):
                cells = rows.cells(clique)
                score += np.log((released[cells] + 1) / (scaling * (everyone[cells] - 1) + 1))
    return scores


def _inference(comparison: Comparison, column: str, rng: np.random.Generator) -> list[Inference]:
    """Can `column` be guessed? Each model that learnt from the release, the strongest first.

    Much of their success is what the table teaches about anyone, which the holdout shows. Only the
    advantage on members over the holdout is owed to being in the table.
    """
    classes = models.classes_of(comparison.real, column)
    if np.unique(classes.answers(comparison.real)).size < 2:
        return []
    groups = [x.people(_PEOPLE, rng) for x in filter(None, (comparison.real, comparison.holdout))]
    truths = np.concatenate([classes.answers(rows) for rows in groups])
    members = len(groups[0])
    guesses = _guesses(comparison.release.at_most(models.TRAINING_ROWS, rng), groups, classes)
    tally = np.bincount(truths[:members])
    baseline = intervals.proportion(tally.max() / members, members)
    results = []
    for name, guess in guesses.items():
        hits = [part for part in np.split(guess == truths, [members]) if part.size]
        inside, *outside = (intervals.proportion(h.mean(), h.size, len(guesses)) for h in hits)
        control = outside[0] if outside else None
        advantage = intervals.difference(inside, control) if control else None
        size = int(np.count_nonzero(tally))
        results.append(Inference(column, name, size, inside, baseline, control, advantage))
    return sorted(results, key=lambda result: -result.members.value)


def _guesses(release: Points, groups: list[Points], classes: Classes) -> dict[str, np.ndarray]:
    answers, size = classes.answers(release), len(classes.names)
    known, asked, unordered = models.matrices(release, groups, classes.column)
    train, *tests = (rows.without(classes.column) for rows in (release, *groups))
    chances = {
        "boosting": models.boosted(Boosting(unordered), known, answers, asked, size),
        "memorising trees": models.memorising(train, answers, tests, size),
    }
    return {name: chance.argmax(1) for name, chance in chances.items()}
