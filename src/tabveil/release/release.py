"""The result of a synthesis: noisy measurements and a model, to sample as often as wanted."""

import numbers
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tabveil import methods
from tabveil.device import on_device
from tabveil.errors import TabveilError, TabveilWarning
from tabveil.files import PathLike, replacing
from tabveil.generate.model import Model
from tabveil.measurements import Evidence, Marginal, View, clique_of
from tabveil.progress import Progress, quiet
from tabveil.release import archive
from tabveil.release.conditions import column_number
from tabveil.release.drawing import Drawing
from tabveil.release.penalty import Force, Penalty
from tabveil.release.record import Guarantee, Record
from tabveil.rules.enforce import voids
from tabveil.rules.parse import Rule, parse_rule
from tabveil.table import limits, render, write

_UNSURE_ROWS = 1000
"""The most rows that are drawn by default when the noisy count says next to nothing."""


class Release:
    """Made by `synthesize` or `load`. It holds nothing exact, and using it spends no budget."""

    def __init__(
        self, record: Record, evidence: Evidence, generator: str, model: Model | None = None
    ) -> None:
        self._record, self._evidence, self._generator = record, evidence, generator
        self._model = model

    def __repr__(self) -> str:
        shape = f"about {self.rows:,} rows and {len(self.columns)} columns"
        return f"<Release of {shape}: {self.guarantee}>"

    @property
    def guarantee(self) -> Guarantee:
        """The privacy guarantee, with the ledger of what was spent on what."""
        return self._record.guarantee

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._record.columns]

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
        columns, layout, rng = self._record.columns, self._record.layout, seeded(seed)
        check_rows(rows)
        drawing = self._drawing(given)
        count = drawing.count(rows, self.rows)
        if count * len(columns) > limits.OUTPUT_CELLS:
            raise TabveilError(
                f"{count:,} rows would pass the limit of {limits.OUTPUT_CELLS:,} cells in one "
                "table. Ask for fewer, or use write(), which has no limit."
            )
        sheets = drawing.sheets(count, rng, quiet)
        frame = pl.concat(render.typed_frame(columns, layout, sheet) for sheet in sheets)
        return render.as_given(frame, columns, layout)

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
        columns, layout, rng = self._record.columns, self._record.layout, seeded(seed)
        check_rows(rows)
        write.format_of(path, rows)
        self._fitted(progress)
        drawing = self._drawing(given)
        count = drawing.count(rows, self.rows)
        if write.format_of(path) == ".xlsx" and count > write.SHEET_ROWS:
            count = write.SHEET_ROWS
            message = f"A sheet holds only {count:,} rows. For more, write CSV or Parquet."
            warnings.warn(message, TabveilWarning, stacklevel=2)
        sheets = drawing.sheets(count, rng, progress)
        write.write_table(path, (write.Page(columns, layout, sheet) for sheet in sheets))
        return count

    def save(self, path: PathLike) -> None:
        """Write a .tvl file for `load`. It is covered by the guarantee, and may be published."""
        archive.save(path, self._record, self._evidence, self._generator, self._model)

    def card(self, path: PathLike | None = None) -> str:
        """A web page that says what the release promises. It may be published with the release.

        It is also written to `path`, if one is given.
        """
        from tabveil.report import card

        page = card.render(self._record, self._evidence)
        if path is not None:
            with replacing(path) as file:
                file.write(page.encode())
        return page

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
            raise TabveilError("Only the generator 'particles' takes a penalty. Use that one.")
        rng, columns = seeded(seed), self._record.columns
        evidence = replace(
            self._evidence, voids=voids(self._rules, columns, self._evidence.domain, rng)
        )
        extra = [Force(penalty, columns)] if penalty else []
        with on_device(device):
            model = methods.generator(name).fit(evidence, rng, progress, *extra)
        return Release(self._record, self._evidence, name, model)

    def marginal(self, *columns: str) -> pl.DataFrame:
        """Unbiased noisy counts of these columns' bins, with their standard error.

        They combine every measurement that holds these columns, and owe nothing to the model.
        """
        asked = [column_number(name, self._record.columns) for name in columns]
        clique = tuple(sorted(set(asked)))
        estimate = self._evidence.estimate(clique) if clique else None
        if estimate is None:
            names = ", ".join(map(repr, columns)) or "that"
            raise TabveilError(
                f"No measurement holds {names} with all its bins. "
                "See marginals() for what was measured, or count in sampled rows."
            )
        frame = self._as_table(estimate)
        return frame.select(*(self.columns[j] for j in dict.fromkeys(asked)), pl.nth(-2, -1))

    def marginals(self) -> list[pl.DataFrame]:
        """Every marginal that was measured, with repeated measurements averaged."""
        return [self._as_table(marginal) for marginal in self._evidence.merged()]

    @cached_property
    def _rules(self) -> list[Rule]:
        return [parse_rule(text, self.columns) for text in self._record.rules]

    def _fitted(self, progress: Progress = quiet) -> Model:
        """A run that stopped after measuring left no model. Its seed is fixed, so rows repeat."""
        if self._model is None:
            self._model = self.refit(seed=0, progress=progress)._fitted()
        return self._model

    def _as_table(self, marginal: Marginal) -> pl.DataFrame:
        cells = np.indices(marginal.counts.shape).reshape(marginal.counts.ndim, -1)
        names = [self.columns[j] for j in clique_of(marginal.query)]
        data = {
            name: self._cell_names(view).gather(index)
            for name, view, index in zip(names, marginal.query, cells, strict=True)
        }
        for name, values in (
            ("count", marginal.counts.ravel()),
            ("standard_error", marginal.sigma),
        ):
            while name in data:
                name += "_"
            data[name] = pl.Series(np.broadcast_to(values, marginal.counts.size).astype(float))
        return pl.DataFrame(data)

    def _cell_names(self, view: View) -> pl.Series:
        column = self._record.columns[view.column]
        return pl.Series(
            [
                column.describe([c for c, x in enumerate(view.cells) if x == cell])
                for cell in range(view.size)
            ]
        )

    def _drawing(self, given: Mapping[str, object] | None) -> Drawing:
        return Drawing(
            self._record.columns, self._rules, self._evidence, self._fitted(), given or {}
        )


def load(path: PathLike) -> Release:
    """Open a release that `Release.save` or `tabveil synth --save` wrote."""
    return Release(*archive.load(path))


def is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def check_rows(rows: int | None) -> None:
    if rows is not None and not is_count(rows):
        raise TabveilError(f"The number of rows must be a whole number from 0 up, not {rows!r}.")


def seeded(seed: int | None) -> np.random.Generator:
    """For post-processing only. Privacy noise never comes from here."""
    if seed is not None and not is_count(seed):
        raise TabveilError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng(seed)
