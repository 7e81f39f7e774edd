"""Totals, products, squares, logarithms, orders and one-hot groups, found before the marginals.

Candidates come from the columns' noisy distributions. The exponential mechanism picks the one that
the rows keep best, and a fresh count decides whether nearly all of them do.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tabveil.columns.decode import decode
from tabveil.columns.encode.column import Aspect, Bin, Column, Formula, Label, Stray
from tabveil.columns.encode.relations import (
    CURVES,
    Breaks,
    Curve,
    Needs,
    OneOf,
    Product,
    Relation,
    Sum,
)
from tabveil.measurements.significance import CLEAR
from tabveil.rules.spell import literal, quoted
from tabveil.runtime.arrays import Array
from tabveil.synth.discover import products
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.exceptions import MOST
from tabveil.synth.discover.grouping import seen_bins

R = TypeVar("R", bound=Relation)
_DRAWS, _NEAREST, _MOST_CANDIDATES, _MOST_FOUND = 500, 12, 120, 12
_LEVELS, _OFF = (0.1, 0.3, 0.5, 0.7, 0.9), 0.12
"""Rough histograms miss these quantiles by up to so much of their range."""
_BY_CHANCE = 0.1
"""A relation is worth testing if independent columns would break it in this share of rows."""
_NOISE, _MOST_NOISE = 0.25, 0.4
"""Of the rows that may break a relation: the noise that is sought, and the most that will do."""


class Search:
    """Spends at most the asker's allowance, and most of that only on relations that hold.

    A relation that `is_known` from a public table needs no choosing, and only a rough count.
    """

    def __init__(
        self,
        asker: PrivateAsker,
        rows: float,
        rng: np.random.Generator,
        is_known: Callable[[Relation], bool] | None = None,
    ) -> None:
        self._asker, self._rows, self._rng, self._left = asker, rows, rng, 1.0
        self._is_known = is_known

    def one_hot(self, columns: Sequence[Column]) -> list[OneOf]:
        shares = [_share_on(column) for column in columns]
        runs = [
            OneOf(tuple(column.name for column in columns[i:j]))
            for i in range(len(columns))
            for j in range(i + 2, min(i + 100, len(columns)) + 1)
            if abs(sum(shares[i:j]) - 1) < 0.06 + 0.01 * (j - i)
        ]
        # A run with a rare member left off is nearly right, so the longer are tried first.
        return self.found(
            sorted(runs, key=lambda run: -len(run.names)), lambda a, b: set(a) & set(b)
        )

    def totals(self, columns: Sequence[Column]) -> list[Sum]:
        draws = self.draws(columns)
        numbers = _sums([x for x in draws if not x[0].notation.temporal])
        lengths = _sums([x for x in draws if x[0].notation.elapsed])
        candidates = sorted([*numbers, *lengths, *_ends(draws)], key=lambda pair: pair[0])
        found = self.found([x for _, x in candidates], lambda a, b: a[0] in b or (b[0] in a))
        # A duration is read in one way only.
        read = {part.name: part for total in found for part in total.parts}
        return [total for total in found if all(read[x.name] == x for x in total.parts)]

    def curves(self, columns: Sequence[Column]) -> list[Curve]:
        draws = self.draws([c for c in columns if not c.notation.temporal])
        candidates = [x for _, x in sorted(_curves(draws), key=lambda pair: pair[0])]
        return self.found(candidates, lambda a, b: a[0] in b or b[0] in a)

    def products(self, columns: Sequence[Column]) -> list[Product]:
        draws = self.draws([c for c in columns if not c.notation.temporal])
        candidates = sorted(products.candidates(draws), key=lambda pair: pair[0])
        return self.found(
            [x for _, x in candidates], lambda a, b: b[0] in a or len({*a, *b}) < len(a) + 2
        )

    def needs(self, columns: Sequence[Column]) -> Needs | None:
        """Whether the last of a product's columns is missing just where another is."""
        if {x.role for c in columns for x in c.labels if x.code != c.spare} != {"missing"}:
            return None
        relation = Needs(columns[-1], tuple(columns[:-1]))
        rows = self._rows_if_likely(relation)
        return relation if rows and self._holds(relation, rows) else None

    def orders(self, columns: Sequence[Column]) -> list[Sum]:
        return self.found(_orders(self.draws(columns)), lambda a, b: set(a) == set(b))

    def draws(self, columns: Sequence[Column]) -> list[tuple[Column, Array]]:
        """Values of each number column that varies, drawn apart from the others."""
        found = []
        for column in (c for c in columns if c.bins and not c.formula):
            bins = tuple(replace(b, code=0) for b in seen_bins(column))
            plain = replace(column, bins=bins, labels=())
            values = decode([plain], np.zeros((1, _DRAWS), int), {}, self._rng).values[column.name]
            if len(bins) > 2 or np.ptp(values) > column.notation.step:
                found.append((column, values))
        return found

    def found(
        self,
        candidates: list[R],
        clash: Callable[[list[str], list[str]], object],
        fitted: Callable[[R], R] = lambda relation: relation,
        most: float = MOST,
    ) -> list[R]:
        """Those that under the share `most` of rows break, but none that `clash` with another.

        `fitted` gives the exact form of a candidate that passes a rough count.
        """
        found: list[R] = []
        candidates = candidates[:_MOST_CANDIDATES]
        for known in list(filter(self._is_known, candidates)) if self._is_known else ():
            if known in candidates and self._rows_if_likely(known, most):
                found.append(fitted(known))
                candidates = [x for x in candidates if not clash(known.columns, x.columns)]
        while (
            candidates and len(found) < _MOST_FOUND and (part := self._part(self._rows / 120, 0.1))
        ):
            best = candidates[self._asker.best_kept(candidates, part)]
            if not (rows := self._rows_if_likely(best, most)):
                break
            if not self._holds(best := fitted(best), rows, most):
                break
            found.append(best)
            candidates = [x for x in candidates if not clash(best.columns, x.columns)]
        return found

    def _rows_if_likely(self, relation: Relation, most: float = MOST) -> float:
        """The rows that it applies to, or 0 if a rough count shows that over `most` break it."""
        if not (part := self._part(self._rows / 100, 0.05)):
            return 0.0
        rough = self._asker.histogram(Breaks(((relation,),)), part)
        rows = float(rough.counts.sum())
        fails = rough.counts[0] > rough.threshold(CLEAR) + most * rows or rows < 8 * rough.sigma
        return 0.0 if fails else rows

    def _holds(self, relation: Relation, rows: float, most: float = MOST) -> bool:
        part = self._part(most * rows * _NOISE, 0.6)
        if not part or self._asker.sigma(part) > most * rows * _MOST_NOISE:
            return False
        return bool(self._asker.histogram(Breaks(((relation,),)), part).counts[0] < most * rows)

    def _part(self, noise: float, most: float) -> float:
        """What `noise` costs, or `most` of the allowance if that is less. 0 once it is used up."""
        part = min((self._asker.sigma(1) / noise) ** 2, most)
        if part > self._left:
            return 0.0
        self._left -= part
        return part


