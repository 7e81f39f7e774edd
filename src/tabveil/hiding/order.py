"""Find an order of rows that gives a secret away."""

from collections.abc import Iterable, Iterator

import numpy as np

from tabveil.hiding.dependence import LEAST_SHARE, GTest
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.findings import ColumnChange
from tabveil.hiding.problem import Roles, length
from tabveil.leakage.measures import combined
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import checkpoint, warn

_SORTED = 0.1  # The share of a changed column's entropy that the order must explain. A judgement.
_PERIODS, _LAGS, _ROWS_PER_CLASS = range(2, 13), (1, 2, 3), 20  # Judgements.


def check_order(roles: Roles, rows: Rows, *, refuse: bool = True) -> None:
    """Refuse, or else warn of, an order that predicts a secret which `rows` hold."""
    for name in _predicted([f for f in roles.secrets if f.name in rows], roles, rows, LEAST_SHARE):
        message = (
            f"The order of the rows gives {name} away: a row's place, or its neighbours, "
            "predict it. Give --shuffle (in Python, shuffle=True) to release the rows in a random "
            "order."
        )
        if refuse:
            raise SettingError(message, "shuffle")
        warn(message, "leak")


def warn_of_order(roles: Roles, rows: Rows, changes: Iterable[ColumnChange]) -> None:
    """Rows that are sorted by a changed column show what it was."""
    moved = {change.column for change in changes if change.cells_changed > 0.02}
    if names := list(
        _predicted([f for f in roles.useful if f.name in moved], roles, rows, _SORTED)
    ):
        warn(
            f"The order of the rows follows the true values of {', '.join(names)}, which undoes "
            "some of the change. The measured leakage is for a random order: give --shuffle.",
            "leak",
        )


def _predicted(fields: list[RealColumn], roles: Roles, rows: Rows, share: float) -> Iterator[str]:
    """An order that tells no more than the kept columns do is harmless, as they are published."""
    count = length(rows)
    most = int(np.clip(count // (10 * _ROWS_PER_CLASS), 2, 32))
    kept = [f.coarse(most)[rows[f.name]] for f in roles.kept]
    together = combined(kept, count)
    contexts = [together] if together.max() < most else [np.zeros(count, int), *kept]
    for field in fields:
        checkpoint()
        groups = field.coarse(min(most, 8))[rows[field.name]]
        if all(
            any(GTest.of(groups, x, known).finds(share) for x in _clues(groups, known.max() + 1))
            for known in contexts
        ):
            yield repr(field.name)


def _clues(groups: Array, contexts: int) -> Iterator[Array]:
    """A row's part of the file, its place in a repeating pattern, and the secrets just above it."""
    place = np.arange(len(groups))
    most = max(2, len(groups) // (_ROWS_PER_CLASS * contexts))  # Sparse classes inflate the test.
    for parts in (2, 16, 128):
        yield place * min(parts, most) // len(groups)
    yield from (place % period for period in _PERIODS)
    yield from (np.roll(groups, lag) for lag in _LAGS)
