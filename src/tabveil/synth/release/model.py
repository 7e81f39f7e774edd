"""One table of a release: its public facts, its noisy measurements and the model of them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.rules.parse import Rule
from tabveil.runtime.environment import check_process
from tabveil.runtime.randomness import seeded
from tabveil.synth import methods
from tabveil.synth.generate.model import Fitter, Model
from tabveil.synth.release.constraints import rules_of
from tabveil.synth.release.drawing import Drawing
from tabveil.synth.release.expected import expected_marginals
from tabveil.synth.release.penalty import Force, Penalty
from tabveil.synth.release.raking import counted_shares
from tabveil.synth.release.record import Record
from tabveil.synth.release.zeros import near_zeros, structural_zeros

if TYPE_CHECKING:
    from tabveil.synth.analyses.undeclared import Estimator

_UNSURE_ROWS = 1000
"""The most rows that are drawn by default when the noisy count says next to nothing."""


@dataclass(frozen=True, eq=False)
class TableModel:
    record: Record
    evidence: Evidence
    generator: str
    model: Model | None = None
    """None until the last fit."""
    guide: Model | None = None
    """Another fit that stands in until then, while links are measured. It is never saved."""
    fitter: Fitter | None = None
    """The selector's. A last fit by the method's own generator goes on from where it stands."""

    def __getstate__(self) -> dict[str, object]:
        """A pickle or a copy leaves out what was kept for speed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def fitted(
        self,
        generator: str,
        rng: np.random.Generator,
        penalty: Penalty | None = None,
    ) -> "TableModel":
        if (
            self.fitter
            and generator == methods.METHODS[self.record.method].generator
            and not penalty
        ):
            return TableModel(self.record, self.evidence, generator, self.fitter.finish())
        columns = self.record.columns
        zeros = structural_zeros(self._rules, columns, self.evidence.domain, rng)
        evidence = replace(self.evidence, structural_zeros=zeros)
        evidence.near_zeros = near_zeros(self.record.tendencies, columns, evidence.domain, rng)
        evidence.counted = counted_shares(columns, evidence)
        if generator != "mixture":
            evidence.marginals = [*evidence.marginals, *expected_marginals(evidence)]
        extra = [Force(penalty, columns)] if penalty else []
        model = methods.generator(generator).fit(evidence, rng, *extra)
        return TableModel(self.record, self.evidence, generator, model)

    @property
    def rows(self) -> int:
        """The noisy number of rows."""
        total = self.evidence.total()[0]
        return max(1, round(total if self.evidence.is_counted else min(total, _UNSURE_ROWS)))

    def drawing(self, given: Mapping[str, object]) -> Drawing:
        check_process()
        return self._drawing(given) if given else self._unconditioned

    @cached_property
    def _unconditioned(self) -> Drawing:
        return self._drawing({})

    def _drawing(self, given: Mapping[str, object]) -> Drawing:
        model = self.model or self.guide
        assert model is not None
        return Drawing(self.record, self._rules, self.evidence, model, given)

    @property
    def plain(self) -> Model:
        """The model that rows are drawn from, with no condition."""
        return self.drawing({}).model

    @cached_property
    def estimator(self) -> "Estimator":
        """Of what was not declared. The seed is fixed, so that its figures repeat."""
        from tabveil.synth.analyses.undeclared import Estimator, pool_rows

        pool = self.drawing({}).plain(pool_rows(self.evidence), seeded(0))
        return Estimator(self.record.columns, self.evidence, pool, self.record.method == "auto")

    @cached_property
    def _rules(self) -> list[Rule]:
        return rules_of(self.record.all_rules, self.record.columns)
