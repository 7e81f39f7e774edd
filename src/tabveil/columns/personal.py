"""Columns that identify people, as their names or their cells show."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tabveil.columns import names
from tabveil.io.read.keys import keys_of
from tabveil.io.read.source import Source
from tabveil.runtime.arrays import Array

_GIVEN_NAMES = """
    aaron adam ahmed aisha alan albert alex alexander ali alice amanda amy ana andrea andrew angela
    ann anna anne anthony antonio barbara ben benjamin betty bob brian carlos carmen carol catherine
    charles charlotte chris christopher claire daniel david deborah donald donna dorothy edward
    elena elizabeth emily emma eric eva fatima francesco francisco frank gary george giovanni
    giuseppe hannah hans harry helen henry ivan jack jacob james jan jane jason jean jeffrey
    jennifer jessica joao john jonathan jose joseph joshua juan julia julie karen katherine kenneth
    kevin kimberly laura linda lisa lucas luis manuel marco margaret maria marie mark martin mary
    matthew melissa michael michelle mohamed mohammed muhammad nancy nicholas nicole olga oliver
    olivia omar patricia patrick paul pedro peter pierre priya rachel rahul rebecca richard robert
    ronald ruth ryan samuel sandra sara sarah scott sharon simon sofia sophie stefan stephanie
    stephen steven susan thomas timothy tom wei william"""
_COMMON = 0.15
"""Of people's names, at least this share holds one of the given names above."""
_STREET = r"(street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|boulevard|blvd|court|ct|place|close)"
_SHAPES = {
    "e-mail addresses": r"[^@\s]+@[^@\s]+\.[A-Za-z]{2,}",
    "phone or social security numbers": (
        r"\+\d[\d ().-]{7,17}\d|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|"
        r"\d{3}-\d\d-\d{4}|0\d{2,4} \d[\d ]{5,8}"
    ),
    "street addresses": rf"(?i)\d+\w? .+ {_STREET}\b.*|\w+(stra(ss|ß)e|straat|weg|str\.) \d+.*",
}
_FEW = 20
"""So few distinct values may be the labels of a category."""
ENOUGH_TEXTS = 2000
"""To tell what a column holds."""


def kind_of(texts: pl.Series) -> str | None:
    """What these distinct texts are, if they identify people."""
    texts = texts.head(ENOUGH_TEXTS)
    for kind, pattern in _SHAPES.items():
        if 2 * texts.str.contains(f"^(?:{pattern})$").sum() > len(texts):
            return kind
    short = texts.filter(texts.str.contains(r"^\p{L}[\p{L}'.,-]*( \p{L}[\p{L}'.,-]*){0,3}$"))
    words = short.str.to_lowercase().str.extract_all(r"\p{L}+")
    known = words.list.eval(pl.element().is_in(_GIVEN_NAMES.split())).list.any().sum()
    return "names" if known > max(_COMMON * len(texts), 1) else None


def holds_ids(
    name: str, counts: Array, values: Array | None = None, subsampling: float = 1
) -> bool:
    """Whether a column holds ids or free text, from the exact rows with each distinct filled cell.

    `values` are those cells if they are numbers. The rows may be a sample of one in `subsampling`.
    """
    distinct, rows = counts.size, counts.sum()
    if values is not None and (values % 1).any():
        return False
    if names.is_id(name) and rows < 10 * distinct and (distinct > _FEW or distinct == rows):
        return True
    if distinct <= _FEW:
        return False
    if values is None:
        return bool(2 * counts[counts < 4].sum() > rows)
    low, high = values.min(), values.max()
    one_length = low >= 1e6 and int(np.log10(low)) == int(np.log10(high))
    return bool(distinct == rows and (high - low < 10 * rows * subsampling or one_length))


def identifying(table: str, source: Source) -> Iterator[tuple[str, str]]:
    """Each such column that is not empty, and what it holds."""
    for name in source.layout.names:
        texts = keys_of(source.texts(name)[0]).texts
        if not len(texts := texts.filter(texts != "")):
            continue
        kind = kind_of(texts)
        # Places and firms are often called after people.
        if kind and not (kind == "names" and (names.is_thing(name) or names.is_thing(table))):
            yield name, kind
        elif names.is_identifying(name, table):
            yield name, "by its name"
