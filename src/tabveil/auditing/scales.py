"""How the audit reads one column, and the cells that it counts in. The real table decides both."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from tabveil.columns.encode.codes import match
from tabveil.columns.encode.column import Notation
from tabveil.columns.names import is_id
from tabveil.columns.personal import holds_ids
from tabveil.columns.schema import Spec, label_of
from tabveil.io.read import numbers
from tabveil.io.read.cells import Cells, Storage, Table, positions
from tabveil.noiseless.columns import is_code_list, sketch_of
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import warn

MAX_BINS = 32  # As in a schema, where up to 32 integers get a bin each.
_LONGEST = 120  # Characters of a label that a report shows. A judgement.


@dataclass(frozen=True, eq=False)
class Scale:
    """Its cells are the bins, the common labels, perhaps a pool of rarer ones, and the rest."""

    name: str
    notation: Notation | None
    """None for a category."""
    missing: tuple[str, ...]
    """Declared spellings of a missing cell. Its label is the empty text."""
    labels: pl.Series
    """Every text of the real column that is not a value."""
    tally: Array
    """Real rows with each label."""
    common: Array
    """The labels that have a cell of their own, ascending."""
    ranked: int = 0
    """How many of the leading labels stand in order."""
    lows: Array = field(default_factory=lambda: np.empty(0))
    highs: Array = field(default_factory=lambda: np.empty(0))
    """Each bin's first and last tick."""
    centre: float = 0.0
    spread: float = 1.0
    identifier: bool = False

    @cached_property
    def size(self) -> int:
        return self.lows.size + self.common.size + bool(self._pooled.size) + 1

    @cached_property
    def _pooled(self) -> Array:
        """Rarer labels count with those that the real table lacks, as a second sample has some."""
        return np.setdiff1d(np.flatnonzero(self.tally >= ENOUGH), self.common)

    @property
    def is_ordered(self) -> bool:
        return max(self.lows.size, self.ranked) > 1

    @property
    def is_short(self) -> bool:
        """Whether it is a number with so few values that each has a bin."""
        return bool(self.lows.size and (self.lows == self.highs).all())

    @cached_property
    def blanks(self) -> Array:
        """Which labels read as a missing cell. "None", "N" and "unknown" are often answers."""
        return self.labels.str.to_lowercase().is_in(numbers.NO_ANSWER).to_numpy()

    def label_name(self, label: int) -> str:
        return self.labels[label][:_LONGEST] or "(missing)"

    @cached_property
    def cell_names(self) -> list[str]:
        bins = [self.span(low, high) for low, high in zip(self.lows, self.highs, strict=True)]
        labels = [self.label_name(label) for label in self.common.tolist()]
        return [*bins, *labels, *(["(rarer values)"] if self._pooled.size else []), "(any other)"]

    def span(self, low: float, high: float) -> str:
        """A range of ticks, for people to read."""
        assert self.notation is not None
        ends = self.notation.values(np.array([low, high]))
        return " to ".join(dict.fromkeys(map(self.show, ends)))

    def show(self, value: float) -> str:
        assert self.notation is not None
        return self.notation.spell(np.array([value]))[0] if self.notation.temporal else short(value)

    def read(self, cells: Cells) -> tuple[Array, Array]:
        """For each of `cells.texts` its value or NaN, and its label's number or -1.

        A label that the real column lacks is numbered by its hash, so that it is the same in a
        release and in the holdout.
        """
        values, texts, found = self._matched(cells)
        labels = np.where(np.isnan(values), np.where(found < 0, self._novel(texts), found), -1)
        return values, labels

    def is_missing(self, labels: Array) -> Array:
        """Of what `read` gave. A release may have empty cells where the real column has none."""
        known = np.append(self.blanks, False)[np.minimum(labels, self.blanks.size)]
        return known | (labels == self._novel(pl.Series([""])))

    def _novel(self, texts: pl.Series) -> Array:
        return (texts.hash().to_numpy() >> 2).astype(np.int64) + len(self.labels)

    def respelled(self, cells: Cells) -> tuple[Array, pl.Series]:
        """For each of `cells.texts`, its value or NaN, and its label as the real column has it.

        The label of a value or of a missing cell is empty.
        """
        values, texts, found = self._matched(cells)
        place = np.where(found < 0, len(self.labels) + np.arange(len(texts)), found)
        labels = pl.concat([self.labels, texts.alias("")]).gather(place)
        return values, labels.set(pl.Series(~np.isnan(values)), "")

    def _matched(self, cells: Cells) -> tuple[Array, pl.Series, Array]:
        """What `_parse` gives, and each text's place among the labels or -1."""
        values, texts = _parse(cells, self.notation, self.missing)
        spelled = Cells.each(texts, cells.decimal)
        found = match(spelled, self.labels.to_list(), self._holds)
        blanks = np.flatnonzero(_is_blank(self.labels))
        if blanks.size:  # A tool may have read "NA" as missing, and written nothing for it.
            found[(found < 0) & _is_blank(texts)] = blanks[self.tally[blanks].argmax()]
        return values, texts, found

    @cached_property
    def _holds(self) -> str:
        """Tools respell 1 as 1.0 and true as True. Long ids would collide as numbers."""
        if self.identifier or self.notation:
            return "text"
        truths = self.labels.str.to_lowercase().is_in(["true", "false"]).to_numpy() | self.blanks
        return "boolean" if truths.all() else "value"

    def ticks(self, values: Array) -> Array:
        return self.notation.ticks(values) + 0.0 if self.notation else values

    def codes(self, values: Array, labels: Array) -> Array:
        by_label = np.full(len(self.labels) + 1, self.size - 1, np.uint8)
        by_label[self._pooled] = self.lows.size + self.common.size
        by_label[self.common] = self.lows.size + np.arange(self.common.size)
        codes = by_label[np.minimum(labels, len(self.labels))]
        if not self.lows.size:
            return codes
        ticks = self.ticks(values)
        bins = self._bins(ticks)
        inside = (ticks >= self.lows[bins]) & (ticks <= self.highs[bins])
        return np.where(inside, bins, codes).astype(np.uint8)

    def places(self, values: Array, labels: Array) -> Array:
        """Positions from 0 to 1, with NaN for a cell that has no place in the order."""
        if self.lows.size:
            places = (self._bins(self.ticks(values)) + 0.5) / self.lows.size
            return np.where(labels < 0, places, np.nan)
        return np.where(labels < self.ranked, (labels + 0.5) / self.ranked, np.nan)

    def _bins(self, ticks: Array) -> Array:
        return np.minimum(np.searchsorted(self.highs, ticks), self.highs.size - 1)


