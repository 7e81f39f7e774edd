"""Gradient boosting on histograms, with trees grown leaf by leaf.

See "LightGBM: a highly efficient gradient boosting decision tree" (Ke et al.). That library and
scikit-learn take longer to import than a small audit takes to run, so the tests use the second as
an oracle. No tree is kept: the rows that are asked about go down it with those that it is grown on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

_BINS, _LEAVES = 255, 31  # The usual ones.
_FLATTEST = 1e-3  # The least sum of Hessians in a leaf, whose value is divided by it.
_SMOOTHING = 10  # Rows under which a category's own gradient is not trusted. As in LightGBM.
_PATIENCE, _GAIN = 6, 1e-4  # It stops after so many rounds that gain less. Judgements.


@dataclass(frozen=True)
class Boosting:
    """`known` and `asked` are (columns, rows). An `unordered` column holds codes under 255."""

    unordered: Sequence[bool] | Array = ()
    rounds: int = 100
    rate: float = 0.1
    depth: int = _LEAVES
    leaf_rows: int = 20
    l2: float = 0.0
    checks: int = 0
    """How many of the first known rows are not learnt from, and tell when to stop."""

    def numbers(self, known: Array, answers: Array, asked: Array) -> Array:
        """By least squares."""
        if not len(known):
            return np.full(asked.shape[1], answers.mean())
        return self._fitted(known, answers[None], asked, answers.mean(keepdims=True), False)[0]

    def chances(self, known: Array, answers: Array, asked: Array, size: int) -> Array:
        """(asked, size). Each class has its own trees, but two classes share theirs."""
        seen, counts = np.unique(answers[self.checks :], return_counts=True)
        result = np.zeros((size, asked.shape[1]))
        if seen.size < 2 or not len(known):
            result[seen] = counts[:, None] / counts.sum()
        elif seen.size == 2:
            odds = np.log(counts[1:] / counts[0])
            result[seen[1]] = self._fitted(known, answers == seen[1:, None], asked, odds, True)[0]
            result[seen[0]] = 1 - result[seen[1]]
        else:
            result[seen] = self._fitted(
                known, answers == seen[:, None], asked, np.log(counts), True
            )
        return result.T

    def _fitted(
        self, known: Array, targets: Array, asked: Array, start: Array, is_chance: bool
    ) -> Array:
        """(outputs, asked). `targets` is (outputs, known), and `start` the first scores."""
        checked, targets = np.hsplit(targets.astype(float), [self.checks])
        learnt, mean = targets.shape[1], _chances if is_chance else np.asarray
        unordered = np.zeros(len(known), bool)
        unordered[: len(self.unordered)] = self.unordered
        rows = known[:, self.checks :], known[:, : self.checks], asked
        columns = np.stack([*_binned(rows, unordered)])
        starts = np.append(0, np.cumsum(columns.max(1).astype(np.int64) + 1))
        table = columns, np.ascontiguousarray(columns[:, :learnt].T), starts, unordered
        sums = np.empty((min(_LEAVES, 2**self.depth), starts[-1], 3))
        scores, losses = np.repeat(start[:, None].astype(float), columns.shape[1], 1), []
        for _ in range(self.rounds):
            checkpoint()
            if self.checks:
                guessed = mean(scores[:, learnt : learnt + self.checks])
                losses.append(_loss(guessed, checked, is_chance))
                if (
                    len(losses) > _PATIENCE
                    and min(losses[-_PATIENCE:]) > losses[-_PATIENCE - 1] - _GAIN
                ):
                    break
            guessed = mean(scores[:, :learnt])
            hessians = guessed * (1 - guessed) if is_chance else np.ones_like(guessed)
            for own in zip(guessed - targets, hessians, scores, strict=True):
                _grow(*table, *own, sums, self.depth, self.leaf_rows, float(self.l2), self.rate)
        return mean(scores[:, learnt + self.checks :])


def _chances(scores: Array) -> Array:
    """The logistic function of one output, or the softmax of several."""
    if len(scores) == 1:
        return 1 / (1 + np.exp(-np.maximum(scores, -700)))
    odds = np.exp(scores - scores.max(0))
    return odds / odds.sum(0)


def _loss(guessed: Array, targets: Array, is_chance: bool) -> float:
    if not is_chance:
        return float(np.mean((guessed - targets) ** 2) / 2)
    right = 1 - abs(guessed - targets) if len(targets) == 1 else (guessed * targets).sum(0)
    return float(-np.log(right + 1e-15).mean())


def _binned(tables: Sequence[Array], unordered: Array) -> Iterator[Array]:
    """Each column of all the tables, cut between the first one's values or at its quantiles."""
    for j, is_code in enumerate(unordered):
        column = np.concatenate([table[j] for table in tables])
        if not is_code:
            values, counts = np.unique(tables[0][j], return_counts=True)
            last = np.arange(values.size - 1)
            if values.size > _BINS:
                ranks = np.arange(1, _BINS) * counts.sum() / _BINS
                last = np.unique(np.searchsorted(np.cumsum(counts), ranks).clip(0, last[-1]))
            column = np.searchsorted((values[last].astype(float) + values[last + 1]) / 2, column)
        yield column.astype(np.uint8)


