"""The named figures of an audit.

These names are those of the JSON too. For every figure, lower is better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tabveil.auditing.options import AuditOptions
from tabveil.auditing.results import (
    AnalysisAudit,
    Contrasts,
    Details,
    Links,
    Paired,
    ReleaseAudit,
    Risk,
    Utility,
)


@dataclass(frozen=True)
class Figure:
    title: str
    meaning: str
    part: Literal[
        "analyses", "contrasts", "details", "utility", "risk", "paired", "links", "persons"
    ]
    is_share: bool = False
    lacking: str = "The table has too few rows."
    """Why it may be impossible to measure, though the options allow it."""
    is_count: bool = False

    def show(self, value: float) -> str:
        if self.is_count:
            return f"{value:,.0f}"
        if self.is_share:
            return percent(value)
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if value >= 0.1 else 4}f}"


def percent(share: float) -> str:
    """A share that is neither none nor all never reads as such."""
    if 0 < share < 0.0001 or 0.999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.9%"
    return f"{share:.{0 if share in (0, 1) else 2 if abs(share) < 0.01 else 1}%}"


_UNORDERED = "No ordered or two-valued column varies."
_UNLEARNT = "The release has no sensitive column with two common values for a model to learn."
_UNATTACKED = "No sensitive column with two values or more could be attacked."
_UNFITTED = "No declared term can be estimated from the real rows, or the release lacks a column."
_UNGROUPED = "No column has two large groups to compare, or too many columns to search all pairs."
_NOBODY = "The release has no person with a key of their own, or there are too few people."
_CHILDLESS = "No parent has several rows, or the release lacks their columns."


def _leakage(title: str, meaning: str) -> Figure:
    return Figure(title, f"In bits. {meaning}", "paired", lacking=_UNATTACKED)


FIGURES = {
    "effect_error": Figure(
        "Coefficient error",
        "The mean over the declared analyses' terms, in real standard errors.",
        "analyses",
        lacking=_UNFITTED,
    ),
    "flipped_effects": Figure(
        "Flipped effects",
        "Clear in the real rows, and of the other sign in the release.",
        "analyses",
        lacking=_UNFITTED,
        is_count=True,
    ),
    "spurious_effects": Figure(
        "Spurious effects",
        "Clear in the release, and not there in the real rows.",
        "analyses",
        lacking=_UNFITTED,
        is_count=True,
    ),
    "survival_error": Figure(
        "Survival gap",
        "The largest distance between a real and a released survival curve.",
        "analyses",
        True,
        "No survival curve is known well enough from the real rows, or the release lacks a column.",
    ),
    "reversed_contrasts": Figure(
        "Reversed contrasts",
        "Pairs of columns in which two large groups clearly differ, the other way in the release.",
        "contrasts",
        lacking=_UNGROUPED,
        is_count=True,
    ),
    "invented_contrasts": Figure(
        "Invented contrasts",
        "Other pairs in which two large groups clearly differ in the release alone.",
        "contrasts",
        lacking=_UNGROUPED,
        is_count=True,
    ),
    "vanished_outcomes": Figure(
        "Vanished outcomes",
        "Values with at most a tenth of their rows left, beyond what luck explains.",
        "details",
        is_count=True,
    ),
    "rare_error": Figure(
        "Rare outcomes",
        "Mean relative error in the share of a value that at most 5% of real rows have.",
        "details",
        True,
        "No value has at least 30 real rows and at most 5% of them.",
    ),
    "tail_error": Figure(
        "Tails",
        "The same for the rows beyond a real percentile: 1, 5, 95 or 99.",
        "details",
        True,
        "No column of numbers has a tail of 30 real rows.",
    ),
    "out_of_range": Figure(
        "Out of range",
        "Rows with a value outside the real column's range.",
        "details",
        True,
        "No column holds numbers or dates.",
    ),
    "impossible_rows": Figure(
        "Impossible rows",
        "Rows with two cells that no real row has together, where chance would give 30.",
        "details",
        True,
        "There is only one column.",
    ),
    "broken_rules": Figure(
        "Broken rules",
        "Rows that break a rule of the schema.",
        "details",
        True,
        "The release lacks a column of each rule.",
    ),
    "relations_lost": Figure(
        "Relations lost",
        "Beyond sampling noise, in the pairs that are related in the real table.",
        "utility",
        True,
        "No pair of real columns is related clearly enough to show in this many rows.",
    ),
    "downstream_error": Figure(
        "Downstream error",
        "Of a model that is trained on the release and tested on real rows.",
        "utility",
        lacking="The release lacks the target column, or has no value in it.",
    ),
    "prediction_lost": Figure(
        "Prediction lost",
        "How far that model's AUC falls from a real sample's towards a coin toss.",
        "utility",
        True,
        "Real rows do not clearly predict the target, or the release has no value in it.",
    ),
    "tv1": Figure("One-way total variation", "The share of rows misplaced in a column.", "utility"),
    "tv2": Figure(
        "Two-way total variation",
        "The same for a pair of columns.",
        "utility",
        lacking="There is only one column.",
    ),
    "tv3": Figure(
        "Three-way total variation",
        "The same for three columns.",
        "utility",
        lacking="There are fewer than three columns.",
    ),
    "covariance_error": Figure(
        "Covariance error", "Relative, over the ordered columns.", "utility", lacking=_UNORDERED
    ),
    "counting_error": Figure(
        "Counting queries",
        "Relative error of counts in random boxes on three columns.",
        "utility",
        lacking="No query holds for between 5% and 95% of the real rows.",
    ),
    "threshold_error": Figure(
        "Linear thresholds",
        "Relative error of counts in random half-spaces on three columns.",
        "utility",
        lacking=_UNORDERED,
    ),
    "sliced_wasserstein": Figure(
        "Sliced Wasserstein distance",
        "How far rows must move, over the ordered columns.",
        "utility",
        lacking=_UNORDERED,
    ),
    "classifier_auc": Figure(
        "Real-or-synthetic AUC",
        "Of a classifier that tries to tell the two apart. 0.5 is a coin toss.",
        "utility",
    ),
    "membership_auc": Figure(
        "Membership AUC", "Of the best attack on who is in the table. 0.5 is a coin toss.", "risk"
    ),
    "membership_tpr": Figure(
        "Members named", "By the best attack, when it may wrongly name 1% of others.", "risk", True
    ),
    "exact_copies": Figure(
        "Exact copies",
        "Of the unique real rows, those found in the release.",
        "risk",
        True,
        "No real row is unique.",
    ),
    "near_copies": Figure(
        "Near copies",
        "People with a released row under half as far away as any other person's.",
        "risk",
        True,
    ),
    "inference_accuracy": Figure(
        "Inference accuracy",
        "Of the best guess at a sensitive column, for people in the table.",
        "risk",
        True,
        _UNLEARNT,
    ),
    "inference_advantage": Figure(
        "Inference advantage",
        "How much more often it is right for them than for the holdout.",
        "risk",
        True,
        _UNLEARNT,
    ),
    "attacker_auc": Figure(
        "Attacker's AUC",
        "Of the best fresh attacker on a hidden column. 0.5 is a coin toss.",
        "paired",
        lacking=_UNATTACKED,
    ),
    "mutual_information": _leakage("Mutual information", "The average gain in log-loss."),
    "alpha_leakage": _leakage("Alpha-leakage", "The gain in alpha-loss, at alpha = 2."),
    "maximal_alpha_leakage": _leakage("Maximal alpha-leakage", "The same under the worst prior."),
    "maximal_leakage": _leakage("Maximal leakage", "The most gained on any guess about it."),
    "distortion": Figure(
        "Distortion",
        "Mean over all cells: 1 for a changed label, squared deviations for a number.",
        "paired",
    ),
    "cells_changed": Figure("Cells changed", "Of all the released cells.", "paired", True),
    "broken_links": Figure(
        "Broken links",
        "Rows whose link or lookup matches no single row.",
        "links",
        True,
        "No table has a link.",
    ),
    "repeated_keys": Figure(
        "Repeated keys", "Rows whose key is blank or repeated.", "links", True, "There is no key."
    ),
    "varying_constants": Figure(
        "Varying constants",
        "Families in which a column varies that real siblings agree in.",
        "links",
        True,
        "No column is constant among real siblings, or no released parent has several rows.",
    ),
    "links_lost": Figure(
        "Links lost",
        "How far the worst aspect is on the way from a real sample to rows dealt out at random.",
        "links",
        True,
        "Dealing the real rows out at random changes nothing that so many people can show.",
    ),
    "children_error": Figure(
        "Numbers of rows",
        "Total variation of a parent's column against its number of rows.",
        "links",
        lacking="No parent has a column.",
    ),
    "parent_error": Figure(
        "Parent against child",
        "Total variation of an ancestor's column against one of the row's.",
        "links",
        lacking="No table and its ancestor both have a column.",
    ),
    "sibling_error": Figure(
        "Siblings",
        "Total variation of a row's column against one of the next row's, or of any sibling's.",
        "links",
        lacking=_CHILDLESS,
    ),
    "gap_error": Figure(
        "Gaps in time",
        "Total variation of the time between two rows against a column of either.",
        "links",
        lacking="No table has an order and several rows for a parent.",
    ),
    "ever_error": Figure(
        "Ever had both",
        "Relative error in the share of people with a row of one kind and a row of another.",
        "links",
        lacking="No kind of row belongs to 30 real people.",
    ),
    "person_membership_auc": Figure(
        "Membership AUC of persons",
        "Of the best attack that knows all of a person's rows. 0.5 is a coin toss.",
        "persons",
        lacking=_NOBODY,
    ),
    "person_copies": Figure(
        "Persons copied",
        "Of the unique real people, those found in the release with all their rows.",
        "persons",
        True,
        "No real person is unique, or the release has no person with a key of their own.",
    ),
    "person_near_copies": Figure(
        "Persons nearly copied",
        "People with a released person under half as far away as any other real one.",
        "persons",
        True,
        _NOBODY,
    ),
}


def _of_parts(*parts: str) -> tuple[str, ...]:
    return tuple(name for name, figure in FIGURES.items() if figure.part in parts)


OF_LINKED = _of_parts("links", "persons")
OF_UTILITY = _of_parts("utility", "details", "contrasts", "analyses")
_OF_EFFECTS = ("effect_error", "flipped_effects", "spurious_effects")
_OF_MEMBERS = ("membership_auc", "membership_tpr")
_OF_INFERENCE = ("inference_accuracy", "inference_advantage")
OF_COPIES = ("exact_copies", "near_copies")
OF_ALL_ROWS = (*_OF_MEMBERS, *OF_COPIES, "inference_advantage", *_of_parts("persons"))
"""The figures that depend on single rows of the release."""


def ruled_out(options: AuditOptions, has_holdout: bool) -> dict[str, str]:
    """The figures that these options cannot give, and why."""
    why = "It is for linked tables, or for one table of histories with --person and --order."
    reasons = {} if options.is_linked else dict.fromkeys(OF_LINKED, why)
    analyses = [analysis for schema in options.schemas for analysis in schema.analyses]
    specs = (spec for schema in options.schemas for spec in schema.columns.values())
    if options.target is None:
        why = "It needs a column to predict: give --target."
        reasons |= dict.fromkeys(["downstream_error", "prediction_lost"], why)
    if not any(analysis.time for analysis in analyses):
        reasons["survival_error"] = 'It needs an analysis with model = "survival" in --schema.'
    if not (analyses or options.formulas):
        why = "It needs an analysis: give --analysis, or [analyses.NAME] in --schema."
        reasons |= dict.fromkeys(_OF_EFFECTS, why)
    if not any(x.rules for x in options.schemas) and not any(
        x.asked_if or x.derived for x in specs
    ):
        reasons["broken_rules"] = "It needs [rules], asked_if or derived in --schema."
    if options.paired:
        why = "It is for synthetic tables: a paired release has everyone's own row by design."
        return reasons | dict.fromkeys([*_OF_MEMBERS, "near_copies", *_OF_INFERENCE], why)
    if not has_holdout:
        why = "It needs real rows that the release never saw: give --holdout, from tabveil split."
        reasons |= dict.fromkeys([*_OF_MEMBERS, "inference_advantage"], why)
        reasons.setdefault("person_membership_auc", why)
    if not options.sensitive:
        reasons |= dict.fromkeys(_OF_INFERENCE, "It needs a column to guess: give --sensitive.")
    why = "It is for a release of tabveil hide: give --paired."
    return reasons | dict.fromkeys(_of_parts("paired"), why)


def unmeasured(values: Mapping[str, float | None], reasons: Mapping[str, str]) -> dict[str, str]:
    return {x: reasons.get(x, FIGURES[x].lacking) for x, value in values.items() if value is None}


def collect(
    utility: Utility,
    details: Details,
    contrasts: Contrasts,
    analyses: Sequence[AnalysisAudit],
    risk: Risk,
    paired: Paired | None,
) -> dict[str, float | None]:
    """Where there are several attacks or sensitive columns, the worst counts."""
    lost = utility.prediction.lost if utility.prediction else None
    found = {name: [x.release] for name, x in (utility.measures | details.measures).items()}
    found |= _of_analyses(analyses) | {
        "prediction_lost": [] if lost is None else [lost],
        "vanished_outcomes": [float(len(details.vanished))],
        "broken_rules": [] if details.broken is None else [details.broken],
    }
    found |= _of_contrasts([contrasts]) | _of_risk(risk)
    if paired:
        found |= {"distortion": [paired.distortion], "cells_changed": [paired.changed]}
        for secret in paired.secrets:
            scores = {"attacker_auc": secret.attackers[0].auc.value, **secret.leakage}
            for name, score in scores.items():
                found.setdefault(name, []).append(score)
    return {
        name: max(found.get(name, []), default=None)
        for name, figure in FIGURES.items()
        if name not in OF_LINKED and (paired or figure.part != "paired")
    }


def collect_linked(
    tables: Sequence[ReleaseAudit], links: Links, persons: Risk | None
) -> dict[str, float | None]:
    """The worst table counts, and so does an attack on whole persons. Counts are added up."""
    found: dict[str, list[float]] = {name: [] for name in FIGURES}
    for name, value in (item for table in tables for item in table.figures.items()):
        found[name] += [] if value is None else [value]
    found |= {name: [sum(x)] for name, x in found.items() if x and FIGURES[name].is_count}
    found |= {name: [] for name in _of_parts("analyses")}
    found |= _of_analyses([analysis for table in tables for analysis in table.analyses])
    # One table of histories has no name, and its own pairs include those of a row and its person.
    across = [x.contrasts for x in links.errors if (x.aspect, x.table) != ("parents", "")]
    found |= _of_contrasts([*(table.contrasts for table in tables), *across])
    whole = _of_risk(persons or Risk())
    for name in (*_OF_MEMBERS, *_OF_INFERENCE):
        found[name] += whole[name]
    found |= {name: [errors.release] for name, errors in links.measures.items()} | {
        "broken_links": [x.released_share for x in links.faults if x.kind != "key"],
        "repeated_keys": [x.released_share for x in links.faults if x.kind == "key"],
        "varying_constants": [x.released for x in links.constants],
        "links_lost": [min(x.lost, 1.0) for x in links.errors if x.lost is not None],
        "person_membership_auc": whole["membership_auc"],
        "person_copies": whole["exact_copies"],
        "person_near_copies": whole["near_copies"],
    }
    return {x: max(found[x], default=None) for x in FIGURES if FIGURES[x].part != "paired"}


def _of_risk(risk: Risk) -> dict[str, list[float]]:
    attacks = risk.membership.attacks if risk.membership else []
    return {
        "membership_auc": [attack.auc.value for attack in attacks],
        "membership_tpr": [attack.exposed.value for attack in attacks],
        "exact_copies": [risk.exact.share.value] if risk.exact else [],
        "near_copies": [risk.near.share.value] if risk.near else [],
        "inference_accuracy": [guess.members.value for guess in risk.inference],
        "inference_advantage": [g.advantage.value for g in risk.inference if g.advantage],
    }


def _of_contrasts(searches: Sequence[Contrasts]) -> dict[str, list[float]]:
    """A search of only some pairs must not meet a limit."""
    known = any(x.compared for x in searches) and all(x.complete for x in searches)
    return {
        f"{state}_contrasts": [float(sum(len(x.that_are(state)) for x in searches))]
        if known
        else []
        for state in ("reversed", "invented")
    }


def _of_analyses(analyses: Sequence[AnalysisAudit]) -> dict[str, list[float]]:
    """If one cannot be run on the release, the others must not meet a limit in its place."""
    if any(analysis.absent for analysis in analyses):
        return {}
    found = {"survival_error": [x.gap for a in analyses for x in a.curves if x.gap is not None]}
    if errors := [error for analysis in analyses for error in analysis.errors]:
        found["effect_error"] = [sum(errors) / len(errors)]
        found["flipped_effects"] = [float(sum(len(a.terms("flipped")) for a in analyses))]
        found["spurious_effects"] = [float(sum(len(a.terms("spurious")) for a in analyses))]
    return found
