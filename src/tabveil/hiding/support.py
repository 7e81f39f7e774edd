"""Which pairs of values real rows have.

A pair is *barred* if no real row has it, although chance would have made it. Numbers count by
their ranges, so one that lies between those of real rows is possible. A channel carries its barred
pairs, so that they hold for new rows too.
"""

import itertools
import weakref
from collections.abc import Collection

import numpy as np
from scipy import sparse

from tabveil.hiding.field import Rows
from tabveil.hiding.problem import Roles, length
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

KEY = "barred_pairs"
"""Of a channel's array (pairs, 4): the places of two columns in `Roles.visible`, and a level of
each in `Roles.binned`."""
_EXPECTED, _EXPECTED_FINELY = 1.0, 6.0
"""Judgements: the rows that chance must give a pair of quantile ranges, and a pair of their parts,
for it to be barred when it has none."""
_WEAK = 0.005
"""A judgement, for time: the `strength` of a tie that is too weak for a choice to look ahead to.
It is still kept, when the later column is chosen."""
_NONE = np.zeros((0, 4), int)


def find(roles: Roles, rows: Rows) -> Array:
    """The barred pairs that a change could make."""
    fields = list(roles.binned.values())
    levels, found = [f.levels[rows[f.name]] for f in fields], [_NONE]
    merges = [np.eye(f.quantiles.max() + 1, dtype=np.float32)[f.quantiles] for f in fields]
    for (i, a), (j, b) in itertools.combinations(enumerate(fields), 2):
        if j >= len(roles.kept):
            checkpoint()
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
    """Barred pairs, with the levels of all the visible columns numbered right through."""

    def __init__(self, roles: Roles, pairs: Array) -> None:
        self.pairs, self.fields = pairs, roles.binned
        sizes = np.array([field.size for field in self.fields.values()])
        starts = np.append(0, np.cumsum(sizes))
        self.spans = dict(zip(self.fields, map(slice, starts, starts[1:]), strict=True))
        if (pairs < 0).any() or (pairs[:, 2:] >= sizes[pairs[:, :2]]).any():
            raise ValueError("A barred pair names a level that its column lacks.")
        self._ends = (starts[pairs[:, :2]] + pairs[:, 2:].astype(int)).T.copy()
        both = (self._ends.ravel(), self._ends[::-1].ravel())
        self.barred = sparse.csr_array((np.ones(len(both[0]), bool), both), (starts[-1],) * 2)
        """(levels, levels), symmetric."""
        shares = sparse.block_diag([f.shares[None] for f in self.fields.values()], "csr")
        self._strengths = sparse.csr_array(shares @ self.barred @ shares.T)
        self._patterns: dict[tuple[str, str], tuple[Array, Array]] = {}
        self._ties: dict[tuple[str, float], list[str]] = {}

    def __bool__(self) -> bool:
        return bool(len(self.pairs))

    def tied(self, name: str, least: float = _WEAK) -> list[str]:
        """The columns whose tie to this one has over the `least` strength, the strongest first.

        That is the share of rows that would get a barred pair, were one of the two shuffled.
        """
        if (name, least) not in self._ties:
            names = list(self.fields)
            strengths = self._strengths[[names.index(name)]].toarray()[0].round(12)
            ranked = sorted(zip(strengths.tolist(), names, strict=True), reverse=True)
            self._ties[name, least] = [other for strength, other in ranked if strength > least]
        return self._ties[name, least]

    def allowed(self, name: str, other: str) -> tuple[Array, Array]:
        """The distinct sets of `other`'s levels that a level of `name` allows, as rows of 0 and 1;
        and the set of each level."""
        if (name, other) not in self._patterns:
            barred = self.barred[self.spans[name], self.spans[other]].toarray()
            keys = barred.view(f"V{barred.shape[1]}").ravel()
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            self._patterns[name, other] = (~barred[first]).astype(np.float32), which
        return self._patterns[name, other]

    def impossible(self, rows: Rows, moving: Collection[str]) -> Array:
        """Whether each row has a barred pair, among the columns that `rows` hold, with one that
        moves. A new row's other pairs are its own."""
        count, size = length(rows), self.barred.shape[0]
        holders, moves = np.zeros((size, -(-count // 64)), np.uint64), np.zeros(size, bool)
        for name, span in self.spans.items():
            if name in rows:
                _mark(holders[span], self.fields[name].levels[rows[name]])
                moves[span] = name in moving
        found = _holding_a_pair(holders, self._ends, moves)
        return np.unpackbits(found.view(np.uint8), count=count, bitorder="little").view(bool)


_LATEST = weakref.WeakKeyDictionary[Roles, Support]()


def of(roles: Roles, arrays: dict[str, Array]) -> Support:
    """That of a channel's `arrays`, which may bar nothing. Each draw of the channel shares it."""
    pairs = arrays.get(KEY, _NONE)
    if (found := _LATEST.get(roles)) is None or found.pairs is not pairs:
        found = _LATEST[roles] = Support(roles, pairs)
    return found


@kernel
def _mark(holders: Array, levels: Array) -> None:
    """`holders` is (levels, words), with a bit for each row."""
    for row in range(len(levels)):
        holders[levels[row], row >> 6] |= np.uint64(1) << np.uint64(row & 63)


@kernel
def _holding_a_pair(holders: Array, ends: Array, moves: Array) -> Array:
    found = np.zeros(holders.shape[1], np.uint64)
    for pair in range(ends.shape[1]):
        a, b = ends[0, pair], ends[1, pair]
        if moves[a] or moves[b]:
            for word in range(len(found)):
                found[word] |= holders[a, word] & holders[b, word]
    return found
