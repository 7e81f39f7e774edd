"""`tabveil split` and `tabveil audit`."""

import sys
from pathlib import Path
from typing import Annotated

import tabveil
from tabveil.cli import flags
from tabveil.cli.declaring import argument, option
from tabveil.cli.terminal import terminal
from tabveil.io.read.dialect import Dialect

_FILES, _CHECKS = "What to write", "What to check"
Person = Annotated[str | None, option("Rows that share this id are one person's.", "COLUMN")]
Unit = Annotated[
    str | None, option("Of a database: as for `synth`, whatever looks like an id.", "row|person")
]


@flags.with_file_flags
def split(
    data: flags.Data,
    output: Annotated[
        str, option("The rows to make a release from.", "TRAIN", "--output", "-o", panel=_FILES)
    ],
    holdout: Annotated[str, option("The rows to keep for the audit.", "FILE", panel=_FILES)],
    share: Annotated[float, option("Each person's chance of being held out.", "SHARE")] = 0.2,
    person: Person = None,
    unit: Unit = None,
    seed: Annotated[int | None, option("The same seed gives the same split.", "S")] = None,
    schema: Annotated[Path | None, option("How several tables are linked.", "S.toml")] = None,
    *,
    table: flags.Table = None,
    query: flags.Query = None,
    replace: flags.Replace = False,
    dialect: Dialect,
    quiet: flags.Quiet = False,
) -> None:
    """Set a holdout aside for the audit. Do it before making a release."""
    from tabveil.api.auditing import split_parts

    parts = split_parts(data, locals())
    train, held = (part.sizes for part in parts)
    for name in filter(None, train):
        terminal.say(f"{name}: {train[name]:,} and {held[name]:,} rows")
    top = next(iter(train))
    rows = f"rows of {top!r}" if top else "rows"
    terminal.say(
        f"Wrote {train[top]:,} {rows} to {output} and {held[top]:,} to {holdout}. Make the "
        f"release from {output} alone. Both are as confidential as the input."
    )


@flags.with_file_flags
def audit(
    real: Annotated[str, argument("The table or database that was released.", "REAL")],
    releases: Annotated[list[str], argument("Released tables, from any tool.", "RELEASE...")],
    output: Annotated[
        Path, option("The confidential page.", "REPORT.html", "--output", "-o", panel=_FILES)
    ],
    json: Annotated[Path | None, option("The figures as JSON too.", "FILE", panel=_FILES)] = None,
    holdout: Annotated[
        str | None, option("Real rows that no release saw: see `split`.", "FILE", panel=_CHECKS)
    ] = None,
    target: Annotated[str | None, option("A model predicts this.", "COLUMN", panel=_CHECKS)] = None,
    sensitive: Annotated[
        list[str] | None, option("Attackers guess this. May be repeated.", "COLUMN", panel=_CHECKS)
    ] = None,
    analysis: Annotated[
        list[str] | None,
        option('Fitted on both, as "died ~ age + sex". May be repeated.', "FORMULA", panel=_CHECKS),
    ] = None,
    paired: Annotated[
        bool, option("It has the real rows in order, from `hide`.", "", "--paired", panel=_CHECKS)
    ] = False,
    limits: Annotated[
        Path | None, option("Ceilings on figures. Status 1 past one.", "L.toml", panel=_CHECKS)
    ] = None,
    schema: Annotated[Path | None, option("Columns, links, rules and analyses.", "S.toml")] = None,
    person: Person = None,
    order: Annotated[
        str | None, option("With --person: audit histories, in this order.", "COLUMN")
    ] = None,
    unit: Unit = None,
    *,
    table: flags.Table = None,
    query: flags.Query = None,
    dialect: Dialect,
    quiet: flags.Quiet = False,
) -> None:
    """Report what releases are good for and what they leak. The report is confidential."""
    options = locals() | {"sensitive": sensitive or (), "analyses": analysis or ()}
    found = tabveil.audit(real, *releases, **flags.keywords_of(tabveil.audit, options))
    for line in repr(found).split("\n"):
        terminal.say(line)
    for alarm in found.alarms:
        terminal.warn(alarm)
    terminal.say(f"Wrote {f'{json} and ' if json else ''}{output}")
    if found.missed:
        sys.exit(1)
