"""Figures and messages in the pages' words, and numbers as people type them."""

import datetime
import errno
import math
import re

from tabveil.runtime import limits

KINDS = {
    "release": "Synthetic release",
    "sample": "More rows",
    "estimate": "Estimates",
    "verify": "Verified estimates",
    "rehearsal": "Rehearsal on the prior",
    "audit": "Audit of another release",
    "tradeoff": "Trade-off curve",
    "hide": "Real rows with a column hidden",
    "apply": "New rows with a column hidden",
}
CALLS = {
    "split": "Set some people aside",
    "synth": "Measure with noise, and make the rows",
    "audit": "Audit the release",
    "sample": "Draw rows",
    "estimate": "Estimate from the release",
    "verify": "Measure the model with noise",
    "plan": "Rehearse the release",
    "tradeoff": "Try several amounts of change",
    "hide": "Change the rows, and attack them",
    "apply": "Change the new rows",
}
STATES = {
    "starting": ("busy", "Starting"),
    "running": ("busy", "Running"),
    "done": ("ok", "Done"),
    "failed": ("bad", "Failed"),
    "cancelled": ("warn", "Cancelled"),
    "stopped": ("warn", "Stopped"),
}
RISKS = {
    "leak": ("bad", "Leaks"),
    "signal": ("warn", "Slightly above chance"),
    "incomplete": ("unknown", "Risk partly checked"),
    "none_found": ("ok", "No leak found"),
}
GRADES = {"poor": "bad", "fair": "warn", "good": "ok"}
TYPES = {
    "": "Learn it privately",
    "category": "Category",
    "integer": "Whole number",
    "real": "Number with decimals",
    "date": "Date",
    "datetime": "Date and time",
    "time": "Time of day",
}
FAILURES = {
    404: "There is no such page. Its project may have been deleted.",
    413: f"A form may hold up to {limits.SCHEMA_BYTES // 10**6} MB. Shorten what you entered.",
}
TOO_LARGE = (
    f"Up to {limits.UPLOAD_BYTES // 10**9} GB can be copied into a project. Give the path of a "
    "larger input instead: it is then read where it is."
)
_REMEDIES = {
    r"(?i)give --person .+? with --max-rows K or --order COLUMN": (
        "say on the People page that a person has several rows, and which column names them"
    ),
    r"(?i)(give|add) --unit (row|person)": "tick “I have checked” on the People page",
    r" ?`?tabveil schema( --people TABLE)?`? drafts one\.": "",
    r", as `tabveil schema --people TABLE` does| \(in Python, shuffle=True\)": "",
    r"give --analysis, or \[analyses\.NAME\] in --schema": "add one under “Analyses and rules”",
    r"\[rules\], asked_if or derived in --schema": "a rule, from “Analyses and rules”",
    r"give --holdout, from tabveil split": "tick --holdout",
    r'give (it|columns|each of those columns) type = "drop"( in the schema)?': (
        r"untick \1 on the Columns page"
    ),
    r"(?<=Leave it out )with --drop( COLUMN)?|(?<=tell most )with --drop": "on the Columns page",
    r"--drop (?=the columns|that column)": "leave out ",
    r"(?<=[Gg]ive it )drop = true in the schema, or public = true": (
        "“Leave it out”, or “Release it whole”"
    ),
    r"Take public = true from it, or drop it": "Protect it with the people, or leave it out",
    r"has public = true, so it would": "is public, so it would",
    r"or public = true if it is no secret": "or describe it there as one that identifies nobody",
    r'Give it one, as in key = "id"': "Fill in its “Key”",
    r'Declare them, as in missing = \[""\]': "Describe the column, and tick “Cells may be empty”",
    r'add other = "\(other\)"': "give a “Label for any other value”",
    r"Leave out --no-keep-shares": "Tick “Keep each column's own distribution”",
    r"Leave out --observe full": "Untick --observe full",
    r"--observe full": "“Let each change depend on the row's own secret”",
    r"[Gg]ive --multiline; if not, --no-multiline": "set --multiline to Yes; if not, to No",
    r"give --no-multiline": "set --multiline to No",
    r"(?<=fewer )--rows": "rows",
}
_FIELDS = {
    "--person": "“Column that names the person”",
    "--max-rows": "“Most rows of one person”",
    "--order": "“Column that orders their rows”",
    "--epsilon": "ε",
    "--delta": "δ",
    "--target": "“Column to predict”",
    "--table": "“Table”",
    "--query": "“Query”",
    "--sheet": "“Sheet”",
    "--encoding": "“Encoding”",
    "--separator": "“Separator”",
    "--decimal": "“Decimal mark”",
    "--header-row": "“Row with the column names”",
    "--date-order": "“Order in dates”",
    "--multiline": "“Quoted cells may span lines”",
    "--line-end": "“End of a row”",
    "--sensitive": "“Columns to hide”",
    "--keep": "“Columns to leave as they are”",
    "--distortion": "“Most change”",
    "--holdout": "“Set a fifth of the people aside”",
    "--analysis": "an analysis",
    "--prior": "the prior",
    "--shuffle": "“Shuffle the rows”",
    "--even": "“Change every group about as much”",
    "--method": "“Method”",
    "--leakage": "“Measure of leakage”",
    "--paired": "“It has the real rows, changed”",
    "--cap-delta": "The cap's δ",
}
_FLAG = re.compile(rf"(?<![\w'-])({'|'.join(_FIELDS)})(?![\w'-])(?: (?:[A-Z]{{1,6}})\b)?")


def plain(message: str) -> str:
    """With a field's label for each flag of the command line."""
    for pattern, words in _REMEDIES.items():
        message = re.sub(pattern, words, message)
    return _FLAG.sub(lambda found: _FIELDS[found[1]], message)


def unquoted(formula: str) -> str:
    """For reading: a name that is one word needs no quotes."""
    return re.sub(r'(?<![\w"])"(\w+)"(?!")', r"\1", formula)


def of_disk(error: OSError) -> str:
    place = f" ({error.filename})" if error.filename else ""
    remedy = "Free some space" if error.errno == errno.ENOSPC else "Check that you may use it"
    return f"A file could not be used{place}: {error.strerror or error}. {remedy}, and try again."


def figure(value: float | str | None, digits: int = 3) -> str:
    if value is None or value == "":
        return "–"  # noqa: RUF001
    number = float(value)
    if not math.isfinite(number) or 0 < abs(number) < 1e-4 or abs(number) > 1e15:
        return f"{number:.{digits}g}"
    return f"{number:,.0f}" if abs(number) >= 10**digits else f"{number:.{digits}g}"


def percent(share: float, decimals: int = 1) -> str:
    return f"{share:.{decimals}%}"


def size(count: float) -> str:
    power = min(int(math.log10(max(count, 1))) // 3, 4)
    return f"{figure(count / 1000**power)} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def moment(time: float | str) -> str:
    """In this computer's zone."""
    clock = datetime.datetime
    when = clock.fromisoformat(time) if isinstance(time, str) else clock.fromtimestamp(time)
    return f"{when.astimezone():%d %b %Y, %H:%M}".lstrip("0")


def whole_number(text: str) -> int | None:
    if re.fullmatch(r"[0-9]{1,15}|[1-9][0-9]{0,2}([,.' \xa0][0-9]{3}){1,4}", text):
        return int(re.sub("[^0-9]", "", text)) or None
    return None


def number(text: str) -> float | None:
    """A comma is the decimal mark. In 1,500 it might not be, so that is no number."""
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", text):
        return None
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
