"""The commands `estimate` and `verify`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tabveil
from tabveil.cli import flags
from tabveil.cli.declaring import argument, option
from tabveil.cli.terminal import terminal
from tabveil.runtime.errors import SettingError

if TYPE_CHECKING:
    from tabveil.synth.analyses.describing import Description
    from tabveil.synth.analyses.results import Estimate, Result

Saved = Annotated[Path, argument("A release from `synth --save`.", "R.tvl")]
Output = Annotated[
    Path | None,
    option("The estimates: .csv, .tsv, .parquet or .xlsx.", "ESTIMATES", "--output", "-o"),
]
Level = Annotated[float, option("Of the intervals.", "P")]
_LARGEST_LOG = 30


def estimate(
    saved: Saved,
    output: Output = None,
    analysis: Annotated[
        list[str] | None,
        option('A declared name, or such as "died ~ age + sex". May be repeated.', "FORMULA"),
    ] = None,
    shares: Annotated[
        list[str] | None, option("A table of shares. May be repeated.", "COLUMN,COLUMN")
    ] = None,
    table1: Annotated[bool, option("Describe every column.", "", "--table1")] = False,
    by: Annotated[str | None, option("The groups of that Table 1.", "COLUMN")] = None,
    since: Annotated[
        Path | None, option("An earlier release. Each figure is then the change.", "OLD.tvl")
    ] = None,
    level: Level = 0.95,
) -> None:
    """Give estimates with intervals, from the release alone. It spends no budget."""
    from tabveil.api.estimating import estimate_saved, table_one_saved

    if not table1 and by is None:
        results = estimate_saved(saved, analysis or (), shares or (), level, output, since)
        terminal.show(lines(results, level, since is not None))
    elif analysis or shares:
        raise SettingError(
            "A Table 1 is a file of its own. Ask for --analysis or --shares in another call.", "by"
        )
    else:
        terminal.show(_described(table_one_saved(saved, by, level, output, since), level))
        if since is not None:
            terminal.show([f"  But for the rows, these are changes since {since}; % is points."])
    if output is not None:
        terminal.say(f"Wrote {output}. No budget was spent.")


@flags.with_file_flags
def verify(
    saved: Saved,
    data: flags.Data,
    epsilon: Annotated[float, option("The budget, on top of the release's.", "E")],
    analysis: Annotated[
        list[str] | None, option('Such as "died ~ age + sex". May be repeated.', "FORMULA")
    ] = None,
    schema: Annotated[Path | None, option("Analyses to run, as declared there.", "S.toml")] = None,
    delta: Annotated[float | None, option("By default, the release's.", "D")] = None,
    ledger: Annotated[Path | None, option("By default, the release's.", "FILE")] = None,
    unit: Annotated[str | None, option("As in synth. By default, the release's.", "row")] = None,
    output: Output = None,
    level: Level = 0.95,
    *,
    table: flags.Table = None,
    query: flags.Query = None,
    dialect: tabveil.Dialect,
    quiet: flags.Quiet = False,
) -> None:
    """Measure an analyst's model on the real table, for more budget. The result is publishable."""
    from tabveil.api.estimating import verified

    options = locals() | {"analyses": analysis or ()}
    results, guarantee, _ = verified(saved, data, options)
    terminal.show(lines(results, level))
    wrote = "" if output is None else f"Wrote {output}. "
    terminal.say(f"{wrote}Spent {guarantee}, on top of the release's.")
    terminal.say_total(guarantee.total, ledger)


def lines(results: Sequence["Result"], level: float, are_changes: bool = False) -> Iterator[str]:
    first = ["before", "after", "change"] if are_changes else ["estimate"]
    for result in results:
        yield f"{result.analysis.name} ({result.model or 'not measured'})"
        ratio = [result.ratio] if result.ratio and not are_changes else []
        rows = [["term", *first, "se", f"{100 * level:g}% interval", *ratio, ""]]
        notes = list(dict.fromkeys(x.note for x in result.estimates if x.note))
        for x in result.estimates:
            mark = f"[{notes.index(x.note) + 1}]" if x.note else ""
            ends = (_number(getattr(x, name), x.se) for name in first[:-1])
            rows.append([x.term, *ends, *_cells(x, level, bool(ratio)), mark])
        yield from _aligned(rows) if result.estimates else ()
        yield from (f"  [{i}] {note}" for i, note in enumerate(notes, 1))
        yield from (f"  Note: {note}" for note in (result.design.notes if result.design else ()))
        for curve in result.curves:
            points = zip(curve.times, curve.survival, strict=True)
            shown = ", ".join(f"{s:.3f} at {t:g}" for t, s in list(points)[::-2][:4][::-1])
            yield f"  Free of the event, {curve.group}: {shown or 'too few rows'}"
        yield ""


def _described(found: "Description", level: float) -> Iterator[str]:
    rows = [["", *found.groups], ["rows, roughly", *(f"{x:,.0f}" for x in found.rows)]]
    for column, statistic, cells in found.lines:
        texts = [_with_interval(x.estimate, level) for x in cells]
        rows.append([f"{column}: {statistic}", *texts, *[""] * (len(found.groups) - len(texts))])
    yield from _aligned(rows)
    yield f"  In parentheses: {100 * level:g}% intervals. A dash means too few rows to tell."
    yield "  A standard deviation is the synthetic rows', and runs low where a tail is long."


def _with_interval(x: "Estimate", level: float) -> str:
    if x.value is None or not (ends := x.interval(level)):
        return _number(x.value) or "-"
    value, low, high = (f"{v:.1%}" if x.is_share else _number(v, x.se) for v in (x.value, *ends))
    return f"{value} ({low} to {high})"


def _cells(x: "Estimate", level: float, has_ratio: bool) -> list[str]:
    ends = x.interval(level)
    cells = [
        _number(x.value, x.se),
        _number(x.se),
        " to ".join(_number(v, x.se) for v in ends or ()),
    ]
    if x.value is None or x.term == "(intercept)":
        return cells + ([""] if has_ratio else [])
    first, *others = (f"{math.exp(min(v, _LARGEST_LOG)):.3g}" for v in (x.value, *(ends or ())))
    return cells + ([first + (f" ({' to '.join(others)})" if others else "")] if has_ratio else [])


def _number(value: float | None, se: float | None = None) -> str:
    """With four digits, or as many as reach the second of `se`."""
    if not value:
        return "" if value is None else "0"
    digits = math.ceil(math.log10(abs(value) / se)) + 2 if se else 0
    whole = math.floor(math.log10(abs(value))) + 1
    return f"{value:.{min(max(digits, whole, 4), 9)}g}"


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        yield f"  {first:<{widths[0]}}  {'  '.join(cells)}".rstrip()
