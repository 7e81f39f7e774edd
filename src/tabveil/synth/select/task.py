"""What a selector is, and the public facts that it starts from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tabveil.measurements.evidence import Evidence, StructuralZeros
from tabveil.measurements.queries import Clique, Domain
from tabveil.privacy.curator import Curator
from tabveil.synth.generate.model import Fitter, Generator


@dataclass(frozen=True)
class Task:
    domain: Domain
    rng: np.random.Generator
    generator: Generator
    """The method's own, for a selector that lets it guide the rounds."""
    rho_left: Callable[[], float]
    """What the selector may still spend."""
    workload: Mapping[Clique, float] = field(default_factory=dict)
    """Marginals that the user cares about most, with their weights. Empty: all alike."""
    structural_zeros: list[StructuralZeros] = field(default_factory=list)
    learnt: bool = False
    """Whether most columns' codes were learnt from the rows."""

    def no_evidence(self) -> Evidence:
        return Evidence(self.domain, structural_zeros=self.structural_zeros)


Selector = Callable[[Curator, Task], tuple[Evidence, Fitter | None]]
"""It spends what the task allows. The fitter is the one that guided the rounds, if any."""
