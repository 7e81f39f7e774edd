"""The result of a synthesis of linked tables, or of one long table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import polars as pl

from tabveil.columns import render
from tabveil.columns.render import DecodedPage
from tabveil.io import write
from tabveil.io.database import OutTable, check_database_output, write_database
from tabveil.io.read.cells import Layout
from tabveil.runtime import limits
from tabveil.runtime.errors import LimitError, SchemaError, SettingError
from tabveil.runtime.events import entry_point, warn
from tabveil.runtime.files import PathLike
from tabveil.runtime.progress import Progress, quiet
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked import analyses, card, output, store
from tabveil.synth.linked.drawing import Block, TreeDrawing
from tabveil.synth.linked.record import LinkedRecord
from tabveil.synth.release.record import Guarantee
from tabveil.synth.release.release import Release, check_rows


class LinkedRelease(Release):
    """A column of a database is called "table.column", or by its own name if no other has that.

    Its `rows` are those of the top table, and a sample is a dictionary of tables.
    """

    def __init__(self, record: LinkedRecord) -> None:
        self._tree = record

    @property
    def guarantee(self) -> Guarantee:
        return self._tree.guarantee

    @property
    def columns(self) -> list[str]:
        names = [self._called(t, x) for t, xs in self._tree.names.columns.items() for x in xs]
        long = self._tree.long
        return [x for x in long.names if x in {*names, self.guarantee.person}] if long else names

    @property
    def logic(self) -> list[str]:
        prefix = "" if self._tree.long else "{}: "
        return [prefix.format(name) + x for name, own in self._own.items() for x in own.logic]

    @property
    def notes(self) -> dict[str, str]:
        notes: dict[str, str] = {}
        for name, member in self._tree.written.items():
            notes |= {self._called(name, x): note for x, note in member.notes.items()}
        if self._tree.long:
            lifted = self._tree.names.columns[self._tree.top.name]
            notes |= {name: f"the same for each person; {notes[name]}" for name in lifted}
            notes[str(self.guarantee.person)] = "the person's id: new"
            return {name: notes[name] for name in self._tree.long.names}
        return notes | dict.fromkeys(self._tree.public, "public: released as it is")

    @property
    def rows(self) -> int:
        tree = self._tree
        each = tree.rows_each(list(tree.members)[-1]) if tree.long else 1
        return max(round(tree.people * each), 1)

    def sample(
        self,
        rows: int | None = None,
        *,
        given: Mapping[str, object] | None = None,
        seed: int | None = None,
    ) -> Any:
        tree, (drawing, count) = self._tree, self._counted(rows, given, seed)
        cells = sum(tree.rows_each(name) * len(x.layout.names) for name, x in tree.members.items())
        if count / self.rows * tree.people * cells > limits.OUTPUT_CELLS:
            raise LimitError(
                f"{count:,} rows would pass the limit of {limits.OUTPUT_CELLS:,} cells. "
                "Ask for fewer, or use write(), which has no limit.",
                "rows",
            )
        if tree.long:
            return _as_given(list(self._long_pages(drawing, count, quiet)))
        pages = list(output.pages_of(tree, drawing.blocks(count)))
        tables = {name: _as_given([block[name] for block in pages]) for name in tree.written}
        return tables | {name: table.as_given() for name, table in tree.public.items()}

    @entry_point
    def write(
        self,
        path: PathLike,
        rows: int | None = None,
        *,
        given: Mapping[str, object] | None = None,
        seed: int | None = None,
        progress: Progress = quiet,
    ) -> int:
        tree, (drawing, count) = self._tree, self._counted(rows, given, seed)
        self._check_output(path, rows)
        if tree.long:
            if count > (count := write.rows_held(path, count)):
                warn(
                    f"A sheet holds only {count:,} rows. For more, write CSV or Parquet.", "release"
                )
            write.write_table(path, self._long_pages(drawing, count, progress))
            progress("Drawing rows", 1)  # The last block is cut short.
            return count
        blocks = output.pages_of(tree, drawing.blocks(count, progress))
        with output.by_table(tree.members, blocks) as pages:
            tables = [
                OutTable(name, partial(list, [x.page()]), x.suffix, x.key, self._links(x.lookups))
                for name, x in tree.public.items()
            ]
            for name, x in tree.written.items():
                targets = dict(x.lookups)
                if x.link and x.parent and x.parent in tree.written:
                    targets[x.link] = x.parent
                tables.append(OutTable(name, pages[name], x.suffix, x.key, self._links(targets)))
            write_database(path, tables)
        return count

    def save(self, path: PathLike) -> None:
        store.save(path, self._tree)

    def refit(self, *_: Any, **__: Any) -> NoReturn:
        raise SettingError(
            "A release of linked tables or histories cannot be fitted anew, as its links were "
            "measured against its models. Sample it as it is."
        )

    def marginal(self, *columns: str) -> pl.DataFrame:
        own, names = self._of_one_table(columns)
        return own.marginal(*names)

    def marginals(self) -> list[pl.DataFrame]:
        return [table for own in self._own.values() for table in own.marginals()]

    @property
    def _layout(self) -> Layout:
        return self._tree.top.layout

    @property
    def _measured(self) -> list[Result]:
        return [x for member in self._tree.members.values() for x in member.analyses]

    @property
    def _own(self) -> dict[str, Release]:
        return {name: x.own for name, x in self._tree.members.items() if x.own}

    def _page(self) -> str:
        return card.render(self._tree)

    def _default_rows(self, path: PathLike) -> int:
        return super()._default_rows(path) if self._tree.long else self.rows

    def _counted_as(self, rows: int) -> str:
        if self.guarantee.top_dropped:
            return f"the rows of {rows:,} people"
        lower = f" of {self._tree.top.name}, and all that link to them,"
        return super()._counted_as(rows) + lower * (not self._tree.long)

    def _check_output(self, path: PathLike, rows: int | None) -> None:
        tables = {**self._tree.written, **self._tree.public}
        if self._tree.long:
            write.format_of(path, rows)
        else:
            check_database_output(path, tables, [], {n: x.suffix for n, x in tables.items()})  # type: ignore[attr-defined]

    def _answers(self, asked: Sequence[str]) -> list[Result]:
        return [analyses.answer(self._tree, text) for text in dict.fromkeys(asked)]

    def _shares(self, columns: Sequence[str]) -> Result:
        own, names = self._of_one_table(columns)
        return own._shares(names)

    def _of_one_table(self, columns: Sequence[str]) -> tuple[Release, list[str]]:
        places = [self._tree.names.located(name) for name in columns]
        if len({table for table, _ in places}) != 1:
            raise SettingError(
                "Counts with a margin of error are of the columns of one table, or in a long table "
                "of those that vary for a person or those that do not. Name such columns."
            )
        return self._own[places[0][0]], [name for _, name in places]

    def _called(self, table: str, column: str) -> str:
        return column if self._tree.long else f"{table}.{column}"

    def _links(self, targets: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        tables: dict[str, Any] = {**self._tree.members, **self._tree.public}
        return {column: (table, tables[table].key) for column, table in targets.items()}

    def _counted(
        self, rows: int | None, given: Mapping[str, object] | None, seed: int | None
    ) -> tuple[TreeDrawing, int]:
        check_rows(rows)
        drawing = TreeDrawing(self._tree, given or {}, seeded(seed))
        return drawing, drawing.count(rows, self.rows)

    def _long_pages(
        self, drawing: TreeDrawing, count: int, progress: Progress
    ) -> Iterator[DecodedPage]:
        def blocks() -> Iterator[Block]:
            left, rows = count, list(self._tree.members)[-1]
            while True:
                made = 0
                for block in drawing.blocks(
                    math.ceil(left * self._tree.people / self.rows) + 5, progress
                ):
                    made += len(block[rows].rows)
                    yield block
                if not made:
                    raise SchemaError("No row was found that satisfies the rules. Check them.")
                left -= made

        return output.long_pages(self._tree, blocks(), count)


def _as_given(pages: Sequence[DecodedPage]) -> Any:
    frame = pl.concat(page.typed() for page in pages)
    return render.as_given(frame, pages[0].columns, pages[0].layout)