def scale_of(table: Table, storage: Storage, spec: Spec, date_order: str | None) -> Scale:
    cells, missing = table.cells[storage.name], spec.missing or ()
    sketch = sketch_of(table, storage, spec, date_order)
    is_category = sketch.kind == "category" or (not spec.type and is_code_list(table, sketch))
    values, texts = _parse(cells, notation := None if is_category else sketch.notation, missing)
    if notation and np.isnan(values[cells.index]).all():
        values, texts = _parse(cells, notation := None, missing)
    for message in sketch.warnings if notation else ():
        warn(message)
    counts, is_label = np.bincount(cells.index, minlength=len(texts)), np.isnan(values)
    listed = [label_of(value) for value in spec.values or ()]
    labels, tally = _labels(texts.filter(is_label), counts[is_label], listed)
    # Few rows cannot fill many cells, and sampling noise would then drown every comparison.
    detail = int(np.clip(round(table.rows ** (1 / 3)), 4, MAX_BINS))
    scale = Scale(storage.name, notation, missing, labels, tally, _common(tally, 2 * detail))
    name = "" if spec.type else storage.name  # A lookup's name is often that of an id.
    if notation is None:
        filled = tally[(labels != "").to_numpy()]
        ranked = len(listed) if spec.ordered else 2 if len(labels) == 2 else 0
        # An id is kept out of the attacks on rows, so rare labels must not pass for one.
        stands_apart = is_id(name) or (filled == 1).sum() >= 0.95 * filled.sum()
        identifier = not listed and bool(stands_apart) and holds_ids(name, filled)
        return replace(scale, ranked=ranked, identifier=identifier)
    present = values[cells.index][~is_label[cells.index]]
    ticks, rows = np.unique(scale.ticks(present), return_counts=True)
    lows, highs = _bins(ticks, rows, detail, notation, spec)
    numbered = notation.step == 1 and not notation.temporal and not spec.is_full
    return replace(
        scale,
        lows=lows,
        highs=highs,
        centre=float(present.mean()),
        spread=float(present.std()) if ticks.size > 1 else notation.step,
        identifier=numbered and holds_ids(name, rows, ticks),
    )


