"""From a model to decoded rows that meet the conditions and the rules, a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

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
from tabveil.synth.analyses.agreement import agreeing
from tabveil.synth.generate.model import Model
from tabveil.synth.release.conditions import conditions
from tabveil.synth.release.constraints import pinned
from tabveil.synth.release.raking import raked
from tabveil.synth.release.record import Record
from tabveil.synth.release.thinning import align, thin

_MATCHED_ROWS = 3_000_000
"""Past it rows are plain draws, which are far quicker, and by then stray little from the model."""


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
        self._analyses = () if given else record.analyses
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

    def batches(self, count: int, rng: np.random.Generator) -> Iterator[DecodedRows]:
        columns, model = self._columns, self.model
        draw = model.rows if count <= _MATCHED_ROWS else model.draws
        blocks, forced, off = max(1, -(-count // limits.part_rows(len(columns)))), 0, 0.0
        for block in range(blocks):
            decoded, altered = self._decoded(draw((count + block) // blocks, rng), rng)
            if self._analyses:
                spare = partial(self.plain, rng=rng)
                decoded, left = agreeing(decoded, spare, self._analyses, columns, rng)
                off = max(off, left)
            forced += altered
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

        def enforcer(further: Sequence[Rule] = ()) -> Enforcer:
            return Enforcer([*self._rules, *further], columns, pins, rng)

        thin(codes, self._hollows, self._share, rng)
        decoded, forced = decode(columns, codes, pins, rng), 0
        if not len(decoded):
            return decoded, forced
        align(decoded, codes, columns, self._hollows)
        exceptions = Exceptions(self._tendencies, self._rules, columns, rng, pins)
        if self._tendencies:
            enforcer().complete(decoded)
            excused, overdrawn = exceptions.excused(decoded)
            rest = decoded.take(rows := np.flatnonzero(~excused))
            # The given values may be those of an exception.
            further = [rule for rule in overdrawn if pins.keys().isdisjoint(rule.columns)]
            forced = enforcer(further).enforce(rest, fresh) if rows.size else 0
            decoded.put(rows, rest)
        elif self._rules or any(column.formula for column in columns):
            forced = enforcer().enforce(decoded, fresh)
        exceptions.add_strays(decoded)
        return decoded, forced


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
