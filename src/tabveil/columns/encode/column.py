"""A column's public description: what its cells can be, and which code the model has for each.

A column is a list of pieces: ranges of numbers (`Bin`), then texts (`Label`). Several pieces may
share a code. The model chooses the code, and the pieces' weights choose among them.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from tabveil.io.read import dates, durations, numbers
from tabveil.io.read.cells import Cells
from tabveil.runtime.arrays import Array

Kind = Literal["category", "integer", "real", "date", "datetime", "time"]
Holds = Literal["text", "integer", "boolean", "value"]
SCALE_TICKS = 10_000
"""In what is usual for a group: see `Anchor.scales`."""
MAX_DECIMALS = 15
"""A float holds no more digits."""


@dataclass(frozen=True)
class Notation:
    """How a number or a moment is spelled. Moments are seconds since 1970."""

    temporal: bool = False
    step: float = 1.0
    """Every value is a multiple of it."""
    decimals: int = 0
    min_decimals: int = 0
    pattern: str = "{}"
    """What stands around a number, or a moment's strftime pattern."""
    declared: bool = False
    """Whether the pattern comes from the schema, and so is tried first when reading."""
    day_first: bool = True
    zone: str = ""
    """Written after each moment, which is a reading of the clock in that zone."""

    @cached_property
    def offset(self) -> int:
        return dates.offset_of(self.zone) if self.zone else 0

    @property
    def unit(self) -> str:
        """What follows each number, if it is a word such as kg."""
        suffix = "" if self.temporal else self.pattern.rpartition("{}")[2].strip()
        return suffix if re.fullmatch(numbers.UNIT, suffix) else ""

    @property
    def elapsed(self) -> bool:
        """Whether the values are durations, which may pass a day."""
        return self.pattern.startswith(durations.START)

    @property
    def is_clock(self) -> bool:
        """Whether the values are times of day, with no zone that could move one to another day."""
        return self.temporal and not (self.zone or self.elapsed or dates.has_date(self.pattern))

    def read(self, cells: Cells) -> Array:
        """A value for each of `cells.texts`, or NaN."""
        if not self.temporal:
            return cells.without(self.unit).numbers
        values = cells.moments.seconds(self.day_first, self.offset)
        if durations.is_in_minutes(self.pattern):
            values = durations.in_minutes(values, cells.texts)
        if self.declared:
            exact = dates.seconds_in_format(cells.texts, self.pattern)
            values = np.where(np.isnan(exact), values, exact)
        return np.clip(values, 0, dates.DAY - 1e-3) if self.is_clock else values

    def ticks(self, values: Array) -> Array:
        """Values in steps. A moment belongs to the day or minute that it falls in."""
        return np.floor(values / self.step + (1e-6 if self.temporal and self.step >= 1 else 0.5))

    def values(self, ticks: Array) -> Array:
        # Dividing by 100 gives the float nearest to 0.07; multiplying by 0.01 does not.
        return (ticks / round(1 / self.step) if self.step < 1 else ticks * self.step) + 0.0

    def spell(self, values: Array) -> pl.Series:
        if self.temporal:
            return dates.spell(values, self.pattern) + self.zone
        values, style = np.nan_to_num(values), (self.decimals, self.min_decimals, self.pattern)
        if values.size < numbers.FEW:
            return numbers.spell_all(values, *style)
        distinct, index = np.unique(values, return_inverse=True)
        return numbers.spell_all(distinct, *style).gather(index)


@dataclass(frozen=True)
class Bin:
    """The ticks from `low` to `high`, both included."""

    low: float
    high: float
    code: int
    weight: float = 1.0


@dataclass(frozen=True)
class Label:
    text: str
    code: int
    weight: float = 1.0
    role: Literal["value", "missing", "other", "omitted", "loose"] = "value"
    """"other" takes the cells that match nothing else; so does "omitted", which is never drawn.
    "loose" stands for a value whose `Anchor` column is missing."""


@dataclass(frozen=True)
class Anchor:
    """The column's bins are of its distance from `column`, or with `scales` of its multiple."""

    column: str
    own_bins: tuple[Bin, ...]
    """Of the values themselves, for rows in which `column` is missing."""
    scales: tuple[tuple[str, float], ...] = ()
    """For each label of `column`, the ticks of a value that one tick of the bins stands for."""
    least: float | None = None
    """A smaller distance counts as this one."""


@dataclass(frozen=True)
class Aspect:
    """The column is not in the table. It is in the model for one aspect of `columns`."""

    columns: tuple[str, ...]
    kind: str
    """A key of `aspects.CALENDAR`; "box" for whether `boxes[0]` is ticked, and "other box" for
    whether any but `boxes` is; or "choice" for which of `columns` is on."""
    boxes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reckoning:
    """How an age follows from a birth and a later day."""

    by: Literal["birthdays", "months", "days", "years"] = "birthdays"
    """Whole years or months that have passed; days over `year`; or one year less the other."""
    year: float = 365.25
    rounding: float = 0.0
    """By days, it is 0.5 if the age is rounded to the nearest, and not down."""
    late: float = 0.0
    """By years, the share of the ages that are one less, as the birthday is still to come."""


@dataclass(frozen=True)
class Age:
    """The column `age` goes with the date or year in `birth`, at that in `on` or else on `day`."""

    age: str
    birth: str
    """If it is empty, `age` is the year of `on`."""
    on: str
    day: float
    """Since 1970."""
    reckoning: Reckoning
    spread: float = 0.0
    """The age was taken up to so many days before or after `day`."""


