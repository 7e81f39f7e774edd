"""Ids are compared as text here, but a database may take `ab` and `AB` for one."""

import re
from collections.abc import Sequence

from tabveil.io.read.keys import Key
from tabveil.io.read.sql.tables import SqlTable
from tabveil.runtime.errors import InputError

Ids = tuple[SqlTable, Key]


def check_spellings(places: Sequence[tuple[object, Key]]) -> None:
    """Refuse these columns, which hold the same ids, if their database equates two spellings.

    It is asked before their tables are read, in the same snapshot, and it answers yes or no.
    """
    alike: dict[tuple[str, ...], list[Ids]] = {}
    for table, key in places:
        if isinstance(table, SqlTable) and {*key} <= {*table.definition.by_name}:
            alike.setdefault(_comparisons(table, key), []).append((table, key))
    for comparisons, ids in alike.items():
        texts = [i for i, x in enumerate(comparisons) if x.startswith("text")]
        if texts and _has_two_spellings(ids, texts):
            named = (f"{x.definition.name}.{y}".lstrip(".") for x, key in ids for y in key)
            raise InputError(
                f"Some ids in {', '.join(map(repr, named))} are spelt in two ways that the "
                "database takes for one, as 'ab' and 'AB' may be. One person would count as two, "
                "or lose rows. Spell each id one way there, or in a copy. For one table, --query "
                "can select lower(id)."
            )


def _comparisons(table: SqlTable, key: Key) -> tuple[str, ...]:
    """Columns that agree in this can stand in one UNION, and keep their collation."""
    return tuple(
        f"text {x.levels} {re.findall('COLLATE .*|citext', x.type)}"
        if x.kind in ("text", "free")
        else x.kind
        for x in map(table.definition.by_name.__getitem__, key)
    )


def _has_two_spellings(ids: Sequence[Ids], texts: Sequence[int]) -> bool:
    """`texts` are places in the key. Spaces around an id are never read, so they may differ."""
    session, selects = ids[0][0].snapshot.session, []
    with session.explained(reads_rows=True):
        for table, key in ids:
            read = session.texts(table.definition, key)
            cells = [f"own.{session.quoted(x)} AS k{i}" for i, x in enumerate(key)]
            cells += [session.as_bytes.format(f"TRIM({read[key[i]]})") + f" AS b{i}" for i in texts]
            selects.append(f"SELECT {', '.join(cells)} FROM {table.rows} AS own")
        groups = (
            f"SELECT 1 AS one FROM ({' UNION ALL '.join(selects)}) AS ids "
            f"GROUP BY {', '.join(f'k{i}' for i in range(len(key)))} "
            f"HAVING {' OR '.join(f'MIN(b{i}) <> MAX(b{i})' for i in texts)}"
        )
        return bool(session.run(f"SELECT count(*) FROM ({groups}) AS mixed")[0][0])
