"""What the attacks on synthetic data show. A failed attack is never called proof of privacy."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec import Struct, field
from scipy.special import pdtrc

from tabveil.auditing.results.findings import Finding, Level, Values, of_risk, percent
from tabveil.noiseless.intervals import Bounded

# Rules of thumb, checked on copies and fresh samples by benchmarks/audit_power.py.
_LEAKY_AUC, _LEAKY_SHARE, _LEAKY_ADVANTAGE = 0.6, 0.01, 0.03


class Copies(Struct, frozen=True):
    """How many real rows, or real ids, the release gives away."""

    found: int
    tried: int
    share: Bounded
    chance: Bounded
    """The naive baseline: what a table that owes nothing to these people would give."""
    control: Bounded | None
    """The same share for holdout rows."""


class MembershipAttack(Struct, frozen=True):
    name: str
    auc: Bounded
    exposed: Bounded
    """The share of members that it names, when it may wrongly name 1% of the holdout."""


class Membership(Struct, frozen=True):
    attacks: list[MembershipAttack]
    """Strongest first."""
    members: int
    outsiders: int
    false_alarms: Bounded
    """The control for `exposed`."""
    copy_auc: float
    """What a plain copy of the real table would score. Rows that many people share lower it."""
    baseline: float = 0.5


class Inference(Struct, frozen=True):
    """One attacker's accuracy at guessing one column."""

    column: str
    attacker: str
    classes: int
    members: Bounded
    baseline: Bounded
    """Of always guessing the commonest value."""
    control: Bounded | None
    advantage: Bounded | None
    """Members less control."""


class Risk(Struct, frozen=True):
    exact: Copies | None = None
    near: Copies | None = None
    identifiers: dict[str, Copies] = field(default_factory=dict)
    membership: Membership | None = None
    inference: list[Inference] = field(default_factory=list)
    same_rows: bool = False
    """Whether the release is the real table, in any order."""

    def figures(self, whole: bool = False) -> Values:
        """An attack on `whole` persons counts for membership and inference too."""
        for attack in self.membership.attacks if self.membership else ():
            yield from [
                ("membership_auc", attack.auc.value),
                ("membership_tpr", attack.exposed.value),
            ]
            yield "person_membership_auc", attack.auc.value if whole else None
        for guess in self.inference:
            yield "inference_accuracy", guess.members.value
            yield "inference_advantage", guess.advantage.value if guess.advantage else None
        if self.exact:
            yield "person_copies" if whole else "exact_copies", self.exact.share.value
        if self.near:
            yield "person_near_copies" if whole else "near_copies", self.near.share.value


def of_attacks(risk: Risk, whole: bool = False) -> Iterator[Finding]:
    """On single rows, or on `whole` persons."""
    if risk.same_rows:
        what = "people, each with all their rows" if whole else "table, row for row"
        yield of_risk("bad", f"The release is the real {what}.")
    if risk.exact:
        yield _exact(risk.exact, whole)
    if risk.near:
        yield _near(risk.near, whole)
    if risk.membership:
        yield of_membership(risk.membership, whole)
    for _, guesses in itertools.groupby(risk.inference, lambda x: x.column):
        yield _inference(list(guesses), "From all else about a person, " if whole else "")


def of_unattacked(risk: Risk, sensitive: Sequence[str], has_holdout: bool) -> Iterator[Finding]:
    if not has_holdout:
        yield of_risk(
            "unknown",
            "There is no holdout, so these cannot be had: membership inference, the advantage in "
            "guessing a sensitive column, and the control for copies.",
        )
    for name in (x for x in sensitive if all(x != guess.column for guess in risk.inference)):
        yield of_risk(
            "unknown",
            f"{name!r} was not attacked, as it has no two common values or is not in the release. "
            "For the real rows without it, as tabveil hide writes them, give --paired.",
        )


def of_identifiers(risk: Risk, paired: bool) -> Iterator[Finding]:
    for column, copies in risk.identifiers.items():
        if (level := _level(copies)) != "ok":
            yield Finding(
                "warn" if paired else level,
                "context" if paired else "risk",
                f"{copies.found:,} values of {column!r} that each belong to one real person are "
                f"in the release ({percent(copies.share.value)} of them).",
            )


