"""The command `app`."""

from pathlib import Path
from typing import Annotated

from tabveil.cli.declaring import option


def app(
    folder: Annotated[Path, option("Where the projects are kept.", "DIR")] = Path("~/tabveil"),
    port: Annotated[int, option("On this computer alone. 0 takes any free one.", "N")] = 0,
    browser: Annotated[bool, option("Open it in the browser.", "")] = True,
) -> None:
    """Do all of this in your browser, on this computer, with no terminal or schema file."""
    from tabveil.app.server import serve

    serve(folder, port, browser)