def _share_on(column: Column) -> float:
    """The share of 1 or true in a column that has only these and 0 or false. Otherwise infinite."""
    rows = {x.text.lower(): x.weight for x in column.labels if x.role == "value"}
    if column.formula or column.aspect or column.blank is not None:
        return np.inf
    if column.notation.step != 1 or column.notation.temporal:
        return np.inf
    rows |= {f"{b.low:g}" if b.low == b.high else str(b): b.weight for b in seen_bins(column)}
    rows = {key: x for key, x in rows.items() if key in ("0", "1") or x > 0.02 * sum(rows.values())}
    if not rows or not (rows.keys() <= {"0", "1"} or rows.keys() <= {"false", "true"}):
        return np.inf
    return (rows.get("1", 0) + rows.get("true", 0)) / sum(rows.values())


def _orders(draws: list[tuple[Column, Array]]) -> list[Sum]:
    """The pairs in which one column's distribution lies just above the other's, likeliest first."""
    if len(draws) < 2:
        return []
    values = np.array([x for _, x in draws])
    ranked, temporal = np.sort(values), np.array([c.notation.temporal for c, _ in draws])
    reach = np.quantile(values, 0.5, axis=1) + values.std(axis=1) / 2
    ranks = np.full((len(draws), len(draws)), np.inf)
    for i, low in enumerate(np.quantile(values, 0.3, axis=1)):
        chance, crossed = (values[i] > values).mean(axis=1), (ranked[i] > ranked).mean(axis=1)
        fits = (temporal == temporal[i]) & (chance > _BY_CHANCE) & (chance < 0.56) & (low <= reach)
        ranks[i, fits] = (crossed * (0.6 - chance))[fits]
    best = np.argsort(ranks, axis=None, kind="stable")[:_MOST_CANDIDATES]
    pairs = (divmod(k, len(draws)) for k in best if ranks.flat[k] < np.inf)
    return [Sum(draws[high][0], (draws[low][0],), at_least=True) for low, high in pairs]


def _curves(draws: list[tuple[Column, Array]]) -> Iterator[tuple[float, Curve]]:
    """Columns whose quantiles are about a curve's of another's, each with how far off they are."""
    own = np.array([np.quantile(x, _LEVELS) for _, x in draws]).reshape(-1, len(_LEVELS))
    for (column, values), (text, curve) in itertools.product(draws, CURVES.items()):
        with np.errstate(all="ignore"):
            made = np.quantile(np.nan_to_num(curve(values), posinf=0, neginf=0), _LEVELS)
            offs = abs(own - made).mean(axis=1) / np.ptp(own, axis=1)
        for i in np.flatnonzero(offs < _OFF):
            if draws[i][0] is not column:
                yield float(offs[i]), Curve(draws[i][0], column, text)


