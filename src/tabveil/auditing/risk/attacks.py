"""Attacks on a synthetic table. They treat its real people and the holdout's people alike."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import structs

from tabveil.auditing import models
from tabveil.auditing.classes import Classes
from tabveil.auditing.comparison import cliques
from tabveil.auditing.options import stream
from tabveil.auditing.results.risk import Inference, Membership, MembershipAttack, Risk
from tabveil.auditing.risk import copies
from tabveil.auditing.risk.copies import AttackedPeople
from tabveil.auditing.rows import Points
from tabveil.noiseless import intervals
from tabveil.noiseless.boosting import Boosting
from tabveil.noiseless.forest import forest_chances
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

FALSE_ALARMS = 0.01  # The rate at which `membership_tpr` is defined.
_TARGETS = 4000  # Members, and holdout people, whose neighbours are searched for. For time.
_MARGINALS = 150  # Of each order. A judgement, for time.
_PEOPLE = 20_000  # Whose sensitive value is guessed. A judgement, for time.
_TREES = 24  # A judgement, for time.


def measure(
    real: Points,
    release: Points,
    holdout: Points | None,
    shared_rows: Callable[[int, Array], Array] | None = None,
) -> Risk:
    """Near copies and membership. The attacks know a person's whole row.

    No score depends on which group a row is in, so a release that owes nothing to its people gives
    an AUC of one half. `shared_rows` scores some people of the real table (0) or the holdout (1).
    """
    rng = stream(3)
    groups = [AttackedPeople.of(x.people(_TARGETS, rng), release) for x in (real, holdout) if x]
    near = copies.near(real, len(release), rng, *groups)
    found = Risk(near=near, same_rows=copies.same_rows(real, release))
    if holdout is None:
        return found
    members, outsiders = (group.rows for group in groups)
    scores = {
        "nearest row": [-x.distances[:, 0] for x in groups],
        # How much nearer the nearest row is than the next ones: a common row is near to many.
        "isolated match": [x.distances.mean(1) - x.distances[:, 0] for x in groups],
        "inflated counts": _inflation(real, release, holdout, [members, outsiders], rng),
    }
    if shared_rows:
        scores["shared rows"] = [shared_rows(i, x.rows.owners) for i, x in enumerate(groups)]
    attacks = [_judged(name, *pair, tries=len(scores)) for name, pair in scores.items()]
    attacks.sort(key=lambda attack: -attack.auc.value)
    alarms = intervals.proportion(FALSE_ALARMS, len(outsiders))
    copy_auc = float(1 - copies.among(outsiders.keys, real.keys).mean() / 2)
    membership = Membership(attacks, len(members), len(outsiders), alarms, copy_auc)
    return structs.replace(found, membership=membership)


def _judged(name: str, inside: Array, outside: Array, *, tries: int) -> MembershipAttack:
    bar = np.quantile(outside, 1 - FALSE_ALARMS, method="higher")
    exposed = intervals.proportion(np.mean(inside > bar), inside.size, tries)
    return MembershipAttack(name, intervals.auc(inside, outside, tries), exposed)


def _inflation(
    real: Points, release: Points, holdout: Points, groups: list[Points], rng: np.random.Generator
) -> list[Array]:
    """How much fuller a person's cells are in the release than among everyone else.

    This is the trace that a method which fits marginals leaves. The attacker is given the counts of
    the real table and the holdout together, less the row in question.
    """
    scores = [np.zeros(len(rows)) for rows in groups]
    scaling = len(release) / (len(real) + len(holdout))
    for order in (1, 2, 3):
        for clique in cliques(len(real.scales), order, _MARGINALS, rng):
            checkpoint()
            released = release.counts(clique).ravel()
            everyone = (real.counts(clique) + holdout.counts(clique)).ravel()
            for score, rows in zip(scores, groups, strict=True):
                cells = rows.cells(clique)
                score += np.log((released[cells] + 1) / (scaling * (everyone[cells] - 1) + 1))
    return scores


def inference(
    real: Points, release: Points, holdout: Points | None, sensitive: Sequence[str]
) -> list[Inference]:
    """Can each column be guessed? Each model that learnt from the release, the strongest first.

    Much of their success is what the table teaches about anyone, which the holdout shows. Only the
    advantage on members over the holdout is owed to being in the table.
    """
    found = []
    for column in (name for name in sensitive if name in release.names):
        classes, rng, own = models.classes_of(real, column), stream(4), []
        if np.unique(classes.answers(real)).size < 2:
            continue
        groups = [x.people(_PEOPLE, rng) for x in (real, holdout) if x]
        truths, members = np.concatenate([classes.answers(x) for x in groups]), len(groups[0])
        guesses = _guesses(release.at_most(models.TRAINING_ROWS, rng), groups, classes)
        tally = np.bincount(truths[:members])
        size = int(np.count_nonzero(tally))
        baseline = intervals.proportion(tally.max() / members, members)
        for name, chances in guesses.items():
            hits = [x for x in np.split(chances.argmax(1) == truths, [members]) if x.size]
            inside, *outside = (intervals.proportion(x.mean(), x.size, len(guesses)) for x in hits)
            control = outside[0] if outside else None
            advantage = intervals.difference(inside, control) if control else None
            own.append(Inference(column, name, size, inside, baseline, control, advantage))
        found += sorted(own, key=lambda result: -result.members.value)
    return found


def _guesses(release: Points, groups: list[Points], classes: Classes) -> dict[str, Array]:
    answers, size = classes.answers(release), len(classes.names)
    known, asked, unordered = models.matrices(release, groups, classes.column)
    train, *tests = (rows.without(classes.column).points for rows in (release, *groups))
    return {
        "boosting": models.boosted(Boosting(unordered), known, answers, asked, size),
        "memorising trees": forest_chances(train, answers, np.hstack(tests), size, trees=_TREES),
    }
