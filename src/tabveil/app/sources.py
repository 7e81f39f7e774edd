"""An input from a form: files that were sent, a path on this computer, or a server."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import tabveil
from tabveil.api.outline import Outline, outline_of
from tabveil.app.choices import Source
from tabveil.app.projects import Project
from tabveil.runtime.errors import InputError, SettingError, TabveilError, without_passwords
from tabveil.runtime.files import fingerprint

if TYPE_CHECKING:
    from tabveil.app.visit import Visit

ENGINES = {"postgresql": "PostgreSQL", "mysql": "MySQL or MariaDB", "mssql": "SQL Server"}
BATCH = "[0-9a-f]{32}"
"""Names the files that were sent together."""


def entered(visit: "Visit") -> Source:
    """Files that were sent stay where they are until `kept`."""
    where = visit.text("where")
    if where == "server":
        source = _server(visit)
    elif where == "path":
        source = Source(path(visit))
    else:
        source = Source(str(_sent(visit)))
    read_options(visit, source)
    return source


def read_options(visit: "Visit", source: Source) -> None:
    dialect: dict[str, Any] = {x: visit.text(x) for x in ("encoding", "separator", "sheet")}
    dialect |= {x: visit.text(x) for x in ("decimal", "date_order", "line_end")}
    dialect["multiline"] = {"yes": True, "no": False}.get(visit.text("multiline") or "")
    dialect["header_row"] = 0 if visit.text("header_row") == "0" else visit.whole("header_row")
    source.dialect = {key: x for key, x in dialect.items() if x is not None}
    source.table, source.query = visit.text("table"), visit.text("query")
    if source.is_server and (password := visit.form.get("password")):
        visit.workspace.passwords[source.place] = password
    # A form that comes back with a mistake has its password's field empty.
    source.has_password |= source.place in visit.workspace.passwords


def _sent(visit: "Visit") -> Path:
    batch = visit.text("batch") or ""
    folder = visit.workspace.uploads / batch
    files = list(folder.iterdir()) if re.fullmatch(BATCH, batch) and folder.is_dir() else []
    visit.needed("files", files, "Choose a file, or the files of a database's tables.")
    return files[0] if len(files) == 1 else folder


def path(visit: "Visit") -> str:
    """A file manager copies a path with quotes around it."""
    text = visit.needed("path", visit.text("path"), "Type or paste the path.").strip("\"'")
    if "://" in text:
        raise SettingError("That is a server's address. Choose “A database server”.", "path")
    try:
        found = Path(text).expanduser().resolve()
        is_there = found.is_file() or found.is_dir()
    except (OSError, ValueError, RuntimeError):
        is_there = False
    if not is_there:
        raise SettingError(f"There is no file or folder at {text}. Check the path.", "path")
    return str(found)


def _server(visit: "Visit") -> Source:
    engine = visit.needed("engine", visit.picked("engine", ENGINES), "Choose the kind of server.")
    host = visit.needed("host", visit.text("host"), "Give the server's name, such as localhost.")
    if not re.fullmatch(r"[\w.-]+|\[[0-9a-fA-F:]+\]", host):
        raise SettingError("Give only the server's name. The rest has fields of its own.", "host")
    database = visit.needed("database", visit.text("database"), "Give the database's name.")
    user = visit.needed("user", visit.text("user"), "Give the name that you log in with.")
    port, space = visit.whole("port"), visit.text("namespace")
    url = f"{engine}://{quote(user, '')}@{host}{f':{port}' if port else ''}/{quote(database, '')}"
    return Source(url + (f"?schema={quote(space, '')}" if space else ""))


def with_password(url: str, password: str | None) -> str:
    return url.replace("@", f":{quote(password, '')}@", 1) if password else url


def outlined(visit: "Visit", source: Source, place: str) -> Outline:
    """Its errors stand beside the field that names the input, unless they name another."""
    data = with_password(place, visit.workspace.passwords.get(place))
    try:
        return outline_of(data, source.table, source.query, tabveil.Dialect(**source.dialect))
    except TabveilError as error:
        sent = Path(visit.workspace.uploads, visit.text("batch") or "")
        message = str(error).replace(f"{sent}/", "").replace(str(sent), "The upload")
        own = {"path": "path", "server": "host"}.get(visit.text("where") or "", "files")
        setting = error.setting if error.setting in ("table", "query", "dialect") else own
        raise InputError(without_passwords(message), setting) from None


def marks(source: Source, outline: Outline) -> list[str]:
    """What tells this input again: where it is, and the end of its largest file."""
    found: list[object] = [source.place]
    if not source.is_server:
        place = Path(source.place)
        files = [x for x in place.rglob("*") if x.is_file()] or [place]
        found.append(fingerprint(max(files, key=lambda x: x.stat().st_size)))
    table = source.table if outline.is_sql else None
    return [hashlib.sha256(repr((x, table)).encode()).hexdigest() for x in found]


def check_unchanged(project: Project) -> None:
    """A file at a path may have gone, or have gained a column that nobody has looked at."""
    source = project.source
    if source.is_server or not Path(source.place).is_absolute():
        return
    if not Path(source.place).exists():
        raise InputError(f"{source.place} is no longer there. Give its new path on the Data page.")
    if {*marks(source, project.outline)} - {*project.record.marks}:
        raise InputError(
            f"{source.place} has changed since its columns were read. Open the Data page, and "
            "press Continue to read them again."
        )


def kept(visit: "Visit", source: Source, project: Path, role: str) -> Source:
    """Files that were sent move into the project, and go when it does."""
    sent = Path(source.place)
    if not source.is_server and sent.is_relative_to(visit.workspace.uploads):
        batch = sent if sent.is_dir() else sent.parent
        name = next(x for n in range(1, 10**6) if not (project / (x := f"{role}-{n}")).exists())
        shutil.move(batch, project / name)
        source.place = Path(name, sent.relative_to(batch)).as_posix()
    return source
