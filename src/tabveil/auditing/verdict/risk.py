"""What the attacks show. A failed attack is never called proof of privacy."""

from collections.abc import Iterator, Sequence

from scipy.special import pdtrc

from tabveil.auditing.figures import percent
from tabveil.auditing.results import (
    Copies,
    Finding,
    Inference,
    Level,
    Membership,
    Paired,
    Risk,
    SecretLeakage,
)

# Rules of thumb, checked on copies and fresh samples by benchmarks/audit_power.py.
_LEAKY_AUC = 0.6
_LEAKY_SHARE = 0.01
_LEAKY_ADVANTAGE = 0.03
_OPEN_SECRET = 0.75


def _risk(level: Level, text: str) -> Finding:
    return Finding(level, "risk", text)


def _of_attacks(risk: Risk, whole: bool) -> Iterator[Finding]:
    """On copies and membership: of single rows, or of `whole` persons."""
    if risk.same_rows:
        what = "people, each with all their rows" if whole else "table, row for row"
        yield _risk("bad", f"The release is the real {what}.")
    if risk.exact:
        yield _exact(risk.exact, whole)
    if risk.near:
        yield _near(risk.near, whole)
    if risk.membership:
        yield of_membership(risk.membership, whole)


def of_synthetic(risk: Risk, sensitive: Sequence[str], has_holdout: bool) -> Iterator[Finding]:
    yield from _of_attacks(risk, whole=False)
    yield from (attacked := _of_guesses(risk)).values()
    if not has_holdout:
        yield _risk(
            "unknown",
            "There is no holdout, so these cannot be had: membership inference, the advantage in "
            "guessing a sensitive column, and the control for copies.",
        )
    for name in (name for name in sensitive if name not in attacked):
        yield _risk(
            "unknown",
            f"{name!r} was not attacked, as it has no two common values or is not in the release. "
            "For the real rows without it, as tabveil hide writes them, give --paired.",
        )


def of_persons(risk: Risk | None) -> Iterator[Finding]:
    """Of the attacks that know all of a person's rows."""
    if risk is None:
        yield _risk("unknown", "No whole person could be attacked.")
        return
    yield from _of_attacks(risk, whole=True)
    for found in _of_guesses(risk).values():
        yield _risk(found.level, f"From all else about a person, {found.text}")


def _of_guesses(risk: Risk) -> dict[str, Finding]:
    columns = dict.fromkeys(guess.column for guess in risk.inference)
    return {x: _inference([y for y in risk.inference if y.column == x]) for x in columns}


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
    """The holdout is the better yardstick. Chance is rough, so it gets a wide margin.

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
        return _risk(
            "ok", f"None of the {copies.tried:,} unique real {unit} is in the release{how}."
        )
    level = _level(copies)
    count = f"{copies.found:,} of the {copies.tried:,} unique real {unit}"
    count += f" ({percent(copies.share.value)})"
    text = f"{count} are in the release{how}."
    if level == "ok":
        text = f"No sign of copied {unit}: {count} match, which luck explains."
    return _risk(level, f"{text} {_against(copies)}")


def _near(copies: Copies, whole: bool) -> Finding:
    unit, other = ("person", "real one") if whole else ("row", "person's")
    level = _level(copies, spare=2)
    return _risk(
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
        return _risk("bad", f"An attacker can tell {who} ({scores}).")
    if auc.low > 0.5 or excess > 0:
        return _risk(
            "warn",
            f"An attacker does a little better than chance at telling {who} "
            f"({scores}). Differential privacy limits such a trace, but does not remove it.",
        )
    if auc.high > 0.65 or membership.copy_auc < _LEAKY_AUC:
        return _risk(
            "unknown",
            f"Membership inference is inconclusive ({scores}): the holdout is too small, or "
            f"nearly every {shared} is shared by several people.",
        )
    return _risk(
        "ok",
        f"None of {len(membership.attacks)} attacks could tell {who} ({scores}; "
        f"up to {auc.high:.2f} is not ruled out).",
    )


def _inference(guesses: list[Inference]) -> Finding:
    """Of one column. The attacker that gains from members is not always the most accurate."""
    gaining = [g for g in guesses if g.advantage and g.advantage.low > 0]
    guess = max(gaining, key=lambda g: g.advantage.low if g.advantage else 0, default=guesses[0])
    right = percent(guess.members.value)
    text = f"{guess.column!r} is guessed right for {right} of people in the table"
    blind = f"Always guessing the commonest value gives {percent(guess.baseline.value)}."
    if guess.control is None or guess.advantage is None:
        return _risk("unknown", f"{text}, with no holdout to compare. {blind}")
    text += f" and {percent(guess.control.value)} of the holdout"
    if not gaining:
        return _risk("ok", f"{text}: being in the table made no clear difference. {blind}")
    level: Level = "bad" if guess.advantage.low > _LEAKY_ADVANTAGE else "warn"
    return _risk(level, f"{text}: being in the table makes it easier. {blind}")


def of_paired(paired: Paired, risk: Risk) -> Iterator[Finding]:
    if not paired.aligned:
        yield _risk(
            "unknown",
            "The rows are out of the real table's order, or changed beyond recognition. No "
            "attacker was run, as it would fail whatever the release tells. Audit a release "
            "that was made without --shuffle.",
        )
        return
    if not paired.secrets:
        yield _risk("unknown", "No sensitive column with two values or more was attacked.")
    for secret in paired.secrets:
        yield _secret(secret)
        if secret.in_runs:
            text = f"The order of the rows tells of {secret.column!r}. Publish them shuffled."
            yield _risk("warn", text)
        most, least = secret.groups[0], secret.groups[-1]
        if most.rows_changed > 0.02 and most.changed > 5 * least.changed and least.rows >= 30:
            yield _risk(
                "warn",
                f"Rows change for {percent(most.rows_changed)} of {most.name!r} but for "
                f"{percent(least.rows_changed)} of {least.name!r}. Anyone who knows a person's "
                f"true values learns about {secret.column!r} from seeing them changed.",
            )
    whole = (
        f" {percent(risk.exact.share.value)} of the unique rows are unchanged."
        if risk.exact
        else ""
    )
    yield Finding(
        "warn",
        "context",
        f"These are real people's rows: not anonymous, and not differentially private.{whole}",
    )


def _secret(secret: SecretLeakage) -> Finding:
    auc = secret.attackers[0].auc
    scores = (
        f"AUC {auc.value:.2f}, against {secret.dropped_auc:.2f} if it were merely dropped and "
        f"{secret.floor_auc:.2f} from the unchanged columns alone"
    )
    if auc.low > 0.5 and auc.value >= _OPEN_SECRET:
        return _risk("bad", f"{secret.column!r} can be guessed from the release ({scores}).")
    exposed, group = secret.exposed_auc, f"{secret.column} = {secret.exposed_group}"
    if exposed.low > 0.5 and (exposed.value >= _OPEN_SECRET or auc.low <= 0.5):
        text = f"Rows with {group} can be told from the rest with an AUC of {exposed.value:.2f}"
        level: Level = "bad" if exposed.value >= _OPEN_SECRET else "warn"
        return _risk(level, f"{text} (over all values: {scores}).")
    if auc.low > 0.5:
        return _risk("warn", f"{secret.column!r} can still be guessed in part ({scores}).")
    if auc.high > 0.65:
        return _risk("unknown", f"There are too few rows to judge {secret.column!r} ({scores}).")
    return _risk("ok", f"No attacker beat a coin on {secret.column!r} ({scores}).")
