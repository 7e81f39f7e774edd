"""Release a table's rows through a fitted channel. They may hold values that it never saw."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from tabveil.errors import TabveilError, TabveilWarning, suggest
from tabveil.hide.field import Field
from tabveil.hide.order import check_order, warn_of_order
from tabveil.hide.output import Spelled
from tabveil.hide.problem import Channel, Roles, Rows
from tabveil.hide.release import moving, release
from tabveil.measurements import Array
from tabveil.table.cells import Cells, Table


@dataclass(frozen=True, eq=False)
class Applied:
    columns: list[Spelled]
    costs: Array
    """Each input row's distortion."""


def check_columns(
    table: Table, roles: Roles, dropped: Collection[str], drop: Collection[str]
) -> None:
    """`dropped` were left out when fitting, and `drop` are new columns to leave out."""
    names = table.layout.names
    for field in (f for f in roles.released if f.name in drop):
        raise TabveilError(
            f"The mechanism releases {field.name!r}, and --drop is only for columns that it "
            "does not know. Remove the column from the release afterwards."
        )
    for field in (f for f in roles.observed if f.name not in names):
        raise TabveilError(
            f"The mechanism needs a column {field.name!r}, but the table has none. "
            f"{suggest(field.name, names)}"
        )
    known = {*dropped, *drop, *(f.name for f in (*roles.secrets, *roles.released))}
    for name in (name for name in names if name not in known):
        raise TabveilError(
            f"The mechanism was fitted without the column {name!r}, which may give the secret "
            "away. Leave it out with --drop, or fit a new mechanism with `tabveil hide`."
        )
    if not table.rows:
        raise TabveilError("The table has no rows. Give one with at least one.")


def apply(
    channel: Channel, roles: Roles, table: Table, shuffle: bool, rng: np.random.Generator
) -> Applied:
    fields = [f for f in (*roles.secrets, *roles.released) if f.name in table.cells]
    found = {f.name: f.find(table.cells[f.name])[table.cells[f.name].index] for f in fields}
    rows = {f.name: _known(f, table.cells[f.name], found[f.name], rng) for f in fields}
    if not shuffle:
        check_order(roles, rows)
    actual = {f.name: Spelled.unchanged(f, table.cells[f.name]) for f in roles.released}
    after = release(channel, roles, rows, rng, [actual[f.name] for f in roles.kept])
    if not shuffle:
        warn_of_order(roles, rows, after)
    columns, costs = [actual[f.name] for f in roles.kept], []
    moved = moving(channel, roles)
    for field in roles.useful:
        new = found[field.name] < 0
        spared = field.name not in moved and (field.numeric or channel.kind == "none")
        spelled = Spelled.of(field, after[field.name])
        columns.append(spelled.where(new, actual[field.name]) if spared else spelled)
        cost = field.cost(rows[field.name], after[field.name])
        if not spared and new.any():
            cost = np.where(new, _cost_of_new(field, actual[field.name], spelled), cost)
            _warn_replaced(field, actual[field.name], new)
        costs.append(cost)
    _warn_new_secrets(roles, table, found)
    order = rng.permutation(table.rows) if shuffle else np.arange(table.rows)
    return Applied([column.take(order) for column in columns], np.mean(costs, axis=0))


def _known(field: Field, cells: Cells, found: Array, rng: np.random.Generator) -> Array:
    """A new number stands as the nearest known one, and a new label as that of a random row."""
    new = np.flatnonzero(found < 0)
    drawn = rng.choice(len(field.texts), len(new), p=field.counts / field.counts.sum())
    if len(field.values):
        numbers = field.reading.numbers(cells)[cells.index[new]]
        nearest = np.searchsorted((field.values[1:] + field.values[:-1]) / 2, numbers)
        drawn = np.where(np.isnan(numbers), drawn, nearest)
    result = found.copy()
    result[new] = drawn
    return result


def _cost_of_new(field: Field, before: Spelled, after: Spelled) -> Array:
    shift = (before.values[before.index] - after.values[after.index]) / field.scale[1]
    return np.where(np.isnan(shift) | (not field.numeric), 1, shift**2)


def _warn_replaced(field: Field, actual: Spelled, new: Array) -> None:
    numbers = actual.values[actual.index]
    if field.numeric:  # Rounding to the column's grid is no news, nor are a few new extremes.
        outside = (numbers < field.values[0]) | (numbers > field.values[-1])
        new = new & (np.isnan(numbers) | (outside & (outside.mean() > 0.01)))
    if new.any():
        example = actual.texts[actual.index[new.argmax()]]
        warnings.warn(
            f"{field.name}: {new.sum():,} cells hold values that the mechanism never saw, such as "
            f"{example[:40]!r}. They could give the secret away, so known values replace them.",
            TabveilWarning,
            stacklevel=2,
        )


def _warn_new_secrets(roles: Roles, table: Table, found: Rows) -> None:
    for field in (f for f in roles.secrets if f.name in found):
        cells, new = table.cells[field.name], found[field.name] < 0
        if field.is_quantity:
            new &= np.isnan(field.reading.numbers(cells))[cells.index]
        if new.any():
            warnings.warn(
                f"{new.sum():,} rows have a value of {field.name!r} that the mechanism never saw, "
                "so it does not hide it. Fit a new mechanism on rows that include them.",
                TabveilWarning,
                stacklevel=2,
            )
