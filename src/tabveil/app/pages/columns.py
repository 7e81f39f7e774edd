"""Which columns are released, and what is public about each. Every field starts empty."""

import re
import tomllib

import msgspec
import tomli_w
from starlette.exceptions import HTTPException
from starlette.responses import Response

from tabveil.app import wording
from tabveil.app.choices import Entry, listed
from tabveil.app.pictures import role_of
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SchemaError, SettingError, TabveilError, about

_PAGE = 50
_TEXTS = ("description", "derived", "asked_if")
_MOMENTS = ("date", "datetime", "time")
_LABELS = {"min": "“Lowest”", "max": "“Highest”"}
_ON_THE_FORM = {*_TEXTS, "type", "values", "ordered", "other", "min", "max", "cuts", "format"}
_ON_THE_FORM |= {"decimals", "missing", "public"}


def columns(visit: Visit) -> Response:
    choices, (shown, number, pages) = visit.project.choices, _listed(visit)
    rows = [(i, table, name, choices.spec(table, name)) for i, (table, name) in shown]
    kept = [i for i, column in shown if not choices.is_dropped(*column)]
    values = {"kept": kept, "schema": tomli_w.dumps(choices.declared())}
    return visit.page("columns.html", values, rows=rows, number=number, pages=pages)


def _listed(visit: Visit) -> tuple[list[tuple[int, tuple[str, str]]], int, int]:
    """Each with its place in the input, which no choice in another tab can shift."""
    project, wanted = visit.project, visit.asked("find").casefold()
    every = ((table, name) for table, names in project.outline.columns.items() for name in names)
    found = [
        (i, (table, name))
        for i, (table, name) in enumerate(every)
        if not project.choices.entry(table).get("drop")
        and wanted in f"{table}.{name}".casefold()
        and name != project.choices.person
    ]
    return visit.page_of(found, _PAGE)


def choose(visit: Visit) -> Response:
    project, choices = visit.project, visit.project.choices
    if "schema" in visit.form:
        return _take_schema(visit)
    shown, kept = {str(i): column for i, column in _listed(visit)[0]}, visit.form.getlist("kept")
    for i, (table, name) in shown.items():
        others = [x for x in choices.dropped.get(table, ()) if x != name]
        choices.dropped[table] = others if i in kept else [*others, name]
        if i in kept and choices.is_dropped(table, name):  # By a schema that was pasted.
            del choices.entry(table)["columns"][name]
    with about("kept"):
        project.check()
    project.save()
    # Every button of the list saves it first, and then goes its own way.
    if described := shown.get(visit.form.get("describe", "")):
        link = visit.link(table=described[0], column=described[1])
        return visit.go(link.replace("/columns?", "/column?", 1))
    if visit.ticked("finding"):
        return visit.go(visit.link(find=visit.text("find") or "", page=1))
    page = visit.whole("page")
    return visit.go(visit.link(page=page) if page else "analyses")


def _take_schema(visit: Visit) -> Response:
    project = visit.project
    choices, is_linked = project.choices, project.outline.is_linked
    with about("schema"):
        try:
            stored = msgspec.json.encode(tomllib.loads(visit.form["schema"]))
        except (tomllib.TOMLDecodeError, RecursionError, TypeError) as error:
            raise SchemaError(f"This is not valid TOML: {error}. Correct it there.") from None
        if b'"values_file":' in stored:
            raise SchemaError("A project keeps no values_file. List the values in its place.")
        schema = msgspec.json.decode(stored)
        if is_linked and not schema.get("tables"):
            raise SchemaError("The data is a database, so the schema needs its [tables].")
        if not is_linked and "tables" in schema:
            raise SchemaError("The data is one table, so the schema takes no [tables].")
        least = {"epsilon": 1.0, "max_rows": choices.max_rows, "schema": schema}
        project.outline.check(choices.unit_options() | least)
        if is_linked and [*map(role_of, schema["tables"].values())].count("people") != 1:
            raise SchemaError(
                "A project needs the links spelled out. Keep the table of people, and give each "
                "table below it a parent."
            )
        choices.schema, choices.dropped = schema, {}
        choices.leave_out_others(project.outline.columns)
        project.check()
    project.save()
    return visit.go("columns")


