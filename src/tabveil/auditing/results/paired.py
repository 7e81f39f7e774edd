"""What a release with the real rows in their order still tells of its hidden columns."""

from collections.abc import Iterator

from msgspec import Struct

from tabveil.auditing.results.findings import Finding, Level, Values, of_risk, percent
from tabveil.auditing.results.risk import Risk
from tabveil.noiseless.intervals import Bounded

_OPEN_SECRET = 0.75  # An AUC. A judgement.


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

    def figures(self) -> Values:
        yield from [("distortion", self.distortion), ("cells_changed", self.changed)]
        for secret in self.secrets:
            yield from [("attacker_auc", secret.attackers[0].auc.value), *secret.leakage.items()]


def of_paired(paired: Paired, risk: Risk) -> Iterator[Finding]:
    if not paired.aligned:
        yield of_risk(
            "unknown",
            "The rows are out of the real table's order, or changed beyond recognition. No "
            "attacker was run, as it would fail whatever the release tells. Audit a release "
            "that was made without --shuffle.",
        )
        return
    if not paired.secrets:
        yield of_risk("unknown", "No sensitive column with two values or more was attacked.")
    for secret in paired.secrets:
        yield _secret(secret)
        if secret.in_runs:
            text = f"The order of the rows tells of {secret.column!r}. Publish them shuffled."
            yield of_risk("warn", text)
        most, least = secret.groups[0], secret.groups[-1]
        if most.rows_changed > 0.02 and most.changed > 5 * least.changed and least.rows >= 30:
            yield of_risk(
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
        return of_risk("bad", f"{secret.column!r} can be guessed from the release ({scores}).")
    exposed, group = secret.exposed_auc, f"{secret.column} = {secret.exposed_group}"
    if exposed.low > 0.5 and (exposed.value >= _OPEN_SECRET or auc.low <= 0.5):
        text = f"Rows with {group} can be told from the rest with an AUC of {exposed.value:.2f}"
        level: Level = "bad" if exposed.value >= _OPEN_SECRET else "warn"
        return of_risk(level, f"{text} (over all values: {scores}).")
    if auc.low > 0.5:
        return of_risk("warn", f"{secret.column!r} can still be guessed in part ({scores}).")
    if auc.high > 0.65:
        return of_risk("unknown", f"There are too few rows to judge {secret.column!r} ({scores}).")
    return of_risk("ok", f"No attacker beat a coin on {secret.column!r} ({scores}).")
