"""Which pairs of values real rows have, and a way to choose rows that hold no other pair.

A pair is *barred* if no real row has it, although chance would have made it. Numbers count by
their ranges, so one that lies between those of real rows is possible. A channel carries its barred
pairs, so that they hold for new rows too.
"""

import itertools
from collections.abc import Collection

import numpy as np

from tabveil.hiding.field import Rows
from tabveil.hiding.problem import Roles, chunks, length, take
from tabveil.runtime.arrays import Array

KEY = "barred_pairs"
"""Of a channel's array (pairs, 4): the places of two columns in `Roles.visible`, and a level of
each in `Roles.binned`."""
_EXPECTED, _EXPECTED_FINELY = 1.0, 6.0
"""Judgements: the rows that chance must give a pair of quantile ranges, and a pair of their parts,
for it to be barred when it has none."""
_AHEAD, _WEAK = 6, 0.005
"""Judgements, for time: the later columns that a choice allows for, and the `strength` of a tie
that is too weak for that. It is still kept, when the later column is chosen."""
_BARRED, _UNDERFLOW = 1e3, -60.0
"""The cost of a barred level, and the least exponent that stays quick in 32-bit floats."""
_COLD, _CHUNK = 0.01, 4096  # A repair's temperature, and rows at once. Judgements.


def find(roles: Roles, rows: Rows) -> Array:
    """The barred pairs that a change could make."""
    fields = list(roles.binned.values())
    levels, found = [f.levels[rows[f.name]] for f in fields], [np.zeros((0, 4), int)]
    merges = [np.eye(f.quantiles.max() + 1, dtype=np.float32)[f.quantiles] for f in fields]
    for (i, a), (j, b) in itertools.combinations(enumerate(fields), 2):
        if j >= len(roles.kept):
            counts = np.bincount(levels[i] * b.size + levels[j], minlength=a.size * b.size)
            if counts.all():
                continue
            counts = counts.reshape(a.size, b.size).astype(np.float32)
            coarsely = _absent(merges[i].T @ counts @ merges[j], _EXPECTED)
            barred = _absent(counts, _EXPECTED_FINELY) | coarsely[np.ix_(a.quantiles, b.quantiles)]
            pairs = np.argwhere(barred)
            found.append(np.column_stack([np.tile([i, j], (len(pairs), 1)), pairs]))
    return np.vstack(found).astype(np.uint16)


def _absent(counts: Array, least: float) -> Array:
    return (counts == 0) & (np.outer(counts.sum(1), counts.sum(0)) >= least * counts.sum())


class Support:
    """The barred pairs among a channel's `arrays`. It may have none."""

    def __init__(self, roles: Roles, arrays: dict[str, Array]) -> None:
        self._roles, pairs = roles, arrays.get(KEY, np.zeros((0, 4), int))
        self._fields = roles.binned if len(pairs) else {}
        self._ties: dict[str, dict[str, Array]] = {f.name: {} for f in roles.visible}
        """For two columns, (the first's levels, the second's): whether the pair is barred."""
        for part in np.split(pairs, 1 + np.flatnonzero(np.diff(pairs[:, :2], axis=0).any(1))):
            if len(part):
                a, b = (roles.binned[roles.visible[place].name] for place in part[0, :2])
                barred = np.zeros((a.size, b.size), bool)
                barred[part[:, 2], part[:, 3]] = True
                self._ties[a.name][b.name], self._ties[b.name][a.name] = barred, barred.T
        self._ahead: dict[str, list[str]] = {}
        for name, ties in self._ties.items():
            ranked = sorted(((self.strength(name, other), other) for other in ties), reverse=True)
            self._ahead[name] = [other for strength, other in ranked if strength > _WEAK]

    def __bool__(self) -> bool:
        return bool(self._fields)

    def strength(self, name: str, other: str) -> float:
        """The share of rows that would get a barred pair, were one of two columns shuffled."""
        if other not in self._ties[name]:
            return 0.0
        return float(
            self._fields[name].shares @ self._ties[name][other] @ self._fields[other].shares
        )

    def impossible(self, rows: Rows, moving: Collection[str]) -> Array:
        """Whether each row has a barred pair, among the columns that `rows` hold, with one that
        moves. A new row's other pairs are its own."""
        result = np.zeros(length(rows), bool)
        levels = {name: f.levels[rows[name]] for name, f in self._fields.items() if name in rows}
        for name, own in levels.items():
            for other, barred in self._ties[name].items():
                if other > name and other in levels and (name in moving or other in moving):
                    result |= barred[own, levels[other]]
        return result

    def nearest(self, rows: Rows, moving: Collection[str], rng: np.random.Generator) -> Rows:
        """The cells of the free columns that move, changed as little as makes each row possible.

        It sees only the drawn rows, so it cannot add to the leakage.
        """
        fields = [self._fields[f.name] for f in self._roles.free if f.name in moving]
        result = {f.name: rows[f.name].copy() for f in fields}
        others = {f.name: rows[f.name] for f in self._roles.observed if f.name in self._ties}
        bad = np.flatnonzero(self.impossible(others, moving))
        others = {name: cells for name, cells in others.items() if name not in result}
        for part in (bad[x] for x in chunks(len(bad), _CHUNK)):
            own = {f.name: f.levels[rows[f.name][part]] for f in fields}
            costs = {f.name: f.level_costs().T[:, own[f.name]].astype("f4") for f in fields}
            choice = RowChoice(self, costs, dict.fromkeys(costs, _COLD), take(others, part))
            for field in fields:
                levels = pick(choice.chances(field.name), rng)
                choice.fix(field.name, levels)
                moved = levels != own[field.name]
                result[field.name][part[moved]] = field.members(levels[moved], rng)
        return result


