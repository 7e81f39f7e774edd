"""The list of projects; making one, how its data is read, and deleting it."""

import time
from pathlib import Path

from starlette.responses import Response

from tabveil.api.outline import Outline
from tabveil.app import sources, spending
from tabveil.app.choices import Choices, Source
from tabveil.app.examples import EXAMPLES
from tabveil.app.projects import Project, ProjectRecord
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError

_LONGEST_NAME = 100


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
    earlier = {name: x.record.name for name, x in _with_ledgers(visit).items()}
    values = {"where": "upload", "host": "localhost"}
    return visit.page("new.html", values, earlier=earlier, engines=sources.ENGINES)


def create(visit: Visit) -> Response:
    source, earlier = sources.entered(visit), _with_ledgers(visit)
    outline = sources.outlined(visit, source, source.place)
    marks, name = sources.marks(source, outline), visit.text("name") or _name_of(source)
    if len(name) > _LONGEST_NAME:
        raise SettingError(f"A name may have {_LONGEST_NAME} characters. Shorten it.", "name")
    known = (x.record for x in visit.workspace.projects()[0] if {*marks} & {*x.record.marks})
    home = next((x.ledger_home for x in known), None) or visit.picked("same", earlier)
    folder = visit.workspace.new_folder(name)
    source = sources.kept(visit, source, folder, "data")
    record = ProjectRecord(name, time.time(), home or folder.name, marks, source, outline)
    record.choices = _first_choices(outline)
    return _opened(visit, Project(folder, record), spending.FIRST_CAP)


def _with_ledgers(visit: Visit) -> dict[str, Project]:
    found = (x for x in visit.workspace.projects()[0] if not x.record.is_example)
    return {x.folder.name: x for x in found if x.record.ledger_home == x.folder.name}


def _name_of(source: Source) -> str:
    path = Path(source.place.partition("?")[0])
    is_batch = path.parent.name.startswith(".uploads-")
    name = "Database" if is_batch else source.table or path.name.partition(".")[0]
    return name[:_LONGEST_NAME] or "Project"


def _first_choices(outline: Outline) -> Choices:
    return Choices(schema={"tables": outline.proposed_tables()} if outline.is_linked else {})


def _opened(visit: Visit, project: Project, cap: float) -> Response:
    if project.record.ledger_home == project.folder.name:
        spending.open_ledger(project, cap)
    project.save()
    return visit.go(f"{project.url}/people")


def project(visit: Visit) -> Response:
    return visit.go("runs" if visit.project.runs() else "people")


def data(visit: Visit) -> Response:
    source = visit.project.source
    values = {"table": source.table, "query": source.query, **source.dialect}
    values["multiline"] = {True: "yes", False: "no"}.get(source.dialect.get("multiline", ""))
    asks = source.has_password and source.place not in visit.workspace.passwords
    return visit.page("data.html", values, asks_password=asks)


def read_again(visit: Visit) -> Response:
    """Choices are kept while every column that was there still is."""
    project, before = visit.project, visit.project.outline
    sources.read_options(visit, project.source)
    outline = sources.outlined(visit, project.source, project.place(project.source))
    if any({*x} - {*outline.columns.get(name, ())} for name, x in before.columns.items()):
        remedy = "Read this way, some columns are gone. Tick this to start your choices anew."
        visit.needed("anew", visit.ticked("anew"), remedy)
        project.record.choices = _first_choices(outline)
    for name in outline.columns.keys() - {"", *project.choices.tables}:
        project.choices.entry(name)["drop"] = True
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
    is_used = homes.count(project.folder.name) > 1 or not spending.balance(project).is_untouched
    return is_used and not project.record.is_example