def _parse(
    cells: Cells, notation: Notation | None, missing: tuple[str, ...]
) -> tuple[Array, pl.Series]:
    """For each of `cells.texts`, its value or NaN, and its label if it is one."""
    texts = cells.texts.str.strip_chars()
    blank = match(cells, missing, "value") >= 0 if missing else np.zeros(len(texts), bool)
    if notation is None:
        return np.full(len(texts), np.nan), texts.set(pl.Series(blank), "")
    blank |= _is_blank(texts)
    return np.where(blank, np.nan, notation.read(cells)), texts.set(pl.Series(blank), "")


def _is_blank(texts: pl.Series) -> Array:
    return texts.str.to_lowercase().is_in(numbers.MISSING_WORDS).to_numpy()


def _labels(texts: pl.Series, counts: Array, listed: list[str]) -> tuple[pl.Series, Array]:
    """The declared labels in their order, then the others sorted; and the rows that have each."""
    declared = match(Cells.each(texts), listed, "value") if listed else np.full(len(texts), -1)
    others = texts.filter((declared < 0) & (counts > 0)).unique().sort()
    labels = pl.concat([pl.Series(listed, dtype=pl.String), others.alias("")])
    found = np.where(declared < 0, positions(texts, labels), declared)
    return labels, np.bincount(found[found >= 0], counts[found >= 0], len(labels))


def _common(tally: Array, most: int) -> Array:
    if tally.size <= most:
        return np.arange(tally.size)
    commonest = np.argsort(-tally, kind="stable")[:most]
    return np.sort(commonest[tally[commonest] >= 5])


def _bins(
    ticks: Array, rows: Array, detail: int, notation: Notation, spec: Spec
) -> tuple[Array, Array]:
    """One bin for each value if there are few. Else bins of equal weight, and one to a spike."""
    bounds = notation.ticks(np.array([x for x in (spec.low, spec.high) if x is not None]))
    low, high = min([ticks[0], *bounds]), max([ticks[-1], *bounds])
    if high - low < MAX_BINS and abs(high) < 2**52:
        ticks = np.arange(low, high + 1)
    if ticks.size <= MAX_BINS:
        return ticks, ticks
    spike = rows >= max(rows.sum() / detail, 2)
    rest = np.where(spike, 0, rows)
    parts = max(detail // 4, round(detail * rest.sum() / rows.sum()))
    part = (np.cumsum(rest) - rest) * parts // max(rest.sum(), 1)
    first = np.flatnonzero(np.r_[True, (np.diff(part) > 0) | spike[1:] | spike[:-1]])
    lows, highs, single = ticks[first], ticks[np.r_[first[1:] - 1, -1]], spike[first]
    # Ranges grow to meet their neighbours. Past 2**53, one less may be the same float.
    below = np.minimum(lows[1:] - 1, np.nextafter(lows[1:], -np.inf))
    highs[:-1] = np.where(single[:-1], highs[:-1], below)
    lows[1:] = np.where(single[1:], lows[1:], highs[:-1] + 1)
    return lows, highs


def short(value: float) -> str:
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.6g}"
    return re.sub(r"e([-+])0", r"e\1", f"{value:.5g}")
