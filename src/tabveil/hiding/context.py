"""Classes of rows with like kept cells. A solver evens out the groups within each."""

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.problem import Roles, length
from tabveil.leakage import joint_from_samples, mutual_information
from tabveil.runtime.arrays import Array

_CLASSES, MOST_CLASSES = 6, 36  # Of one kept column, and of all together. Judgements.


def kept_classes(roles: Roles, context: Array, rows: Rows) -> tuple[Array, int]:
    """Each row's class in the kept columns at the places in `context`, and their number."""
    codes, count = np.zeros(length(rows), int), 1
    for field in (roles.kept[i] for i in context):
        classes = field.coarse(_CLASSES)
        size = int(classes.max()) + 1
        codes, count = codes * size + classes[rows[field.name]], count * size
    return codes, count


def telling_context(roles: Roles, rows: Rows) -> Array:
    """The places of the kept columns that tell most of the secrets."""
    chosen: list[int] = []
    groups = roles.groups(rows)
    excess = [np.subtract(*dependence(field, rows, groups)) for field in roles.kept]
    most = min(MOST_CLASSES, max(2, len(groups) // 100))
    for i in np.argsort(excess)[::-1].tolist():
        count = kept_classes(roles, np.array([*chosen, i]), rows)[1]
        if excess[i] > 0 and count <= most:
            chosen.append(i)
    return np.array(chosen, dtype=int)


def dependence(field: RealColumn, rows: Rows, groups: Array) -> tuple[float, int]:
    """The G statistic of a column against the groups, and its degrees of freedom."""
    codes = field.coarse(16) if field.continuous else field.levels
    joint = joint_from_samples(groups, codes[rows[field.name]])
    freedom = (joint.shape[0] - 1) * (joint.shape[1] - 1)
    return 2 * len(groups) * mutual_information(joint, unit="nats"), freedom


def tells_within_levels(field: RealColumn, rows: Rows, groups: Array) -> bool:
    """Whether neighbouring or equal values share a secret more often than their range does."""
    cells = rows[field.name]

    def agreement(keys: Array) -> Array:
        return np.diff(groups[np.argsort(keys, kind="stable")]) == 0

    fine, coarse = agreement(cells), agreement(field.levels[cells])
    return bool(fine.sum() - coarse.sum() > 4 * np.sqrt(2 * len(cells) * coarse.var()))
