"""From codes to values. It sees only the public columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tabveil.columns import calendar
from tabveil.columns.encode.column import Bin, Column
from tabveil.runtime.arrays import Array
from tabveil.runtime.randomness import systematic


@dataclass
class DecodedRows:
    """Decoded rows. For each column, each row's piece, and its value (NaN for a label)."""

    pieces: dict[str, Array] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.pieces.values())))

    @classmethod
    def joined(cls, batches: Sequence["DecodedRows"], names: Collection[str]) -> "DecodedRows":
        """The columns `names` of each batch, one batch after another."""
        return cls(
            {name: np.concatenate([rows.pieces[name] for rows in batches]) for name in names},
            {name: np.concatenate([rows.values[name] for rows in batches]) for name in names},
        )

    def only(self, names: Iterable[str]) -> "DecodedRows":
        """Some columns, with the same arrays."""
        pieces = {name: self.pieces[name] for name in names}
        return DecodedRows(pieces, {name: self.values[name] for name in pieces})

    def take(self, rows: Array | slice) -> "DecodedRows":
        return DecodedRows(
            *({name: x[rows] for name, x in part.items()} for part in (self.pieces, self.values))
        )

    def put(
        self, rows: Array | slice, other: "DecodedRows", names: Iterable[str] | None = None
    ) -> None:
        for name in other.pieces if names is None else names:
            self.pieces[name][rows], self.values[name][rows] = (
                other.pieces[name],
                other.values[name],
            )


@dataclass(frozen=True)
class Pin:
    """One column's cell, fixed in advance."""

    piece: int
    value: float


def decode(
    columns: Sequence[Column], codes: Array, pins: Mapping[str, Pin], rng: np.random.Generator
) -> DecodedRows:
    decoded = DecodedRows()
    for column, row in zip(columns, codes, strict=True):
        pin = pins.get(column.name)
        decoded.pieces[column.name] = (
            np.full(row.size, pin.piece) if pin else pieces_of(column, row, rng)
        )
        decoded.values[column.name] = np.full(row.size, pin.value if pin else np.nan)
    draw_values(columns, decoded, [c.name for c in columns if c.name not in pins], rng)
    for column in (c for c in columns if c.boxes):
        ticked = [decoded.pieces[aspect.name] for aspect in aspects_of(column, columns)]
        decoded.values[column.name] = 2.0 ** np.arange(len(ticked)) @ np.array(ticked)
    return decoded


def aspects_of(column: Column, columns: Sequence[Column]) -> list[Column]:
    return [c for c in columns if c.aspect and c.aspect.columns == (column.name,)]


def draw_values(
    columns: Sequence[Column],
    decoded: DecodedRows,
    names: Collection[str],
    rng: np.random.Generator,
) -> None:
    """Draw a value within each piece, for the columns in `names`."""
    by_name = {column.name: column for column in columns}
    # An anchor is never anchored itself, so this order has it ready.
    for column in sorted(
        (c for c in columns if c.bins and c.name in names), key=lambda c: bool(c.anchor)
    ):
        pieces, notation = decoded.pieces[column.name], column.notation
        if column.anchor and column.shares:
            _tie(column, by_name[column.anchor.column], decoded, rng)
        ticks = ticks_within(column.bins, pieces, rng)
        if column.anchor:
            own = column.anchor.own_bins
            if column.anchor.scales:
                base, scales = by_name[column.anchor.column], dict(column.anchor.scales)
                factors = np.array([scales.get(label.text, np.nan) for label in base.labels])
                ticks = np.rint(ticks * factors[decoded.pieces[base.name]])
            else:
                ticks = _textured(column, pieces, ticks, rng) if column.spare is not None else ticks
                ticks += notation.ticks(decoded.values[column.anchor.column])
            loose = np.isnan(ticks) & (
                (pieces < len(column.bins)) | column.has_role("loose")[pieces]
            )
            ticks[loose] = ticks_within(
                own, systematic(np.array([b.weight for b in own]), loose.sum(), rng), rng
            )
            ticks = np.clip(ticks, column.low, column.high)
        else:
            ticks = _textured(column, pieces, ticks, rng)
            if aspects := aspects_of(column, columns):
                ticks = calendar.with_habits(column, aspects, decoded.pieces, ticks, rng)
        decoded.values[column.name] = notation.values(ticks)


