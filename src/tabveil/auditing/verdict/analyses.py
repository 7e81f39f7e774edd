"""Whether each declared analysis would reach the real rows' conclusions on the release."""

from collections.abc import Iterator, Sequence

from tabveil.auditing.figures import percent
from tabveil.auditing.results import AnalysisAudit, Effect, Finding, Level
from tabveil.auditing.verdict.words import EXAMPLES, listed, of_use

_POOR = 3.0  # Times a real sample's mean error. Few intervals then hold the real value.


def of_analyses(analyses: Sequence[AnalysisAudit]) -> Iterator[Finding]:
    for analysis in analyses:
        yield from _of_analysis(analysis, f"the analysis {analysis.name!r}")
    text = "A release can keep every column and pair, and still get an adjusted effect wrong."
    if analyses:
        yield Finding("unknown", "context", text, "other analyses")
    else:
        text += " To check one, give --analysis, or [analyses.NAME] in --schema."
        yield Finding("unknown", "context", text, "regressions and other analyses")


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
        yield Finding("unknown", "context", "Too few real rows are left to compare curves.", use)
    if untested := analysis.terms("untested"):
        text = f"Not compared: {listed((f'{x.term} ({x.note})' for x in untested), EXAMPLES)}."
        yield Finding("ok" if analysis.errors else "unknown", "context", text, use)


def _of_errors(analysis: AnalysisAudit, use: str) -> Finding:
    mean = sum(analysis.errors) / len(analysis.errors)
    text = f"Estimates are {mean:.1f} real standard errors off on average"
    text += f" (in a real sample, {analysis.sample_error:.1f})."
    if off := sorted(analysis.terms("off"), key=lambda effect: -(effect.error or 0)):
        text += f" Too far for luck: {_both(analysis, off)}."
    level: Level = "ok"
    if off or mean > analysis.sample_error * _mean_bar(len(analysis.errors)):
        level = "bad" if mean > _POOR * analysis.sample_error else "warn"
    return of_use(level, use, text)


def _mean_bar(terms: int) -> float:
    """The multiple of its expectation that a mean of absolute normal errors seldom passes.

    One such error has a standard deviation of three quarters of its mean. Four of the mean's are
    allowed, as the terms are correlated and the mean is skewed.
    """
    return 1 + 4 * 0.75 / terms**0.5


def _both(analysis: AnalysisAudit, effects: Sequence[Effect]) -> str:
    unit = f"{analysis.ratio} " if analysis.ratio else ""
    texts = (
        f"{x.term} ({unit}{analysis.show(x.real.value)} in the real rows, "
        f"{analysis.show(x.released.value)} in the release)"
        for x in effects
        if x.real and x.released
    )
    return listed(texts, EXAMPLES)
