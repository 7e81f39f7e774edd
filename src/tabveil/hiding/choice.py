"""Choose a level in one column after another, for many rows at once, avoiding barred pairs.

Costs and chances are (levels, rows) in 32-bit floats, so that every loop runs along the rows.
"""

import itertools
from collections.abc import Collection

import numpy as np

from tabveil.hiding.field import Rows
from tabveil.hiding.problem import Roles, chunks, take
from tabveil.hiding.support import Support
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_AHEAD = 6  # The later columns that a choice allows for. A judgement, for time.
_BARRED, _UNDERFLOW = np.float32(1e3), np.float32(-60)
"""The cost of a barred level, and the least exponent that stays quick in 32-bit floats."""
_COLD, _CHUNK = 0.01, 4096  # A repair's temperature, and rows at once. Judgements.


class RowChoice:
    """A level's chance falls as exp(-cost / temperature). Its cost includes what it would force on
    the columns that are still to come, so that tied columns move together or not at all."""

    def __init__(self, support: Support, temperatures: dict[str, float], rows: int) -> None:
        """For the columns of `temperatures`. The caller then fills in each one's `costs`."""
        self._support, self._open = support, dict(temperatures)
        self._costs = np.empty((support.barred.shape[0], rows), np.float32)
        self._is_open = np.zeros(len(self._costs), bool)
        for name in temperatures:
            self._is_open[support.spans[name]] = True

    def costs(self, name: str) -> Array:
        return self._costs[self._support.spans[name]]

    def chances(self, name: str) -> Array:
        """It uses the column's `costs` up."""
        costs = self.costs(name)
        later = (other for other in self._support.tied(name) if other in self._open)
        for other in itertools.islice(later, _AHEAD):
            sets, which = self._support.allowed(name, other)
            left = sets @ self._weights(other)
            forced = (left == 0) * _BARRED - self._open[other] * np.log(left + 1e-35)
            costs += forced.take(which, 0)
        weights = self._weights(name)
        weights /= weights.sum(0)
        return weights

    def _weights(self, name: str) -> Array:
        exponents = _exponents(self.costs(name), np.float32(-1 / self._open[name]))
        return np.asarray(np.exp(exponents, out=exponents))

    def fix(self, name: str, levels: Array) -> None:
        span, barred = self._support.spans[name], self._support.barred
        self._open.pop(name, None)
        self._is_open[span] = False
        starts = barred.indptr[span.start : span.stop + 1]
        if starts[0] < starts[-1]:
            _bar(self._costs, self._is_open, starts, barred.indices, levels)

    def beside(self, fixed: Rows) -> None:
        """Fix the columns that stay, from their cells."""
        for name, cells in fixed.items():
            self.fix(name, self._support.fields[name].levels[cells])


def nearest(
    support: Support, roles: Roles, rows: Rows, moving: Collection[str], rng: np.random.Generator
) -> Rows:
    """The cells of the free columns that move, changed as little as makes each row possible.

    It sees only the drawn rows, so it cannot add to the leakage.
    """
    fields = [support.fields[f.name] for f in roles.free if f.name in moving]
    result = {f.name: rows[f.name].copy() for f in fields}
    others = {f.name: rows[f.name] for f in (*roles.kept, *roles.free)}
    bad = np.flatnonzero(support.impossible(others, moving))
    others = {name: cells for name, cells in others.items() if name not in result}
    for part in (bad[x] for x in chunks(len(bad), _CHUNK)):
        own = {f.name: f.levels[rows[f.name][part]] for f in fields}
        choice = RowChoice(support, dict.fromkeys(own, _COLD), len(part))
        for field in fields:
            choice.costs(field.name)[:] = field.level_costs().T[:, own[field.name]]
        choice.beside(take(others, part))
        for field in fields:
            levels = pick(choice.chances(field.name), rng)
            choice.fix(field.name, levels)
            moved = levels != own[field.name]
            result[field.name][part[moved]] = field.members(levels[moved], rng)
    return result


def pick(chances: Array, rng: np.random.Generator) -> Array:
    """A level for each row."""
    return np.asarray(_picked(chances, rng.random(chances.shape[1], np.float32)), np.intp)


def pick_evenly(chances: Array, rng: np.random.Generator) -> Array:
    """`pick`, by systematic sampling. Each row has the same chances, but each level gets about as
    many rows as it expects, so that a release's shares have next to no sampling error."""
    order = rng.permutation(chances.shape[1])
    return np.asarray(_picked_evenly(chances, order, rng.random(len(chances))))


@kernel
def _exponents(costs: Array, scale: float) -> Array:
    """Relative to each row's cheapest level. A barred level's is so low that its weight is 0."""
    least, result = np.full(costs.shape[1], 1e30, np.float32), np.empty_like(costs)
    for level in range(len(costs)):
        for row in range(len(least)):
            least[row] = min(least[row], costs[level, row])
    for level in range(len(costs)):
        for row in range(len(least)):
            excess = costs[level, row] - least[row]
            is_barred = excess + excess >= _BARRED
            result[level, row] = -_BARRED if is_barred else max(excess * scale, _UNDERFLOW)
    return result


@kernel
def _bar(costs: Array, is_open: Array, starts: Array, partners: Array, levels: Array) -> None:
    """Level l bars `partners[starts[l] : starts[l + 1]]`. Rows go level by level, for the cache."""
    members = np.empty((len(starts) - 1, len(levels)), np.uint32)
    counts = np.zeros(len(members), np.intp)
    for row in range(len(levels)):
        members[levels[row], counts[levels[row]]] = row
        counts[levels[row]] += 1
    for level in range(len(members)):
        for partner in partners[starts[level] : starts[level + 1]]:
            if is_open[partner]:
                for member in range(counts[level]):
                    costs[partner, members[level, member]] += _BARRED


@kernel
def _picked(chances: Array, left: Array) -> Array:
    levels = np.zeros(len(left), np.int32)
    for level in range(len(chances) - 1):
        for row in range(len(left)):
            left[row] -= chances[level, row]
            levels[row] += left[row] >= 0
    return levels


@kernel
def _picked_evenly(chances: Array, order: Array, credits: Array) -> Array:
    """A row adds to each level's credit, in turn, its chance given that no earlier level took it.
    The first level whose credit reaches 1 takes it."""
    given, rest = np.empty(chances.shape), np.zeros(len(order))
    for level in range(len(chances) - 1, -1, -1):
        for row in range(len(rest)):
            total = rest[row] + chances[level, row]
            given[level, row] = chances[level, row] / total if rest[row] > 0 else 1.0
            rest[row] = total
    levels = np.zeros(len(order), np.intp)
    for row in order:
        for level in range(len(chances)):
            credits[level] += given[level, row]
            if credits[level] >= 1:
                credits[level] -= 1
                levels[row] = level
                break
    return levels