def _sums(draws: list[tuple[Column, Array]]) -> Iterator[tuple[float, Sum]]:
    """Parts whose means add up to about a column's, each with how far off that is."""
    means = [float(values.mean()) for _, values in draws]
    for i, (total, values) in enumerate(draws):
        near = sorted(set(range(len(draws))) - {i}, key=lambda j: (abs(j - i), j))[:_NEAREST]
        sets = [s for size in range(1, 5) for s in itertools.combinations(sorted(near), size)]
        runs = [tuple(range(j, i)) for j in range(max(i - 30, 0), i - 1)]
        runs += [tuple(range(i + 1, j)) for j in range(i + 3, min(i + 32, len(draws) + 1))]
        slack = float(0.1 * abs(means[i]) + 0.2 * values.std()) or 1e-300
        gaps = {s: abs(sum(map(means.__getitem__, s)) - means[i]) / slack for s in [*sets, *runs]}
        # Parts tend to stand beside their total.
        ranks = {
            s: gap / (1 + 4 * (s in runs)) + 0.02 * len(s) for s, gap in gaps.items() if gap < 1
        }
        for parts in sorted(ranks, key=ranks.__getitem__)[:16]:
            off = abs(values - sum(draws[j][1] for j in parts)) > total.notation.step / 2
            if off.mean() > _BY_CHANCE and (len(parts) > 1 or parts[0] < i):
                yield ranks[parts], Sum(total, tuple(draws[j][0] for j in parts))


def _ends(draws: list[tuple[Column, Array]]) -> Iterator[tuple[float, Sum]]:
    """Moments that are an earlier one plus a duration, with how far apart the columns stand."""
    lengths = [(i, x) for i, (c, _) in enumerate(draws) if c.notation.elapsed for x in _readings(c)]
    moments = [i for i, (c, _) in enumerate(draws) if c.kind in ("datetime", "time")]
    moments = [i for i in moments if not draws[i][0].notation.elapsed]
    for i, length in lengths:
        near = sorted(moments, key=lambda j: abs(j - i))[:4]
        for first, last in itertools.permutations(near, 2):
            start, end = draws[first][0], draws[last][0]
            if (start.kind, start.notation.offset) == (end.kind, end.notation.offset):
                yield 0.05 * (abs(first - i) + abs(last - i)), Sum(end, (start, length))


def _readings(column: Column) -> list[Column]:
    """A duration of two parts may be hours and minutes, or minutes and seconds. Its ticks stay."""
    if column.notation.step != 60:
        return [column]
    pattern = column.notation.pattern.replace("H]:%M", "M]:%S")
    return [column, replace(column, notation=replace(column.notation, step=1, pattern=pattern))]


def worked_out(column: Column, text: str) -> Column:
    """The model keeps only whether the cell has a value. Its bins serve where `text` has none."""
    bins = tuple(replace(b, code=0) for b in seen_bins(column))
    words = [x for x in column.labels if bins or (x.role == "value" and x.code != column.spare)]
    labels = tuple(replace(x, code=i + 1 if bins else 0) for i, x in enumerate(words))
    # Blanks that the survey did not see are still to be counted.
    spare = next(
        (new.code for x, new in zip(words, labels, strict=True) if x.code == column.spare), None
    )
    return replace(column, bins=bins, labels=labels, formula=Formula(text), spare=spare)


def as_choice(group: OneOf, columns: dict[str, Column], strays: Sequence[Stray]) -> list[Column]:
    """One column that says which of the group is on, and the group worked out from it."""
    name = f"{group.names[0]} to {group.names[-1]}: which"
    labels = tuple(Label(member, i) for i, member in enumerate(group.names))
    result = [
        Column(name, "category", (), labels, holds="text", aspect=Aspect(group.names, "choice"))
    ]
    for member in (columns[x] for x in group.names):
        share = min(max(_share_on(member), 0.002), 0.998)
        if member.bins:
            both = replace(member, bins=(Bin(0, 0, 0, 1 - share), Bin(1, 1, 0, share)), labels=())
        else:
            known = next(x.text for x in member.labels if x.role == "value")
            case = str.upper if known.isupper() else str.lower if known.islower() else str.title
            texts = ("0", "1") if known.isdigit() else (case("false"), case("true"))
            both = replace(
                member, labels=(Label(texts[0], 0, 1 - share), Label(texts[1], 0, share))
            )
        # A row with none on, or with two, is as likely to lack or to gain a member as to have it.
        own = tuple(replace(x, share=x.share * share) for x in strays)
        result.append(
            worked_out(
                replace(both, spare=None, strays=own), f"{quoted(name)} = {literal(member.name)}"
            )
        )
    return result
