"""The result of a synthesis: noisy measurements and a model, to sample as often as wanted."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from tabveil.io.output import Outline, destination, output_for
from tabveil.runtime import limits
from tabveil.runtime.device import on_device
from tabveil.runtime.errors import LimitError, SettingError, TabveilError
from tabveil.runtime.events import Progress, entry_point, quiet, warn
from tabveil.runtime.files import PathLike, replacing
from tabveil.runtime.randomness import seeded
from tabveil.synth import methods
from tabveil.synth.analyses.results import Result
from tabveil.synth.generate.model import Model
from tabveil.synth.linked import output
from tabveil.synth.linked.drawing import TreeDrawing
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.linked.refit import fitted
from tabveil.synth.release import tables
from tabveil.synth.release.penalty import Penalty
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import check_rows
from tabveil.synth.stored import saving

if TYPE_CHECKING:
    from tabveil.synth.analyses.describing import Description


class Release:
    """Made by `synthesize` or `load`. It holds nothing exact, and using it spends no budget.

    Of a database, `rows` are those of the top table, a sample is a dictionary of tables, and a
    column is called "table.column", or by its own name if no other has that.
    """

    def __init__(self, record: TreeRecord) -> None:
        self._record = record

    def __repr__(self) -> str:
        shape = f"about {self.rows:,} rows and {len(self.columns)} columns"
        return f"<Release of {shape}: {self.guarantee}>"

    @property
    def guarantee(self) -> Guarantee:
        """The privacy guarantee, with the ledger of what was spent on what."""
        return self._record.guarantee

    @property
    def columns(self) -> list[str]:
        return self._record.columns

    @property
    def logic(self) -> list[str]:
        """The rules that were found in the data, with noise. Every released row satisfies them."""
        prefix, models = "" if self._record.layout else "{}: ", self._record.models.items()
        return [prefix.format(name) + rule for name, own in models for rule in own.record.logic]

    @property
    def notes(self) -> dict[str, str]:
        """What became of each column of the input."""
        return self._record.notes

    @property
    def rows(self) -> int:
        """The noisy number of rows in the input."""
        return self._record.rows

    def sample(
        self,
        rows: int | None = None,
        *,
        given: Mapping[str, object] | None = None,
        seed: int | None = None,
    ) -> Any:
        """Synthetic rows, as the kind of table that went in (Polars, for a file).

        `given` fixes the value of some columns. By default there are about as many rows as the
        input has, or has with those values.
        """
        check_rows(rows)
        record = self._fitted()
        drawing = TreeDrawing(record, given or {}, seeded(seed))
        count = drawing.count(rows, self.rows)
        cells = sum(record.rows_each(name) * len(x) for name, x in record.names.columns.items())
        if count / self.rows * record.people * cells > limits.OUTPUT_CELLS:
            raise LimitError(
                f"{count:,} rows would pass the limit of {limits.OUTPUT_CELLS:,} cells. "
                "Ask for fewer, or use write(), which has no limit.",
                "rows",
            )
        return output.as_given(record, drawing, count)

    @entry_point
    def write(
        self,
        path: Any,
        rows: int | None = None,
        *,
        replace: bool = False,
        given: Mapping[str, object] | None = None,
        seed: int | None = None,
        progress: Progress = quiet,
    ) -> int:
        """Like `sample`, but any number of rows into a file, spelled as the input was.

        `path` may also be a database's URL or a SQLAlchemy engine. Tables that are there already
        are refused, unless `replace`. Returns the number of rows.
        """
        check_rows(rows)
        self._check_output(path := destination(path, replace), rows)
        record = self._fitted()
        drawing = TreeDrawing(record, given or {}, seeded(seed))
        count = drawing.count(rows, self.rows)
        if record.layout and count > (count := output_for(path, False).rows_held(count)):
            warn(f"A sheet holds only {count:,} rows. For more, write CSV or Parquet.", "release")
        output.write(path, record, drawing, count)
        return count

    def save(self, path: PathLike) -> None:
        """Write a .tvl file for `load`. It is covered by the guarantee, and may be published."""
        saving.save(path, self._record)

    def card(self, path: PathLike | None = None) -> str:
        """A web page that says what the release promises. It may be published with the release.

        It is also written to `path`, if one is given.
        """
        from tabveil.synth.linked import card

        page = card.render(self._fitted())
        if path is not None:
            with replacing(path) as file:
                file.write(page.encode())
        return page

    @entry_point
    def refit(
        self,
        generator: str | None = None,
        *,
        penalty: Penalty | None = None,
        device: str = "cpu",
        seed: int | None = None,
        progress: Progress = quiet,
    ) -> "Release":
        """A release with the same measurements and a new model, by any generator.

        `penalty` is PrivPGD's domain constraint, and implies "particles". It must use nothing
        from the private table but what this release gives. Of linked tables, it is the top one's.
        """
        name = methods.generator_named(generator) if generator else None
        if penalty and (name := name or "particles") != "particles":
            raise SettingError(
                "Only the generator 'particles' takes a penalty. Use that one.", "penalty"
            )
        if penalty and self._record.top.own is None:
            raise SettingError(
                "A penalty is for the top table, which has no column. Leave it out.", "penalty"
            )
        with on_device(device):
            return Release(fitted(self._record, name, seeded(seed), penalty, anew=True))

    def estimate(
        self,
        analyses: str | Sequence[str] = (),
        *,
        shares: Sequence[str | Sequence[str]] = (),
        since: "Release | None" = None,
        level: float = 0.95,
    ) -> Any:
        """A table of estimates, with intervals that count both sampling and noise.

        By default it has every analysis that was declared. `analyses` are names of those, or
        formulas; any other gets a wider interval, which also counts what was not measured.
        Each of `shares` is a column or a tuple of columns, for a table of shares. Where people have
        several rows, estimates and shares are over people: each counts once, as a note says.

        With an earlier release as `since`, each estimate is the change from `before` to `after`.
        """
        from tabveil.synth.analyses import table

        table.check_level(level)
        frame = table.frame_of(self._results(analyses, shares, since), level)
        return table.as_given(frame, self._record.top.layout)

    def table1(
        self, by: str | None = None, *, since: "Release | None" = None, level: float = 0.95
    ) -> Any:
        """A Table 1: each column's mean and deviation or shares, with intervals.

        It is for all rows, and for each group of `by`: a column with a few values, or a condition.
        With an earlier release as `since`, each figure is the change since then.
        """
        from tabveil.synth.analyses import table

        table.check_level(level)
        frame = table.frame_of_groups(self._table_one(by, since), level)
        return table.as_given(frame, self._record.top.layout)

    def marginal(self, *columns: str) -> pl.DataFrame:
        """Counts of these columns' bins, with their standard error.

        Where measurements hold the columns, they combine all of those and owe nothing to the
        model. The noise has no bias, but a cell that fits no bin was counted in another, or not at
        all. Other counts are the model's: they have a `source` column, and a null error.

        Where a person has several rows, the counts are of those within the cap. What clipping took
        is put back, and widens the errors.
        """
        name, names = self._record.of_one_table(columns)
        own = self._record.models[name]
        return tables.marginal(own.record, own.evidence, lambda: self._model(name), names)

    def marginals(self) -> list[pl.DataFrame]:
        """Every marginal that was measured, with repeated measurements averaged."""
        models = self._record.models.values()
        return [frame for own in models for frame in tables.measured(own.record, own.evidence)]

    def _results(
        self,
        analyses: str | Sequence[str],
        shares: Sequence[str | Sequence[str]],
        since: "Release | None" = None,
    ) -> list[Result]:
        from tabveil.synth.linked.analyses import answer
        from tabveil.synth.run import changes

        measured = {x.analysis.name: x for x in self._record.analyses}
        if not (analyses or shares or measured):
            raise SettingError(
                'This release has no declared analysis. Ask for an --analysis such as "died ~ age '
                '+ sex", for --table1, or for --shares of some columns.',
                "analyses",
            )
        asked = [analyses] if isinstance(analyses, str) and analyses else dict.fromkeys(analyses)
        texts = asked if asked or shares else measured
        results = [measured.get(text) or answer(self._fitted(), text) for text in texts]
        if since is not None:
            with _about_earlier(since):
                results = [changes.of_analysis(x, self._record, since._fitted()) for x in results]
        for columns in [shares] if isinstance(shares, str) else shares:
            result = self._shares(columns)
            if since is not None:
                with _about_earlier(since):
                    result = changes.of_shares(result, since._shares(columns), self._record)
            results.append(result)
        return results

    def _shares(self, columns: str | Sequence[str]) -> Result:
        name, names = self._record.of_one_table([columns] if isinstance(columns, str) else columns)
        own = self._record.models[name]
        return tables.shares(own.record, own.evidence, self._model(name), names)

    def _table_one(self, by: str | None, since: "Release | None") -> "Description":
        from tabveil.synth.linked.analyses import table_one
        from tabveil.synth.run import changes

        found = table_one(self._fitted(), by)
        if since is None:
            return found
        with _about_earlier(since):
            return changes.of_table_one(found, table_one(since._fitted(), by))

    def _check_output(self, path: Any, rows: int | None, inputs: Sequence[PathLike] = ()) -> None:
        record, output = self._record, output_for(path, not self._record.layout)
        parts: list[tuple[str, Any]] = [*record.written.items(), *record.public.items()]
        tables = {
            name: Outline(suffix=x.suffix, definition=x.layout.definition) for name, x in parts
        }
        if record.layout:
            tables = {"": Outline(rows=rows or 0, definition=record.layout.definition)}
            output.check_contents(tables)
        output.check_place(tables, [] if os.path.isdir(str(path)) else inputs)  # noqa: PTH112

    def _fitted(self) -> TreeRecord:
        """A run that stopped after measuring left no model. Its seed is fixed, so rows repeat."""
        if any(own.model is None for own in self._record.models.values()):
            with on_device("cpu"):
                self._record = fitted(self._record, None, seeded(0))
        return self._record

    def _model(self, name: str) -> Model:
        model = self._fitted().models[name].model
        assert model is not None
        return model


@contextlib.contextmanager
def _about_earlier(since: object) -> Iterator[None]:
    if not isinstance(since, Release):
        raise SettingError("since must be a Release. Open a file with tabveil.load.", "since")
    try:
        yield
    except TabveilError as refusal:
        raise refusal.within("In the earlier release") from None