def _tie(column: Column, base: Column, decoded: DecodedRows, rng: np.random.Generator) -> None:
    """A value is loose only where its anchor is missing, whatever noise has left in the model."""
    assert column.anchor is not None
    pieces, scaled = decoded.pieces[column.name], dict(column.anchor.scales)
    held = np.array([True] * len(base.bins) + [label.text in scaled for label in base.labels])
    rows = np.flatnonzero(column.has_role("loose")[pieces] & held[decoded.pieces[base.name]])
    pieces[rows] = systematic(column.weights[: len(column.bins)], rows.size, rng)


def pieces_of(column: Column, codes: Array, rng: np.random.Generator) -> Array:
    """The rows of a code with several pieces are shared among those by systematic sampling."""
    order = np.argsort(column.codes, kind="stable").astype(np.int32)
    owners, sizes = column.codes[order], np.bincount(column.codes)
    lasts = sizes.cumsum() - 1
    pieces = order[lasts].take(codes)
    if order.size == np.count_nonzero(sizes):
        return pieces
    rows = np.flatnonzero((sizes > 1).take(codes))
    if rows.size:
        rng.shuffle(rows)
        rows = rows[np.argsort(own := codes[rows], kind="stable")]
        # Each piece's end among the rows, from the share of its code that lies after it.
        counts, sums = np.bincount(own, minlength=sizes.size), column.weights[order].cumsum()
        totals = np.maximum(np.bincount(column.codes, column.weights), 1e-300)
        after = (sums[lasts][owners] - sums) / totals[owners] * counts[owners]
        after = np.minimum((after + rng.random(sizes.size)[owners]).astype(int), counts[owners])
        ends = counts.cumsum()[owners] - after
        pieces[rows] = order.repeat(ends - np.concatenate([[0], ends[:-1]]))
    return pieces


def _ends(bins: Sequence[Bin]) -> Array:
    """Each bin's lowest and highest tick, and NaN for the labels. Take from it with "clip"."""
    return np.array([[b.low for b in bins] + [np.nan], [b.high for b in bins] + [np.nan]])


def ticks_within(bins: Sequence[Bin], pieces: Array, rng: np.random.Generator) -> Array:
    """Uniform in each bin, or log-uniform in one so wide that its far end is twice its near end."""
    low, high = _ends(bins)
    ticks = low.take(pieces, mode="clip")
    if not (low < high).any():
        return ticks
    share = rng.random(pieces.size)
    ticks += np.floor(share * (high - low + 1).take(pieces, mode="clip"))
    near, far = np.minimum(abs(low), abs(high)), np.maximum(abs(low), abs(high)) + 1
    if (wide := (low * high > 0) & (far >= 2 * near) & (near >= 10)).any():
        rows = np.flatnonzero(wide.take(pieces, mode="clip"))
        own = pieces[rows]
        sizes = np.floor(near[own] * (far[own] / near[own]) ** share[rows])
        ticks[rows] = np.maximum(np.sign(low[own]) * sizes, low[own])
    return np.minimum(ticks, high.take(pieces, mode="clip"))


def _textured(column: Column, pieces: Array, ticks: Array, rng: np.random.Generator) -> Array:
    """Make values as round as the column's are, where their bin allows."""
    if not any(unit > 1 for unit, _ in column.roundness):
        return ticks
    low, high = _ends(column.bins).take(pieces, axis=1, mode="clip")
    units, weights = np.array(column.roundness).T
    unit = units[systematic(weights, ticks.size, rng)]
    moved = np.clip(np.rint(ticks / unit), np.ceil(low / unit), np.floor(high / unit)) * unit
    # The grid that all values share holds even in a bin with no point on it.
    finest = units[weights > 0][0]
    gridded = np.clip(np.rint(ticks / finest) * finest, column.low, column.high)
    ticks = np.where(low == high, ticks, gridded)
    return np.where((moved >= low) & (moved <= high), moved, ticks)
