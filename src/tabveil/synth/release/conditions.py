"""Conditions for `sample`: from COLUMN=VALUE to the codes that it allows."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from tabveil.columns.decode import Pin, aspects_of
from tabveil.columns.encode.aspects import boxes_of
from tabveil.columns.encode.codes import match, spellings
from tabveil.columns.encode.column import Column
from tabveil.io.read.cells import Cells
from tabveil.io.read.frames import text_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError, about, suggest


def column_number(name: object, columns: Sequence[Column]) -> int:
    names = [column.name for column in columns]
    if str(name) not in names:
        raise SettingError(f"The release has no column {name!r}. {suggest(str(name), names)}")
    return names.index(str(name))


@about("given")
def conditions(
    given: Mapping[str, object], columns: Sequence[Column]
) -> tuple[dict[str, Pin], dict[int, Array]]:
    """The fixed cells, and masks that also keep out the rare values that were to be left out."""
    masks = {}
    for j, column in enumerate(columns):
        if (omitted := column.codes[column.has_role("omitted")]).size:
            masks[j] = np.isin(np.arange(column.size), omitted, invert=True).astype(float)
    pins = {}
    for name, value in given.items():
        j = column_number(name, columns)
        column = columns[j]
        if column.boxes:
            masks |= _boxes(column, columns, text_of(value))
            continue
        if column.formula and column.formula.always:
            raise SettingError(
                f"{column.name!r} is derived, so it cannot be given. Give what it is derived from."
            )
        if column.formula and (age := column.formula.age):
            source = (age.birth or age.on) if column.name == age.age else age.age
            raise SettingError(
                f"{column.name!r} is worked out from {source!r}, so it cannot be given. "
                f"Give {source!r} instead."
            )
        moment = getattr(value, "start_time", value) if column.notation.temporal else value
        pins[column.name] = pin = _pin(column, text_of(moment))  # A period stands as its start.
        code = column.codes[pin.piece]
        masks[j] = np.zeros(column.size)
        masks[j][code] = column.weights[pin.piece] / column.weights[column.codes == code].sum()
    return pins, masks


def _boxes(column: Column, columns: Sequence[Column], text: str) -> dict[int, Array]:
    (separator, *boxes), aspects = column.boxes, aspects_of(column, columns)
    ticked = set(boxes_of(pl.Series([text]), separator)[0]) - {column.labels[0].text}
    for box in sorted(ticked - set(boxes)):
        raise SettingError(f"{column.name!r} has no box {box!r}. {suggest(box, boxes)}")
    pairs = zip(aspects, boxes, strict=True)
    return {columns.index(aspect): np.eye(2)[int(box in ticked)] for aspect, box in pairs}


def _pin(column: Column, text: str) -> Pin:
    cells, known = Cells.of(pl.Series([text])), spellings(column)
    if (missing := column.piece("missing")) is not None:
        known.setdefault("", missing)
    if (other := column.piece("other")) is not None:
        known[column.labels[other - len(column.bins)].text] = other
    found = match(cells, list(known), "value" if column.bins else column.holds)[0]
    if found >= 0:
        return Pin(list(known.values())[found], np.nan)
    impossible = f"The condition {column.name}={text} is impossible"
    if not column.bins:
        raise SettingError(f"{impossible}: the release has no such value. {suggest(text, known)}")
    if column.anchor:
        raise SettingError(
            f"{column.name!r} is modelled against {column.anchor.column!r}, so it "
            f"cannot be given. Give {column.anchor.column!r} instead."
        )
    notation = column.notation
    value = notation.read(cells)
    tick = notation.ticks(value)
    ends = notation.values(np.array([column.bins[0].low, column.bins[-1].high]))
    inside = [i for i, b in enumerate(column.bins) if b.low <= tick[0] <= b.high]
    if not inside or not abs(notation.values(tick) - value)[0] < 1e-3 * notation.step:
        low, high = notation.spell(ends)
        raise SettingError(
            f"{impossible}: the release has no such value. Its values run from {low} to {high}."
        )
    return Pin(inside[0], float(notation.values(tick)[0]))
