"""What an audit finds. The JSON file is these classes, field by field."""

import math
from collections.abc import Iterable
from typing import Any, Literal, Self

from msgspec import Struct, field

from tabveil.noiseless.intervals import Bounded

Level = Literal["bad", "warn", "unknown", "ok"]
LEVELS: tuple[Level, ...] = ("bad", "warn", "unknown", "ok")
"""Worst first."""
TallyState = Literal["vanished", "too few", "too many", "too short", "too long", "kept"]
EffectState = Literal["flipped", "lost", "spurious", "off", "agrees", "untested"]
ContrastState = Literal["reversed", "invented", "lost"]
Aspect = Literal["children", "parents", "siblings", "gaps", "since", "ever", "same", "after"]
Grade = Literal["poor", "fair", "good"]
SURELY = 1.5
"""Times the half-width of a 99% interval: about four standard errors."""


class Compared(Struct, frozen=True):
    """An error of the release, and the same error of the two yardsticks."""

    release: float
    real_sample: float
    independent: float

    @classmethod
    def of(cls, errors: Iterable[Any]) -> Self:
        return cls(*map(float, errors))

    @property
    def excess(self) -> float:
        return self.release - self.real_sample


class MarginalError(Struct, frozen=True):
    """The total variation on one column or one pair."""

    columns: tuple[str, ...]
    error: Compared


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
    """Models of the target, trained on the release and on the two yardsticks.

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
        return bool(real and real.value - 0.5 > SURELY * (real.value - real.low))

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


class RowTally(Struct, frozen=True):
    """The rows with one value of a column, or in one of its tails."""

    column: str
    value: str
    real_rows: int
    released_rows: int
    expected_rows: float
    """The real rows, scaled to the release's size."""
    state: TallyState


class RareOutcome(RowTally, frozen=True):
    major: bool
    """Whether its loss makes the release poor."""


class Tail(RowTally, frozen=True):
    means: list[str]
    """Of the real and of the released values in it, if both tables have some."""


class ValueSpan(Struct, frozen=True):
    low: str
    high: str
    marks: list[float]
    """The least value, percentiles 1, 50 and 99, and the greatest. Moments are seconds."""


class Range(Struct, frozen=True):
    column: str
    real: ValueSpan
    released: ValueSpan | None
    below: int
    above: int
    """Released values outside the real range."""
    strays: bool
    """Whether they are many, and more than a second sample would have."""

    @property
    def is_flag(self) -> bool:
        """Whether both columns seem to be 0 or 1, which no picture of a range helps with."""
        spans = (self.real, self.released)
        return all(x and (x.low, x.high) == ("0", "1") and set(x.marks) == {0, 1} for x in spans)


class Combination(Struct, frozen=True):
    """Two cells that no real row has together."""

    columns: tuple[str, str]
    values: tuple[str, str]
    released_rows: int
    chance_rows: float
    """The real rows that would have both, were the columns independent."""


class BrokenRule(Struct, frozen=True):
    """The rows that break one rule."""

    rule: str
    real_rows: int
    released_rows: int
    worse: bool
    """Whether the release breaks it and the real table does not, or clearly less often."""


class Details(Struct, frozen=True):
    """Its lists are sorted worst first."""

    measures: dict[str, Compared]
    outcomes: list[RareOutcome]
    tails: list[Tail]
    ranges: list[Range]
    impossible: list[Combination]
    rules: list[BrokenRule]
    broken: float | None
    """The share of released rows that break some rule."""

    @property
    def vanished(self) -> list[RareOutcome]:
        return [outcome for outcome in self.outcomes if outcome.state == "vanished"]


class GroupFigures(Struct, frozen=True):
    """A rate or a mean in each of two groups of one table."""

    values: list[float]
    """Moments are seconds."""
    shown: list[str]
    rows: list[int]
    """Those that each value rests on."""


class Contrast(Struct, frozen=True):
    """A rate or a mean of one column, in two groups of another."""

    state: ContrastState
    column: str
    value: str | None
    """What the rate is of, or None for the mean."""
    by: str
    groups: list[str]
    """The second is the higher in the release."""
    real: GroupFigures
    released: GroupFigures
    z: float
    """The difference between the two tables' gaps, in standard errors."""

    @property
    def subject(self) -> str:
        if self.value is None:
            return f"mean of {self.column}"
        return f"rate of {self.column} = {self.value}"


class Contrasts(Struct, frozen=True):
    compared: int = 0
    found: list[Contrast] = field(default_factory=list)
    """The clearest for each pair of columns that has one, worst first."""
    complete: bool = True
    """Whether every pair of columns was searched."""
    lost: list[Contrast] = field(default_factory=list)
    """As `found`, which has the reversed and the invented, for the other pairs."""

    def that_are(self, state: ContrastState) -> list[Contrast]:
        return [contrast for contrast in self.found + self.lost if contrast.state == state]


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


class CellChanges(Struct, frozen=True):
    """Of one column, or of the rows of one group."""

    name: str
    rows: int
    changed: float
    """The share of its cells."""
    distortion: float
    rows_changed: float


class Attacker(Struct, frozen=True):
    name: str
    auc: Bounded
    accuracy: Bounded


class SecretLeakage(Struct, frozen=True):
    """What fresh attackers learn of one hidden column."""

    column: str
    groups: list[CellChanges]
    in_runs: bool
    """Whether rows next to each other tend to share it. The attackers are not shown the order."""
    attackers: list[Attacker]
    """Strongest first."""
    dropped_auc: float
    """The best score if the column had merely been dropped."""
    floor_auc: float
    """The best score from the columns that were not changed."""
    baseline_accuracy: float
    leakage: dict[str, float]
    dropped_leakage: dict[str, float]
    exposed_group: str
    exposed_auc: Bounded
    """Of the value that is most surely told from the rest. A rare one hardly moves the mean AUC."""