class RowChoice:
    """Chooses a level in one column after another, for many rows at once.

    A level's chance falls as exp(-cost / temperature). Its cost includes what it would force on the
    columns that are still to come, so that tied columns move together or not at all.
    """

    def __init__(
        self, support: Support, costs: dict[str, Array], temperatures: dict[str, float], fixed: Rows
    ) -> None:
        """For the columns of `costs`, beside the cells in `fixed`.

        `costs` are (levels, rows), in 32-bit floats. They are used up.
        """
        self._ties, self._ahead = support._ties, support._ahead
        self._open, self._temperatures = costs, temperatures
        for name in (name for name in fixed if self._ties[name]):
            self.fix(name, support._fields[name].levels[fixed[name]])

    def chances(self, name: str, extra: Array | float = 0.0) -> Array:
        """(levels, rows), with `extra` added to the costs."""
        costs = self._open[name] + extra
        later = (other for other in self._ahead[name] if other in self._open)
        for other in itertools.islice(later, _AHEAD):
            temperature = self._temperatures[other]
            allowed = (~self._ties[name][other]).astype(np.float32)
            left = allowed @ _weights(self._open[other], temperature)
            costs += (left == 0) * np.float32(_BARRED) - temperature * np.log(left + 1e-35)
        weights = _weights(costs, self._temperatures[name])
        return weights / weights.sum(0)

    def fix(self, name: str, levels: Array) -> None:
        self._open.pop(name, None)
        for other, barred in self._ties[name].items():
            if other in self._open:
                self._open[other] += (barred.T * np.float32(_BARRED)).take(levels, axis=1)


def _weights(costs: Array, temperature: float) -> Array:
    excess = costs - costs.min(0)
    return np.exp(np.maximum(excess / -temperature, _UNDERFLOW)) * (excess < _BARRED / 2)


def pick(chances: Array, rng: np.random.Generator) -> Array:
    """A level for each row, from `chances` that are (levels, rows). It is quicker than `choose`."""
    left, levels = rng.random(chances.shape[1], np.float32), np.zeros(chances.shape[1], np.intp)
    for chance in chances[:-1]:
        left -= chance
        levels += left >= 0
    return levels


def pick_evenly(chances: Array, rng: np.random.Generator) -> Array:
    """`pick`, by systematic sampling. Each row has the same chances, but each level gets about as
    many rows as it expects, so that a release's shares have next to no sampling error."""
    levels, open_ = np.zeros(chances.shape[1], np.intp), rng.permutation(chances.shape[1])
    rest = np.cumsum(chances[::-1], axis=0, dtype=float)[::-1]
    for level, (chance, total) in enumerate(zip(chances, rest, strict=True)):
        marks = np.floor(rng.random() + np.cumsum(chance[open_] / (total[open_] + 1e-300)))
        taken = np.diff(marks, prepend=0) > 0
        levels[open_[taken]], open_ = level, open_[~taken]
    return levels
