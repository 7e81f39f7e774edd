"""Who is protected: in one table, and in a database with its links."""

from pathlib import Path
from typing import Any

from starlette.responses import Response

from tabveil.app.choices import Entry, listed, lookups_of
from tabveil.app.pictures import role_of
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError, TabveilError, about, suggest

_HOW_MANY = "Give a round figure, such as 20,000. The forecast of the noise needs it."
_ROLES = ("child", "public", "drop")


def people(visit: Visit) -> Response:
    project, choices = visit.project, visit.project.choices
    values: dict[str, Any] = {"people": choices.people, "unit": choices.unit is not None}
    values |= {"person": choices.person, "order": choices.order, "max_rows": choices.max_rows}
    if not project.outline.is_linked:
        values["each"] = "history" if choices.order else "several" if choices.person else "one"
        return visit.page("people.html", values | {"rows_each": choices.rows_each.get("")})
    tables, top = _tables(visit), _top(visit)
    for i, (name, entry) in enumerate(tables.items()):
        own = {"role": role_of(entry), "rows_each": choices.rows_each.get(name)}
        own |= {x: entry.get(x) for x in ("parent", "order", "max_rows")}
        own |= {x: ", ".join(listed(entry.get(x))) for x in ("key", "link")}
        for j, (columns, other) in enumerate(lookups_of(entry).values()):
            own |= {f"by-{j}": ", ".join(columns), f"to-{j}": other}
        values |= {f"{i}-{key}": value for key, value in own.items()}
    shown = {
        "tables": tables,
        "top": top,
        "is_folder": Path(project.place(project.source)).is_dir(),
    }
    return visit.page("tables.html", values | {"top": top}, **shown)


def _tables(visit: Visit) -> dict[str, Entry]:
    """In the input's order, by which the form numbers them."""
    declared = visit.project.choices.tables
    return {name: declared.get(name, {"drop": True}) for name in visit.project.outline.columns}


def _top(visit: Visit) -> str:
    tables = _tables(visit)
    return next(
        (x for x, entry in tables.items() if role_of(entry) == "people"), next(iter(tables))
    )


def say_who(visit: Visit) -> Response:
    project, choices = visit.project, visit.project.choices
    if not project.outline.is_linked:
        _of_table(visit)
    elif (top := visit.picked("top", project.outline.columns)) not in (None, _top(visit)):
        _propose(visit, str(top))
        choices.people = visit.whole("people")
        project.save()
        return visit.go("people")
    else:
        _of_database(visit)
    if visit.text("next") != "people":
        choices.people = visit.needed("people", visit.whole("people"), _HOW_MANY)
    choices.unit = ("person" if choices.person else "row") if visit.ticked("unit") else None
    try:
        project.check()
    except TabveilError as refusal:
        if project.outline.is_linked and refusal.setting == "schema":
            refusal.setting = _field_of(str(refusal), list(project.outline.columns))
        raise
    project.save()
    return visit.go(visit.picked("next", ("people", "columns", "budget")) or "budget")


def _field_of(message: str, tables: list[str]) -> str | None:
    """Of the first table that it names."""
    named = sorted((message.find(repr(x)), i) for i, x in enumerate(tables) if repr(x) in message)
    return f"{named[0][1]}-role" if named else None


def _of_table(visit: Visit) -> None:
    choices, names = visit.project.choices, visit.project.outline.columns[""]
    each = visit.text("each")
    choices.person = choices.order = choices.max_rows = None
    choices.rows_each = {}
    if each in ("several", "history"):
        choices.person = visit.needed("person", visit.picked("person", names), "Choose the column.")
        choices.max_rows = visit.whole("max_rows")
    if each == "several":
        visit.needed("max_rows", choices.max_rows, "Say how many of a person's rows to use.")
    if each == "history":
        choices.order = visit.needed("order", visit.picked("order", names), "Choose the column.")
        choices.rows_each = _mean(visit, "", "rows_each")


def _mean(visit: Visit, table: str, field: str) -> dict[str, float]:
    if (mean := visit.number(field)) is not None and not 0.001 <= mean <= 100_000:
        raise SettingError("Give a figure from 0.001 to 100000, or leave it empty.", field)
    return {} if mean is None else {table: mean}


def _propose(visit: Visit, top: str) -> None:
    """Other people mean other links. What was said of the columns stands."""
    choices = visit.project.choices
    tables = visit.project.outline.proposed_tables(top)
    for name, entry in tables.items():
        entry |= {x: y for x, y in choices.entry(name).items() if x == "columns"}
    choices.schema["tables"], choices.rows_each, choices.person = tables, {}, None


def _of_database(visit: Visit) -> None:
    choices, top, tables = visit.project.choices, _top(visit), _tables(visit)
    choices.person = visit.picked("person", visit.project.outline.columns[top])
    choices.rows_each = {}
    for i, (name, old) in enumerate(tables.items()):
        role = "people" if name == top else visit.picked(f"{i}-role", _ROLES) or "drop"
        entry = {x: y for x, y in old.items() if x in ("columns", "rules", "analyses")}
        entry |= {"key": _columns(visit, name, f"{i}-key"), "lookups": _lookups(visit, name, i)}
        if role == "child":
            others = (x for x in tables if x != name)
            parent = visit.picked(f"{i}-parent", others)
            entry["parent"] = visit.needed(f"{i}-parent", parent, "Choose whose rows they are.")
            entry["link"] = _columns(visit, name, f"{i}-link")
            entry["order"] = visit.picked(f"{i}-order", visit.project.outline.columns[name])
            entry["max_rows"] = visit.whole(f"{i}-max_rows")
            choices.rows_each |= _mean(visit, name, f"{i}-rows_each")
        elif role != "people":
            entry[role] = True
        tables[name] = {key: value for key, value in entry.items() if value}
    choices.schema["tables"] = tables


def _lookups(visit: Visit, table: str, i: int) -> Entry:
    """Each keeps its label, by which rules and analyses may know it."""
    found, before = {}, lookups_of(_tables(visit)[table])
    labels = {tuple(columns): label for label, (columns, _) in before.items()}
    for j in range(len(before) + 1):
        if columns := _columns(visit, table, f"{i}-by-{j}"):
            other = visit.picked(f"{i}-to-{j}", visit.project.outline.columns)
            other = visit.needed(f"{i}-to-{j}", other, "Choose the table that it points to.")
            found[labels.get(tuple(columns), "_".join(columns))] = {"table": other, "by": columns}
    return found


def _columns(visit: Visit, table: str, field: str) -> list[str]:
    """One name, or several with commas between them."""
    names, text = visit.project.outline.columns[table], visit.text(field)
    typed = [] if text is None else [text] if text in names else [*map(str.strip, text.split(","))]
    with about(field):
        for name in (x for x in typed if x not in names):
            raise SettingError(f"{table!r} has no column {name!r}. {suggest(name, names)}")
    return typed
