"""The refusal of linked tables, by the functions that take one table."""

from typing import Any

from tabveil.columns.schema import Schema
from tabveil.io.read.database import is_database
from tabveil.runtime.errors import InputError


def check_one_table(command: str, data: Any, schema: Schema, remedy: str) -> None:
    if is_database(data, bool(schema.tables)):
        given = "the schema has [tables]" if schema.tables else "the data is a database"
        raise InputError(f"{command} is for one table, but {given}. {remedy}")
