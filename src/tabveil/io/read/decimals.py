"""The decimal mark of a text file or a sheet: what each cell shows, and a vote among columns.

A synthesis holds the vote on noisy counts. Exact ones serve only the steward.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from tabveil.io.read.cells import Cells
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError

_BEFORE, _AFTER = r"^[-+(]?[$€£]? ?", r"([eE][-+]?[0-9]+)? ?[%€)]?$"
SHOWN = {
    "point": _BEFORE + r"([0-9]+\.([0-9]{1,2}|[0-9]{4,})|(0|[0-9]{4,})?\.[0-9]+"
    r"|[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+|,[0-9]{3}))" + _AFTER,
    "comma": _BEFORE + r"([0-9]+,([0-9]{1,2}|[0-9]{4,})|(0|[0-9]{4,}),[0-9]+"
    r"|[0-9]{1,3}([. \u00a0\u202f][0-9]{3})+,[0-9]+|[0-9]{1,3}(\.[0-9]{3}){2,})" + _AFTER,
    "either": r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$",
    "list": r"^[0-9]+(,[0-9]{1,2}){2,}$",
    "number": _BEFORE + r"[.,]?[0-9][0-9., \u00a0\u202f]*" + _AFTER,
    "text": "[0-9]",
}
"""A cell is in the first class that it fits. One with no digit, or a typed one, is in none."""
POINT_FIRST = ".,"
"""In place of a mark: a point, but a comma in a cell that can be read in no other way."""


def classes(cells: Cells) -> Array:
    """For each of `cells.texts`, its place in `SHOWN`, or -1."""
    tests = (pl.first().str.contains(x).alias(name) for name, x in SHOWN.items())
    fits = cells.texts.to_frame().select(tests).to_numpy()
    found = np.where(fits.any(axis=1), fits.argmax(axis=1), -1)
    return found if cells.objects is None else np.where(cells.objects, -1, found)


def vote(columns: Iterable[Array]) -> tuple[str | None, bool]:
    """From each column's counts of `SHOWN`: the mark if it is clear, and whether there are commas.

    Only columns that are mostly numbers vote, and a few cells never decide for many.
    """
    points, commas, at_stake = sum(map(_evidence, columns), np.zeros(3))
    clear = 20 * abs(commas - points) > at_stake
    return ("," if commas > points else ".") if clear else None, bool(commas)


def _evidence(counts: Array) -> Array:
    point, comma, either, lists, _, text = counts
    # Lists of choices, such as "1,2" and "1,2,5", are not decimals.
    shown = np.array([point, comma * (20 * lists < comma), either])
    return shown * (shown >= max(2, counts.sum() // 500)) * (2 * text < counts.sum())


def exact_mark(
    name: object, columns: Mapping[str, tuple[Cells, Array]], separator: str
) -> str | None:
    """From each column's texts and the rows that have each. None if the mark hardly matters."""
    tallies = {}
    for column, (cells, counts) in columns.items():
        tallies[column] = np.bincount(classes(cells) + 1, counts, len(SHOWN) + 1)[1:]
    mark, commas = vote(tallies.values())
    unsure = [column for column, counts in tallies.items() if _evidence(counts)[2]]
    if mark is None and unsure and (separator == ";" or commas):
        raise InputError(
            f"In column {unsure[0]!r} of {name}, a mark before three digits could be a decimal "
            "mark or a thousands mark. Give the decimal mark: --decimal . or --decimal ,",
            "dialect",
        )
    return mark or ("." if unsure else None)
