"""What a ledger and a card call an input or an output. It follows from the options alone."""

from pathlib import Path
from typing import Any

from tabveil.io.read.database import places_of
from tabveil.io.read.sql.address import Address
from tabveil.io.read.sql.tables import SqlTable
from tabveil.privacy.ledger import IN_MEMORY
from tabveil.runtime.errors import without_passwords


def place_of(data: Any, public: bool = False) -> str:
    """A whole path or a URL, with no password and no query's text, which may name a person.

    A `public` name has no folder, host or user either.
    """
    found = ", ".join(_named(place, public) for place in places_of(data)) or IN_MEMORY
    if isinstance(data, SqlTable):
        name = data.definition.name
        found = f"table {name} of {found}" if name else f"a query of {found}"
    return without_passwords(found).encode(errors="replace").decode()


def _named(place: Path | Address, public: bool) -> str:
    if isinstance(place, Path):
        return place.absolute().name if public else str(place.resolve())
    if place.file:
        return _named(place.file, public)
    return f"the database {place.url.database or ''}".strip() if public else str(place)
