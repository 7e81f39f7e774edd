"""What the averages show. An error counts only by what it adds to a real sample's."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from tabveil.auditing.results.findings import (
    COLUMNS,
    DESCRIBING,
    PAIRS,
    RELATIONS,
    TABULATING,
    Compared,
    Finding,
    Level,
    MarginalError,
    counted,
    graded,
    listed,
    of_risk,
    of_use,
    percent,
    rounded,
    unchecked,
)
from tabveil.noiseless.intervals import Bounded

_WORST_COLUMN = _SUBGROUP = 0.15
_GARBLED = 0.75  # A judgement: a column with so many rows misplaced is not the same kind of thing.
_CODE = "writing and testing code"
_SURELY = 1.5  # Times the half-width of a 99% interval: about four standard errors.


class Subgroup(Struct, frozen=True):
    column: str
    value: str
    real_rows: int
    real_share: float
    released_share: float
    error: Compared
    """The mean total variation of the other columns, within the group."""


class PairPicture(Struct, frozen=True):
    """The shares of a pair's cells. The first column runs down, and the second across."""

    spot: MarginalError
    down: list[str]
    across: list[str]
    real: list[list[float]]
    released: list[list[float]]


class ModelScores(Struct, frozen=True):
    """Models of the target, trained on the release and on the two baselines.

    The first four are AUCs, or None if the tested rows have only one value.
    """

    release: Bounded | None
    real_sample: Bounded | None
    independent: Bounded | None
    reverse: Bounded | None
    """Of the real rows' model, tested on the release. A model of shuffled rows can score far from
    a half by luck, but on shuffled rows this cannot."""
    release_gain: Bounded
    real_gain: Bounded
    """How far the error rate, or the mean squared error, is under that of independent columns."""

    @property
    def is_learnable(self) -> bool:
        """Whether real rows beat chance by so much that a second sample would too."""
        real = self.real_sample
        return bool(real and real.value - 0.5 > _SURELY * (real.value - real.low))

    @property
    def lost(self) -> float | None:
        """The share of the real rows' AUC over a half that the release's falls short of."""
        if not (self.is_learnable and self.release and self.real_sample):
            return None
        gap = self.real_sample.value - self.release.value
        return min(max(gap / (self.real_sample.value - 0.5), 0.0), 1.0)


class Utility(Struct, frozen=True):
    """Its lists are sorted worst first."""

    measures: dict[str, Compared]
    slack: dict[str, float]
    """How far luck alone may move the measures that the verdict rests on."""
    related_pairs: int
    columns: list[MarginalError]
    pairs: list[MarginalError]
    subgroups: list[Subgroup]
    pictures: list[PairPicture]
    prediction: ModelScores | None


def of_relations(utility: Utility) -> Iterator[Finding]:
    measures = utility.measures
    if lost := measures.get("relations_lost"):
        count = counted(utility.related_pairs, "related pair")
        share = percent(min(lost.release, 1))
        text = f"Beyond sampling noise, it loses {share} of the relations in {count} of columns."
        level = graded(lost.release - utility.slack["relations_lost"], RELATIONS)
        yield of_use(level, TABULATING, text)
    elif (auc := measures.get("classifier_auc")) and auc.independent > auc.real_sample + 0.15:
        text = f"A classifier tells it from real rows with an AUC of {_beside(auc)}"
        level = graded(auc.excess / (auc.independent - auc.real_sample), RELATIONS)
        yield of_use(level, TABULATING, text)


def of_marginals(utility: Utility) -> Iterator[Finding]:
    for name, use, unit, bars in (
        ("tv1", DESCRIBING, "column", COLUMNS),
        ("tv2", TABULATING, "pair", PAIRS),
    ):
        if errors := utility.measures.get(name):
            text = f"In an average {unit} {errors.shown(' of rows are misplaced')}."
            yield of_use(graded(errors.clear_excess, bars), use, text)
    if off := _columns_over(utility, _WORST_COLUMN):
        yield of_use("warn", DESCRIBING, f"Do not rely on {off}: far from the real values.")
    if utility.subgroups and (group := utility.subgroups[0]).error.clear_excess > _SUBGROUP:
        yield of_use(
            "warn",
            "comparing small groups",
            f"Some small groups are distorted or lost. The worst is {group.column} = {group.value} "
            f"({group.real_rows:,} real rows).",
        )


