"""Reversed and invented contrasts across links, in the pairs that each aspect compares."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache, partial

import numpy as np

from tabveil.auditing import contrasts, variables
from tabveil.auditing.jobs import Jobs
from tabveil.auditing.linked import ever, views
from tabveil.auditing.linked.classes import unit_of
from tabveil.auditing.linked.relations import Yardsticks
from tabveil.auditing.linked.views import LinkedColumn, Number, Pairing
from tabveil.auditing.options import stream
from tabveil.auditing.results import Aspect, Contrasts
from tabveil.auditing.scales import short
from tabveil.auditing.variables import Binned
from tabveil.runtime.arrays import Array


def start(
    jobs: Jobs, sticks: Yardsticks, scales: Mapping[str, tuple[float, bool]]
) -> dict[tuple[Aspect, str | None], Future[Contrasts]]:
    """By aspect and table. `scales` has each order column's step, and whether it is a date."""
    families = sticks.real, sticks.release

    @cache
    def column(table: str, j: int) -> Binned:
        return variables.of_column(
            sticks.real.tables[table].rows, sticks.release.tables[table].rows, j
        )

    def variable(
        real: LinkedColumn | Number, release: LinkedColumn | Number, temporal: bool
    ) -> Binned:
        if isinstance(real, LinkedColumn) and isinstance(release, LinkedColumn):
            return replace(
                column(real.table, real.j), name=real.name, rows=(real.rows, release.rows)
            )
        assert isinstance(real, Number) and isinstance(release, Number)
        show = _duration if real.is_gap and temporal else short
        return variables.of_numbers(real.name, (real.values, release.values), show)

    def across(name: str, real: Pairing, release: Pairing) -> Contrasts:
        of = partial(variable, temporal=scales[name][1])
        left = list(map(of, real.left, release.left))
        right = list(map(of, real.right, release.right))
        owners = real.owners, release.owners
        return contrasts.measure([(left, right), (right, left)], owners, (), stream(14))

    def ever_had(rng: np.random.Generator) -> Contrasts:
        top, people = next(iter(sticks.real.tables)), [ever.people_of(x, rng) for x in families]
        traits = [
            replace(column(top, j), name=f"{top}.{name}", rows=people)
            for j, name in enumerate(sticks.real.top.rows.names)
        ]
        kinds = ever.kinds_of(sticks, rng)
        has = (ever.holders(sticks, x, kinds, own) for x, own in zip(families, people, strict=True))
        flags = [
            _flag(*ever.names_of(sticks, x), both) for x, *both in zip(kinds, *has, strict=True)
        ]
        return contrasts.measure([([*traits, *flags], flags)], people, (), rng)

    started = {
        (x, name): jobs.start(across, name, *seen) for x, name, seen in views.of_families(families)
    }
    return {**started, ("ever", None): jobs.start(ever_had, stream(14))}  # type: ignore[dict-item]


def _duration(seconds: float) -> str:
    unit, size = unit_of(seconds)
    return f"{short(seconds / size)} {unit}"


def _flag(column: str, value: str, has: Sequence[Array]) -> Binned:
    codes = [x.view(np.uint8) for x in has]
    return Binned(column, [f"never {value}", f"ever {value}"], np.ones(2, bool), codes)
