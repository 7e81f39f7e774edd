"""Apply a fitted transport.

Each step models one column given the secrets, the kept columns and the columns already released.
A row's cell then moves to follow a target that does not depend on its secrets:

- that model at the *anchor*, the commonest value of the secrets among rows with like kept cells.
  Rows at the anchor stay as they are, and all others come to look like them;
- or, with no anchor, the column's real distribution given the other columns, in the pooled table.
  Every group then moves, and the release is distributed as the table was.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tabveil.hiding.coupling import couple, stir
from tabveil.hiding.dependence import kept_classes
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import InputEncoder, Weights, section
from tabveil.hiding.problem import Roles, chunks, length, take
from tabveil.hiding.transport.layers import Design
from tabveil.runtime.arrays import Array

_CHUNK, _BARRED = 4096, np.float32(14)
"""Judgements: rows at once, and nats off a pair that no row has."""
LONG_MOVE, _LONGEST = 9.0, 100.0  # Three and ten standard deviations, squared. Judgements.
"""A move that costs more, to or from an outlier, is the first that a budget gives up.
One of over ten standard deviations is never made: a single row could spend the whole budget."""
OUTLYING = 0.01  # A judgement.
"""A level with a larger share is no outlier, however far out: it may mark a whole group."""


def layers(weights: Weights, first: Array) -> tuple[Array, Array, Array, Array]:
    """From the first layer's sums: its units, the inner layer's and the sum of a skip connection,
    each (rows, units); and the scores, (levels, rows)."""
    active = np.maximum(first, 0)
    inner = active @ weights["inner"]
    inner += weights["shift"]
    hidden = first + np.maximum(inner, 0, out=inner)
    scores = weights["outer"].T @ hidden.T
    scores += weights["base"][:, None]
    return active, inner, hidden, scores


def chances_of(scores: Array) -> Array:
    """The softmax of (levels, rows), in place. No chance is so small as to be slow."""
    scores -= scores.max(0)
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    scores /= scores.sum(0)
    return scores


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    mover = ColumnMover(roles, arrays)
    widths, changed = mover.widths(arrays["width"], rows), Rows()
    for j in arrays["order"]:
        field, step = roles.free[j], section(arrays, f"{j}.")
        changed[field.name] = mover.step(field, step, widths, rows | changed, rng)
    return changed


class ColumnMover:
    def __init__(self, roles: Roles, arrays: dict[str, Array]) -> None:
        """It reads `context`, `outlying` and any `anchor`, which is (classes, secrets)."""
        self.roles, self.inputs = roles, InputEncoder(roles.observed)
        self._secrets = [f.name for f in roles.secrets]
        self._context = arrays["context"]
        self._anchor, self._outlying = arrays.get("anchor"), arrays["outlying"][0]

    def widths(self, width: Array, rows: Rows) -> Array:
        """Each row's, from one for all or one for each group. See `couple`. One below 0 is a width
        of 0, and the rate at which the row is stirred besides."""
        return (
            width[self.roles.group_places(rows)] if len(width) > 1 else width.repeat(length(rows))
        )

    def _anchored(self, rows: Rows) -> Rows:
        if self._anchor is None:
            return rows
        cells = self._anchor[kept_classes(self.roles, self._context, rows)[0]]
        return rows | dict(zip(self._secrets, cells.T, strict=True))

    def away(self, rows: Rows) -> Array:
        """The rows that are not at the anchor."""
        anchored = self._anchored(rows)
        differs = np.any([rows[name] != anchored[name] for name in self._secrets], axis=0)
        return np.flatnonzero(differs | (self._anchor is None))

    def secret_entries(self, rows: Rows, neutral: bool) -> list[tuple[Any, Any]]:
        """What the model reads of the secrets: to give the target if `neutral`, and else the row's
        own chances."""
        rows = self._anchored(rows) if neutral else rows
        return self.inputs.entries(rows, self._secrets, neutral and self._anchor is None)

    def strata(self, rows: Rows, neutral: bool = False) -> tuple[Array, int]:
        """(rows, secrets): a code for each secret's group within a kept class; and their number."""
        kept, count = kept_classes(self.roles, self._context, rows)
        rows, start, codes = self._anchored(rows) if neutral else rows, 0, []
        for secret, size in zip(self.roles.secrets, self.roles.group_counts, strict=True):
            groups = size if neutral and self._anchor is None else secret.groups[rows[secret.name]]
            codes.append((start + groups) * count + kept)
            start += size + 1
        return np.column_stack(codes), start * count

    def scores(self, step: Weights, rows: Rows, *neutral: bool) -> Iterator[Array]:
        """(levels, rows), for each of `neutral`. Columns that have no weights are not read."""
        table, count = np.vstack([step["table"], step["slopes"]]), length(rows)
        given = set(self.inputs.owners[table.any(1)]) - set(self._secrets)
        others = Design.of(self.inputs.entries(rows, given), count).times(table) + step["bias"]
        for view in neutral:
            first = others + Design.of(self.secret_entries(rows, view), count).times(table)
            result = layers(step, first)[-1]
            for codes in self.strata(rows, view)[0].T if "offsets" in step else ():
                result += step["offsets"].T.take(codes, 1)
            yield result

    def chances(self, step: Weights, rows: Rows) -> tuple[Array, Array]:
        """The column's distribution, (rows, levels): as it is, and as it is to be."""
        source, target = self.scores(step, rows, False, True)
        for j, other in enumerate((*self.roles.kept, *self.roles.free)):
            if (barred := step.get(f"barred{j}")) is not None:
                target -= (barred.T * _BARRED).take(other.levels[rows[other.name]], 1)
        return chances_of(source).T.copy(), chances_of(target).T.copy()

    def step(
        self, field: RealColumn, step: Weights, widths: Array, rows: Rows, rng: np.random.Generator
    ) -> Array:
        """Every row draws anew within its level, or the digits would show which rows moved."""
        levels = field.levels[rows[field.name]]
        away = self.away(rows) if "outer" in step else np.arange(0)
        common = field.shares > self._outlying
        for part in (away[x] for x in chunks(len(away), _CHUNK)):
            source, target = self.chances(step, take(rows, part))
            reach, uniform = widths[part].clip(0) * step["price"][0], rng.random((len(part), 3))
            moved = couple(source, target, levels[part], field.ordered, reach, uniform)
            if "stir" in step and (widths[part] < 0).any():
                rates = (-widths[part] * step["stir"][0]).clip(0, 1)
                moved = stir(target, moved, field.ordered, rates, rng)
            cost = field.cost(field.middles[levels[part]], field.middles[moved])
            longest = np.maximum(LONG_MOVE, 1 / widths[part].clip(1 / _LONGEST))
            longest[common[levels[part]] & common[moved]] = np.inf
            levels[part] = np.where((cost > longest) & (field.costs is None), levels[part], moved)
        return field.members(levels, rng)
