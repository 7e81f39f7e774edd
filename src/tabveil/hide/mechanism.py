"""A fitted mechanism: what `tabveil.hide` returns."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabveil.errors import TabveilWarning
from tabveil.files import PathLike, check_outputs
from tabveil.hide import applying, output, store
from tabveil.hide.findings import Findings
from tabveil.hide.settings import names_of
from tabveil.options import Dialect
from tabveil.release.release import seeded
from tabveil.table.cells import Table
from tabveil.table.read import read_table
from tabveil.table.write import format_of


@dataclass(frozen=True, eq=False, repr=False)
class Mechanism:
    """A random map from rows to rows that hide the sensitive columns.

    It was fitted without noise and lists the table's values, so it is as confidential as the table.
    """

    _fitted: store.Fitted

    @property
    def report(self) -> Findings:
        """The distortion, and what fresh attackers learnt. Print it."""
        return self._fitted.findings

    def apply(
        self,
        data: Any,
        *,
        shuffle: bool = False,
        drop: str | Iterable[str] = (),
        seed: int | None = None,
        dialect: Dialect | None = None,
    ) -> Any:
        """Every row, changed and without the sensitive columns, in the kind of table given.

        Each call draws anew, and two releases of the same rows leak more than one. Whoever knows
        `seed` can undo the draw, so leave it out or keep it secret.
        """
        rng, table = seeded(seed), read_rows(self._fitted, data, names_of(drop), dialect)
        return output.frame(released(self._fitted, table, shuffle, rng).columns, table.layout)

    def write(
        self,
        data: Any,
        path: PathLike,
        *,
        shuffle: bool = False,
        drop: str | Iterable[str] = (),
        seed: int | None = None,
        dialect: Dialect | None = None,
    ) -> float:
        """`apply`, into a file whose extension names its format. It returns the distortion."""
        format_of(path)
        check_outputs([path], [data if isinstance(data, str | os.PathLike) else None])
        rng, table = seeded(seed), read_rows(self._fitted, data, names_of(drop), dialect)
        return write(self._fitted, table, path, shuffle, rng)

    def save(self, path: PathLike) -> None:
        """For `tabveil.load` and `tabveil apply`. Do not publish the file."""
        store.save(path, self._fitted)

    def __repr__(self) -> str:
        secrets = ", ".join(repr(f.name) for f in self._fitted.roles.secrets)
        return f"<Mechanism: {self.report.method}, hiding {secrets}; not differential privacy>"


def read_rows(
    fitted: store.Fitted, data: Any, drop: tuple[str, ...], dialect: Dialect | None
) -> Table:
    table = read_table(data, dialect, [f.name for f in fitted.roles.observed])
    for remark in table.remarks:
        warnings.warn(remark, TabveilWarning, stacklevel=3)
    applying.check_columns(table, fitted.roles, fitted.dropped, drop)
    return table


def released(
    fitted: store.Fitted, table: Table, shuffle: bool, rng: np.random.Generator
) -> applying.Applied:
    result = applying.apply(fitted.channel, fitted.roles, table, shuffle, rng)
    budget, costs = fitted.findings.budget, result.costs
    error = costs.std() * np.sqrt(1 / len(costs) + 1 / fitted.findings.rows)
    if budget is not None and len(costs) >= 30 and costs.mean() > budget + 4 * error + 1e-9:
        warnings.warn(
            f"These rows got a distortion of {costs.mean():.4f}, over the budget of {budget:g}. "
            "They differ from those that the mechanism was fitted to, so its measured leakage may "
            "not hold for them. Fit a new one.",
            TabveilWarning,
            stacklevel=3,
        )
    return result


def write(
    fitted: store.Fitted, table: Table, path: PathLike, shuffle: bool, rng: np.random.Generator
) -> float:
    result = released(fitted, table, shuffle, rng)
    output.write(path, result.columns, table.layout)
    return float(result.costs.mean())
