"""Refuse a prior that holds the private rows. The test is a noisy count, and is paid for.

Two tables share rows by chance too, the more so the fewer columns they have. The prior's own
repeated rows say how many. docs/priors.md has the test and its limits.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabveil.columns.encode.fingerprints import Shared, fingerprints, tally
from tabveil.io.read.source import Source
from tabveil.privacy.accountant import Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.noise import epsilon_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError
from tabveil.synth.budget import OVERLAP

_MANY, _MANY_IF_PARTIAL = 0.05, 0.5
"""Shares of the smaller table, beyond those that match by chance."""
_TO_REFUSE, _TO_CLEAR = 4, 3
"""In standard deviations."""
_BY_CHANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Overlap:
    """One table of the prior, and what chance would make of it."""

    question: Shared
    rows: int
    unique: Array
    """For each kind of fingerprint, the rows that no other row of the prior equals."""
    rate: Array
    """How many more rows like one of those a second such table would hold, at most."""
    rare: int
    """The rows of the prior that at most one other equals."""
    near: float
    """The L1 distance between two tables' counts of rows that chance hardly ever falls below."""

    @classmethod
    def of(cls, public: Source, matched: Mapping[str, str]) -> "Overlap":
        """`matched` has the prior's name for each private column."""
        telling = {x: own for x, own in matched.items() if _is_telling(public, own)} or matched
        names = list(telling.values())
        parts = zip(*public.map(partial(fingerprints, names), names), strict=True)
        tallies = tuple(tally(np.concatenate(keys)) for keys in parts)
        once, twice = (np.array([(x["rows"] == k).sum() for x in tallies]) for k in (1, 2))
        # Good and Turing's 2 N2 / N1, with N2 at the top of its interval.
        rate = 2 * (twice + 2 * np.sqrt(twice) + 2) / np.maximum(once, 1)
        counts = tallies[0]["rows"].to_numpy()
        question, rare = Shared(tuple(telling), tallies), max(once[0] + 2 * twice[0], 1)
        return cls(question, int(counts.sum()), once, rate, int(rare), _near(counts))

    @property
    def is_varied(self) -> bool:
        """Whether most of the prior's rows are unique."""
        return bool(2 * self.unique[0] > self.rows)

    def is_shown(self, counts: Array, sigma: float) -> bool:
        """Whether `Shared.counts`, with this noise, are too high to be chance."""
        rows, error = counts.sum(), math.sqrt(counts.size) * sigma
        # The private table's size over the prior's. It may lack the prior's common rows, so that
        # is also taken among the rare ones.
        ratio = max((rows + 2 * error) / self.rows, (rows - counts[1] + 2 * error) / self.rare, 0)
        chance, found = -np.expm1(-self.rate * ratio), np.delete(counts, [1, 2])
        deviation = np.sqrt(sigma**2 + self.unique * chance * (1 - chance))
        many = np.array([_MANY] + [_MANY_IF_PARTIAL] * (found.size - 1)) * min(rows, self.rows)
        if (found - self.unique * chance > np.maximum(many, _TO_REFUSE * deviation)).any():
            return True
        # Where few rows are unique, a copy still shows, as it is nearer than any other sample.
        distance = counts[2:].sum() + self.rows - counts[0] - counts[1]
        return bool(distance < self.near and _TO_CLEAR * error < self.near)

    def would_show(self, counts: Array, sigma: float, finest: float) -> bool:
        """Whether at the `finest` noise it would, were as many private rows all in the prior."""
        rows = np.clip(counts.sum() + 2 * math.sqrt(counts.size) * sigma, 0, self.rows)
        unique = self.unique[0] * rows / self.rows
        return self.is_shown(np.pad([unique, rows - unique], (0, counts.size - 2)), finest)


def check(
    name: str,
    tables: Sequence[tuple[Overlap, Curator]],
    budget: Budget,
    pay: Callable[[Budget], None],
) -> None:
    """Count, and count again with less noise while all private rows may yet be in the prior.

    `pay` is told before each count what the test will then have cost.
    """
    sums, spent = [np.zeros(2 + x.unique.size) for x, _ in tables], 0.0
    for share in OVERLAP:
        spent += (rho := share * budget.rho)
        epsilon = min(epsilon_of(min(spent, 700), budget.delta), budget.epsilon)
        pay(Budget(epsilon, budget.delta, spent, 0))
        is_cleared = is_in_reach = False
        for (table, curator), total in zip(tables, sums, strict=True):
            total += rho * curator.shared(table.question, rho / len(tables))
            # The counts so far are weighted by their rho, which makes them one count at the sum.
            counts, sigma = total / spent, curator.sigma(spent / len(tables))
            if table.is_shown(counts, sigma):
                raise SettingError(
                    f"The prior {name} holds many of the private rows, by a noisy count. A prior "
                    "is not protected, so it must be public already. Give another, or none.",
                    "prior",
                )
            finest = curator.sigma(sum(OVERLAP) * budget.rho / len(tables))
            is_cleared |= bool(counts[2] > _TO_CLEAR * sigma)
            is_in_reach |= table.would_show(counts, sigma, finest)
        if is_cleared:
            return
        if not is_in_reach:
            break
    if any(x.is_varied for x, _ in tables):
        raise SettingError(
            f"With so few rows and so small an epsilon, noise hides whether the prior {name} is "
            "the private table itself. Give a larger epsilon, or no prior.",
            "prior",
        )


def _is_telling(public: Source, name: str) -> bool:
    """Not if it is constant, as a year is, or a serial number or another id, which are renewed."""
    cells, counts = public.texts(name)
    if counts.size < 2 or counts.max() > 1:
        return counts.size > 1
    numbers = cells.numbers
    return bool(np.ptp(numbers) > 10 * numbers.size or (numbers % 1 > 0).any())


def _near(counts: Array) -> float:
    """Each of k differences has a deviation s = √(2 count), and the total ties one of them.

    So P(L1 < r) <= the ball's volume times the top density, about (2e r / (k s √2π))^(k - 1), where
    s is the geometric mean. 0.7 leaves room for the noise.
    """
    if (k := counts.size) < 2:
        return 0.0
    spread = math.exp(np.log(2.0 * counts).mean() / 2)
    radius = k * spread * math.sqrt(2 * math.pi) / (2 * math.e) * _BY_CHANCE ** (1 / (k - 1))
    return float(0.7 * radius)