class Paired(Struct, frozen=True):
    aligned: bool
    """Whether the rows seem to be in the real table's order. If not, no attack is run."""
    distortion: float
    changed: float
    columns: list[CellChanges]
    secrets: list[SecretLeakage]


class LinkError(Struct, frozen=True):
    """One aspect of one table's links. `error.independent` is of children dealt out at random."""

    aspect: Aspect
    table: str | None
    """None for "ever", "same" and "after", which span the tables."""
    ordered: bool
    error: Compared
    related: int
    """The pairs that dealing the children out clearly changes."""
    lost: float | None
    """In those pairs: 0 for a real sample, and 1 for children dealt out."""
    slack: float
    """How far luck alone may move `lost`."""
    worst: list[MarginalError]
    contrasts: Contrasts = field(default_factory=Contrasts)


class Spread(Struct, frozen=True):
    """The shares of parents by their number of rows in a table, or of its gaps by their length."""

    aspect: Aspect
    table: str
    cells: list[str]
    real: list[float]
    released: list[float]
    error: Compared
    means: tuple[float, float] | None = None
    """The real and the released rows for each parent."""
    slack: float = 0.0
    """How far luck alone may part them."""


class Together(Struct, frozen=True):
    """The share of people who ever had each of one or two kinds of row."""

    kinds: tuple[str, ...]
    """For "same" and "after", the second says when."""
    real: float
    released: float
    independent: float
    aspect: Aspect = "ever"
    lost: bool = False
    """Whether the links clearly make this share, and the release is far off it."""


class KeyFault(Struct, frozen=True):
    """Rows whose key is blank or repeated, or whose link or lookup matches no single row."""

    table: str
    column: str
    kind: str
    real_rows: int
    real_share: float
    released_rows: int
    released_share: float


class Constant(Struct, frozen=True):
    """A column in which real siblings agree, and the share of families in which it varies."""

    table: str
    column: str
    real: float
    released: float


class Links(Struct, frozen=True):
    measures: dict[str, Compared]
    """Of the table that is worst in each."""
    errors: list[LinkError]
    spreads: list[Spread]
    together: list[Together]
    faults: list[KeyFault]
    constants: list[Constant]
    people: int
    """In the release, with a key of their own."""


class Finding(Struct, frozen=True):
    level: Level
    topic: Literal["limits", "risk", "utility", "context"]
    text: str
    use: str | None = None
    """The purpose that it bears on."""


class Use(Struct, frozen=True):
    """Whether the release is fit for one purpose. The findings that name it say why."""

    purpose: str
    fit: Literal["no", "unchecked", "yes"]
    level: Level


class Verdict(Struct, frozen=True):
    risk: Literal["leak", "signal", "incomplete", "none_found"]
    utility: Grade
    headline: str
    findings: list[Finding]
    uses: list[Use]
    """Both worst first."""
    links: Grade | None = None
    """Of the links and histories alone. `utility` is never better."""

    def purposes(self, fit: str) -> list[str]:
        return [use.purpose for use in self.uses if use.fit == fit]


class Limit(Struct, frozen=True):
    name: str
    ceiling: float
    value: float | None
    met: bool


class _Judged(Struct, frozen=True):
    name: str
    rows: int
    """Of a database, those of the top table."""
    figures: dict[str, float | None]
    unmeasured: dict[str, str]
    """Why each figure that is None cannot be had."""
    verdict: Verdict
    limits: list[Limit]


class ReleaseAudit(_Judged, frozen=True):
    utility: Utility
    risk: Risk
    paired: Paired | None
    details: Details
    analyses: list[AnalysisAudit]
    contrasts: Contrasts
    links: Links | None = None
    persons: Risk | None = None
    """Both are for a table of histories. The second has the attacks on whole persons."""

    @property
    def tables(self) -> dict[str, "ReleaseAudit"]:
        return {"": self}


class DatabaseAudit(_Judged, frozen=True):
    """A release of linked tables. A figure that single tables have is that of the worst."""

    links: Links
    persons: Risk | None
    tables: dict[str, ReleaseAudit]

    @property
    def analyses(self) -> list[AnalysisAudit]:
        return [analysis for table in self.tables.values() for analysis in table.analyses]


class Profile(Struct, frozen=True):
    """One column's shares, for its picture."""

    column: str
    cells: list[str]
    steps: int
    """How many of the leading cells are even steps of a number. The others are drawn apart."""
    ends: tuple[str, str]
    real: list[float]
    released: list[list[float] | None]
    """For each release, or None if it lacks the column."""


class AuditInputs(Struct, frozen=True):
    real: str
    rows: int
    columns: int
    holdout: str | None
    holdout_rows: int | None
    target: str | None
    downstream: Literal["error rate", "root mean squared error"] | None
    sensitive: list[str]
    person: str | None
    paired: bool
    identifiers: list[str]
    notes: list[str]
    order: str | None = None


_NOTICE = "Confidential report: it is computed on real rows, without noise. Keep it private."


class _Header(Struct, frozen=True, kw_only=True):
    notice: str = _NOTICE
    format: int = 1
    tabveil: str


class AuditResults(_Header, frozen=True, kw_only=True):
    releases: list[ReleaseAudit]
    inputs: AuditInputs
    profiles: list[Profile]


class TableInputs(Struct, frozen=True):
    inputs: AuditInputs
    profiles: list[Profile]


class DatabaseResults(_Header, frozen=True, kw_only=True):
    releases: list[DatabaseAudit]
    inputs: AuditInputs
    """Its rows are the people."""
    tables: dict[str, TableInputs]


Results = AuditResults | DatabaseResults
