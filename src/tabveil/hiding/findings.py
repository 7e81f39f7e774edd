"""What was measured of a mechanism. It comes from the real rows without noise: keep it private."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

CAUTIONS = (
    "This is not differential privacy. It carries no guarantee, only these measurements.",
    "An attacker's score bounds leakage only from below: one with more rows, a better model or "
    "outside knowledge may do better.",
    "The rows are real, and can still be linked to people through the cells that they keep.",
    "Releasing the same rows twice leaks more than releasing them once. Publish one release.",
)


@dataclass(frozen=True)
class Score:
    """The best of the fresh attackers, on held-out rows."""

    auc: float
    """Of each group against the rest, weighted by its rows. 0.5 is chance, and 1 is certainty."""
    margin: float
    """Half the width of a 95% interval for `auc`."""
    bits: float
    """A lower bound on the chosen measure of leakage, up to sampling error."""

    def at_least(self, other: "Score") -> "Score":
        """For an attacker who sees all that `other` saw, and so could have done the same."""
        return Score(max(self.auc, other.auc), self.margin, max(self.bits, other.bits))


@dataclass(frozen=True)
class Group:
    """The rows with one value, or one range, of a sensitive column."""

    label: str
    rows: int
    distortion: float
    rows_changed: float
    """The share with at least one changed cell."""
    auc: float | None
    """For telling them from the rest in the release. None if too few are held out."""


@dataclass(frozen=True)
class Exposure:
    """How well one sensitive column can be inferred."""

    column: str
    before: Score
    after: Score
    floor: Score
    """From the kept columns alone. No mechanism that publishes them does better."""
    knowing_row: Score
    """By someone who knows a person's true row, but for the secrets, and sees what was changed."""
    groups: tuple[Group, ...]


@dataclass(frozen=True)
class ColumnChange:
    """What happens to one changeable column."""

    column: str
    numeric: bool
    cells_changed: float
    distortion: float
    shift: float | None = None
    """How far the share that moves most rises or falls. A mechanism of format 1 does not know."""
    shifted: str = ""
    """What that is the share of: a value, or the numbers up to one."""

    def describe_shift(self) -> str:
        way = "rises" if (self.shift or 0) > 0 else "falls"
        points = 100 * abs(self.shift or 0)
        return f"{self.shifted!r} in {self.column!r} {way} by {points:.1f} points"


@dataclass(frozen=True)
class Drawbacks:
    """What one candidate's release would cost an analyst."""

    odd_rows: float
    """The share of its rows that are unlike any real one."""
    prediction_lost: float
    """The share of what a model predicts of true rows that it loses by training on the release."""


@dataclass(frozen=True)
class Shortfall:
    """The budget cannot hide a column, and a larger one was measured to do clearly better."""

    column: str
    needed: float
    """The distortion of a mechanism that hides all that it can."""
    auc: float
    """What attackers reach against that mechanism."""


@dataclass(frozen=True)
class HideReport:
    method: str
    """The one that was used; "none" if no change was worth making."""
    measure: str
    budget: float | None
    distortion: float
    """Expected, over the rows that were given."""
    rows: int
    held_out: int
    exposures: tuple[Exposure, ...]
    changes: tuple[ColumnChange, ...]
    tried: dict[str, float]
    """The bits that each candidate leaked to a quicker attacker, when there was a choice."""
    logic: tuple[str, ...] = ()
    """The totals, copies and skip patterns that the release keeps."""
    drawbacks: dict[str, Drawbacks] = field(default_factory=dict)
    """Of each candidate, when several hid something."""
    shortfalls: tuple[Shortfall, ...] = ()

    @property
    def most_shifted(self) -> ColumnChange:
        """The column in which a share moves most."""
        return max(self.changes, key=lambda change: abs(change.shift or 0))

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _describe_tried(self, method: str) -> str:
        text = f"{self.tried[method]:.3f} bits"
        if costs := self.drawbacks.get(method):
            text += (
                f"; {costs.odd_rows:.0%} odd rows; {costs.prediction_lost:.0%} of prediction lost"
            )
        return f"{method} ({text})"

    def lines(self) -> Iterator[str]:
        for short in self.shortfalls:
            yield (
                f"Hiding {short.column!r} takes a distortion of about {short.needed:g}, which "
                f"leaves an AUC of {short.auc:.2f}."
            )
        limit = "" if self.budget is None else f" of {self.budget:g}"
        yield f"Method: {self.method}. Expected distortion: {self.distortion:.4f}{limit}."
        if self.tried:
            yield f"Tried: {', '.join(map(self._describe_tried, self.tried))}."
        header = ("Column", "Read as", "Cells changed", "Distortion", "Largest shift")
        yield from _aligned(header, list(map(_column_cells, self.changes)))
        if (most := self.most_shifted).shift:
            yield f"Largest shift of a share: {most.describe_shift()}."
        if self.logic:
            yield "The release keeps this logic:"
            yield from (f"  {relation}" for relation in self.logic[:_LISTED])
            if len(self.logic) > _LISTED:
                yield f"  and {len(self.logic) - _LISTED} more, in the report's `logic`"
        for exposure in self.exposures:
            yield ""
            yield (
                f"Inferring {exposure.column!r}: fresh attackers on {self.held_out:,} held-out "
                f"rows. Bits are of {self.measure}."
            )
            yield from _exposure_lines(exposure)
        yield ""
        yield from CAUTIONS


_READ = {True: "numbers", False: "categories"}
_LISTED = 12  # Relations that are printed. A judgement.


def _column_cells(c: ColumnChange) -> tuple[str, ...]:
    shift = "unknown" if c.shift is None else f"{100 * abs(c.shift):.1f} points"
    return c.column, _READ[c.numeric], f"{c.cells_changed:.1%}", f"{c.distortion:.4f}", shift


def _exposure_lines(exposure: Exposure) -> Iterator[str]:
    views = {
        "the true rows (before hiding)": exposure.before,
        "the release": exposure.after,
        "the kept columns alone (the floor)": exposure.floor,
        "a true row, and how it was changed": exposure.knowing_row,
    }
    yield from _aligned(
        ("From", "AUC", "Bits"),
        [(name, f"{s.auc:.3f} +/- {s.margin:.3f}", f"{s.bits:.3f}") for name, s in views.items()],
    )
    yield ""
    header = ("Group", "Rows", "Distortion", "Rows changed", "AUC in the release")
    yield from _aligned(header, list(map(_group_cells, exposure.groups)))


def _group_cells(g: Group) -> tuple[str, ...]:
    auc = "too few rows" if g.auc is None else f"{g.auc:.3f}"
    return g.label, f"{g.rows:,}", f"{g.distortion:.4f}", f"{g.rows_changed:.1%}", auc


def _aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [min(40, max(map(len, column))) for column in zip(header, *rows, strict=True)]
    for first, *rest in (header, *rows):
        figures = (text.rjust(width) for text, width in zip(rest, widths[1:], strict=True))
        yield "  " + "  ".join([first.ljust(widths[0]), *figures])
