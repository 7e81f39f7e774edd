"""The named figures of an audit.

These names are those of the JSON too. For every figure, lower is better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from tabveil.auditing.options import AuditOptions
from tabveil.auditing.results import (
    AnalysisAudit,
    Contrasts,
    ContrastState,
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
    lacking: str = "The table has too few rows."
    """Why it may be impossible to measure, though the options allow it."""

    def show(self, value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if value >= 0.1 else 4}f}"


class Share(Figure):
    def show(self, value: float) -> str:
        return percent(value)


class Count(Figure):
    """Of a database, it is the sum over the tables."""

    def show(self, value: float) -> str:
        return f"{value:,.0f}"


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
_UNTIMED = "No two tables have rows so close in time for 30 real people."
_CHILDLESS = "No parent has several rows, or the release lacks their columns."


def _leakage(title: str, meaning: str) -> Figure:
    return Figure(title, f"In bits. {meaning}", _UNATTACKED)


_ANALYSES = {
    "effect_error": Figure(
        "Coefficient error",
        "The mean over the declared analyses' terms, in real standard errors.",
        _UNFITTED,
    ),
    "flipped_effects": Count(
        "Flipped effects",
        "Clear in the real rows, and of the other sign in the release.",
        _UNFITTED,
    ),
    "spurious_effects": Count(
        "Spurious effects", "Clear in the release, and not there in the real rows.", _UNFITTED
    ),
    "survival_error": Share(
        "Survival gap",
        "The largest distance between a real and a released survival curve.",
        "No survival curve is known well enough from the real rows, or the release lacks a column.",
    ),
}
_CONTRASTS = {
    "reversed_contrasts": Count(
        "Reversed contrasts",
        "Pairs of columns in which two large groups clearly differ, the other way in the release.",
        _UNGROUPED,
    ),
    "invented_contrasts": Count(
        "Invented contrasts",
        "Other pairs in which two large groups clearly differ in the release alone.",
        _UNGROUPED,
    ),
    "lost_contrasts": Count(
        "Lost contrasts",
        "Other pairs in which the release keeps under a quarter of a clear real gap.",
        _UNGROUPED,
    ),
}
_DETAILS = {
    "vanished_outcomes": Count(
        "Vanished outcomes",
        "Values with at most a tenth of their rows left, beyond what luck explains.",
    ),
    "rare_error": Share(
        "Rare outcomes",
        "Mean relative error in the share of a value that at most 5% of real rows have.",
        "No value has at least 30 real rows and at most 5% of them.",
    ),
    "tail_error": Share(
        "Tails",
        "The same for the rows beyond a real percentile: 1, 5, 95 or 99.",
        "No column of numbers has a tail of 30 real rows.",
    ),
    "out_of_range": Share(
        "Out of range",
        "Rows with a value outside the real column's range.",
        "No column holds numbers or dates.",
    ),
    "impossible_rows": Share(
        "Impossible rows",
        "Rows with two cells that no real row has together, where chance would give 30.",
        "There is only one column.",
    ),
    "broken_rules": Share(
        "Broken rules",
        "Rows that break a rule of the schema.",
        "The release lacks a column of each rule.",
    ),
}
_UTILITY = {
    "relations_lost": Share(
        "Relations lost",
        "Beyond sampling noise, in the pairs that are related in the real table.",
        "No pair of real columns is related clearly enough to show in this many rows.",
    ),
    "downstream_error": Figure(
        "Downstream error",
        "Of a model that is trained on the release and tested on real rows.",
        "The release lacks the target column, or has no value in it.",
    ),
    "prediction_lost": Share(
        "Prediction lost",
        "How far that model's AUC falls from a real sample's towards a coin toss.",
        "Real rows do not clearly predict the target, or the release has no value in it.",
    ),
    "tv1": Figure("One-way total variation", "The share of rows misplaced in a column."),
    "tv2": Figure(
        "Two-way total variation", "The same for a pair of columns.", "There is only one column."
    ),
    "tv3": Figure(
        "Three-way total variation",
        "The same for three columns.",
        "There are fewer than three columns.",
    ),
    "covariance_error": Figure(
        "Covariance error", "Relative, over the ordered columns.", _UNORDERED
    ),
    "counting_error": Figure(
        "Counting queries",
        "Relative error of counts in random boxes on three columns.",
        "No query holds for between 5% and 95% of the real rows.",
    ),
    "threshold_error": Figure(
        "Linear thresholds",
        "Relative error of counts in random half-spaces on three columns.",
        _UNORDERED,
    ),
    "sliced_wasserstein": Figure(
        "Sliced Wasserstein distance",
        "How far rows must move, over the ordered columns.",
        _UNORDERED,
    ),
    "classifier_auc": Figure(
        "Real-or-synthetic AUC",
        "Of a classifier that tries to tell the two apart. 0.5 is a coin toss.",
    ),
}
_RISK = {
    "membership_auc": Figure(
        "Membership AUC", "Of the best attack on who is in the table. 0.5 is a coin toss."
    ),
    "membership_tpr": Share(
        "Members named", "By the best attack, when it may wrongly name 1% of others."
    ),
    "exact_copies": Share(
        "Exact copies",
        "Of the unique real rows, those found in the release.",
        "No real row is unique.",
    ),
    "near_copies": Share(
        "Near copies", "People with a released row under half as far away as any other person's."
    ),
    "inference_accuracy": Share(
        "Inference accuracy",
        "Of the best guess at a sensitive column, for people in the table.",
        _UNLEARNT,
    ),
    "inference_advantage": Share(
        "Inference advantage",
        "How much more often it is right for them than for the holdout.",
        _UNLEARNT,
    ),
}
_PAIRED = {
    "attacker_auc": Figure(
        "Attacker's AUC",
        "Of the best fresh attacker on a hidden column. 0.5 is a coin toss.",
        _UNATTACKED,
    ),
    "mutual_information": _leakage("Mutual information", "The average gain in log-loss."),
    "alpha_leakage": _leakage("Alpha-leakage", "The gain in alpha-loss, at alpha = 2."),
    "maximal_alpha_leakage": _leakage("Maximal alpha-leakage", "The same under the worst prior."),
    "maximal_leakage": _leakage("Maximal leakage", "The most gained on any guess about it."),
    "distortion": Figure(
        "Distortion", "Mean over all cells: 1 for a changed label, squared deviations for a number."
    ),
    "cells_changed": Share("Cells changed", "Of all the released cells."),
}
_LINKS = {
    "broken_links": Share(
        "Broken links", "Rows whose link or lookup matches no single row.", "No table has a link."
    ),
    "repeated_keys": Share(
        "Repeated keys", "Rows whose key is blank or repeated.", "There is no key."
    ),
    "varying_constants": Share(
        "Varying constants",
        "Families in which a column varies that real siblings agree in.",
        "No column is constant among real siblings, or no released parent has several rows.",
    ),
    "links_lost": Share(
        "Links lost",
        "How far the worst aspect is on the way from a real sample to rows dealt out at random.",
        "Dealing the real rows out at random changes nothing that so many people can show.",
    ),
    "children_error": Figure(
        "Numbers of rows",
        "Total variation of a parent's column against its number of rows.",
        "No parent has a column.",
    ),
    "parent_error": Figure(
        "Parent against child",
        "Total variation of an ancestor's column against one of the row's.",
        "No table and its ancestor both have a column.",
    ),
    "sibling_error": Figure(
        "Siblings",
        "Total variation of a row's column against one of the next row's, or of any sibling's.",
        _CHILDLESS,
    ),
    "gap_error": Figure(
        "Gaps in time",
        "Total variation of the time between two rows against a column of either.",
        "No table has an order and several rows for a parent.",
    ),
    "since_error": Figure(
        "Time since a parent's date",
        "Total variation of the time since an ancestor's date against a column of the row.",
        "No table and its ancestor both have a date.",
    ),
    "same_time_error": Figure(
        "At the same time",
        "Relative error in the share of people with rows of two kinds and tables at one time.",
        _UNTIMED,
    ),
    "follows_error": Figure(
        "What follows what across tables",
        "Relative error in the share of people with a row of one kind soon after another table's.",
        _UNTIMED,
    ),
    "ever_error": Figure(
        "Ever had both",
        "Relative error in the share of people with a row of one kind and a row of another.",
        "No kind of row belongs to 30 real people.",
    ),
}
_PERSONS = {
    "person_membership_auc": Figure(
        "Membership AUC of persons",
        "Of the best attack that knows all of a person's rows. 0.5 is a coin toss.",
        _NOBODY,
    ),
    "person_copies": Share(
        "Persons copied",
        "Of the unique real people, those found in the release with all their rows.",
        "No real person is unique, or the release has no person with a key of their own.",
    ),
    "person_near_copies": Share(
        "Persons nearly copied",
        "People with a released person under half as far away as any other real one.",
        _NOBODY,
    ),
}
PARTS: dict[str, Mapping[str, Figure]] = {
    "analyses": _ANALYSES,
    "contrasts": _CONTRASTS,
    "details": _DETAILS,
    "utility": _UTILITY,
    "risk": _RISK,
    "paired": _PAIRED,
    "links": _LINKS,
    "persons": _PERSONS,
}
"""By the part of the report that shows them."""
FIGURES = {name: figure for part in PARTS.values() for name, figure in part.items()}
OF_LINKED = (*_LINKS, *_PERSONS)
OF_UTILITY = (*_UTILITY, *_DETAILS, *_CONTRASTS, *_ANALYSES)
_OF_EFFECTS = ("effect_error", "flipped_effects", "spurious_effects")
_OF_MEMBERS = ("membership_auc", "membership_tpr")
_OF_INFERENCE = ("inference_accuracy", "inference_advantage")
OF_COPIES = ("exact_copies", "near_copies")
OF_ALL_ROWS = (*_OF_MEMBERS, *OF_COPIES, "inference_advantage", *_PERSONS)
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
    if not any([*(x.rules for x in options.schemas), *(x.asked_if or x.derived for x in specs)]):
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
    return reasons | dict.fromkeys(_PAIRED, why)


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
    names = (x for x in FIGURES if x not in OF_LINKED and (paired or x not in _PAIRED))
    return {name: max(found.get(name, []), default=None) for name in names}


def collect_linked(
    tables: Sequence[ReleaseAudit], links: Links, persons: Risk | None
) -> dict[str, float | None]:
    """The worst table counts, and so does an attack on whole persons. Counts are added up."""
    found: dict[str, list[float]] = {name: [] for name in FIGURES}
    for name, value in (item for table in tables for item in table.figures.items()):
        found[name] += [] if value is None else [value]
    found |= {name: [sum(x)] for name, x in found.items() if x and isinstance(FIGURES[name], Count)}
    found |= {name: [] for name in _ANALYSES}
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
    return {x: max(found[x], default=None) for x in FIGURES if x not in _PAIRED}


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
    states = get_args(ContrastState) if known else ()
    return {f"{x}_contrasts": [float(sum(len(y.that_are(x)) for y in searches))] for x in states}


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