@kernel
def _grow(
    columns: Array,
    learnt: Array,
    starts: Array,
    unordered: Array,
    gradients: Array,
    hessians: Array,
    scores: Array,
    sums: Array,
    depth: int,
    leaf_rows: int,
    l2: float,
    rate: float,
) -> None:
    """Adds one tree to `scores`. `learnt` is the first rows of `columns`, transposed.

    Leaf i has the rows `order[first[i]:stop[i]]`, ascending, so that its `known[i]` learnt ones
    lead. `sums[i]` is their histogram. Its best split sends the bins `left[i]` of `by[i]` left.
    """
    most = len(sums)
    order, spare = np.empty(scores.size, np.uint32), np.empty(scores.size, np.uint32)
    for row in range(scores.size):
        order[row] = row
    first, stop, known, level, by = np.zeros((5, most), np.int64)
    gains, left = np.zeros(most), np.empty((most, _BINS + 1), np.uint8)
    stop[0], known[0], leaves, old = scores.size, len(learnt), 1, 0
    while leaves < most:
        new = leaves - 1
        if level[new] < depth:
            rows = order[first[new] : first[new] + known[new]]
            _histogram(learnt, starts, gradients, hessians, rows, sums[new])
            if new:
                for b in range(sums.shape[1]):
                    for k in range(3):
                        sums[old, b, k] -= sums[new, b, k]
            for i in range(old, leaves, max(new - old, 1)):
                gains[i], by[i] = _best_split(sums[i], starts, unordered, leaf_rows, l2, left[i])
        for i in range(leaves):
            old = i if i == 0 or gains[i] > gains[old] else old
        if gains[old] <= 0:
            break
        rows = order[first[old] : stop[old]]
        cut, part = _partition(rows, spare, columns[by[old]], left[old], len(learnt))
        # The new leaf is the smaller child, as the other's histogram comes by subtraction.
        if 2 * part < known[old]:
            first[leaves], stop[leaves], known[leaves] = first[old], first[old] + cut, part
            first[old] += cut
        else:
            first[leaves], stop[leaves] = first[old] + cut, stop[old]
            known[leaves], stop[old] = known[old] - part, first[old] + cut
        known[old] -= known[leaves]
        level[old] = level[leaves] = level[old] + 1
        gains[old], leaves = 0, leaves + 1
    for i in range(leaves):
        gradient = hessian = 0.0
        for row in order[first[i] : first[i] + known[i]]:
            gradient, hessian = gradient + gradients[row], hessian + hessians[row]
        for row in order[first[i] : stop[i]]:
            scores[row] -= rate * gradient / max(hessian + l2, _FLATTEST)


@kernel
def _histogram(
    learnt: Array, starts: Array, gradients: Array, hessians: Array, rows: Array, sums: Array
) -> None:
    """(bins of all columns, 3): the sums of gradients, of Hessians and of rows."""
    flat = sums.reshape(-1)
    flat[:] = 0
    for row in rows:
        gradient, hessian = gradients[row], hessians[row]
        for j in range(learnt.shape[1]):
            at = np.uint64(3 * (starts[j] + learnt[row, j]))
            flat[at] += gradient
            flat[at + np.uint64(1)] += hessian
            flat[at + np.uint64(2)] += 1


@kernel
def _best_split(
    sums: Array, starts: Array, unordered: Array, leaf_rows: int, l2: float, left: Array
) -> tuple[float, int]:
    """Its gain in G² / (H + l2) and its column, with `left` filled in.

    Categories are cut in the order of their mean gradients, where the best cut lies (Fisher).
    """
    total_g = total_h = total_n = 0.0
    for b in range(starts[1]):
        total_g, total_h, total_n = total_g + sums[b, 0], total_h + sums[b, 1], total_n + sums[b, 2]
    best, by, whole = 0.0, 0, total_g**2 / max(total_h + l2, _FLATTEST)
    ranked, keys = np.empty(_BINS + 1, np.int64), np.empty(_BINS + 1)
    for j in range(unordered.size):
        start, size, cut = starts[j], starts[j + 1] - starts[j], -1
        for b in range(size):
            place = b
            if unordered[j]:
                trusted = sums[start + b, 1] * total_n >= _SMOOTHING * total_h
                key = sums[start + b, 0] / (sums[start + b, 1] + _SMOOTHING) if trusted else 0.0
                while place and keys[place - 1] > key:
                    keys[place], ranked[place] = keys[place - 1], ranked[place - 1]
                    place -= 1
                keys[place] = key
            ranked[place] = b
        g = h = n = 0.0
        for place in range(size - 1):
            b = start + ranked[place]
            g, h, n = g + sums[b, 0], h + sums[b, 1], n + sums[b, 2]
            if sums[b, 2] and min(n, total_n - n) >= leaf_rows and min(h, total_h - h) >= _FLATTEST:
                gain = g**2 / (h + l2) + (total_g - g) ** 2 / (total_h - h + l2) - whole
                if gain > best * (1 + 1e-9) + 1e-12:  # Rounding breaks no tie.
                    best, by, cut = gain, j, place
        if cut >= 0:
            for place in range(size):
                left[ranked[place]] = place <= cut
    return best, by


@kernel
def _partition(
    rows: Array, spare: Array, column: Array, left: Array, known: int
) -> tuple[int, int]:
    """Stable, and with no branch. How many `rows` go left, and how many of those are `known`."""
    lefts = rights = np.uint64(0)
    part = 0
    for i in range(rows.size):
        row = rows[i]
        goes = np.uint64(left[column[row]])
        rows[lefts] = spare[rights] = row
        lefts, rights = lefts + goes, rights + np.uint64(1) - goes
        part += (goes > 0) & (row < known)
    for i in range(rights):
        rows[lefts + np.uint64(i)] = spare[i]
    return np.int64(lefts), part  # type: ignore[return-value]
