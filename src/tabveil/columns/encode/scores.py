"""The vector that a row adds to an analysis, from that row and from public parameters.

Sums and products here go element by element. A matrix product could round a row's vector in a way
that depends on where the row stands.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from tabveil.columns.encode.fields import Variables
from tabveil.runtime.arrays import Array

Link = Literal["identity", "logit", "log"]
SHELLS, SHELL_RATIO = 5, 3.0
"""How many there are, and each one's radius over that of the one before."""
_MOST_LOG = 60.0
"""Of a mean. It keeps squares of scores finite."""


class RowVectors(Protocol):
    @property
    def size(self) -> int: ...

    def vectors(self, rows: Variables) -> Array:
        """(size, rows)."""


@dataclass(frozen=True, eq=False)
class Regression:
    """A generalised linear model with its canonical link.

    With `periods` it is the piecewise exponential model: a Poisson model of the event in each
    period, whose log baseline rates are the first coefficients.
    """

    link: Link
    coefficients: Array
    periods: tuple[float, ...] = ()
    """The time at which each starts. The first starts at 0 or before, and the last has no end."""
    ties: tuple[float, ...] = ()
    """For each period, how long before its recorded time an event is taken to happen: see
    `fitting.ties_of`."""

    def exits(self, rows: Variables) -> tuple[Array, Array]:
        """Each row's last period, and how long it was at risk there."""
        last = np.searchsorted(self.periods[1:], rows.time)
        earlier = rows.y * np.take(self.ties, last) if self.ties else 0
        return last, np.maximum(rows.time - earlier - np.take(self.periods, last), 0)

    def cells(self, rows: Variables) -> Iterator[tuple[Array, Array]]:
        """For each period, or else once: each row's residual, and the slope of its mean."""
        count = len(self.periods)
        linear = combined(self.coefficients[None, count:], rows.x)[0]
        if self.link == "identity":
            yield rows.y - linear, np.ones(rows.rows)
        elif self.link == "logit":
            mean = 1 / (1 + _exp(-linear))
            yield rows.y - mean, mean * (1 - mean)
        elif not count:
            mean = rows.time * _exp(linear)
            yield rows.y - mean, mean
        else:
            last, stay = self.exits(rows)
            for k, length in enumerate(np.diff([*self.periods, np.inf])):
                exposure = np.where(last > k, length, stay * (last == k))
                mean = exposure * _exp(linear + self.coefficients[k])
                yield rows.y * (last == k) - mean, mean

    def accrued(self, rows: Variables, values: Array) -> Array:
        """For (things, periods) `values`: each row's sum of them times its means."""
        count, first = len(self.periods), self.coefficients[0]
        rates = values * _exp(self.coefficients[:count] - first)
        passed = np.cumsum(np.c_[np.zeros(len(rates)), rates[:, :-1] * np.diff(self.periods)], 1)
        last, stay = self.exits(rows)
        risk = _exp(combined(self.coefficients[None, count:], rows.x) + first)
        return (passed[:, last] + rates[:, last] * stay) * risk

    def scores(self, rows: Variables) -> Array:
        """(coefficients, rows): the slope of each row's log likelihood."""
        residuals = [residual for residual, _ in self.cells(rows)]
        return np.vstack([*residuals[: len(self.periods)], rows.x * sum(residuals)])


@dataclass(frozen=True, eq=False)
class Scores:
    """A row's score, in the coordinates that `whitening` gives."""

    model: Regression
    whitening: Array

    @property
    def size(self) -> int:
        return len(self.whitening)

    def vectors(self, rows: Variables) -> Array:
        return combined(self.whitening, self.model.scores(rows))


@dataclass(frozen=True, eq=False)
class Shells:
    """A row's score, split among blocks so that it has a length of at most 1: see `in_shells`."""

    scores: Scores
    radius: float

    @property
    def size(self) -> int:
        return SHELLS * self.scores.size

    def vectors(self, rows: Variables) -> Array:
        return in_shells(self.scores.vectors(rows), self.radius).reshape(self.size, -1)


@dataclass(frozen=True, eq=False)
class Squares:
    """A row's part of the information matrix, or of the scores' covariance: see `triangle`."""

    scores: Scores
    of: Literal["information", "scores"]

    @property
    def size(self) -> int:
        return self.scores.size * (self.scores.size + 1) // 2

    def vectors(self, rows: Variables) -> Array:
        if self.of == "scores":
            return triangle(self.scores.vectors(rows))
        model, whitening = self.scores.model, self.scores.whitening
        count = len(model.periods)
        x, starts = combined(whitening[:, count:], rows.x), whitening[:, :count]
        if not count:
            return triangle(x) * next(model.cells(rows))[1]
        # The sum over periods of (x + start)(x + start)ᵀ times the mean, multiplied out.
        middle = model.accrued(rows, starts)
        total = triangle(x) * model.accrued(rows, np.ones((1, count)))
        total += triangle(x, middle) + triangle(middle, x)
        return total + model.accrued(rows, triangle(starts))


