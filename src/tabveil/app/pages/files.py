"""Files in and out. What may be published and what is confidential never share a download."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse

from tabveil.app import jobs, wording
from tabveil.app.guard import REPORT_POLICY
from tabveil.app.runs import CARD, CONFIDENTIAL, HIDDEN, PUBLIC, Run
from tabveil.app.sources import BATCH
from tabveil.app.visit import Visit
from tabveil.runtime import limits

_REPORTS = {"card": CARD, "audit": jobs.AUDIT, "curve": jobs.CURVE}
_PIECE = 1 << 20


async def upload(request: Request) -> Response:
    """One file of a batch. It goes straight to the projects' disk, and to no temporary folder."""
    batch, name = request.path_params["batch"], request.query_params.get("name", "")
    if not (
        re.fullmatch(BATCH, batch) and re.fullmatch(r"[^\x00-\x1f/\\:]*[^\x00-\x20/\\:.]", name)
    ):
        return PlainTextResponse("That cannot be a file's name here. Rename the file.", 400)
    folder: Path = request.app.state.workspace.uploads / batch
    try:
        folder.mkdir(exist_ok=True)
        room = limits.UPLOAD_BYTES - sum(x.stat().st_size for x in folder.iterdir())
        if int(request.headers.get("content-length", room + 1)) <= room:
            with (folder / name).open("xb") as file:
                async for piece in request.stream():
                    await run_in_threadpool(file.write, piece)
            return Response(status_code=204)
        status, message = 413, wording.TOO_LARGE
    except FileExistsError:
        status, message = 409, f"Two of the files are called {name}. Choose one of them."
    except (OSError, ClientDisconnect) as error:
        cause = getattr(error, "strerror", "the browser left")
        status, message = 507, f"{name} could not be kept: {cause}. Give its path instead."
    shutil.rmtree(folder, ignore_errors=True)
    return PlainTextResponse(message, status)


def offered(run: Run) -> dict[str, dict[str, int]]:
    """The name and size of each file, by download. A release that leaks is not offered."""
    if run.is_active:
        return {}
    found = {}
    for kind in (PUBLIC, HIDDEN, CONFIDENTIAL):
        paths = (x for x in sorted((run.folder / kind).rglob("*")) if x.is_file())
        # A part that is hidden was being written, and real rows that were set aside stay here.
        names = {
            x.relative_to(run.folder / kind).as_posix(): x for x in paths if not x.is_symlink()
        }
        kept = (x for x in names if not re.match(r"(.*/)?\.|(train|holdout)\b", x))
        if sizes := {name: names[name].stat().st_size for name in kept}:
            found[kind] = sizes
    if run.leaks:
        found.pop(PUBLIC, None)
    return found


def download(visit: Visit) -> Response:
    run, kind = visit.run, visit.request.path_params["kind"]
    if not (names := offered(run).get(kind)):
        raise HTTPException(404)
    title = {PUBLIC: "fit-to-publish", CONFIDENTIAL: "CONFIDENTIAL"}.get(kind, kind)
    name = f"{visit.project.folder.name}-run-{run.number}-{title}.zip"
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    pieces = _zipped({x: run.folder / kind / x for x in names})
    return StreamingResponse(pieces, headers=headers, media_type="application/zip")


class _Pipe(io.RawIOBase):
    """Takes what a zip file writes, to be sent on at once."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def write(self, piece: bytes) -> int:  # type: ignore[override]
        self.pieces.append(bytes(piece))
        return len(piece)

    def drained(self) -> bytes:
        pieces, self.pieces = self.pieces, []
        return b"".join(pieces)


def _zipped(paths: dict[str, Path]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, path in paths.items():
            entry = zipfile.ZipInfo.from_file(path, name)
            with path.open("rb") as file, archive.open(entry, "w") as member:
                while piece := file.read(_PIECE):
                    member.write(piece)
                    yield pipe.drained()
    yield pipe.drained()


def report_of(run: Run, name: str) -> Path:
    if (
        name not in _REPORTS
        or not (path := run.folder / _REPORTS[name]).is_file()
        or path.is_symlink()
        or (name == "card" and run.leaks)
    ):
        raise HTTPException(404)
    return path


def report(visit: Visit) -> Response:
    path = report_of(visit.run, visit.request.path_params["report"])
    return FileResponse(path, headers={"content-security-policy": REPORT_POLICY})


def schema(visit: Visit) -> Response:
    headers = {"content-disposition": 'attachment; filename="schema.toml"'}
    return PlainTextResponse(visit.run.job.schema, headers=headers)
