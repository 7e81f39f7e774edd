"""What an older file holds, as today's format has it. Nothing else knows of older formats."""

from typing import Any

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.runtime.arrays import Array
from tabveil.synth.linked import times
from tabveil.synth.linked.chain import Chain
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.timing import Timing
from tabveil.synth.stored.records import live


def table(document: Any, arrays: dict[str, Array]) -> None:
    # Up to format 3 there was one block of moments or none, with its noise stated sevenfold.
    if document["format"] <= 3:
        block = document["moments"]
        document["moments"] = [block | {"sigma": block["sigma"] / 7}] if block else []
    columns = document["record"]["columns"]
    for column in [x for x in columns if x.get("clock") and not x.get("anchor")]:
        columns.append(_hours(column))
        _add_constant(arrays)


def _hours(column: Any) -> dict[str, Any]:
    """In format 1 a column weighed the hours of the day itself. Its aspect does, with one code."""
    labels = [{"text": str(i), "code": 0, "weight": x} for i, x in enumerate(column["clock"])]
    return {
        "name": f"{column['name']}: hour",
        "kind": "category",
        "labels": [x | {"weight": max(x["weight"], 1e-9)} for x in labels],
        "holds": "text",
        "aspect": {"columns": [column["name"]], "kind": "hour"},
    }


def _add_constant(arrays: dict[str, Array]) -> None:
    """A last column of one code, in any kind of model. A junction tree has it in every node."""
    for name, axis, value in (("shares", 0, 1), ("codes", 0, 0), ("nodes", 1, 1)):
        if (array := arrays.get(f"model/{name}")) is not None:
            arrays[f"model/{name}"] = np.insert(array, array.shape[axis], value, axis)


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


def clock(chain: Chain, document: Any, member: Member) -> None:
    """Up to format 2, `scale` held the steps, and a time's bins were those of its column."""
    if chain.timing:
        return
    kinds = [chain.features[x.feature].kind for x in chain.outcomes]
    if ends := tuple(live(x, Bin) for x in document.get("times", ())):
        chain.scale, chain.timing = ends, Timing(ends, chain.scale)
    elif "step" in kinds and (time := member.time):
        shares = chain.outcomes[kinds.index("step") - 1].shares
        calendar, member.untimed = times.calendar_of(time, shares)
        habits = times.habits(time, member.columns, times.tick_of(time))
        chain.scale, chain.timing = (), Timing(calendar, chain.scale, habits=habits)
