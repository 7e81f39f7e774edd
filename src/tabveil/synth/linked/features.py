"""A public table's columns, as features of its keys: pools for the rare keys, and copies."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from tabveil.columns.asking import Answer
from tabveil.columns.encode.column import MAX_DECIMALS, Bin, Column, Formula, Label, Notation
from tabveil.io.read.cells import Cells, Storage, positions
from tabveil.io.read.keys import Link
from tabveil.measurements.significance import LIKELY, stands_out, threshold
from tabveil.rules.spell import quoted
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.public import PublicTable

Features = dict[tuple[str, str], Cells]
"""By table and column, a cell for each row of the table that is looked up."""
_QUANTILES, _FEW, _MOST_GROUPS = 4, 12, 200


def features_of(
    link: Link, public: Mapping[str, PublicTable], reached: frozenset[str] = frozenset()
) -> Features:
    """The table's columns, and those of the tables that it looks up in turn."""
    table, reached = public[link.table], reached | {link.table}
    found = {(link.table, x): Cells.of(table.column(x)) for x in table.texts}
    for further in table.keys.lookups:
        if further.table not in reached and further.table not in {name for name, _ in found}:
            own, theirs = table.keys_in(further.columns), public[further.table].keys_in(further.key)
            rows = positions(own, theirs.replace("", None))
            for place, x in features_of(further, public, reached).items():
                texts = x.texts.gather(x.index).extend(pl.Series([""]))
                found.setdefault(place, Cells.of(texts.gather(rows)))
    return found


def pools(features: Features, counts: Answer, clear: Array, most: int) -> Array:
    """For each key, one of at most `most` pools: the cells of some features, crossed.

    A feature that tells the used keys from the others comes first, and its groups in which no key
    seems used become one. Then come those with the fewest groups, so that the model can relate them
    to the row's other columns.
    """
    scores = np.where(clear, counts.threshold(LIKELY), counts.counts) / counts.sigma
    groups = [x for x in map(_groups, features.values()) if 0 < x.max() < _MOST_GROUPS]
    telling = [_between(x, scores) for x in groups]
    cells = np.zeros(clear.size, int)
    for at in sorted(range(len(groups)), key=lambda i: (-telling[i], groups[i].max())):
        choices = [_ranks(cells * _MOST_GROUPS + groups[at])]
        if telling[at]:
            crossed = choices[0]
            means = np.bincount(crossed, scores) / np.bincount(crossed) ** 0.5
            is_used = (stands_out(means, 1, LIKELY) | (np.bincount(crossed, clear) > 0))[crossed]
            choices = [_ranks((crossed + 1) * is_used), _ranks((cells + 1) * is_used)]
        cells = next((x for x in choices if x.max() < most), cells)
    return cells


def _groups(cells: Cells) -> Array:
    """A few values as they are; many numbers by quantile; and many codes by their first letter."""
    if len(cells.texts) <= _FEW:
        return cells.index.astype(int)
    if np.isnan(cells.numbers).mean() < 0.5:
        numbers = cells.numbers[cells.index]
        edges = np.nanquantile(numbers, np.arange(1, _QUANTILES) / _QUANTILES)
        return _ranks(np.searchsorted(edges, numbers, side="right"))
    is_key = len(cells.texts) == cells.index.size and not cells.texts.str.contains(" ").any()
    return (
        Cells.of(cells.texts.str.head(1) if is_key else cells.texts).index[cells.index].astype(int)
    )


def _between(groups: Array, scores: Array) -> float:
    """The chi-square of the groups' mean scores as a z-score, or 0 if it may be chance."""
    sizes, freedom = np.bincount(groups), groups.max()
    square = (np.bincount(groups, scores - scores.mean()) ** 2 / sizes).sum() / max(scores.var(), 1)
    # Wilson and Hilferty's normal approximation.
    deviations = ((square / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) * (4.5 * freedom) ** 0.5
    return float(deviations) if deviations > threshold(1, LIKELY) else 0


def _ranks(groups: Array) -> Array:
    return np.unique(groups, return_inverse=True)[1]


def copied(storage: Storage, lookup: Column, cells: Cells) -> Column:
    """A column that holds, for each key of `lookup`, the public table's cell. It has one code."""
    texts, blank = cells.texts, Label("", 0, 1e-9, "missing")
    filled, index = (texts != "").to_numpy(), cells.index.astype(int)
    is_plain = texts.str.contains(r"^(-?(0|[1-9][0-9]{0,13})(\.[0-9]+)?)?$").all()
    if is_plain and storage.family != "boolean":
        places = texts.filter(filled).str.extract(r"\.(.*)").str.len_chars().fill_null(0).to_numpy()
        most, least = (min(int(x), MAX_DECIMALS) for x in (places.max(), places.min()))
        notation, listed = Notation(False, 10.0**-most, most, least), cells.numbers[index]
        bins = _quantiles(notation.ticks(listed), lookup.weights[: index.size])
        column = Column(storage.name, "real" if most else "integer", bins, (blank,), notation)
    else:
        labels = (*(Label(x, 0) for x in texts.filter(filled)), blank)
        column = Column(storage.name, "category", (), labels, holds="text")
        listed = np.where(filled, np.cumsum(filled) - 1, np.nan)[index]
    by_key = tuple(None if np.isnan(x) else x for x in listed.tolist())
    return replace(column, formula=Formula(quoted(lookup.name), True, listed=by_key))


def _quantiles(ticks: Array, weights: Array) -> tuple[Bin, ...]:
    """Enough of its distribution for a sum or a product with it to be found."""
    known, shares = ~np.isnan(ticks), np.linspace(0, 1, 33)
    found = np.quantile(ticks[known], shares, weights=weights[known], method="inverted_cdf")
    points, counts = np.unique(found, return_counts=True)
    return tuple(Bin(x, x, 0, n) for x, n in zip(points.tolist(), counts.tolist(), strict=True))
