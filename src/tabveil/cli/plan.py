"""The command `plan`."""

from pathlib import Path
from typing import Annotated

import tabveil
from tabveil.cli.declaring import argument, option
from tabveil.cli.flags import Query, Table, keywords_of
from tabveil.cli.terminal import terminal
from tabveil.runtime.errors import SettingError


def plan(
    rows: Annotated[int, option("A public figure: the rows, or the people if linked.", "N")],
    data: Annotated[str | None, argument("A SQL database. No row of it is read.", "[DATA]")] = None,
    schema: Annotated[Path | None, option("What is public. It may be partial.", "S.toml")] = None,
    columns: Annotated[
        int | None, option("All columns to release, if the schema leaves some out.", "N")
    ] = None,
    epsilon: Annotated[
        list[float] | None, option("May be repeated. Default: 0.1, 0.3, 1, 3 and 10.", "E")
    ] = None,
    delta: Annotated[float, option("Keep it far below 1 / rows.", "D")] = 1e-9,
    person: Annotated[str | None, option("The people's ids.", "COLUMN")] = None,
    max_rows: Annotated[int | None, option("Rows to use from each person.", "K")] = None,
    order: Annotated[str | None, option("Plan for histories, in this order.", "COLUMN")] = None,
    rows_each: Annotated[
        list[str] | None, option("Mean rows for each parent. May be repeated.", "[TABLE=]N")
    ] = None,
    analysis: Annotated[
        list[str] | None, option('Such as "died ~ age + sex". May be repeated.', "FORMULA")
    ] = None,
    prior: Annotated[
        str | None, option("Public data or a saved release, to rehearse on.", "PUBLIC")
    ] = None,
    output: Annotated[
        Path | None, option("The plan: .html, .png or .csv.", "PLAN", "--output", "-o")
    ] = None,
    table: Table = None,
    query: Query = None,
) -> None:
    """Forecast what each epsilon would give. It reads no private row, and spends no budget."""
    means = _means(rows_each) if rows_each else None
    options = locals() | {"rows_each": means, "analyses": analysis or ()}
    planned = tabveil.plan(schema, rows, epsilon or (), **keywords_of(tabveil.plan, options))
    terminal.show(str(planned).split("\n"))
    for note in planned.notes:
        terminal.say(note)
    if output is not None:
        terminal.say(f"Wrote {output}.")


def _means(texts: list[str]) -> float | dict[str, float]:
    try:
        if len(texts) == 1 and "=" not in texts[0]:
            return float(texts[0])
        return {table: float(mean) for table, mean in (text.rsplit("=", 1) for text in texts)}
    except ValueError:
        raise SettingError(
            "--rows-each takes one number, or TABLE=N for each table, as in visits=4.", "rows_each"
        ) from None
