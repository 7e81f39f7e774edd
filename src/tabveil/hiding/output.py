"""Cells as the table package knows them, for its rules and its writers."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.render import DecodedPage
from tabveil.hiding.field import Reading, RealColumn, Rows
from tabveil.io.read.cells import Cells, Storage, Table
from tabveil.runtime.arrays import Array

_NAIVE = re.compile(r"[0-9-]+T[0-9:.]+")
"""A typed moment as the reader spells it, which is in UTC if the column has a zone."""


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column in which row i holds `texts[index[i]]`."""

    name: str
    reading: Reading
    texts: Sequence[str]
    values: Array
    """For each text; NaN for a label."""
    index: Array

    @classmethod
    def of(cls, field: RealColumn, cells: Array) -> "TextColumn":
        return cls(field.name, field.reading, field.texts, field.numbers, cells)

    @classmethod
    def worked_out(cls, field: RealColumn, rows: Rows) -> "TextColumn":
        """By the exact values, if `rows` have them. All are spelled anew, so none stands out."""
        own, notation = cls.of(field, rows[field.name]), field.reading.notation
        if field.exact not in rows or notation is None:
            return own
        values, index = np.unique(np.nan_to_num(rows[field.exact]), return_inverse=True)
        new = cls(field.name, field.reading, notation.spell(values).to_list(), values, index)
        return own.where(~np.isnan(rows[field.exact]), new)

    @classmethod
    def unchanged(cls, field: RealColumn, cells: Cells) -> "TextColumn":
        values = field.reading.numbers(cells)
        return cls(field.name, field.reading, cells.texts.to_list(), values, cells.index)

    def where(self, rows: Array, other: "TextColumn") -> "TextColumn":
        """With `other`'s cells in the `rows` that are true."""
        texts, values = [*self.texts, *other.texts], np.append(self.values, other.values)
        index = np.where(rows, other.index.astype(np.int64) + len(self.texts), self.index)
        return TextColumn(self.name, self.reading, texts, values, index)

    def take(self, rows: Array) -> "TextColumn":
        """With only the texts that those rows hold."""
        held = self.index[rows]
        is_used = np.bincount(held, minlength=len(self.texts)) > 0
        used, index = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[held]
        texts = [self.texts[i] for i in used.tolist()]
        return TextColumn(self.name, self.reading, texts, self.values[used], index)

    def in_order(self, levels: Sequence[str]) -> "TextColumn":
        """The same rows, with the texts in the order of `levels`, and any others sorted."""
        places = {text: place for place, text in enumerate(levels)}
        keys = [(places.get(text, len(places)), text) for text in self.texts]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), int)
        texts, index = [self.texts[i] for i in order], order.argsort()[self.index]
        return TextColumn(self.name, self.reading, texts, self.values[order], index)

    def type_examples(self) -> "TextColumn":
        """No rows, and only a word, a fraction and the largest number, where there are any."""
        labels, sizes = np.flatnonzero(np.isnan(self.values)), np.abs(np.nan_to_num(self.values))
        words = (i for i in labels.tolist() if not self.reading.is_missing(self.texts[i]))
        chosen = [*itertools.islice(words, 1), *np.flatnonzero(sizes % 1)[:1]]
        chosen += [sizes.argmax()] if sizes.any() else []
        texts = [self.texts[i] for i in chosen]
        return TextColumn(self.name, self.reading, texts, self.values[chosen], self.index[:0])

    def beside(self, others: Sequence["TextColumn"]) -> "TextColumn":
        """With their texts too, which no row holds."""
        texts = [text for spelled in (self, *others) for text in spelled.texts]
        values = np.concatenate([spelled.values for spelled in (self, *others)])
        return replace(self, texts=texts, values=values)

    def as_values(self) -> Column:
        """Every cell is a label, which keeps its spelling. One bin says that there are numbers."""
        reading = self.reading
        roles = ("missing" if self.reading.is_missing(text) else "value" for text in self.texts)
        labels = tuple(Label(t, 0, role=r) for t, r in zip(self.texts, roles, strict=True))  # type: ignore[arg-type]
        if reading.notation is None:
            return Column(self.name, "category", labels=labels, holds=reading.holds)
        largest = float(np.abs(np.nan_to_num(self.values)).max(initial=0)) / reading.notation.step
        whole = not (np.nan_to_num(self.values) % 1).any()
        kind = "real" if reading.kind == "integer" and not whole else reading.kind
        bins = (Bin(-largest, largest, 0),)
        return Column(self.name, kind, bins, labels, reading.notation, reading.holds)

    def as_stored(self, storage: Storage, mixed: bool = False) -> Column:
        """A typed column is rebuilt from its texts where that is exact, as a float may not be. So
        is one in which words stand among the numbers, since it must stay text, unless the
        output can hold them `mixed`."""
        notation, labelled = self.reading.notation, np.isnan(self.values)
        if storage.family in ("free", "object"):
            words = (text for text, label in zip(self.texts, labelled, strict=True) if label)
            typed = notation is not None or self.reading.holds != "text"
            by_value = typed and (
                mixed or notation is None or all(map(self.reading.is_missing, words))
            )
        elif notation is None or storage.family == "text":
            by_value = False
        else:
            texts = pl.Series(self.texts, dtype=pl.String).filter(pl.Series(~labelled))
            dtype = render.storage_dtype(storage)
            by_value = notation.temporal or render.from_texts(texts, dtype).has_nulls()
        zoned = [f"{t}Z" if storage.zone and _NAIVE.fullmatch(t) else t for t in self.texts]
        if by_value:
            return replace(self, texts=zoned).as_values()
        return Column(self.name, "category", labels=tuple(Label(t, 0) for t in zoned), holds="text")


def decoded_of(spelled: Sequence[TextColumn], columns: Sequence[Column]) -> DecodedRows:
    pieces = {s.name: s.index + len(c.bins) for s, c in zip(spelled, columns, strict=True)}
    return DecodedRows(pieces, {s.name: s.values[s.index] for s in spelled})


def page(spelled: Sequence[TextColumn], table: Table, labelled: bool = False) -> DecodedPage:
    """In the order of `table`'s columns. `labelled` is for a Stata or an SPSS file."""
    named = {s.name: s for s in spelled}
    stored = [storage for storage in table.layout.columns if storage.name in named]
    spelled = [
        named[s.name].in_order(table.levels.get(s.name, ()))
        if s.ordered or labelled
        else named[s.name]
        for s in stored
    ]
    columns = [s.as_stored(storage, labelled) for s, storage in zip(spelled, stored, strict=True)]
    return DecodedPage(columns, table.layout, decoded_of(spelled, columns), table.codes)
