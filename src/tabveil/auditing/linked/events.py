"""The share of people with rows of two kinds: ever, at the same time, or one soon after another."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tabveil.auditing.classes import Binned
from tabveil.auditing.linked.baselines import RESAMPLES, Baselines, compared, lost_of
from tabveil.auditing.linked.tables import People, unit_of
from tabveil.auditing.results.links import Aspect, LinkError, Together
from tabveil.auditing.rows import resample_size
from tabveil.auditing.utility import contrasts
from tabveil.io.read.dates import DAY
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.arrays import Array

_KINDS, _PEOPLE = 200, 100_000  # Judgements, for time and memory.
_TIMED_KINDS, _TIMED_ROWS = 60, 300_000  # Of all tables together. Judgements, for time.
_WINDOWS = 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY
_SURE = 5  # Standard errors. Of 20,000 pairs, luck takes one so far once in a hundred audits.
_GONE = 0.6  # Of the way to rows dealt out. A judgement, as for relations.
_SHOWN = 6  # A judgement, for the page.
Found = list[tuple[LinkError, list[Together]]]


class _Kind(NamedTuple):
    """The rows of a table with the class `k` in column `j`, or all its rows if `j` is None."""

    table: str
    j: int | None = None
    k: int = 0

    def rows(self, base: Baselines, people: People) -> Array:
        if self.j is None:
            return np.ones(len(people.tables[self.table]), bool)
        return base.codes(people, self.table, self.j) == self.k

    def names(self, base: Baselines) -> tuple[str, ...]:
        """Of its column, and of its class."""
        if self.j is None:
            return (f"a row of {self.table}",)
        classes = base.classes[self.table][self.j]
        prefix = f"{self.table}." if len(base.real.lower) > 1 else ""
        return prefix + classes.column, classes.names[self.k]


def ever(base: Baselines, rng: np.random.Generator) -> Found:
    kinds = [
        _Kind(name, j, k)
        for name in base.real.lower
        for j in range(len(base.classes[name]))
        for k in np.flatnonzero(np.bincount(base.codes(base.real, name, j)) >= ENOUGH).tolist()
    ]
    kinds = [kinds[i] for i in np.sort(rng.permutation(len(kinds))[:_KINDS])]
    chosen = [np.sort(rng.permutation(x.persons)[:_PEOPLE]) for x in base.all]
    has = [np.zeros((len(kinds), x.size), bool) for x in chosen]
    for people, own, rows in zip(base.all, chosen, has, strict=True):
        for row, kind in zip(rows, kinds, strict=True):
            owners = people.tables[kind.table].rows.owners[kind.rows(base, people)]
            row[:] = np.bincount(owners, minlength=people.persons)[own] > 0
    n, m = chosen[0].size, chosen[1].size
    draws = (has[0][:, rng.integers(n, size=resample_size(n, m))] for _ in range(RESAMPLES))
    ones = (x.astype(np.float32) for x in itertools.chain(has, draws))
    shares = np.stack([(x @ x.T).astype(float) / x.shape[1] for x in ones], axis=-1)

    def names(*pair: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(" = ".join(kinds[k].names(base)) for k in pair))

    top = next(iter(base.binned))
    traits = [replace(x, name=f"{top}.{x.name}", rows=chosen[:2]) for x in base.binned[top]]
    flags = []
    for i, (column, value) in enumerate(kind.names(base) for kind in kinds):
        classes, codes = [f"never {value}", f"ever {value}"], [x[i].view("u1") for x in has[:2]]
        flags.append(Binned(column, classes, np.ones(2, bool), codes))
    between = contrasts.measure([([*traits, *flags], flags)], chosen[:2], (), rng)
    found = _compared("ever", shares, np.triu(shares[..., 0] < 0.99), (n, m), names)
    return [(structs.replace(error, contrasts=between), worst) for error, worst in found]


def timed(base: Baselines, rng: np.random.Generator) -> Found:
    """Of the tables that are ordered by dates, or if there are more, by plain numbers."""
    clocks = {name: x.clock for name, x in base.real.lower.items() if x.clock}
    temporal = 2 * sum(x.temporal for x in clocks.values()) >= len(clocks)
    if len(names := [name for name, x in clocks.items() if x.temporal == temporal]) < 2:
        return []
    step = max(clocks[name].step for name in names)
    kinds = [
        x for name in names for x in _commonest(base, name)[: max(_TIMED_KINDS // len(names), 2)]
    ]
    windows, weights = _windows(base.real, names, step, temporal), []
    for people in base.all:  # 1 for each of a sample of people that has about `_TIMED_ROWS` rows.
        share = _TIMED_ROWS / max(sum(len(people.tables[x]) for x in names), 1)
        weights.append(
            (rng.permutation(people.persons) < people.persons * share)[None].astype(float)
        )
    n, m = (int(x.sum()) for x in weights[:2])
    draws = rng.multinomial(resample_size(n, m), weights[0][0] / n, RESAMPLES)
    weights[0] = np.vstack([weights[0], draws])
    real, *others = (
        _shares(base, x, kinds, step, np.array([*windows.values()]), w)
        for x, w in zip(base.all, weights, strict=True)
    )
    shares = np.concatenate([real[..., :1], *others, real[..., 1:]], axis=-1)
    apart = np.array([[a.table != b.table for a in kinds] for b in kinds])
    when = ["on the same day" if temporal and step == DAY else "at the same time", *windows]
    labels = [" = ".join(x.names(base)) for x in kinds]
    is_same = (np.arange(len(when)) == 0)[:, None, None]

    def of(aspect: Aspect, asked: Array) -> Found:
        return _compared(
            aspect, shares, asked, (n, m), lambda w, a, b: (labels[a], f"{labels[b]} {when[w]}")
        )

    return of("same", is_same & np.triu(apart)) + of("after", ~is_same & apart)


def _compared(
    aspect: Aspect,
    shares: Array,
    asked: Array,
    people: tuple[int, int],
    names: Callable[..., tuple[str, ...]],
) -> Found:
    """The error of the shares that are `asked` and common enough, if any is; and the worst of them.

    `shares` is (..., kind, kind, 3 + resamples): of the real, released, shuffled and resampled
    people. `people` counts the real and the released. `names` is given a share's index.
    """
    n, m = people
    if not (asked := asked & (shares[..., 0] * n >= ENOUGH)).any():
        return []
    wanted, others = shares[asked][:, 0], shares[asked][:, 1:]
    distances = np.abs(others - wanted[:, None])
    noise = np.sqrt(np.maximum(wanted * (1 - wanted), 1 / n) * (1 / n + 1 / min(n, m)))
    related, error = distances[:, 1] > _SURE * noise, compared(distances.sum(0) / wanted.sum())
    gone = related & (distances[:, 0] > np.maximum(_SURE * noise, _GONE * distances[:, 1]))
    cells, examples, seen = np.argwhere(asked), list[Together](), set[int]()
    for i in np.lexsort([-distances[:, 0] / noise, ~gone]):
        if len(examples) < _SHOWN and seen.isdisjoint(pair := cells[i, -2:].tolist()):
            seen.update(pair)
            found = names(*cells[i]), float(wanted[i]), float(others[i, 0]), float(others[i, 1])
            examples.append(Together(*found, aspect, bool(gone[i])))
    return [(LinkError(aspect, None, False, error, *lost_of(distances, related), []), examples)]


def _commonest(base: Baselines, name: str) -> list[_Kind]:
    """Any row; then each column's commonest class, each one's next, and so on."""
    table, ranked = base.real.tables[name], list[tuple[int, int, int]]()
    for j, (scale, classes) in enumerate(zip(table.rows.scales, base.classes[name], strict=True)):
        if not (scale.notation and (scale.notation.temporal or scale.name == table.order)):
            counts = np.bincount(base.codes(base.real, name, j), minlength=len(classes.names))[:-1]
            common = [k for k in np.argsort(-counts, kind="stable") if 0 < counts[k] < len(table)]
            ranked += [(rank, j, k) for rank, k in enumerate(common)]
    return [_Kind(name), *(_Kind(name, j, k) for _, j, k in sorted(ranked))]


def _windows(real: People, tables: list[str], step: float, temporal: bool) -> dict[str, float]:
    """By name, in steps. For plain numbers: the last four powers of ten within their range."""
    if temporal:
        spans = {f"{x // unit_of(x)[1]} {unit_of(x)[0]}": x for x in _WINDOWS}
        spans = {k.removesuffix("s") if k.startswith("1 ") else k: x for k, x in spans.items()}
    else:
        times = np.concatenate([np.zeros(1), *(real.tables[x].moments for x in tables)])
        top = np.floor(np.log10(max(np.nanmax(times) - np.nanmin(times), step)))
        spans = {f"{x:g}": x for x in 10 ** (top - np.arange(4)[::-1])}
    return {f"within {name} after it": x / step for name, x in spans.items() if x >= step}


def _shares(
    base: Baselines, people: People, kinds: list[_Kind], step: float, windows: Array, weights: Array
) -> Array:
    """(1 + windows, kind a, kind b, weightings): the people with a b at an a, or that soon after.

    An event is the complex number person + i * time, which sorts by person and then by time.
    """
    events = []
    for kind in kinds:
        owners, times = people.tables[kind.table].rows.owners, people.tables[kind.table].moments
        kept = kind.rows(base, people) & (weights[0] > 0)[owners] & ~np.isnan(times)
        events.append(np.unique(owners[kept] + 1j * np.floor(times[kept] / step + 1e-6)))
    shares = np.zeros((1 + windows.size, len(kinds), len(kinds), len(weights)))
    weights = (weights / weights.sum(1, keepdims=True)).T
    for a, first in enumerate(events):
        owners, starts = np.unique(first.real.astype(int), return_index=True)
        own = weights[owners]
        for b, second in enumerate(events):
            if kinds[a].table != kinds[b].table and first.size:
                at, ended = np.searchsorted(second, first, "right"), np.append(second, -1)
                ahead = ended[at] - first
                waits = np.minimum.reduceat(np.where(ahead.real == 0, ahead.imag, np.inf), starts)
                same = np.logical_or.reduceat(ended[at - 1] == first, starts)
                shares[:, a, b] = np.vstack([same, waits <= windows[:, None] + 1e-6]) @ own
    return shares
