"""Intervals for analyses that nobody declared, from the release alone.

A coefficient of the real rows is, to first order, that of the pool plus the real rows' mean of its
influence function. `projection` estimates that mean from the measurements. This module holds the
prior on what they leave out, and says when there is no interval. docs/analyses.md has the method.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabveil.columns.decode import DecodedRows, aspects_of
from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence
from tabveil.rules.parse import parse_rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses.design import notes_of, terms_of
from tabveil.synth.analyses.ordinary import Fit, obstacle_to
from tabveil.synth.analyses.projection import Factors, Measurements
from tabveil.synth.analyses.results import INTERCEPT, Design, Estimate
from tabveil.synth.analyses.variables import fields_of, variables_of

_POOL_ROWS, _POOL_SHARE = (4_000, 24_000), 0.25
"""The pool's range, and what its sampling error may add to a prior variance. It is counted."""
_STRAYS, _REDRAWN = 0.25, 1 / 3
"""Stray rows are so many for each of the pool's, and each of their cells has this chance to be
another row's. They put prior on combinations that the model lacks."""
_FLOOR, _OTHER_FLOOR, _HEAVY = 0.016, 0.12, 20.0
"""The prior deviation of a mean that nothing measured, in those of its rows, however small the
noise: for the default method, and for the others, which leave more unmeasured. Its variance doubles
where the geometric mean of the two concentrations is `_HEAVY`, as bins then blur the long tails."""
_STRAY, _OUTCOME, _JOINT = 11.0, 4.0, 0.7
"""What grows with the noise, in deviations of a count's: for patterns too weak to have been chosen
for measuring; for rows hidden in the outcome's tail; and for rows extreme in the term too. All
were chosen on half of the benchmark's tables, at three budgets."""
_LEAST_ROWS = 3.0
"""In deviations of a count's noise: those that a term must rest on. An outcome needs twice that."""
TOO_FEW = (
    "not estimated: it rests on too few rows to tell from noise. Merge small groups, or take the "
    "log of a number with a long tail"
)
NO_SPREAD = "not estimated: its synthetic rows all have one outcome, and noise would hide others"


class Answer(NamedTuple):
    estimate: Estimate
    width: float = np.inf
    """Of its interval, over that from the real rows."""


class Statistics(NamedTuple):
    """Some figures of the pool, and how each row moves them."""

    terms: Sequence[str]
    values: Array
    influence: Array
    """(figures, rows), with a mean of 0 in the pool."""
    outcome: Array
    """For each figure, the pool's rows over those that carry its outcome's variance."""
    leverage: Array
    """Likewise for its term: one over its share, if the term is a group."""
    factors: Factors
    is_share: Array


def pool_rows(evidence: Evidence) -> int:
    """Twice the real rows, or fewer where the noise would hide what more of them gain."""
    least_variance = _FLOOR**2 + (_OUTCOME / evidence.snr) ** 2
    return int(np.clip(min(2 * evidence.rows, 1 / (_POOL_SHARE * least_variance)), *_POOL_ROWS))


