"""Timing across tables: the share of people with a row of one kind at, or soon after, another's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tabveil.auditing.linked import ever
from tabveil.auditing.linked.classes import unit_of
from tabveil.auditing.linked.family import Family
from tabveil.auditing.linked.relations import RESAMPLES, Yardsticks
from tabveil.auditing.results import Aspect, LinkError, Together
from tabveil.io.read.dates import DAY
from tabveil.runtime.arrays import Array

_KINDS, _ROWS = 60, 300_000  # Of all tables together. Judgements, for time.
_WINDOWS = 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY


class _Kind(NamedTuple):
    """The rows of a table with one class of column `j`, or all its rows if `j` is None."""

    table: str
    j: int | None
    k: int
    name: str


def measure(
    sticks: Yardsticks, rng: np.random.Generator
) -> Iterator[tuple[LinkError, list[Together]]]:
    """Of the tables that are ordered by dates, or if there are more, by plain numbers."""
    clocks = {name: x.clock for name, x in sticks.real.lower.items() if x.clock}
    temporal = 2 * sum(x.temporal for x in clocks.values()) >= len(clocks)
    steps = {name: x.step for name, x in clocks.items() if x.temporal == temporal}
    if len(steps) < 2:
        return
    step = max(steps.values())
    kinds = [x for name in steps for x in _kinds(sticks, name, max(_KINDS // len(steps), 2))]
    windows = _windows(sticks.real, list(steps), step, temporal)
    weights = [_weights(x, list(steps), rng) for x in sticks.families]
    n, m = (int(x.sum()) for x in weights[:2])
    draws = rng.multinomial(max(round(n * m / (n + m)), 1), weights[0][0] / n, RESAMPLES)
    weights[0] = np.vstack([weights[0], draws])
    real, release, dealt = (
        _shares(sticks, x, kinds, step, np.array([*windows.values()]), w)
        for x, w in zip(sticks.families, weights, strict=True)
    )
    shares = np.concatenate([real[..., :1], release, dealt, real[..., 1:]], axis=-1)
    tables = np.array([x.table for x in kinds])
    apart = tables[:, None] != tables
    when = ["on the same day" if temporal and step == DAY else "at the same time", *windows]

    def names(w: int, a: int, b: int) -> tuple[str, ...]:
        return kinds[a].name, f"{kinds[b].name} {when[w]}"

    is_same = (np.arange(len(when)) == 0)[:, None, None]
    asked: dict[Aspect, Array] = {"same": is_same & np.triu(apart), "after": ~is_same & apart}
    for aspect, cells in asked.items():
        yield from ever.compared(aspect, shares, cells, (n, m), names)


def _kinds(sticks: Yardsticks, name: str, most: int) -> list[_Kind]:
    """Any row; then each column's commonest class, each one's next, and so on."""
    rows, order, ranked = (table := sticks.real.tables[name]).rows, table.order, []
    for j, (scale, classes) in enumerate(zip(rows.scales, sticks.classes[name], strict=True)):
        if not (scale.notation and (scale.notation.temporal or scale.name == order)):
            counts = np.bincount(classes.of_code[rows.codes[j]], minlength=len(classes.names))[:-1]
            common = [k for k in np.argsort(-counts, kind="stable") if 0 < counts[k] < len(rows)]
            ranked += [
                (rank, _Kind(name, j, int(k), f"{name}.{scale.name} = {classes.names[k]}"))
                for rank, k in enumerate(common)
            ]
    ranked.sort(key=lambda x: x[0])
    return [_Kind(name, None, 0, f"a row of {name}"), *(x for _, x in ranked)][:most]


def _windows(real: Family, tables: list[str], step: float, temporal: bool) -> dict[str, float]:
    """By name, in steps. For plain numbers: the last four powers of ten within their range."""
    if temporal:
        spans = {f"{x // unit_of(x)[1]} {unit_of(x)[0]}": x for x in _WINDOWS}
        spans = {k.removesuffix("s") if k.startswith("1 ") else k: x for k, x in spans.items()}
    else:
        times = np.concatenate([np.zeros(1), *(real.tables[x].moments for x in tables)])
        top = np.floor(np.log10(max(np.nanmax(times) - np.nanmin(times), step)))
        spans = {f"{x:g}": x for x in 10 ** (top - np.arange(4)[::-1])}
    return {f"within {name} after it": x / step for name, x in spans.items() if x >= step}


def _weights(family: Family, tables: list[str], rng: np.random.Generator) -> Array:
    """(1, people): 1 for each of a sample that has about `_ROWS` rows, and else 0."""
    rows = max(sum(len(family.tables[x]) for x in tables), 1)
    return (rng.permutation(family.people) < family.people * _ROWS / rows)[None].astype(float)


def _shares(
    sticks: Yardsticks,
    family: Family,
    kinds: list[_Kind],
    step: float,
    windows: Array,
    weights: Array,
) -> Array:
    """(1 + windows, kind a, kind b, weightings): the people with a b at an a, or that soon after.

    An event is the complex number person + i * time, which sorts by person and then by time.
    """
    events = [_events(sticks, family, kind, step, weights[0] > 0) for kind in kinds]
    shares = np.zeros((1 + windows.size, len(kinds), len(kinds), len(weights)))
    weights = (weights / weights.sum(1, keepdims=True)).T
    for a, first in enumerate(events):
        people, starts = np.unique(first.real.astype(int), return_index=True)
        own = weights[people]
        for b, second in enumerate(events):
            if kinds[a].table != kinds[b].table and first.size:
                at, ended = np.searchsorted(second, first, "right"), np.append(second, -1)
                ahead = ended[at] - first
                waits = np.minimum.reduceat(np.where(ahead.real == 0, ahead.imag, np.inf), starts)
                same = np.logical_or.reduceat(ended[at - 1] == first, starts)
                shares[:, a, b] = np.vstack([same, waits <= windows[:, None] + 1e-6]) @ own
    return shares


def _events(sticks: Yardsticks, family: Family, kind: _Kind, step: float, people: Array) -> Array:
    table = family.tables[kind.table]
    kept = people[table.rows.owners] & ~np.isnan(table.moments)
    if kind.j is not None:
        kept &= sticks.classes[kind.table][kind.j].of_code[table.rows.codes[kind.j]] == kind.k
    return np.unique(table.rows.owners[kept] + 1j * np.floor(table.moments[kept] / step + 1e-6))
