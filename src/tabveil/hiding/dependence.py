"""Tests of whether a column predicts the groups of the secrets, and the classes of kept cells
within which a solver evens out the groups."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, entr

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.problem import Roles, length
from tabveil.runtime.arrays import Array

_CLASSES, MOST_CLASSES = 6, 36  # Of one kept column, and of all together. Judgements.
_CHANCE, LEAST_SHARE = 1e-7, 0.005
"""Judgements: the p-value that a clue must get under, as many are tried, and the share of the
entropy that it must explain."""


class GTest(NamedTuple):
    """The likelihood-ratio test that a clue is independent of the groups, given what is known."""

    statistic: float
    freedom: int
    most: float
    """The statistic of a clue that gives the groups away."""

    @classmethod
    def of(cls, groups: Array, clue: Array, known: Array | int = 0) -> "GTest":
        """Each has a code from 0 for each row."""
        shape = np.max(known) + 1, clue.max() + 1, groups.max() + 1
        cells = (known * shape[1] + clue) * shape[2] + groups
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        by_group, by_clue = counts.sum(1), counts.sum(2)
        before = 2 * (entr(by_group).sum() - entr(by_group.sum(1)).sum())
        after = 2 * (entr(counts).sum() - entr(by_clue).sum())
        rows, columns = (((x > 0).sum(1) - 1).clip(0) for x in (by_group, by_clue))
        return cls(before - after, rows @ columns, before)

    @property
    def excess(self) -> float:
        return self.statistic - self.freedom

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.freedom, max(self.statistic, 0))) if self.freedom else 1.0

    def finds(self, share: float = LEAST_SHARE) -> bool:
        return self.excess > share * self.most and self.p_value < _CHANCE


def dependence(field: RealColumn, rows: Rows, groups: Array) -> GTest:
    codes = field.coarse(16) if field.continuous else field.levels
    return GTest.of(groups, codes[rows[field.name]])


def form_predicts(field: RealColumn, rows: Rows, groups: Array) -> bool:
    """Whether the way that cells are written tells more than their levels do."""
    if not (field.pooled or field.form_key in rows):
        return False
    return GTest.of(groups, field.forms_in(rows), field.levels[rows[field.name]]).finds()


def predicts_within_levels(field: RealColumn, rows: Rows, groups: Array) -> bool:
    """By their forms, or because neighbouring or equal values share a group more often than their
    level's rows do."""
    cells = rows[field.name]

    def agreement(keys: Array) -> Array:
        return np.diff(groups[np.argsort(keys, kind="stable")]) == 0

    fine, coarse = agreement(cells), agreement(field.levels[cells])
    is_shared = fine.sum() - coarse.sum() > 4 * np.sqrt(2 * len(cells) * coarse.var())
    return bool(is_shared) or form_predicts(field, rows, groups)


def kept_classes(roles: Roles, context: Array, rows: Rows) -> tuple[Array, int]:
    """Each row's class in the kept columns at the places in `context`, and their number."""
    codes, count = np.zeros(length(rows), int), 1
    for field in (roles.kept[i] for i in context):
        classes = field.coarse(_CLASSES)
        size = int(classes.max()) + 1
        codes, count = codes * size + classes[rows[field.name]], count * size
    return codes, count


def best_context(roles: Roles, rows: Rows) -> Array:
    """The places of the kept columns that predict the secrets best."""
    chosen: list[int] = []
    groups = roles.groups(rows)
    excess = [dependence(field, rows, groups).excess for field in roles.kept]
    most = min(MOST_CLASSES, max(2, len(groups) // 100))
    for i in np.argsort(excess)[::-1].tolist():
        count = kept_classes(roles, np.array([*chosen, i]), rows)[1]
        if excess[i] > 0 and count <= most:
            chosen.append(i)
    return np.array(chosen, dtype=int)
