"""The result of a synthesis: noisy measurements and a model, to sample as often as wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from tabveil.columns import render
from tabveil.columns.analysis import Analysis
from tabveil.columns.decode import DecodedRows
from tabveil.io import write
from tabveil.io.read.cells import Layout
from tabveil.measurements.evidence import Evidence
from tabveil.rules.parse import Rule
from tabveil.runtime import limits
from tabveil.runtime.device import on_device
from tabveil.runtime.environment import check_process
from tabveil.runtime.errors import LimitError, SettingError, is_count
from tabveil.runtime.events import entry_point, warn
from tabveil.runtime.files import PathLike, replacing
from tabveil.runtime.progress import Progress, quiet
from tabveil.runtime.randomness import seeded
from tabveil.synth import methods
from tabveil.synth.analyses import table
from tabveil.synth.analyses.measure import Start
from tabveil.synth.analyses.results import Result
from tabveil.synth.generate.model import Model
from tabveil.synth.release import card, estimating, store, tables
from tabveil.synth.release.constraints import rules_of
from tabveil.synth.release.drawing import Drawing
from tabveil.synth.release.penalty import Force, Penalty
from tabveil.synth.release.record import Guarantee, Record
from tabveil.synth.release.zeros import structural_zeros

_UNSURE_ROWS = 1000
"""The most rows that are drawn by default when the noisy count says next to nothing."""
_FITTING_ROWS = (10_000, 100_000)


class Release:
    """Made by `synthesize` or `load`. It holds nothing exact, and using it spends no budget."""

    def __init__(
        self,
        record: Record,
        evidence: Evidence,
        generator: str,
        model: Model | None = None,
        ledger: Path | None = None,
    ) -> None:
        self._record, self._evidence, self._generator = record, evidence, generator
        self._model, self._ledger = model, ledger

    def __repr__(self) -> str:
        shape = f"about {self.rows:,} rows and {len(self.columns)} columns"
        return f"<Release of {shape}: {self.guarantee}>"

    @property
    def guarantee(self) -> Guarantee:
        """The privacy guarantee, with the ledger of what was spent on what."""
        return self._record.guarantee

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._record.released]

    @property
    def logic(self) -> list[str]:
        """The rules that were found in the data, with noise. Every released row satisfies them."""
        return list(self._record.logic or ())

    @property
    def notes(self) -> dict[str, str]:
        """What became of each column of the input."""
        return dict(self._record.notes)

    @property
    def rows(self) -> int:
        """The noisy number of rows in the input."""
        total, error = self._evidence.total()
        return max(1, round(total if total > 4 * error else min(total, _UNSURE_ROWS)))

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
        columns, layout, rng = self._record.released, self._record.layout, seeded(seed)
        check_rows(rows)
        drawing = self._drawing(given)
        count = drawing.count(rows, self.rows)
        if count * len(columns) > limits.OUTPUT_CELLS:
            raise LimitError(
                f"{count:,} rows would pass the limit of {limits.OUTPUT_CELLS:,} cells in one "
                "table. Ask for fewer, or use write(), which has no limit.",
                "rows",
            )
        batches = drawing.batches(count, rng, quiet)
        frame = pl.concat(render.typed_frame(columns, layout, decoded) for decoded in batches)
        return render.as_given(frame, columns, layout)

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
        """Like `sample`, but any number of rows into a file, spelled as the input was.

        Returns the number of rows.
        """
        columns, layout, rng = self._record.released, self._record.layout, seeded(seed)
        check_rows(rows)
        self._check_output(path, rows)
        self._fitted(progress)
        drawing = self._drawing(given)
        count = drawing.count(rows, self.rows)
        if count > (count := write.rows_held(path, count)):
            warn(f"A sheet holds only {count:,} rows. For more, write CSV or Parquet.", "release")
        batches = drawing.batches(count, rng, progress)
        write.write_table(
            path, (render.DecodedPage(columns, layout, decoded) for decoded in batches)
        )
        return count

    def save(self, path: PathLike) -> None:
        """Write a .tvl file for `load`. It is covered by the guarantee, and may be published."""
        store.save(path, self._record, self._evidence, self._generator, self._model, self._ledger)

    def card(self, path: PathLike | None = None) -> str:
        """A web page that says what the release promises. It may be published with the release.

        It is also written to `path`, if one is given.
        """
        page = self._page()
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
        from the private table but what this release gives.
        """
        name = methods.generator_named(generator or ("particles" if penalty else self._generator))
        if penalty and name != "particles":
            raise SettingError(
                "Only the generator 'particles' takes a penalty. Use that one.", "penalty"
            )
        rng, columns = seeded(seed), self._record.columns
        evidence = replace(
            self._evidence,
            structural_zeros=structural_zeros(self._rules, columns, self._evidence.domain, rng),
        )
        extra = [Force(penalty, columns)] if penalty else []
        with on_device(device):
            model = methods.generator(name).fit(evidence, rng, progress, *extra)
        return Release(self._record, self._evidence, name, model, self._ledger)

    def estimate(
        self,
        analyses: str | Sequence[str] = (),
        *,
        shares: Sequence[str | Sequence[str]] = (),
        level: float = 0.95,
    ) -> Any:
        """A table of estimates, with intervals that count both sampling and noise.

        By default it has every analysis that was declared. `analyses` are names of those, or
        formulas; one that was not measured gets the synthetic rows' figure and no interval.
        Each of `shares` is a column or a tuple of columns, for a table of shares. Where people have
        several rows, estimates and shares are over people: each counts once, as a note says.
        """
        table.check_level(level)
        frame = table.frame_of(self._results(analyses, shares), level)
        return table.as_given(frame, self._layout)

    def marginal(self, *columns: str) -> pl.DataFrame:
        """Counts of these columns' bins, with their standard error.

        Where measurements hold the columns, they combine all of those and owe nothing to the
        model. The noise has no bias, but a cell that fits no bin was counted in another, or not at
        all. Other counts are the model's: they have a `source` column, and a null error.

        Where a person has several rows, theirs are capped and may count for less than one each. The
        counts then run under the true ones, by a few percent or more, which the error leaves out.
        """
        return tables.marginal(self._record, self._evidence, self._fitted, columns)

    def marginals(self) -> list[pl.DataFrame]:
        """Every marginal that was measured, with repeated measurements averaged."""
        return tables.measured(self._record, self._evidence)

    def _results(
        self, analyses: str | Sequence[str], shares: Sequence[str | Sequence[str]]
    ) -> list[Result]:
        if not (analyses or shares or self._measured):
            verify = "; or have the steward run tabveil verify" * (not self.guarantee.top)
            raise SettingError(
                "This release has no declared analysis. Ask for --shares of some columns, or for "
                f"an --analysis of the synthetic rows{verify}.",
                "analyses",
            )
        if not (analyses or shares):
            return self._measured
        results = self._answers([analyses] if isinstance(analyses, str) else analyses)
        for names in [shares] if isinstance(shares, str) else shares:
            results.append(self._shares([names] if isinstance(names, str) else names))
        return results

    def _answers(self, asked: Sequence[str]) -> list[Result]:
        return estimating.answers(self._record, asked, self._fitting_rows)

    def _shares(self, columns: Sequence[str]) -> Result:
        return tables.shares(self._record, self._evidence, self._fitted(), columns)

    @property
    def _measured(self) -> list[Result]:
        return list(self._record.analyses)

    @property
    def _layout(self) -> Layout:
        return self._record.layout

    def _page(self) -> str:
        return card.render(self._record, self._evidence)

    def _default_rows(self, path: PathLike) -> int:
        return write.rows_held(path, self.rows)

    def _counted_as(self, rows: int) -> str:
        return f"{rows:,} rows"

    def _check_output(self, path: PathLike, rows: int | None) -> None:
        write.format_of(path, rows)

    def _fitting_rows(self) -> DecodedRows:
        """The same each time, so that a figure from the rows is too."""
        count = min(max(self.rows, _FITTING_ROWS[0]), _FITTING_ROWS[1])
        return next(self._drawing(None).batches(count, seeded(0), quiet))

    def _start(self, analyses: Sequence[Analysis]) -> Start:
        draw = partial(self._drawing(None).plain, rng=seeded(0))
        return estimating.start_of(analyses, self._record, self._evidence, draw)

    @cached_property
    def _rules(self) -> list[Rule]:
        return rules_of(self._record.all_rules, self._record.columns)

    def _fitted(self, progress: Progress = quiet) -> Model:
        """A run that stopped after measuring left no model. Its seed is fixed, so rows repeat."""
        if self._model is None:
            self._model = self.refit(seed=0, progress=progress)._fitted()
        return self._model

    @cached_property
    def _plain(self) -> Model:
        """The model that rows are drawn from, with no condition."""
        return self._drawing(None)._model

    def _drawing(self, given: Mapping[str, object] | None) -> Drawing:
        check_process()
        return Drawing(self._record, self._rules, self._evidence, self._fitted(), given or {})


def check_rows(rows: int | None) -> None:
    if rows is not None and not is_count(rows):
        raise SettingError(
            f"The number of rows must be a whole number from 0 up, not {rows!r}.", "rows"
        )
