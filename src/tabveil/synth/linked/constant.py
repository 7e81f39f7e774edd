"""Find the columns that siblings share, such as a patient's sex on each of their visits."""

from collections.abc import Sequence

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.significance import LIKELY, threshold
from tabveil.privacy.linked import LinkedCurator

_FEW, _TELLING = 0.005, 0.3
"""A column counts as constant within a parent if the people for whom it varies are fewer than
min(max(_FEW n, the noise's threshold), _TELLING n), where n people have siblings."""


def constant_columns(
    curator: LinkedCurator, table: str, names: Sequence[str], families: float, most: float
) -> list[str]:
    """About `families` people have siblings there. It spends no more rho than `most`."""
    if not names:
        return []
    wanted = (len(names) + 1) / (2 * (max(families, 1) * _FEW) ** 2)
    counts, sigma = curator.varying(table, names, float(np.clip(wanted, most / 100, most)))
    noise = threshold(sigma, LIKELY, counts.size)
    bar = min(max(_FEW * counts[-1], noise), _TELLING * counts[-1])
    is_told = counts[-1] > noise
    return [name for name, count in zip(names, counts, strict=False) if is_told and count < bar]


def with_aspects(constant: Sequence[str], columns: Sequence[Column]) -> set[str]:
    return {*constant, *(c.name for c in columns if c.aspect and set(c.sources) <= set(constant))}
