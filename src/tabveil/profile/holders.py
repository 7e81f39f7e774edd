"""How many people have each text of a column. One person's many rows do not make a value common."""

from collections.abc import Collection, Iterable

import polars as pl

from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array

RARE = 10
"""A value of fewer people than this is marked, and left out until the steward puts it back."""
Holders = dict[str, dict[str, int]]
"""By column and text. Counting stops at `RARE`."""


def holders(parts: Iterable[tuple[Table, Array]], names: Collection[str]) -> Holders:
    """Each part comes with a number for the person of each row."""
    seen: dict[str, list[pl.DataFrame]] = {name: [] for name in names}
    for table, owners in parts:
        for name, pile in seen.items():
            cells = table.cells[name]
            pile.append(pl.DataFrame({"text": cells.texts.gather(cells.index), "owner": owners}))
            pile[:] = [pl.concat(pile).unique().group_by("text").head(RARE)]
    return {name: dict(x["text"].value_counts().iter_rows()) for name, (x,) in seen.items()}
