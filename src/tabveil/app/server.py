"""Listen on loopback, say where, and open the browser."""

import contextlib
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path

import uvicorn

from tabveil.app.projects import Workspace
from tabveil.app.routes import site
from tabveil.runtime.errors import SettingError


def serve(folder: Path, port: int, browser: bool) -> None:
    """Until the process is stopped. Runs that have started go on without it."""
    with _listening(port) as listener, Workspace.opened(folder) as workspace:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
        address = f"http://127.0.0.1:{port}/?token={token}"
        print(address, flush=True)
        print(f"Projects are kept in {workspace.folder}. Press Ctrl-C to stop.", flush=True)
        settings = uvicorn.Config(
            site(workspace, port, token),
            log_level="warning",  # A log of requests would hold the token.
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        with _opened_in_browser(address, workspace.folder) if browser else contextlib.nullcontext():
            uvicorn.Server(settings).run([listener])


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        raise SettingError(
            f"The port {port} is in use, or not allowed. Give another, or leave out --port.", "port"
        ) from None


@contextlib.contextmanager
def _opened_in_browser(address: str, folder: Path) -> Iterator[None]:
    """Through a file that only its owner can read, as anyone can see a command's arguments."""
    with tempfile.TemporaryDirectory(prefix="open-", dir=folder) as private:
        page = Path(private, "tabveil.html")
        page.write_text(f'<!DOCTYPE html><meta http-equiv="refresh" content="0; url={address}">')
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