@dataclass(frozen=True, eq=False)
class Lengths:
    """A 1 for the shell that a row's score lies in."""

    scores: Scores
    radii: Array
    """Those between the shells."""

    @property
    def size(self) -> int:
        return self.radii.size + 1

    def vectors(self, rows: Variables) -> Array:
        shells = np.searchsorted(self.radii, lengths(self.scores.vectors(rows)))
        return (shells == np.arange(self.size)[:, None]).astype(float)


@dataclass(frozen=True, eq=False)
class GroupLengths:
    """How long a row's score is against a usual one, in the first of some groups that it is in."""

    scores: Scores
    terms: tuple[int, ...]
    values: tuple[float, ...]
    """A group is the rows in which a term has a value."""
    usual: Array

    @property
    def size(self) -> int:
        return len(self.terms)

    def members(self, rows: Variables) -> Array:
        inside = rows.x[list(self.terms)] == np.array(self.values)[:, None]
        return inside & (np.cumsum(inside, axis=0) == 1)

    @staticmethod
    def log_ratio(sizes: Array, usual: Array) -> Array:
        """From -1 at a third of the usual length to 1 at three times."""
        return np.log(np.clip(sizes / usual, 1 / 3, 3)) / np.log(3)

    def vectors(self, rows: Variables) -> Array:
        sizes = lengths(self.scores.vectors(rows))
        return self.members(rows) * self.log_ratio(sizes, self.usual[:, None])


@dataclass(frozen=True)
class Count:
    """A 1 for each row."""

    @property
    def size(self) -> int:
        return 1

    def vectors(self, rows: Variables) -> Array:
        return np.ones((1, rows.rows))


@dataclass(frozen=True, eq=False)
class LifeTable:
    """For each group: the events in each period, then the rows that leave at each of `times`.

    `x` says which group a row is in. One that leaves with no event between two times is shared
    between them, so it is at risk for as much of that period as it was followed.
    """

    groups: int
    times: tuple[float, ...]
    """From 0 up."""

    @property
    def size(self) -> int:
        return self.groups * (2 * len(self.times) - 1)

    def vectors(self, rows: Variables) -> Array:
        edges = np.arange(len(self.times))[:, None]
        event = (rows.y == 1) & (rows.time <= self.times[-1])
        events = (np.searchsorted(self.times[1:], rows.time) == edges[:-1]) & event
        leaving = np.maximum(1 - abs(np.interp(rows.time, self.times, edges[:, 0]) - edges), 0)
        cells = np.vstack([events, leaving * ~event])
        return np.vstack([cells * member for member in rows.x])


def in_shells(vectors: Array, radius: float) -> Array:
    """(shells, size, rows). Times `radius * SHELL_RATIO**shell`, they add up to `vectors` again.

    A vector within the radius is all in the first. A longer one is shared between the two shells
    around it, with as much in the inner one as a length of 1 allows. The last shell clips.
    """
    radii, ratio = radius * SHELL_RATIO ** np.arange(SHELLS), SHELL_RATIO
    sizes, shells = lengths(vectors), np.zeros((SHELLS, *vectors.shape))
    shells[0] = vectors / radius
    far = np.flatnonzero(sizes > radius)
    inner = np.searchsorted(radii, sizes[far]) - 1
    units, reach = vectors[:, far] / sizes[far], sizes[far] / radii[inner]
    has_outer = inner < SHELLS - 1
    reach = np.where(has_outer, reach, 1)
    # The solution of a + ratio * b = reach and a² + b² = 1 with the smaller b.
    outer = (ratio * reach - np.sqrt(1 + ratio**2 - reach * reach)) / (1 + ratio**2)
    shells[0][:, far] = 0
    shells[inner + has_outer, :, far] = (units * outer).T
    shells[inner, :, far] = (units * (reach - ratio * outer)).T
    return shells


def combined(matrix: Array, vectors: Array) -> Array:
    """matrix @ vectors."""
    total = np.zeros((len(matrix), vectors.shape[1]))
    for weights, row in zip(matrix.T, vectors, strict=True):
        total += weights[:, None] * row
    return total


def lengths(vectors: Array) -> Array:
    return np.sqrt(sum((row * row for row in vectors), np.zeros(vectors.shape[1])))


def triangle(vectors: Array, others: Array | None = None) -> Array:
    """The upper triangle of each v vᵀ or v wᵀ, scaled to have the length of the whole v vᵀ."""
    i, j = np.triu_indices(len(vectors))
    return (
        vectors[i]
        * (vectors if others is None else others)[j]
        * np.where(i == j, 1, 2**0.5)[:, None]
    )


def _exp(values: Array) -> Array:
    return np.exp(np.clip(values, -_MOST_LOG, _MOST_LOG))
