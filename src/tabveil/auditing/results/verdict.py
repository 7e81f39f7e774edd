"""The findings in two grades, a list of uses and a headline."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from tabveil.auditing.results.findings import EXAMPLES, LEVELS, Finding, Level, listed, worst

Grade = Literal["poor", "fair", "good"]
_RISKS = {
    "bad": ("leak", "This release leaks. Do not publish it"),
    "warn": ("signal", "No clear leak was found, though an attack did a little better than chance"),
    "unknown": ("incomplete", "No leak was found, but the check for one is incomplete"),
    "ok": ("none_found", "No leak was found, which is not proof of privacy"),
}
_PAIRED_RISKS = {
    "bad": "This release leaks what it should hide",
    "warn": "Something of the hidden columns can still be guessed",
    "unknown": "The check for risk is incomplete",
    "ok": "No attacker guessed the hidden columns, which is not proof of privacy",
}
_UTILITIES: dict[Level, Grade] = {"bad": "poor", "warn": "fair", "ok": "good"}
_FITS = {"bad": "no", "warn": "no", "unknown": "unchecked", "ok": "yes"}


class Use(Struct, frozen=True):
    """Whether the release is fit for one purpose. The findings that name it say why."""

    purpose: str
    fit: str
    level: Level


class Verdict(Struct, frozen=True):
    risk: str
    utility: Grade
    headline: str
    findings: list[Finding]
    uses: list[Use]
    """Both worst first."""
    links: Grade | None = None
    """Of the links and histories alone. `utility` is never better."""

    def purposes(self, fit: str) -> list[str]:
        return [use.purpose for use in self.uses if use.fit == fit]


def verdict(findings: Iterable[Finding], paired: bool, links: Grade | None = None) -> Verdict:
    ranked, uses = sorted(findings, key=lambda x: LEVELS.index(x.level)), dict[str, Use]()
    for finding in ranked:
        if finding.use:
            uses.setdefault(finding.use, Use(finding.use, _FITS[finding.level], finding.level))
    level = worst(x.level for x in ranked if x.topic == "risk")
    risk, danger = _RISKS[level][0], _PAIRED_RISKS[level] if paired else _RISKS[level][1]
    # A leaking release resembles the real table for the wrong reason.
    sentences = [danger] if risk == "leak" else [_fitness([*uses.values()]), danger]
    if any((x.topic, x.level) == ("limits", "bad") for x in ranked):
        sentences.insert(0, "The limits that were set are not met")
    return Verdict(risk, grade(ranked), ". ".join(sentences) + ".", ranked, [*uses.values()], links)


def grade(findings: Iterable[Finding]) -> Grade:
    return _UTILITIES[worst(x.level for x in findings if x.topic == "utility")]


def _fitness(uses: Sequence[Use]) -> str:
    def at(level: Level, last: str) -> str:
        return listed((x.purpose for x in uses if x.level == level), EXAMPLES, last)

    if failed := at("bad", "and"):
        return f"Not fit for drawing conclusions: it fails on {failed}"
    if unfit := at("warn", "or"):
        return f"Fit for some uses, but not for {unfit}"
    return f"Fit for every use that was checked. Not checked: {at('unknown', 'and')}"
