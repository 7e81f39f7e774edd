"""What a prior lends to each step of learning a table: its columns, its model and its shapes."""

from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.columns.declared import MAX_BINS
from tabveil.columns.encode.codes import encode
from tabveil.columns.encode.column import Column
from tabveil.columns.forms import Sketch
from tabveil.io.read.cells import used_texts
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import LIKELY, threshold
from tabveil.privacy.curator import Curator
from tabveil.synth.budget import Look, Most, WithPrior
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.grouping import Resolution
from tabveil.synth.discover.pieces import PieceCounts, has_shape
from tabveil.synth.discover.survey import Brief, Discovery
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.prior import rounds, vetting
from tabveil.synth.prior.columns import closed, coarsened, keeps, offered
from tabveil.synth.prior.heaps import heaped
from tabveil.synth.prior.public import Prior
from tabveil.synth.prior.summary import summarised
from tabveil.synth.prior.trust import Trust
from tabveil.synth.select.task import Selector, Task

_PARTICLES = 512
_SHOWN = 1000
"""The prior's rows on which a relation is tried. There are hundreds to try."""
_COMMON = 7
"""In deviations of a survey's noise: the rows of a value that it would surely find."""
_PIECE = 0.01
"""The most of the rows that a private survey leaves in a bin."""
_MOST_CHANGE = 2.0
"""If the share of a column's first or last code changes by a larger factor, so may its tail."""
_TAIL, _TAIL_ERROR, _FOR_A_TAIL = 0.01, 1 / 1500, 0.03
"""Refining would place that share of the rows to within the larger of this share of them, and the
noise at this share of rho."""


