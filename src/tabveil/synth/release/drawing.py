"""From a model to decoded rows that meet the conditions and the rules, a block at a time."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from tabveil.columns.decode import DecodedRows, decode
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import CLEAR, threshold
from tabveil.rules.enforce import Enforcer
from tabveil.rules.exceptions import Exceptions
from tabveil.rules.parse import Rule
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SchemaError, SettingError
from tabveil.runtime.events import warn
from tabveil.runtime.executor import Threads, each_on_a_thread
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses.results import Result
from tabveil.synth.generate.model import Model
from tabveil.synth.release.conditions import conditions
from tabveil.synth.release.constraints import pinned
from tabveil.synth.release.raking import raked
from tabveil.synth.release.record import Record
from tabveil.synth.release.thinning import align, thin

_MATCHED_ROWS, _MATCHED_TIMES = (500_000, 3_000_000), 20
"""Past so many times the table's rows, within these limits, rows are drawn and not matched. They
then have under a twentieth of the sampling variance that the real rows have."""
_THREADS = 2
"""Each holds a block."""
_SHARED_ROWS, _NOISY = 10_000, 30
"""The threads share so many rows or more, if a typical count has that noise. Matching the halves
separately then adds under 1% to the error of the marginals."""

Draw = Callable[[int, np.random.Generator], Array]


class Drawing:
    def __init__(
        self,
        record: Record,
        rules: Sequence[Rule],
        evidence: Evidence,
        model: Model,
        given: Mapping[str, object],
    ) -> None:
        self._columns, self._hollows = record.columns, record.hollows
        self._is_conditioned, self._rows = bool(given), evidence.rows
        self._sigma = np.median([marginal.sigma for marginal in evidence.marginals])
        self._enforcers: dict[tuple[Rule, ...], Enforcer] = {}
        self._pins, masks = conditions(given, record.columns)
        self._rules = [*rules, *pinned(self._pins, record.columns)]
        model = raked(model, record.columns, evidence.domain)
        self.model, share = model.given(masks) if masks else (model, 1.0)
        self._share = share if given else 1
        if given:
            _check_possible(given, share, evidence)
        elif share <= 0:
            raise SchemaError(
                "Every row has a rare value that is left out. Declare those columns' values."
            )
        # All of the exceptions may be among the rows that meet the conditions.
        self._tendencies = [replace(x, share=x.share / self._share) for x in record.tendencies]

    def count(self, asked: int | None, total: int) -> int:
        """By default, as many of `total` rows as would meet the conditions."""
        return max(1, round(total * self._share)) if asked is None else int(asked)

    def batches(
        self, count: int, rng: np.random.Generator, analyses: Sequence[Result] = ()
    ) -> Iterator[DecodedRows]:
        """Unless there are conditions, the rows agree with `analyses`."""
        columns = self._columns
        is_matched = count <= np.clip(_MATCHED_TIMES * self._rows, *_MATCHED_ROWS)
        agreed = () if self._is_conditioned else analyses
        draw: Draw = self.model.rows if is_matched else self.model.draws
        # Matching gains from large blocks. Without it, the threads share the memory of one.
        size = limits.part_rows(len(columns) * (1 if is_matched else _THREADS))
        blocks, forced, off = max(1, -(-count // size)), 0, 0.0
        if blocks == 1 and count >= _SHARED_ROWS and self._sigma > _NOISY:
            draw = partial(_shared, draw)

        def block(job: tuple[int, np.random.Generator]) -> tuple[DecodedRows, int, float]:
            rng = job[1]
            decoded, altered = self._decoded(draw((count + job[0]) // blocks, rng), rng)
            if not agreed:
                return decoded, altered, 0.0
            from tabveil.synth.analyses.agreement import agreeing

            decoded, left = agreeing(decoded, partial(self.plain, rng=rng), agreed, columns, rng)
            return decoded, altered, left

        jobs = list(enumerate(rng.spawn(blocks)))
        for decoded, altered, left in Threads(_THREADS).map(block, jobs):
            forced, off = forced + altered, max(off, left)
            yield decoded
        if off > 1:
            warn(
                f"A fit on these rows is up to {off:.1f} standard errors from the measured "
                "estimates, which the model has too few rows to match. Go by tabveil estimate.",
                "release",
            )
        if forced > 0.01 * count:
            warn(
                f"The data hardly ever meets the rules, so {forced:,} rows were altered at "
                "random to fit. Check the rules.",
                "release",
            )

    def plain(self, count: int, rng: np.random.Generator) -> DecodedRows:
        """Up to one block of quick draws that meet the rules, and take no heed of the analyses."""
        codes = self.model.draws(min(count, limits.part_rows(len(self._columns))), rng)
        return self._decoded(codes, rng)[0]

    def _decoded(self, codes: Array, rng: np.random.Generator) -> tuple[DecodedRows, int]:
        """Also how many rows had to be altered at random."""
        columns, pins = self._columns, self._pins

        def fresh(count: int) -> DecodedRows:
            return decode(columns, self.model.draws(count, rng), pins, rng)

        thin(codes, self._hollows, self._share, rng)
        decoded, forced = decode(columns, codes, pins, rng), 0
        if not len(decoded):
            return decoded, forced
        align(decoded, codes, columns, self._hollows)
        exceptions = self._exceptions.using(rng)
        if self._tendencies:
            self._enforcer((), rng).complete(decoded)
            excused, overdrawn = exceptions.excused(decoded)
            # The given values may be those of an exception.
            further = tuple(rule for rule in overdrawn if pins.keys().isdisjoint(rule.columns))
            with _without(decoded, excused) as rest:
                forced = self._enforcer(further, rng).enforce(rest, fresh) if len(rest) else 0
        elif self._rules or any(column.formula for column in columns):
            forced = self._enforcer((), rng).enforce(decoded, fresh)
        exceptions.add_strays(decoded)
        return decoded, forced

    @cached_property
    def _exceptions(self) -> Exceptions:
        return Exceptions(self._tendencies, self._rules, self._columns, seeded(0), self._pins)

    def _enforcer(self, further: tuple[Rule, ...], rng: np.random.Generator) -> Enforcer:
        if further not in self._enforcers:
            rules, judge = [*self._rules, *further], self._exceptions.judge
            self._enforcers[further] = Enforcer(rules, self._columns, self._pins, rng, (), judge)
        return self._enforcers[further].using(rng)


def _shared(draw: Draw, count: int, rng: np.random.Generator) -> Array:
    """Only the codes are drawn in halves, as what follows would hold Python's lock."""
    rngs = rng.spawn(_THREADS)
    return np.hstack(each_on_a_thread(lambda i: draw((count + i) // _THREADS, rngs[i]), _THREADS))


@contextlib.contextmanager
def _without(decoded: DecodedRows, left_out: Array) -> Iterator[DecodedRows]:
    """The other rows, to be changed. Those left out wait at the end, so that few are copied."""
    count = len(decoded) - int(left_out.sum())
    rows = np.concatenate(
        [np.flatnonzero(left_out[:count]), count + np.flatnonzero(~left_out[count:])]
    )
    decoded.put(rows, decoded.take(rows[::-1]))
    yield (rest := decoded.take(slice(count)))
    decoded.put(slice(count), rest)
    decoded.put(rows, decoded.take(rows[::-1]))


def _check_possible(given: Mapping[str, object], share: float, evidence: Evidence) -> None:
    condition = " and ".join(f"{name}={value}" for name, value in given.items())
    expected = share * evidence.rows
    if expected < 0.25:
        raise SettingError(
            f"The condition {condition} is impossible in this release: its model has no such "
            "rows. Give fewer conditions.",
            "given",
        )
    if expected < threshold(min(marginal.sigma for marginal in evidence.marginals), CLEAR):
        warn(
            f"Only about {expected:.0f} rows have {condition}, which is within the noise. "
            "There may be none in the real table.",
            "release",
        )