def _asked(visit: Visit) -> tuple[str, str]:
    table, name = visit.asked("table"), visit.asked("column")
    if name not in visit.project.outline.columns.get(table, ()):
        raise HTTPException(404)
    return table, name


def column(visit: Visit) -> Response:
    table, name = _asked(visit)
    spec = visit.project.choices.spec(table, name)
    labels = (str(x).lower() if isinstance(x, bool) else str(x) for x in listed(spec.get("values")))
    missing = [str(x) for x in listed(spec.get("missing"))]
    values = spec | {"values": "\n".join(labels), "blank": "" in missing}
    values |= {"missing": "\n".join(filter(None, missing))}
    values |= {"cuts": "\n".join(map(str, listed(spec.get("cuts"))))}
    values.setdefault("type", "category" if "values" in spec else "")
    is_public = bool(table and visit.project.choices.entry(table).get("public"))
    return visit.page("column.html", values, table=table, name=name, is_public=is_public)


def describe(visit: Visit) -> Response:
    project, (table, name) = visit.project, _asked(visit)
    old, kind = visit.project.choices.spec(table, name), visit.picked("type", wording.TYPES)
    spec = {x: y for x, y in old.items() if x not in _ON_THE_FORM and kind == old.get("type")}
    spec |= {"type": kind, **{key: visit.text(key) for key in _TEXTS}, **_domain(visit, kind, old)}
    spec["missing"] = [*([""] if visit.ticked("blank") else []), *_lines(visit, "missing")] or None
    spec["public"] = visit.ticked("public") or None
    entered = {key: value for key, value in spec.items() if value is not None}
    project.choices.entry(table).setdefault("columns", {})[name] = entered
    try:
        project.check()
    except TabveilError as refusal:
        message = re.sub(r"^The schema: (in (table|column) '.*?', )+", "", str(refusal))
        keys = re.findall(r"\w+", re.sub(r"'.*?'", "", message))
        about_rule = next((x for x in ("derived", "asked_if") if x in entered), "type")
        field = next((x for x in keys if x in entered and x in _ON_THE_FORM), about_rule)
        labelled = re.sub(r"(?<![\w'])(min|max)(?![\w'])", lambda x: _LABELS[x[1]], message)
        raise SchemaError(labelled, field) from None
    project.save()
    return visit.go(visit.link().replace("/column?", "/columns?", 1))


def _lines(visit: Visit, field: str) -> list[str]:
    return [x for x in map(str.strip, visit.form.get(field, "").splitlines()) if x]


def _domain(visit: Visit, kind: str | None, old: Entry) -> Entry:
    if kind == "category":
        typed = {str(x).lower(): x for x in listed(old.get("values")) if not isinstance(x, str)}
        values = [typed.get(x, x) for x in _lines(visit, "values")] or None
        ordered = visit.ticked("ordered") or None
        return {"values": values, "ordered": ordered, "other": visit.text("other")}
    if kind is None:
        return {}
    found: Entry = {x: _bound(visit.text(x), kind, x) for x in ("min", "max")}
    found["cuts"] = [_bound(x, kind, "cuts") for x in _lines(visit, "cuts")] or None
    if kind in _MOMENTS:
        return found | {"format": visit.text("format")}
    decimals = 0 if visit.text("decimals") == "0" else visit.whole("decimals")
    return found | {"decimals": decimals if kind == "real" else None}


def _bound(text: str | None, kind: str, field: str) -> str | float | None:
    if text is None or kind in _MOMENTS:
        return text
    if (number := wording.number(text)) is None:
        raise SettingError(f"Give a number with no mark for thousands, not {text!r}.", field)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
