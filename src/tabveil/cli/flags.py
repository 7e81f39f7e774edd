"""The arguments that several commands share."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

from tabveil.cli.declaring import argument, option
from tabveil.io.read.dialect import Dialect
from tabveil.runtime.errors import SettingError


def keywords_of(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's options that `function` takes by keyword alone."""
    taken = inspect.signature(function).parameters.values()
    names = {p.name for p in taken if p.kind is p.KEYWORD_ONLY}
    return {name: value for name, value in options.items() if name in names}


def cap_of(epsilon: float | None, delta: float | None) -> float | tuple[float, float] | None:
    if delta is None:
        return epsilon
    if epsilon is None:
        raise SettingError("--cap-delta goes with --cap. Give both.", "cap")
    return epsilon, delta


Data = Annotated[
    str,
    argument(
        "CSV or TSV (also gzipped), Parquet, xlsx, Stata, SPSS or SAS; or a database: "
        "a folder, a SQLite or DuckDB file, or a URL such as postgresql://me@host/clinic.",
        "DATA",
    ),
]
_SQL = "SQL databases"
Table = Annotated[
    list[str] | None, option("Take this table or view. May be repeated.", "NAME", panel=_SQL)
]
Query = Annotated[str | None, option("Take the rows of this SELECT.", "SQL", panel=_SQL)]
Replace = Annotated[
    bool, option("Replace the output's tables of the same names.", "", "--replace", panel=_SQL)
]
Device = Annotated[str, option("Where to fit the model.", "cpu|gpu")]
Quiet = Annotated[bool, option("Show only warnings and errors.", "", "--quiet", "-q")]

_FILE_FLAGS = {
    "encoding": (str, "NAME", "Such as utf-8, utf-16 or cp1250."),
    "separator": (str, "MARK", "One character, or 'tab'."),
    "decimal": (str, "MARK", "The decimal mark: '.' or ','."),
    "header_row": (int, "N", "The row with the column names; 0 if there is none."),
    "sheet": (str, "NAME", "A workbook's sheet, by name or number."),
    "date_order": (str, "dmy|mdy", "Whether 03/04/2020 has the day or the month first."),
    "multiline": (bool, "", "Whether a quoted cell may span lines."),
    "line_end": (str, "lf|crlf|cr|any", "What ends a row. By default, what ends the header."),
}


def with_file_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `Dialect`, in place of its argument `dialect`."""

    def flagged(**given: Any) -> None:
        command(dialect=Dialect(**{name: given.pop(name) for name in _FILE_FLAGS}), **given)

    own = [p for name, p in inspect.signature(command).parameters.items() if name != "dialect"]
    for name, (kind, metavar, text) in _FILE_FLAGS.items():
        flag = Annotated[kind | None, option(text, metavar, panel="Reading the file")]  # type: ignore[valid-type]
        own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag))
    flagged.__name__, flagged.__doc__ = command.__name__, command.__doc__
    vars(flagged)["__signature__"] = inspect.Signature(own)
    return flagged