class Estimator:
    def __init__(
        self, columns: Sequence[Column], evidence: Evidence, pool: DecodedRows, is_default: bool
    ) -> None:
        """`is_default` is whether the default method chose the measurements."""
        self._floor = _FLOOR if is_default else _OTHER_FLOOR
        self.columns, self.fields, self.drawn = columns, fields_of(columns, pool), len(pool)
        self.rows, self.count, self._noise = _with_strays(pool), evidence.rows, 1 / evidence.snr
        codes = np.array([x.codes[self.rows.pieces[x.name]] for x in columns])
        self._measurements = Measurements(evidence, codes, self.drawn)

    @property
    def least_rows(self) -> float:
        """A smaller group gets no interval."""
        return self.count * max(_LEAST_ROWS * self._noise, 10 / self.drawn, 10 / self.count)

    def answer(self, design: Design) -> tuple[Design, list[Answer]]:
        """The design gains its notes."""
        terms = terms_of(design, self.fields, design.terms)
        rows, complete = variables_of(terms, self.columns, self.rows)
        own = rows.take(slice(int(complete[: self.drawn].sum())))
        if obstacle := obstacle_to(design, own):
            return design, [_none(x, f"not estimated: {obstacle}") for x, _ in design.terms]
        fit = Fit.of(design, own)

        def everywhere(values: Array) -> Array:
            whole = np.zeros((len(values), complete.size))
            whole[:, complete] = values
            return whole

        centred, scale = fit.centred(rows), self.drawn / own.rows
        residual = sum(residual for residual, _ in fit.model.cells(centred))
        right = np.array([residual, rows.y, np.ones(rows.rows)])
        found = Statistics(
            [name for name, _ in design.terms],
            fit.values,
            everywhere(fit.influence(rows)) * self.drawn,
            np.full(fit.values.size, scale * concentration(own.y - own.y.mean())),
            scale * concentration(fit.leverage(own)),
            Factors(everywhere(centred.x), everywhere(right)),
            np.full(fit.values.size, design.is_share),
        )
        answers = [
            _none(x.estimate.term, note) if note else x
            for x, note in zip(self.answers(found, terms.columns), fit.notes, strict=True)
        ]
        notes = [*design.notes, *notes_of(terms.fields, 1 / scale), _summary(answers)]
        return replace(design, notes=tuple(notes)), answers

    def answers(self, found: Statistics, names: Collection[str]) -> list[Answer]:
        """`names` are the columns that the figures are of."""
        drawn, strays = self.drawn, len(self.rows) - self.drawn
        scale = np.sqrt((found.influence**2).mean(axis=1)) + 1e-300
        influence = (found.influence / scale[:, None]).T
        joint = found.outcome * found.leverage
        floor = self._floor**2 * (1 + joint**0.5 / _HEAVY) + 1 / drawn
        hidden = _OUTCOME**2 * found.outcome + _JOINT**2 * joint
        prior = np.empty(influence.shape, np.float32)
        prior[:drawn] = (floor + hidden * self._noise**2) / drawn
        prior[drawn:] = (_STRAY * self._noise) ** 2 / strays
        shift, noise, remainder = self._measurements.project(
            influence, prior, self._modelled(names), found.factors
        )
        sampling = (influence[:drawn] ** 2).mean(axis=0) / self.count
        values, errors = found.values + scale * shift, np.sqrt(sampling + noise + remainder)
        values = np.where(found.is_share, np.clip(values, 0, 1), values)
        widths = errors / np.sqrt(np.maximum(sampling, 1e-300))
        rows = self.count / np.maximum(found.leverage, 2 * found.outcome * ~found.is_share)
        notes = np.where(rows < self.least_rows, TOO_FEW, "").tolist()
        notes = [note or ("" if x else NO_SPREAD) for note, x in zip(notes, errors, strict=True)]
        figures = zip(values.tolist(), (scale * errors).tolist(), found.is_share, strict=True)
        return [
            _none(term, note) if note else Answer(Estimate(term, value, se, "", bool(share)), width)
            for term, note, (value, se, share), width in zip(
                found.terms, notes, figures, widths.tolist(), strict=True
            )
        ]

    def _modelled(self, names: Collection[str]) -> set[int]:
        """The model's columns whose codes decide these columns' values."""
        by_name, wanted = {x.name: x for x in self.columns}, list(names)
        for column in map(by_name.__getitem__, wanted):  # It grows on the way.
            inputs = (
                parse_rule(column.formula.text, by_name, False).columns if column.formula else []
            )
            aspects = [x.name for x in aspects_of(column, self.columns)]
            wanted += [x for x in [*column.sources, *inputs, *aspects] if x not in wanted]
        return {j for j, column in enumerate(self.columns) if column.name in wanted}


def concentration(values: Array) -> Array:
    """The kurtosis about 0, on the last axis: 1 / p if a share p of the values are not 0."""
    squares = (values / (abs(values).max(axis=-1, keepdims=True) + 1e-300)) ** 2
    return np.maximum((squares**2).mean(axis=-1) / (squares.mean(axis=-1) ** 2 + 1e-300), 1)


def _with_strays(pool: DecodedRows) -> DecodedRows:
    rng, rows, count = seeded(0), DecodedRows(), int(_STRAYS * len(pool)) + 1
    for name in pool.pieces:
        others = rng.integers(len(pool), size=count)
        strays = np.where(rng.random(count) < _REDRAWN, others, np.arange(count))
        taken = np.r_[np.arange(len(pool)), strays]
        rows.pieces[name], rows.values[name] = pool.pieces[name][taken], pool.values[name][taken]
    return rows


def _none(term: str, note: str) -> Answer:
    return Answer(Estimate(term, None, None, note))


def _summary(answers: Sequence[Answer]) -> str:
    given = [x for x in answers if x.estimate.se]
    widths = [x.width for x in given if x.estimate.term != INTERCEPT or len(given) == 1]
    note = "not declared: the intervals count sampling, noise and what was not measured"
    if not widths or np.median(widths) > 1000:
        return note
    return f"{note}, and are about {np.median(widths):.1f} times as wide as the real rows' would be"
