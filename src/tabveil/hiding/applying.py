"""Release a table's rows through a fitted channel: at once, or part by part if it is too large.

They may hold values that it never saw.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.render import DecodedPage
from tabveil.hiding import folds
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.logic.relations import gaps_in
from tabveil.hiding.order import check_order, warn_of_order
from tabveil.hiding.output import TextColumn, page
from tabveil.hiding.prepare import read_input
from tabveil.hiding.problem import Roles
from tabveil.hiding.release import moving, release
from tabveil.hiding.stored.store import FittedMechanism
from tabveil.io import labelled
from tabveil.io.output import Outline, OutTable, outlines_of, output_for
from tabveil.io.read.cells import Cells, Remarks, Table, joined, remark_lines, used_texts
from tabveil.io.read.database import places_of
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.source import Source
from tabveil.noiseless.reading import Sample
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, suggest
from tabveil.runtime.events import as_part, checkpoint, warn

_DAY = re.compile(r"\d{4}-\d\d-\d\d(?!/)")


class WrittenRelease(NamedTuple):
    path: Any
    rows: int
    distortion: float

    def __str__(self) -> str:
        return f"{self.rows:,} rows to {self.path}, with a distortion of {self.distortion:.4f}"


class Releaser:
    """Makes one release, part by part, and keeps the totals over its rows."""

    def __init__(self, fitted: FittedMechanism, shuffle: bool, rng: np.random.Generator) -> None:
        self.fitted, self.shuffle, self.rng = fitted, shuffle, rng
        self._rows, self._cost, self._squares, self._remarks = 0, 0.0, 0.0, Remarks()

    def read(self, data: Any, drop: Collection[str], dialect: Dialect | None) -> Sample:
        roles = self.fitted.roles
        # A period that was fitted as its start is spelled with a day.
        labels = [f.name for f in roles.fields if not any(map(_DAY.match, f.texts))]
        names = [field.name for field in roles.needed]
        sample = read_input(data, dialect, names, labels, self.rng)
        _check_columns(sample.table, roles, drop)
        return sample

    def write(self, sample: Sample, path: Any) -> WrittenRelease:
        output = output_for(path, several=False)
        output.check_contents({"": Outline(rows=sample.rows)})
        pages = partial(self._pages, sample, output.format_for("") in labelled.FORMATS)
        output.write([OutTable("", pages)])
        return WrittenRelease(path, sample.rows, self._finish())

    def frame(self, sample: Sample) -> Any:
        """The release in the kind of table that the sample came from."""
        parts = [(page.columns, page.typed()) for page in self._pages(sample)]
        self._finish()
        rows = pl.concat(frame for _, frame in parts)
        return render.as_given(rows, parts[0][0], sample.table.layout)

    def _pages(self, sample: Sample, has_labels: bool = False) -> Iterator[DecodedPage]:
        source, page_of = sample.source, partial(page, table=sample.table, labelled=has_labels)
        if sample.share == 1:
            yield page_of(self._apply(sample.table, sample.rows))
            return
        if not self.shuffle:  # The sample shows a trend over the whole file, which no part would.
            self._check_order(self._cells(sample.table)[1], is_first=True)
        examples = {f.name: _type_examples(f, source) for f in self.fitted.roles.released}
        for table in _piles(source, self.rng) if self.shuffle else source.tables():
            if table.rows:
                spelled = self._apply(table, sample.rows)
                yield page_of([x.beside(examples[x.name]) for x in spelled])

    def _cells(self, table: Table) -> tuple[Rows, Rows]:
        """Each row's cell or -1, and the same with a known cell in place of each -1."""
        fields = [f for f in self.fitted.roles.fields if f.name in table.cells]
        found = {f.name: f.find(table.cells[f.name]) for f in fields}
        return found, {
            f.name: _known(f, table.cells[f.name], found[f.name], self.rng) for f in fields
        }

    def _check_order(self, rows: Rows, is_first: bool) -> None:
        check_order(self.fitted.roles, rows)
        if is_first:
            warn_of_order(self.fitted.roles, rows, self.fitted.report.changes)

    def _apply(self, table: Table, total: int) -> list[TextColumn]:
        """`table` is the next part of `total` rows."""
        channel, roles, rng = self.fitted.channel, self.fitted.roles, self.rng
        found, rows = self._cells(table)
        if not self.shuffle:
            self._check_order(rows, is_first=not self._rows)
        actual = {f.name: TextColumn.unchanged(f, table.cells[f.name]) for f in roles.released}
        columns, costs, moved = [actual[f.name] for f in roles.kept], [], moving(channel, roles)
        # A new number that is published as it is must also count as it is in a formula.
        spared = {f.name for f in roles.kept} | {
            f.name
            for f in roles.useful
            if f.name not in moved and (f.numeric or channel.kind == "none")
        }
        exact = {
            f.exact: actual[f.name].values[actual[f.name].index]
            for f in roles.released
            if roles.logic and len(f.values)
        }
        rows = folds.assigned(roles, rows | gaps_in(roles.logic, rows | exact))
        rows |= {
            f.exact: exact[f.exact] for f in roles.released if f.name in spared and f.exact in exact
        }
        with as_part(self._rows / total, (self._rows + table.rows) / total):
            after = release(channel, roles, rows, rng, columns, "Releasing the rows")
        for field in roles.useful:
            checkpoint()
            new = found[field.name] < 0
            if field.name in spared:
                columns.append(
                    TextColumn.of(field, rows[field.name]).where(new, actual[field.name])
                )
                costs.append(np.zeros(table.rows))
                continue
            columns.append(TextColumn.worked_out(field, after))
            cost = field.cost_in(rows, after)
            if new.any():
                cost = np.where(new, _cost_of_new(field, actual[field.name], columns[-1]), cost)
                if field.exact not in after:
                    self._remarks.update(_replaced(field, actual[field.name], new))
            costs.append(cost)
        self._remarks.update(_new_secrets(roles, table, found))
        each = np.mean(costs, axis=0)
        self._rows += table.rows
        self._cost += float(each.sum())
        self._squares += float(each @ each)
        order = rng.permutation(table.rows) if self.shuffle else np.arange(table.rows)
        return [column.take(order) for column in columns]

    def _finish(self) -> float:
        """Give the warnings, and the mean distortion."""
        mean, messages = self._cost / self._rows, remark_lines(self._remarks)
        variance, report = max(self._squares / self._rows - mean**2, 0), self.fitted.report
        error = np.sqrt(variance * (1 / self._rows + 1 / report.rows))
        budget = report.budget
        if budget is not None and self._rows >= 30 and mean > budget + 4 * error + 1e-9:
            messages.append(
                f"These rows got a distortion of {mean:.4f}, over the budget of {budget:g}. They "
                "differ from those that the mechanism was fitted to, so its measured leakage may "
                "not hold for them. Fit a new one."
            )
        for message in messages:
            warn(message)
        return mean


