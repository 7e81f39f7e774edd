"""Whether each declared analysis would reach the real rows' conclusions on the release."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tabveil.auditing.results.findings import (
    EXAMPLES,
    Finding,
    Values,
    listed,
    of_use,
    percent,
    unchecked,
)

EffectState = Literal["flipped", "lost", "spurious", "off", "agrees", "untested"]
_POOR = 3.0  # Times a real sample's mean error. Few intervals then hold the real value.


class Coefficient(Struct, frozen=True):
    """On the model's own scale, with a robust standard error and a 95% interval."""

    value: float
    se: float
    low: float
    high: float


class Effect(Struct, frozen=True):
    """One term of an analysis, fitted on the real rows and on the released ones."""

    term: str
    real: Coefficient | None
    released: Coefficient | None
    error: float | None
    """Their distance in real standard errors, at most 20."""
    state: EffectState
    note: str


class Survival(Struct, frozen=True):
    """Kaplan-Meier steps."""

    times: list[float]
    shares: list[float]
    se: list[float]


class CurvePair(Struct, frozen=True):
    group: str
    real: Survival
    released: Survival | None
    gap: float | None
    """The largest difference between the two, where the real curve is well known."""
    differs: bool


class AnalysisAudit(Struct, frozen=True):
    name: str
    model: str | None
    outcome: str
    time: str | None
    ratio: str | None
    """What exp(value) is called, for a model that has ratios."""
    notes: list[str]
    effects: list[Effect]
    curves: list[CurvePair]
    sample_error: float
    """The mean `error` that a second real sample of the release's size would have."""
    absent: list[str]
    """Its columns that the release lacks."""

    def show(self, value: float) -> str:
        """As a ratio if the model has them, and with enough digits to tell it from no effect."""
        if self.ratio and abs(value) < math.log(10):
            return f"{math.exp(value):.{5 if 0 < abs(value) < 0.001 else 3}f}"
        shown = math.exp(min(value, 700)) if self.ratio else value
        return f"{shown:,.0f}" if 100 <= abs(shown) < 1e9 else f"{shown:#.3g}"

    @property
    def errors(self) -> list[float]:
        return [effect.error for effect in self.effects if effect.error is not None]

    def terms(self, state: EffectState) -> list[Effect]:
        return [effect for effect in self.effects if effect.state == state]


def figures_of_analyses(analyses: Sequence[AnalysisAudit]) -> Values:
    """If one cannot be run on the release, the others must not meet a limit in its place."""
    if any(analysis.absent for analysis in analyses):
        return
    yield from (("survival_error", x.gap) for analysis in analyses for x in analysis.curves)
    if errors := [error for analysis in analyses for error in analysis.errors]:
        yield "effect_error", sum(errors) / len(errors)
        yield "flipped_effects", sum(len(x.terms("flipped")) for x in analyses)
        yield "spurious_effects", sum(len(x.terms("spurious")) for x in analyses)


def of_analyses(analyses: Sequence[AnalysisAudit]) -> Iterator[Finding]:
    for analysis in analyses:
        yield from _of_analysis(analysis, f"the analysis {analysis.name!r}")
    text = "A release can keep every column and pair, and still get an adjusted effect wrong."
    if analyses:
        yield unchecked("other analyses", text)
    else:
        text += " To check one, give --analysis, or [analyses.NAME] in --schema."
        yield unchecked("regressions and other analyses", text)


def _of_analysis(analysis: AnalysisAudit, use: str) -> Iterator[Finding]:
    if analysis.absent:
        names = listed(map(repr, analysis.absent))
        yield of_use("warn", use, f"It cannot be run, as the release lacks {names}.")
        return
    if flipped := analysis.terms("flipped"):
        yield of_use("bad", use, f"An effect changes sign: {_both(analysis, flipped)}.")
    if lost := analysis.terms("lost"):
        terms = listed(x.term for x in lost)
        if analysis.model == "mean":
            terms = "the mean" if len(analysis.effects) == 1 else f"the mean for {terms}"
        yield of_use("bad", use, f"The release cannot estimate {terms}, and the real rows can.")
    if spurious := analysis.terms("spurious"):
        text = (
            f"The release shows an effect that the real rows do not: {_both(analysis, spurious)}."
        )
        yield of_use("warn", use, text)
    if apart := [f"{x.group} (by {percent(x.gap or 0)})" for x in analysis.curves if x.differs]:
        yield of_use("warn", use, f"Survival strays from the real curve for {listed(apart)}.")
    if analysis.errors:
        yield _of_errors(analysis, use)
    gaps = [x.gap for x in analysis.curves if x.gap is not None]
    if gaps and not apart:
        text = f"Survival is within {percent(max(gaps))} of the real curves, which luck explains."
        yield of_use("ok", use, text)
    elif not gaps and not analysis.effects:
        yield unchecked(use, "Too few real rows are left to compare curves.")
    if untested := analysis.terms("untested"):
        text = f"Not compared: {listed((f'{x.term} ({x.note})' for x in untested), EXAMPLES)}."
        yield Finding("ok" if analysis.errors else "unknown", "context", text, use)


def _of_errors(analysis: AnalysisAudit, use: str) -> Finding:
    mean = sum(analysis.errors) / len(analysis.errors)
    text = f"Estimates are {mean:.1f} real standard errors off on average"
    text += f" (in a real sample, {analysis.sample_error:.1f})."
    if off := sorted(analysis.terms("off"), key=lambda effect: -(effect.error or 0)):
        text += f" Too far for luck: {_both(analysis, off)}."
    # An absolute normal error has a standard deviation of three quarters of its mean. Four of the
    # mean's are allowed, as the terms are correlated and the mean is skewed.
    if not off and mean <= analysis.sample_error * (1 + 4 * 0.75 / len(analysis.errors) ** 0.5):
        return of_use("ok", use, text)
    return of_use("bad" if mean > _POOR * analysis.sample_error else "warn", use, text)


def _both(analysis: AnalysisAudit, effects: Sequence[Effect]) -> str:
    unit = f"{analysis.ratio} " if analysis.ratio else ""
    texts = (
        f"{x.term} ({unit}{analysis.show(x.real.value)} in the real rows, "
        f"{analysis.show(x.released.value)} in the release)"
        for x in effects
        if x.real and x.released
    )
    return listed(texts, EXAMPLES)
