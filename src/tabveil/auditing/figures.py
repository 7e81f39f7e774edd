"""The named figures of an audit, as the JSON and a limits file have them. Lower is better."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tabveil.auditing.needs import Need
from tabveil.auditing.results.findings import Values, percent, rounded


@dataclass(frozen=True)
class Figure:
    """Of several attacks, columns or tables, the worst counts."""

    title: str
    meaning: str
    lacking: str = "The table has too few rows."
    """Why it may be impossible to measure, though its needs are met."""
    needs: tuple[Need, ...] = ()

    def show(self, value: float) -> str:
        return rounded(value)


class Share(Figure):
    def show(self, value: float) -> str:
        return percent(value)


class Count(Figure):
    """Those of several tables are added up."""

    def show(self, value: float) -> str:
        return f"{value:,.0f}"


_UNORDERED = "No ordered or two-valued column varies."
_UNLEARNT = "The release has no sensitive column with two common values for a model to learn."
_UNATTACKED = "No sensitive column with two values or more could be attacked."
_UNFITTED = "No declared term can be estimated from the real rows, or the release lacks a column."
_UNGROUPED = "No column has two large groups to compare, or too many columns to search all pairs."
_NOBODY = "The release has no person with a key of their own, or there are too few people."
_UNTIMED = "No two tables have rows so close in time for 30 real people."
_Effects = partial(Count, lacking=_UNFITTED, needs=(Need.ANALYSIS,))
_Contrasts = partial(Count, lacking=_UNGROUPED)
_Bits = partial(Figure, lacking=_UNATTACKED)
_OF_MEMBERS = (Need.SYNTHETIC, Need.HOLDOUT, Need.WHOLE_RELEASE)


def _part(*needs: Need, **figures: Figure) -> dict[str, Figure]:
    """`needs` are those of all its figures."""
    return {name: replace(x, needs=(*x.needs, *needs)) for name, x in figures.items()}


_ANALYSES = _part(
    Need.ROWS,
    effect_error=Figure(
        "Coefficient error",
        "The mean over the declared analyses' terms, in real standard errors.",
        _UNFITTED,
        (Need.ANALYSIS,),
    ),
    flipped_effects=_Effects(
        "Flipped effects", "Clear in the real rows, and of the other sign in the release."
    ),
    spurious_effects=_Effects(
        "Spurious effects", "Clear in the release, and not there in the real rows."
    ),
    survival_error=Share(
        "Survival gap",
        "The largest distance between a real and a released survival curve.",
        "No survival curve is known well enough from the real rows, or the release lacks a column.",
        (Need.SURVIVAL,),
    ),
)
_CONTRASTS = _part(
    Need.ROWS,
    reversed_contrasts=_Contrasts(
        "Reversed contrasts",
        "Pairs of columns in which two large groups clearly differ, the other way in the release.",
    ),
    invented_contrasts=_Contrasts(
        "Invented contrasts",
        "Other pairs in which two large groups clearly differ in the release alone.",
    ),
    lost_contrasts=_Contrasts(
        "Lost contrasts", "Other pairs in which the release keeps under a quarter of a clear gap."
    ),
)
_DETAILS = _part(
    Need.ROWS,
    vanished_outcomes=Count(
        "Vanished outcomes",
        "Values with at most a tenth of their rows left, beyond what luck explains.",
    ),
    rare_error=Share(
        "Rare outcomes",
        "Mean relative error in the share of a value that at most 5% of real rows have.",
        "No value has at least 30 real rows and at most 5% of them.",
    ),
    tail_error=Share(
        "Tails",
        "The same for the rows beyond a real percentile: 1, 5, 95 or 99.",
        "No column of numbers has a tail of 30 real rows.",
    ),
    out_of_range=Share(
        "Out of range",
        "Rows with a value outside the real column's range.",
        "No column holds numbers or dates.",
    ),
    impossible_rows=Share(
        "Impossible rows",
        "Rows with two cells that no real row has together, where chance would give 30.",
        "There is only one column.",
    ),
    broken_rules=Share(
        "Broken rules",
        "Rows that break a rule of the schema.",
        "The release lacks a column of each rule.",
        (Need.RULES,),
    ),
)
_UTILITY = _part(
    Need.ROWS,
    relations_lost=Share(
        "Relations lost",
        "Beyond sampling noise, in the pairs that are related in the real table.",
        "No pair of real columns is related clearly enough to show in this many rows.",
    ),
    downstream_error=Figure(
        "Downstream error",
        "Of a model that is trained on the release and tested on real rows.",
        "The release lacks the target column, or has no value in it.",
        (Need.TARGET,),
    ),
    prediction_lost=Share(
        "Prediction lost",
        "How far that model's AUC falls from a real sample's towards a coin toss.",
        "Real rows do not clearly predict the target, or the release has no value in it.",
        (Need.TARGET,),
    ),
    tv1=Figure("One-way total variation", "The share of rows misplaced in a column."),
    tv2=Figure(
        "Two-way total variation", "The same for a pair of columns.", "There is only one column."
    ),
    tv3=Figure(
        "Three-way total variation",
        "The same for three columns.",
        "There are fewer than three columns.",
    ),
    covariance_error=Figure("Covariance error", "Relative, over the ordered columns.", _UNORDERED),
    counting_error=Figure(
        "Counting queries",
        "Relative error of counts in random boxes on three columns.",
        "No query holds for between 5% and 95% of the real rows.",
    ),
    threshold_error=Figure(
        "Linear thresholds",
        "Relative error of counts in random half-spaces on three columns.",
        _UNORDERED,
    ),
    sliced_wasserstein=Figure(
        "Sliced Wasserstein distance",
        "How far rows must move, over the ordered columns.",
        _UNORDERED,
    ),
    classifier_auc=Figure(
        "Real-or-synthetic AUC",
        "Of a classifier that tries to tell the two apart. 0.5 is a coin toss.",
    ),
)
_RISK = _part(
    membership_auc=Figure(
        "Membership AUC",
        "Of the best attack on who is in the table. 0.5 is a coin toss.",
        needs=_OF_MEMBERS,
    ),
    membership_tpr=Share(
        "Members named",
        "By the best attack, when it may wrongly name 1% of others.",
        needs=_OF_MEMBERS,
    ),
    exact_copies=Share(
        "Exact copies",
        "Of the unique real rows, those found in the release.",
        "No real row is unique.",
        (Need.WHOLE_DATA,),
    ),
    near_copies=Share(
        "Near copies",
        "People with a released row under half as far away as any other person's.",
        needs=(Need.SYNTHETIC, Need.WHOLE_DATA),
    ),
    inference_accuracy=Share(
        "Inference accuracy",
        "Of the best guess at a sensitive column, for people in the table.",
        _UNLEARNT,
        (Need.SYNTHETIC, Need.SENSITIVE),
    ),
    inference_advantage=Share(
        "Inference advantage",
        "How much more often it is right for them than for the holdout.",
        _UNLEARNT,
        (Need.SENSITIVE, *_OF_MEMBERS),
    ),
)
_PAIRED = _part(
    Need.PAIRED,
    attacker_auc=Figure(
        "Attacker's AUC",
        "Of the best fresh attacker on a hidden column. 0.5 is a coin toss.",
        _UNATTACKED,
    ),
    mutual_information=_Bits("Mutual information", "In bits. The average gain in log-loss."),
    alpha_leakage=_Bits("Alpha-leakage", "In bits. The gain in alpha-loss, at alpha = 2."),
    maximal_alpha_leakage=_Bits(
        "Maximal alpha-leakage", "In bits. The same under the worst prior."
    ),
    maximal_leakage=_Bits("Maximal leakage", "In bits. The most gained on any guess about it."),
    distortion=Figure(
        "Distortion", "Mean over all cells: 1 for a changed label, squared deviations for a number."
    ),
    cells_changed=Share("Cells changed", "Of all the released cells."),
)
_LINKS = _part(
    Need.LINKS,
    broken_links=Share(
        "Broken links",
        "Rows whose link or lookup matches no single row.",
        "No table has a link.",
        (Need.ALL_KEYS,),
    ),
    repeated_keys=Share(
        "Repeated keys",
        "Rows whose key is blank or repeated.",
        "There is no key.",
        (Need.ALL_KEYS,),
    ),
    varying_constants=Share(
        "Varying constants",
        "Families in which a column varies that real siblings agree in.",
        "No column is constant among real siblings, or no released parent has several rows.",
    ),
    links_lost=Share(
        "Links lost",
        "How far the worst aspect is on the way from a real sample to rows dealt out at random.",
        "Dealing the real rows out at random changes nothing that so many people can show.",
    ),
    children_error=Figure(
        "Numbers of rows",
        "Total variation of a parent's column against its number of rows.",
        "No parent has a column.",
    ),
    parent_error=Figure(
        "Parent against child",
        "Total variation of an ancestor's column against one of the row's.",
        "No table and its ancestor both have a column.",
    ),
    sibling_error=Figure(
        "Siblings",
        "Total variation of a row's column against one of the next row's, or of any sibling's.",
        "No parent has several rows, or the release lacks their columns.",
    ),
    gap_error=Figure(
        "Gaps in time",
        "Total variation of the time between two rows against a column of either.",
        "No table has an order and several rows for a parent.",
    ),
    since_error=Figure(
        "Time since a parent's date",
        "Total variation of the time since an ancestor's date against a column of the row.",
        "No table and its ancestor both have a date.",
    ),
    same_time_error=Figure(
        "At the same time",
        "Relative error in the share of people with rows of two kinds and tables at one time.",
        _UNTIMED,
    ),
    follows_error=Figure(
        "What follows what across tables",
        "Relative error in the share of people with a row of one kind soon after another table's.",
        _UNTIMED,
    ),
    ever_error=Figure(
        "Ever had both",
        "Relative error in the share of people with a row of one kind and a row of another.",
        "No kind of row belongs to 30 real people.",
    ),
)
_PERSONS = _part(
    Need.LINKS,
    Need.WHOLE_RELEASE,
    person_membership_auc=Figure(
        "Membership AUC of persons",
        "Of the best attack that knows all of a person's rows. 0.5 is a coin toss.",
        _NOBODY,
        (Need.HOLDOUT,),
    ),
    person_copies=Share(
        "Persons copied",
        "Of the unique real people, those found in the release with all their rows.",
        "No real person is unique, or the release has no person with a key of their own.",
    ),
    person_near_copies=Share(
        "Persons nearly copied",
        "People with a released person under half as far away as any other real one.",
        _NOBODY,
    ),
)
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


def collected(
    values: Values, unmet: Sequence[Need]
) -> tuple[dict[str, float | None], dict[str, str]]:
    """Each figure that this kind of audit has, or None; and why each None cannot be had."""
    found: dict[str, list[float]] = {name: [] for name in FIGURES}
    for name, value in values:
        found[name] += [] if value is None else [value]
    figures, reasons = dict[str, float | None](), {}
    for name, figure in FIGURES.items():
        missed = [need for need in unmet if need in figure.needs]
        if {Need.LINKS, Need.PAIRED}.isdisjoint(missed):
            total = sum if isinstance(figure, Count) else max
            figures[name] = float(total(found[name])) if found[name] and not missed else None
            if figures[name] is None:
                reasons[name] = missed[0].value if missed else figure.lacking
    return figures, reasons