def check_output(path: Any, data: Any, *inputs: Any) -> None:
    output_for(path, several=False).check_place(outlines_of(data), places_of(data, *inputs))


def _check_columns(table: Table, roles: Roles, drop: Collection[str]) -> None:
    """`drop` are new columns to leave out."""
    names = table.layout.names
    for field in (f for f in roles.released if f.name in drop):
        raise SettingError(
            f"The mechanism releases {field.name!r}, and --drop is only for columns that it "
            "does not know. Remove the column from the release afterwards.",
            "drop",
        )
    for field in (f for f in roles.needed if f.name not in names):
        raise InputError(
            f"The mechanism needs a column {field.name!r}, but the table has none. "
            f"{suggest(field.name, names)}"
        )
    known = {*roles.dropped, *drop, *(f.name for f in roles.fields)}
    for name in (name for name in names if name not in known):
        raise InputError(
            f"The mechanism was fitted without the column {name!r}, which may give the secret "
            "away. Leave it out with --drop, or fit a new mechanism with `tabveil hide`."
        )
    if not table.rows:
        raise InputError("The table has no rows. Give one with at least one.")


def _known(field: RealColumn, cells: Cells, found: Array, rng: np.random.Generator) -> Array:
    """A new number stands as the nearest known one, and a new label as that of a random row."""
    new = np.flatnonzero(found < 0)
    drawn = rng.choice(len(field.texts), len(new), p=field.counts / field.counts.sum())
    if len(field.values):
        numbers = field.reading.numbers(cells)[cells.index[new]]
        drawn = np.where(np.isnan(numbers), drawn, field.closest(numbers))
    result = found.copy()
    result[new] = drawn
    return result


def _cost_of_new(field: RealColumn, before: TextColumn, after: TextColumn) -> Array:
    shift = (before.values[before.index] - after.values[after.index]) / field.scale[1]
    return np.where(np.isnan(shift) | (not field.numeric), 1, shift**2)


def _replaced(field: RealColumn, actual: TextColumn, new: Array) -> Remarks:
    numbers = actual.values[actual.index]
    if field.numeric:  # Rounding to the column's grid is no news, nor are a few new extremes.
        outside = (numbers < field.values[0]) | (numbers > field.values[-1])
        new = new & (np.isnan(numbers) | (outside & (outside.mean() > 0.01)))
    fate = (
        " cells hold values that the mechanism never saw. They could give the secret away, so "
        "known values replace them."
    )
    return Remarks({(f"{field.name}: ", fate): int(new.sum())})


def _new_secrets(roles: Roles, table: Table, found: Rows) -> Remarks:
    remarks = Remarks()
    for field in (f for f in roles.secrets if f.name in found):
        cells, new = table.cells[field.name], found[field.name] < 0
        if field.is_quantity:
            new &= np.isnan(field.reading.numbers(cells))[cells.index]
        fate = (
            f" rows have a value of {field.name!r} that the mechanism never saw, so it does not "
            "hide it. Fit a new mechanism on rows that include them."
        )
        remarks["", fate] = int(new.sum())
    return remarks


def _piles(source: Source, rng: np.random.Generator) -> Iterator[Table]:
    """Rows dealt at random into piles. Each pile shuffled, and one after another, is a shuffle.

    A pile costs a pass over the table. Putting them on disk would leave private files there.
    """
    piles = math.ceil(source.value_counts.bulk / limits.PILE_CELLS)
    seed = rng.integers(2**63, size=4)
    for pile in range(piles):
        dealer = np.random.default_rng(seed)
        dealt = (t.keep(dealer.integers(piles, size=t.rows) == pile) for t in source.tables())
        yield joined([used_texts(table) for table in dealt])


def _type_examples(field: RealColumn, source: Source) -> Sequence[TextColumn]:
    """The few cells that decide a column's type, so that every part gives it the same one."""
    known = TextColumn.of(field, np.zeros(0, int)).type_examples()
    return [known, *source.summands(partial(_examples_in, field), [field.name])]


def _examples_in(field: RealColumn, table: Table) -> TextColumn:
    return TextColumn.unchanged(field, table.cells[field.name]).type_examples()
