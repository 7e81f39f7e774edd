"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, metavar: str | None, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


def _file_option(text: str, metavar: str | None = None) -> Any:
    return option(text, metavar, panel="Reading the file (worked out if not given)")


Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="CSV or TSV (also gzipped), Parquet, xlsx, Stata, SPSS or SAS."
    ),
]
Output = Annotated[
    Path,
    typer.Option(
        "--output", "-o", help="The synthetic table: .csv, .tsv, .csv.gz, .parquet or .xlsx."
    ),
]
Rows = Annotated[
    int | None, typer.Option(help="Rows to write. By default, about as many as the input has.")
]
Device = Annotated[str, typer.Option(help="Where to fit the model.", metavar="cpu|gpu")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show only warnings and errors.")]

Encoding = Annotated[str | None, _file_option("Such as utf-8, utf-16 or cp1252.", "NAME")]
Separator = Annotated[str | None, _file_option("One character, or 'tab'.", "MARK")]
Decimal = Annotated[str | None, _file_option("The decimal mark: '.' or ','.", "MARK")]
HeaderRow = Annotated[
    int | None, _file_option("The row with the column names; 0 if there is none.", "N")
]
Sheet = Annotated[str | None, _file_option("A workbook's sheet, by name or number.", "NAME")]
DateOrder = Annotated[
    str | None, _file_option("Whether 03/04/2020 has the day or the month first.", "dmy|mdy")
]
Multiline = Annotated[bool | None, _file_option("Whether a quoted cell may span lines.")]