class Borrower:
    """Its four steps are called in their order. Of the private table it has only the curator."""

    _trust: Trust

    def __init__(
        self, prior: Prior, brief: Brief, curator: Curator, rng: np.random.Generator
    ) -> None:
        self._prior, self._curator, self._rng = prior, curator, rng
        self._names = [storage.name for storage in brief.storage]
        self._public = prior.sample(brief.storage, rng)
        self._fits: dict[str, bool] = {}
        self._unforeseen: dict[str, float] = {}
        self._settled: dict[str, Sketch] = {}

    def borrow(self, brief: Brief, found: Discovery) -> Brief:
        """The prior's columns that the private cells fit. The survey adds a category's new labels.

        Their codes are finer than the private noise alone would warrant.
        """
        own, public, rows, plan = found.resolution, self._public, found.rows, found.plan
        resolution = Resolution(min(2 * own.codes, MAX_BINS), own.light / 2)
        offers = offered(self._prior, public, brief, resolution, rows)
        found.is_known = partial(
            keeps, used_texts(public.keep(np.arange(min(public.rows, _SHOWN))))
        )
        asker = PrivateAsker(self._curator, plan.column * Look.PRIOR, found.delta, "types")
        for column, sketch in offers:
            about = found.crowding.about(asker, column.name)
            self._fits[column.name] = vetting.fits(column, sketch, public, about, brief.date_order)
        if numbers := [x for x, _ in offers if x.bins and self._fits[x.name]]:
            asker = replace(asker, rho=Most.UNFORESEEN * plan.rho).with_noise(rows / 2500)
            self._unforeseen = vetting.unforeseen(numbers, public, rows, asker)
            self._fits |= {name: x < self._common(found) for name, x in self._unforeseen.items()}
        for column, sketch in (x for x in offers if self._fits[x[0].name]):
            found.sketches[column.name], found.notes[column.name] = sketch, column.kind
            found.warnings += sketch.warnings
        taken = {x.name: x for x in numbers if self._fits[x.name]}
        saved = plan.column * len(found.sketches) * Look.HEAPS
        asker = replace(asker, rho=saved, purpose="frequent values")
        taken |= heaped(list(taken.values()), rows, asker)
        return replace(brief, given={**brief.given, **taken})

    def selector(self, task: Task, found: Discovery, usual: Selector | None) -> Selector:
        """It fits the prior's model, in the codes that the columns now have. A rival method's
        selector stays the `usual` one, and takes only the columns."""
        public, columns = self._public, list(found.columns.values())
        shared = [j for j, x in enumerate(columns) if public.cells.keys() >= set(x.sources)]
        codes = np.zeros((len(columns), public.rows), np.uint8)
        codes[shared] = encode(public, [columns[j] for j in shared], ())[0]
        model = summarised(codes, task.domain, 1 if usual else _PARTICLES, self._rng)
        self._trust = Trust(model, shared, public.rows)
        return usual or partial(rounds.measure, self._trust)

    def spare(self, found: Discovery, evidence: Evidence) -> None:
        """Take from the later steps what the prior has proved to know, and count the columns again
        for what that saves."""
        if (prior := evidence.prior) is None:
            self._trust.update(evidence)
        plan = found.plan = replace(found.plan, refined=self._settle_shapes(found, evidence.rows))
        weight = rounds.weight_of(evidence, self._curator) if prior else 0
        plan = replace(plan, trusted=weight > 0.5, moments=0)
        free = plan.available("marginals", self._curator.accountant)
        share = float(np.interp(weight, (0, 1), WithPrior.MOMENTS))
        moments = free * share if prior else found.plan.moments
        rounds.recount(self._trust, self._curator, evidence, free - moments)
        rounds.confirm(self._trust, self._curator, evidence, moments * WithPrior.ABSENT)
        left = plan.available("marginals", self._curator.accountant)
        found.plan = replace(plan, moments=left if moments else 0)

    def settle(self, found: Discovery, evidence: Evidence) -> None:
        """Once the other columns are refined: no rows where the prior or the counts have none."""
        columns, own, trust = found.columns, by_column(evidence), self._trust
        for j, (name, column) in enumerate(columns.items()):
            if name in self._settled and column.bins:
                column = closed(column)
            elif name in self._settled:
                column = PieceCounts(columns, name, own[j]).result(self._settled[name])[0]
            none = set(np.flatnonzero(trust.absent(j)[1] if j in trust.found else ()).tolist())
            if name in found.sketches:  # Refining has counted its ranges with more care.
                none -= {b.code for b in column.bins if b.low < b.high}
            shares = dict(column.shares) | dict.fromkeys(none, 0.0)
            columns[name] = replace(column, shares=tuple(sorted(shares.items())))
            if name in self._fits:
                found.notes[name] += (
                    "; from the prior" if self._fits[name] else "; unlike the prior"
                )
        names = list(columns)
        unrelated = [names[j] for j in trust.found if not trust.kept[j]]
        unlike = [name for name, fits in self._fits.items() if not fits]
        found.warnings += self._prior.notices(self._names, unlike, unrelated)

    def _settle_shapes(self, found: Discovery, rows: float) -> float:
        """A column that the prior knows well leaves `found.sketches`, and so is not refined.

        Returns the part of refining's allowance that the others keep.
        """
        columns, sketches = found.columns, found.sketches
        needs = {name: 5 if has_shape(columns[name]) else 1 for name in sketches}
        lacking = {name for name, x in sketches.items() if x.rest and x.rest.stands_out(LIKELY)[0]}
        lacking |= self._unforeseen.keys()
        for j, (name, column) in enumerate(columns.items()):
            if j in self._trust.found and self._has_new_values(j, column):
                lacking.add(name)
            if not self._fits.get(name) or column.anchor or column.formula:
                continue
            if name not in lacking and self._knows_tails(j, column, rows):
                self._settled[name] = sketches.pop(name)
            elif has_shape(column):
                columns[name] = coarsened(column, min(self._common(found) / 2, _PIECE))
        part = sum(needs[name] for name in sketches) / max(sum(needs.values()), 1)
        return max(part, WithPrior.RARE_VALUES if lacking else 0)

    def _common(self, found: Discovery) -> float:
        """The share of the rows at which a survey would surely find a value."""
        return _COMMON * self._curator.sigma(found.plan.column * Look.VALUES) / found.rows

    def _has_new_values(self, j: int, column: Column) -> bool:
        """Whether the marginals show more rows with the spare code than the prior explains."""
        if (code := column.spare) is None:
            return False
        counted, usual = self._trust.counted[j], self._trust.expected[j][code] if column.bins else 0
        return bool(counted.shares[code] - 2 * usual > threshold(counted.sigmas[code], LIKELY))

    def _knows_tails(self, j: int, column: Column, rows: float) -> bool:
        if not has_shape(closed(column)) or column.size == 1:
            return True
        trust, ends = self._trust, [0, column.ordered_codes - 1]
        usual = trust.public.marginal(trust.public.domain.whole(j))[ends]
        counted, sigmas = trust.counted[j].shares[ends], trust.counted[j].sigmas[ends]
        is_far = abs(np.log(trust.found[j].shares[ends] / usual)) > np.log(_MOST_CHANGE)
        if (is_far & (abs(counted - usual) > sigmas * threshold(1, LIKELY))).any():
            return False
        noise = self._curator.sigma(_FOR_A_TAIL * self._curator.accountant.budget.rho) / rows
        return _TAIL / self._public.rows < 2 * max(noise, _TAIL_ERROR) ** 2
