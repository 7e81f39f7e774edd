"""The findings in two grades, a list of uses and a headline."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from tabveil.auditing.results import LEVELS, Finding, Grade, Level, Limit, Use, Verdict
from tabveil.auditing.verdict.words import EXAMPLES, listed

_RISKS = {
    "bad": ("leak", "This release leaks. Do not publish it"),
    "warn": ("signal", "No clear leak was found, though an attack did a little better than chance"),
    "unknown": ("incomplete", "No leak was found, but the check for one is incomplete"),
    "ok": ("none_found", "No leak was found, which is not proof of privacy"),
}
_PAIRED_RISKS = _RISKS | {
    "bad": ("leak", "This release leaks what it should hide"),
    "warn": ("signal", "Something of the hidden columns can still be guessed"),
    "unknown": ("incomplete", "The check for risk is incomplete"),
    "ok": ("none_found", "No attacker guessed the hidden columns, which is not proof of privacy"),
}
_UTILITIES: dict[Level, Grade] = {"bad": "poor", "warn": "fair", "ok": "good"}
_FITS: dict[Level, Literal["no", "unchecked", "yes"]] = {
    "bad": "no",
    "warn": "no",
    "unknown": "unchecked",
    "ok": "yes",
}


def verdict(findings: Iterable[Finding], paired: bool) -> Verdict:
    ranked = sorted(findings, key=lambda finding: LEVELS.index(finding.level))

    def worst(topic: str) -> Level:
        return next((finding.level for finding in ranked if finding.topic == topic), "ok")

    uses: dict[str, Use] = {}
    for finding in ranked:
        if finding.use:
            uses.setdefault(finding.use, Use(finding.use, _FITS[finding.level], finding.level))
    risk, danger = (_PAIRED_RISKS if paired else _RISKS)[worst("risk")]
    # A leaking release resembles the real table for the wrong reason.
    sentences = [danger] if risk == "leak" else [_fitness([*uses.values()]), danger]
    if worst("limits") == "bad":
        sentences.insert(0, "The limits that were set are not met")
    headline = ". ".join(sentences) + "."
    return Verdict(risk, grade(ranked), headline, ranked, [*uses.values()])  # type: ignore[arg-type]


def grade(findings: Iterable[Finding]) -> Grade:
    """By the worst of those that count towards utility."""
    levels = (finding.level for finding in findings if finding.topic == "utility")
    return _UTILITIES[min(levels, key=LEVELS.index, default="ok")]


def _fitness(uses: Sequence[Use]) -> str:
    def at(level: Level, last: str) -> str:
        return listed((x.purpose for x in uses if x.level == level), EXAMPLES, last)

    if failed := at("bad", "and"):
        return f"Not fit for drawing conclusions: it fails on {failed}"
    if unfit := at("warn", "or"):
        return f"Fit for some uses, but not for {unfit}"
    return f"Fit for every use that was checked. Not checked: {at('unknown', 'and')}"


def of_limits(limits: Sequence[Limit]) -> Iterator[Finding]:
    for limit in (limit for limit in limits if not limit.met):
        value = "could not be measured" if limit.value is None else f"is {limit.value:.4g}"
        text = f"Limit missed: {limit.name} {value}, and may be at most {limit.ceiling:g}."
        yield Finding("bad", "limits", text)
    if limits and all(limit.met for limit in limits):
        yield Finding("ok", "limits", f"Every limit is met: {listed(x.name for x in limits)}.")