def _level(copies: Copies, spare: float = 0) -> Level:
    """The holdout is the better baseline. Chance is rough, so it gets a wide margin.

    Chance still counts beside a holdout, as a release made from both tables would copy both.
    `spare` is a number of hits to expect even where chance and control have none.
    """
    share, chance, control = copies.share, copies.chance, copies.control
    over_control = share.low - control.high if control else 0.0
    over_chance = share.low - min(2 * chance.high, (1 + chance.high) / 2)
    if control and over_control <= 0 and chance.value > 0.05 and share.value < 0.99:
        return "ok"
    expected = spare + copies.tried * max(2 * chance.value, control.value if control else 0)
    # Past the 99.9th percentile of a Poisson count. With none found, the tail is NaN.
    many, some = (pdtrc(copies.found - 1, x) <= 0.001 for x in (2 * expected + 2, expected))
    if many or max(over_control, over_chance) > _LEAKY_SHARE:
        return "bad"
    return "warn" if some or over_control > 0 else "ok"


def _against(copies: Copies) -> str:
    amount = f"about {percent(copies.chance.value)}" if copies.chance.value else "next to none"
    text = f"Chance would give {amount}"
    if copies.control is None:
        return f"{text}."
    text += f", and the holdout's figure is {percent(copies.control.value)}."
    if copies.control.low > 2 * copies.chance.high + _LEAKY_SHARE:
        text += " The release seems to be made from the holdout too, which voids the controls."
    return text


def _exact(copies: Copies, whole: bool) -> Finding:
    unit, how = ("people", ", with all their rows") if whole else ("rows", "")
    if not copies.found:
        return of_risk(
            "ok", f"None of the {copies.tried:,} unique real {unit} is in the release{how}."
        )
    level = _level(copies)
    count = f"{copies.found:,} of the {copies.tried:,} unique real {unit}"
    count += f" ({percent(copies.share.value)})"
    text = f"{count} are in the release{how}."
    if level == "ok":
        text = f"No sign of copied {unit}: {count} match, which luck explains."
    return of_risk(level, f"{text} {_against(copies)}")


def _near(copies: Copies, whole: bool) -> Finding:
    unit, other = ("person", "real one") if whole else ("row", "person's")
    level = _level(copies, spare=2)
    return of_risk(
        level,
        f"{'No sign of near copies: for' if level == 'ok' else 'For'} "
        f"{percent(copies.share.value)} of people, a released {unit} is much nearer than any "
        f"other {other}. {_against(copies)}",
    )


def of_membership(membership: Membership, whole: bool = False) -> Finding:
    who = "from whole persons who took part" if whole else "who is in the real table"
    shared = "history" if whole else "row"
    auc = membership.attacks[0].auc
    exposed = max((attack.exposed for attack in membership.attacks), key=lambda e: e.value)
    excess = exposed.low - membership.false_alarms.high
    scores = f"AUC {auc.value:.2f}, where a coin scores 0.50"
    if excess > 0:
        scores += f"; {percent(exposed.value)} are named at 1% false alarms"
    if auc.low > _LEAKY_AUC or excess > _LEAKY_SHARE:
        return of_risk("bad", f"An attacker can tell {who} ({scores}).")
    if auc.low > 0.5 or excess > 0:
        return of_risk(
            "warn",
            f"An attacker does a little better than chance at telling {who} "
            f"({scores}). Differential privacy limits such a trace, but does not remove it.",
        )
    if auc.high > 0.65 or membership.copy_auc < _LEAKY_AUC:
        return of_risk(
            "unknown",
            f"Membership inference is inconclusive ({scores}): the holdout is too small, or "
            f"nearly every {shared} is shared by several people.",
        )
    return of_risk(
        "ok",
        f"None of {len(membership.attacks)} attacks could tell {who} ({scores}; "
        f"up to {auc.high:.2f} is not ruled out).",
    )


def _inference(guesses: list[Inference], lead: str) -> Finding:
    """Of one column. The attacker that gains from members is not always the most accurate."""
    gaining = [g for g in guesses if g.advantage and g.advantage.low > 0]
    guess = max(gaining, key=lambda g: g.advantage.low if g.advantage else 0, default=guesses[0])
    right = percent(guess.members.value)
    text = f"{lead}{guess.column!r} is guessed right for {right} of people in the table"
    blind = f"Always guessing the commonest value gives {percent(guess.baseline.value)}."
    if guess.control is None or guess.advantage is None:
        return of_risk("unknown", f"{text}, with no holdout to compare. {blind}")
    text += f" and {percent(guess.control.value)} of the holdout"
    if not gaining:
        return of_risk("ok", f"{text}: being in the table made no clear difference. {blind}")
    level: Level = "bad" if guess.advantage.low > _LEAKY_ADVANTAGE else "warn"
    return of_risk(level, f"{text}: being in the table makes it easier. {blind}")
