"""The list of projects; making one, how its data is read, and deleting it."""

import time
from pathlib import Path

from starlette.responses import Response

import tabveil
from tabveil.api.outline import Outline
from tabveil.app import sources, spending
from tabveil.app.choices import Choices, Source
from tabveil.app.examples import EXAMPLES
from tabveil.app.projects import Project, ProjectRecord
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError

_LONGEST_NAME = 100
_OTHER_PEOPLE = "(others)"


def home(visit: Visit) -> Response:
    projects, problems = visit.workspace.projects()
    living = [(x, spending.balance(x)) for x in projects if x.record.source]
    return visit.page("home.html", projects=living, problems=problems, examples=EXAMPLES)


def try_example(visit: Visit) -> Response:
    """Its rows are public, so each try has a budget of its own."""
    key = visit.needed("example", visit.picked("example", EXAMPLES), "Choose an example.")
    example, folder = EXAMPLES[key], visit.workspace.new_folder(key)
    source = example.copied(folder)
    outline = sources.outlined(visit, source, str(folder / source.place))
    record = ProjectRecord(example.title, time.time(), folder.name, [], source, outline)
    record.choices, record.is_example = example.choices(), True
    return _opened(visit, Project(folder, record), example.cap)


def new(visit: Visit) -> Response:
    values, problems = {"where": "upload", "host": "localhost"}, visit.workspace.projects()[1]
    shown = {"earlier": _earlier(visit), "engines": sources.ENGINES, "problems": problems}
    return visit.page("new.html", values, **shown)


def create(visit: Visit) -> Response:
    source = sources.entered(visit)
    outline = sources.outlined(visit, source, source.place)
    marks, name = sources.marks(source, outline), visit.text("name") or _name_of(source)
    if len(name) > _LONGEST_NAME:
        raise SettingError(f"A name may have {_LONGEST_NAME} characters. Shorten it.", "name")
    home, folder = _home(visit, marks), visit.workspace.new_folder(name)
    source = sources.kept(visit, source, folder, "data")
    record = ProjectRecord(name, time.time(), home or folder.name, marks, source, outline)
    record.choices = _first_choices(outline)
    return _opened(visit, Project(folder, record), spending.FIRST_CAP)


def _earlier(visit: Visit) -> dict[str, str]:
    """The answers to whose people these are: the first project of each ledger, or none."""
    found = {
        x.record.ledger_home: x.record.name + ("" if x.record.source else " (deleted)")
        for x in visit.workspace.projects()[0]
        if not x.record.is_example
    }
    return found and {_OTHER_PEOPLE: "No, they are other people"} | {
        home: f"Yes, in {name}" for home, name in found.items()
    }


def _home(visit: Visit, marks: list[str]) -> str | None:
    """Of the ledger to share. The same people in another file cannot be told, so it is asked."""
    earlier, known = _earlier(visit), visit.workspace.sharing(marks)
    if earlier and not known:
        remedy = "Say whether an earlier project has any of these people."
        visit.needed("same", visit.picked("same", earlier), remedy)
    home = None if visit.text("same") == _OTHER_PEOPLE else visit.picked("same", earlier)
    if known:
        _check_one_budget(visit, marks, home := home or known[0].ledger_home, "same")
    return home


def _check_one_budget(visit: Visit, marks: list[str], home: str, field: str) -> None:
    for other in (x for x in visit.workspace.sharing(marks) if x.ledger_home != home):
        raise SettingError(
            f"This data is in the project {other.name!r} already, under another budget, and the "
            "same people cannot have two. Use that project, or delete it if it has spent nothing.",
            field,
        )


def _name_of(source: Source) -> str:
    path = Path(source.place.partition("?")[0])
    is_batch = path.parent.name.startswith(".uploads-")
    name = "Database" if is_batch else source.table or path.name.partition(".")[0]
    return name[:_LONGEST_NAME] or "Project"


def _first_choices(outline: Outline) -> Choices:
    return Choices(schema={"tables": outline.proposed_tables()} if outline.is_linked else {})


def _opened(visit: Visit, project: Project, cap: float) -> Response:
    if project.record.ledger_home == project.folder.name:
        tabveil.ledger(project.ledger, cap=cap)
    project.save()
    return visit.go(f"{project.url}/people")


def project(visit: Visit) -> Response:
    return visit.go("runs" if visit.project.runs() else "people")


def data(visit: Visit) -> Response:
    source = visit.project.source
    values = {"table": source.table, "query": source.query, "path": source.place, **source.dialect}
    values["multiline"] = {True: "yes", False: "no"}.get(source.dialect.get("multiline", ""))
    if alone := visit.asked("alone"):
        values["table" if visit.project.outline.is_sql else "sheet"] = alone
    asks = source.has_password and source.place not in visit.workspace.passwords
    return visit.page(
        "data.html", values, asks_password=asks, has_path=Path(source.place).is_absolute()
    )


def read_again(visit: Visit) -> Response:
    """Choices are kept while every column that was there still is."""
    project, before, source = visit.project, visit.project.outline, visit.project.source
    if Path(source.place).is_absolute() and "path" in visit.form:
        source.place = sources.path(visit)
    sources.read_options(visit, source)
    outline = sources.outlined(visit, source, project.place(source))
    if not project.record.is_example:
        marks = sources.marks(Source(project.place(source), source.table), outline)
        _check_one_budget(visit, marks, project.record.ledger_home, "path")
        project.record.marks = [*dict.fromkeys([*project.record.marks, *marks])]
    if any({*x} - {*outline.columns.get(name, ())} for name, x in before.columns.items()):
        remedy = "Read this way, some columns are gone. Tick this to start your choices anew."
        is_untouched = project.choices == _first_choices(before)
        visit.needed("anew", is_untouched or visit.ticked("anew"), remedy)
        project.record.choices = _first_choices(outline)
    project.choices.leave_out_others(outline.columns)
    project.record.outline = outline
    project.save()
    return visit.go("people")


def deleting(visit: Visit) -> Response:
    return visit.page("delete.html", keeps_ledger=_keeps_ledger(visit))


def delete(visit: Visit) -> Response:
    visit.needed("confirm", visit.ticked("confirm"), "Tick the box to delete the project.")
    visit.project.delete(_keeps_ledger(visit))
    return visit.go("/")


def _keeps_ledger(visit: Visit) -> bool:
    """Deleting a project must not give its people's budget back."""
    project = visit.project
    homes = [x.record.ledger_home for x in visit.workspace.projects()[0]]
    is_used = homes.count(project.folder.name) > 1 or not visit.balance.is_untouched
    return is_used and not project.record.is_example
