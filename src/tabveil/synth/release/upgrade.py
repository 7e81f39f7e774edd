"""An older file's manifest as today's format has it. A field that it lacks takes its default."""

from typing import Any


def table(document: Any) -> None:
    """Up to format 3 there was one block of moments or none, with its noise stated sevenfold."""
    if document["format"] <= 3:
        block = document["moments"]
        document["moments"] = [block | {"sigma": block["sigma"] / 7}] if block else []


def tree(document: Any) -> None:
    """Up to format 2, each key and link was one column, and named the other's primary key."""
    if document["format"] > 2:
        return
    tables = {x["name"]: x for x in document["members"]} | document["public"]
    for own in tables.values():
        links = [(own["link"], own["parent"])] if own.get("parent") else [None]
        links += own["lookups"].items()
        link, *lookups = (x and [[x[0]], x[1], [tables[x[1]]["key"]], False] for x in links)
        primary = [own["key"]] if own["key"] else []
        own["keys"] = {"primary": primary, "link": link, "lookups": lookups}
    chains = (x[part] for x in document["members"] for part in ("sizes", "ends", "chain"))
    for outcome in (x for chain in chains if chain for x in chain["outcomes"]):
        outcome["constant"] = outcome["steady"]
    for charge in (x for x in document["guarantee"]["charges"] if x["purpose"] == "steady columns"):
        charge["purpose"] = "constant columns"
