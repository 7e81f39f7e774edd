"""Results as a table of estimates, and that table as a file."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from tabveil.io import write
from tabveil.io.read.cells import Layout
from tabveil.io.variables import Variable
from tabveil.runtime.errors import OutputError, SettingError
from tabveil.runtime.files import PathLike
from tabveil.synth.analyses.describing import Description
from tabveil.synth.analyses.results import Change, Estimate, Result

_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx")
_FORMULA = r"^([-=+@\t\r])"
_SCHEMA = {
    **dict.fromkeys(("analysis", "term"), pl.String),
    **dict.fromkeys(("estimate", "se", "low", "high"), pl.Float64),
    "note": pl.String,
}


def check_level(level: float) -> None:
    if isinstance(level, bool) or not (isinstance(level, int | float) and 0 < level < 1):
        raise SettingError(
            f"The level must lie between 0 and 1, such as 0.95, not {level!r}.", "level"
        )


def check_format(path: PathLike | None) -> None:
    if path is not None and not str(path).lower().endswith(_FORMATS):
        raise OutputError(
            f"Cannot write estimates as {path}. End its name with one of {', '.join(_FORMATS)}."
        )


def frame_of(results: Sequence[Result], level: float) -> pl.DataFrame:
    found = [row for result in results for row in _rows(result)]
    rows = [
        (name, x.term, x.value, x.se, *(x.interval(level) or (None, None)), note)
        for name, x, note in found
    ]
    frame = pl.DataFrame(rows, _SCHEMA, orient="row")
    if ends := [(x.before, x.after) for _, x, _ in found if isinstance(x, Change)]:
        both = pl.DataFrame(ends, dict.fromkeys(("before", "after"), pl.Float64), orient="row")
        return pl.concat([frame[:, :2], both, frame[:, 2:]], how="horizontal")
    return frame


def frame_of_groups(found: Description, level: float) -> pl.DataFrame:
    """A Table 1: a row for each statistic, and three columns for each group."""
    names = [f"{group}{end}" for group in found.groups for end in ("", " low", " high")]
    sizes = (x for size in found.rows for x in (round(size), None, None))
    rows: list[tuple[Any, ...]] = [("", "rows", *sizes, "roughly")]
    for column, statistic, cells in found.lines:
        figures = [x for e, _ in cells for x in (e.value, *(e.interval(level) or (None, None)))]
        notes = "; ".join(dict.fromkeys(e.note for e, _ in cells if e.note))
        rows.append((column, statistic, *figures, *[None] * (len(names) - len(figures)), notes))
    schema = {"column": pl.String, "statistic": pl.String, **dict.fromkeys(names, pl.Float64)}
    return pl.DataFrame(rows, schema | {"note": pl.String}, orient="row")


def _rows(result: Result) -> Iterator[tuple[str, Estimate, str]]:
    notes = result.design.notes if result.design else ()
    for x in result.estimates:
        yield result.analysis.name, x, "; ".join(filter(None, [x.note, *notes]))
    curves = f"{result.analysis.name}: curves"
    for curve in result.curves:
        for time, survival, se in zip(curve.times, curve.survival, curve.se, strict=True):
            x = Estimate(f"{curve.group}, at {time:g}", survival, se, is_share=True)
            yield curves, x, "the share still free of the event"
        if not curve.times:
            note = "not estimated: too few rows for this budget"
            yield curves, Estimate(curve.group, None, None), note


def as_given(frame: pl.DataFrame, layout: Layout) -> Any:
    """The same kind of table as the input was. A file gives Polars."""
    if layout.origin == "pandas":
        return frame.to_pandas()
    return frame.to_arrow() if layout.origin == "arrow" else frame


def save(frame: pl.DataFrame, path: PathLike) -> None:
    write.write_table(path, [_Page(frame, str(path).lower().endswith(".xlsx"))])


class _Page(NamedTuple):
    frame: pl.DataFrame
    is_sheet: bool

    def spelled(self, compact: bool = False) -> pl.DataFrame:
        """In a text file, a spreadsheet would run a name that starts like a formula."""
        texts = pl.col(pl.String).replace("", None)
        texts = texts if self.is_sheet else texts.str.replace(_FORMULA, "'$1")
        frame = self.frame.with_columns(texts).cast(pl.String)
        return frame if self.is_sheet else frame.rename(lambda x: re.sub(_FORMULA, r"'\1", x))

    def typed(self) -> pl.DataFrame:
        return self.frame

    def for_sheet(self) -> Iterator[tuple[pl.Series, int]]:
        return ((column, 0) for column in self.frame)

    def variables(self) -> list[Variable]:
        raise OutputError(f"Estimates are written as one of {', '.join(_FORMATS)}.")