@dataclass(frozen=True)
class Formula:
    """The column is worked out from others, by an expression in the language of the rules."""

    text: str
    always: bool = False
    """Otherwise the model says where the cell is missing, and the bins serve where an input is."""
    age: Age | None = None
    """If it is set, it gives the value, which `text` only comes near."""
    listed: tuple[float | None, ...] = ()
    """If `text` names a lookup: for each of its keys, the value, or the place of the label."""


@dataclass(frozen=True)
class Stray:
    """In `share` of the rows, a value lies `low` to `high` ticks from where its relation has it."""

    low: float
    high: float
    share: float
    absolute: bool = False
    """Whether those are the ticks of the value itself, as 0 is of a fee that was waived."""


@dataclass(frozen=True)
class Tendency:
    """Rules that were found to hold in all but `share` of the rows."""

    rules: tuple[str, ...]
    share: float


@dataclass(frozen=True)
class Hollow:
    """Of the rows, at most `caps[t]` have codes a and b of two columns with `tiers[a][b]` = t.

    The last tier has no cap. To keep them, rows change their code of the column `second`.
    """

    first: int
    second: int
    tiers: tuple[tuple[int, ...], ...]
    caps: tuple[float, ...]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    bins: tuple[Bin, ...] = ()
    labels: tuple[Label, ...] = ()
    notation: Notation = Notation()
    holds: Holds = "value"
    """The type of a cell outside a text file: that of its labels, or "value" for the kind's."""
    ordered: bool = False
    missing: tuple[str, ...] = ()
    """Further spellings of the first missing label."""
    low: float | None = None
    high: float | None = None
    """Bounds in ticks that are declared, or that the storage sets."""
    roundness: tuple[tuple[float, float], ...] = ()
    """Units in ticks, such as 1, 10 and 100, each with how often values are rounded to it."""
    anchor: Anchor | None = None
    spare: int | None = None
    """The code for cells that were not foreseen. It stands outside the order of the bins."""
    aspect: Aspect | None = None
    formula: Formula | None = None
    boxes: tuple[str, ...] = ()
    """Of a list: its separator, then its boxes. A row's value has a bit for each."""
    shares: tuple[tuple[int, float], ...] = ()
    """Codes that were counted after the marginals, with their rows over those that lack the code
    `blank`. The model is raked to them."""
    strays: tuple[Stray, ...] = ()
    """The exceptions to its `formula`, or to the least distance from its `anchor`."""

    @property
    def unit(self) -> float:
        """The step, in ticks, of the grid that all values but the frequent ones lie on."""
        return min((unit for unit, weight in self.roundness if weight > 0), default=1.0)

    @property
    def sources(self) -> list[str]:
        """The table's columns that its code is made from."""
        if self.aspect:
            return list(self.aspect.columns)
        return [self.name, *([self.anchor.column] if self.anchor else [])]

    @property
    def is_read(self) -> bool:
        """If not, every row has its one code, whatever the cell."""
        return self.size > 1 or not (self.formula or self.boxes or self.has_role("missing").all())

    @property
    def regular_bins(self) -> list[Bin]:
        """All but those of the spare code."""
        return [b for b in self.bins if b.code != self.spare]

    @property
    def pieces(self) -> tuple[Bin | Label, ...]:
        return (*self.bins, *self.labels)

    @cached_property
    def codes(self) -> Array:
        """Each piece's code."""
        return np.array([piece.code for piece in self.pieces], dtype=np.uint8)

    @cached_property
    def weights(self) -> Array:
        return np.array([piece.weight for piece in self.pieces], dtype=float)

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def ordered_codes(self) -> int:
        """How many of the leading codes stand in order. Two that were learnt always do."""
        values = [x for x in self.labels if x.role == "value" and x.code != self.spare]
        is_pair = self.spare is not None and len(values) == 2
        ranked = self.bins or (values if self.ordered or is_pair else ())
        return max((piece.code for piece in ranked if piece.code != self.spare), default=-1) + 1

    @property
    def blank(self) -> int | None:
        """The code that stands for a missing cell and nothing else."""
        codes = (x.code for x in self.labels if x.role == "missing" and x.code != self.spare)
        return next(codes, None)

    def piece(self, *roles: str) -> int | None:
        """The first label with one of `roles`, counted among all pieces."""
        found = (i for i, label in enumerate(self.labels, len(self.bins)) if label.role in roles)
        return next(found, None)

    def has_role(self, *roles: str) -> Array:
        """For each piece, whether it is a label with one of `roles`."""
        return np.array([False] * len(self.bins) + [label.role in roles for label in self.labels])

    def describe(self, codes: Collection[int]) -> str:
        """The values that some codes are drawn as. `wording.counted` says what they count."""
        texts = [label.text for label in self.labels if label.code in codes]
        bins = [b for b in self.bins if b.code in codes]
        texts[:0] = [self.span(b.low, b.high) for b in bins if b.code == self.spare]
        if bins := [b for b in bins if b.code != self.spare]:
            texts.insert(0, self.span(bins[0].low, bins[-1].high))
        return " | ".join(texts[:20]) + (f" | {len(texts) - 20} more" if texts[20:] else "")

    def span(self, low: float, high: float) -> str:
        """The ticks from `low` to `high`, as the column spells them."""
        ends = np.array([low, high])
        if not self.anchor:
            return " to ".join(dict.fromkeys(self.notation.spell(self.notation.values(ends))))
        if self.anchor.scales:
            span = " to ".join(dict.fromkeys(f"{x / SCALE_TICKS:.3g}" for x in ends))
            return f"{span} times the usual"
        in_days = self.notation.temporal and self.notation.step == dates.DAY
        distances = ends if in_days else self.notation.values(ends)
        span = " to ".join(dict.fromkeys(f"{x:+.10g}" for x in distances))
        unit = " d" if in_days else " s" if self.notation.temporal else ""
        return f"{self.anchor.column} {span}{unit}"