def _columns_over(utility: Utility, bar: float) -> str:
    return listed(repr(x.columns[0]) for x in utility.columns if x.error.clear_excess > bar)


def _beside(errors: Compared) -> str:
    release, real, shuffled = map(rounded, structs.astuple(errors))
    return f"{release}, against {real} for real rows and {shuffled} for shuffled ones."


def of_prediction(utility: Utility, target: str | None) -> Iterator[Finding]:
    if target is None:
        return
    use, model = f"predicting {target!r}", utility.prediction
    if model is None:
        text = f"No model of {target!r} could be trained and tested: its values are lacking."
        yield of_use("warn", use, text)
        return
    errors = utility.measures["downstream_error"]
    scores = f"error is {_beside(errors)}"
    if model.release and model.real_sample and model.independent:
        aucs = Compared(model.release.value, model.real_sample.value, model.independent.value)
        scores += f" Its AUC is {_beside(aucs)}"
    trained = f"A model of {target!r} trained on it"
    if fault := _no_better(model):
        text = f"{trained} does no better than one trained on shuffled rows, {fault}. Its {scores}"
        yield of_use("bad", use, text)
    elif (level := _grade(model, errors, utility.slack["downstream_error"])) != "ok":
        yield of_use(level, use, f"{trained} is clearly worse than on real rows. Its {scores}")
    elif _ranks_better(model):
        how = "" if model.release_gain.value > 0 else " at ranking people, though not in its error"
        yield of_use("ok", use, f"{trained} beats one trained on shuffled rows{how}. Its {scores}")
    else:
        text = f"{trained} is not shown to beat one trained on shuffled rows, but real rows do"
        yield unchecked(use, f"{text} little better. Its {scores}")


def _no_better(model: ModelScores) -> str:
    """In what real rows clearly beat shuffled ones and the release does not, if anything."""
    real, auc, reverse = model.real_sample, model.release, model.reverse
    if model.is_learnable and real and auc and model.independent:
        if auc.high < real.value and not _ranks_better(model):
            return "judged by its AUC"
        if reverse is None or (reverse.low <= 0.5 and reverse.high < real.low):
            return "but for luck: the real relation is not in its rows"
    return "judged by its error" if model.release_gain.value <= 0 < model.real_gain.low else ""


def _ranks_better(model: ModelScores) -> bool:
    auc, shuffled = model.release, model.independent
    return bool(auc and shuffled and auc.low > 0.5 and auc.value > shuffled.value)


def _grade(model: ModelScores, errors: Compared, luck: float) -> Level:
    """How far the release is on the way from real rows to shuffled ones, by the worse score."""
    gap = errors.independent - errors.real_sample
    lost = (errors.excess - luck) / max(gap, 2 * luck, 1e-9) if model.real_gain.low > 0 else 0
    if model.is_learnable and model.release and (real := model.real_sample):
        lost = max(lost, (real.value - model.release.high) / (real.value - 0.5))
    return graded(lost, RELATIONS)


def of_shape(
    utility: Utility, absent: Sequence[str], extra: Sequence[str], rows: int, real_rows: int
) -> Iterator[Finding]:
    if absent:
        text = f"It lacks {listed(map(repr, absent))}. The figures cover the other columns."
        yield Finding("warn", "context", text, _CODE)
    elif garbled := _columns_over(utility, _GARBLED):
        yield of_use("warn", _CODE, f"Most values of {garbled} are unlike the real ones.")
    else:
        yield of_use("ok", _CODE, "It has the real table's columns, with values of the same kinds.")
    if extra:
        names = listed(map(repr, extra))
        text = f"It has columns that the real table lacks, and they were not examined: {names}."
        yield of_risk("unknown", text)
    if 10 * rows < real_rows:
        text = f"It has only {rows:,} rows, so it is judged against a real sample just as small."
        yield of_use("warn", "figures as precise as the real ones", text)
