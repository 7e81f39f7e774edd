"""How many marginals the default method measures, and how large, from public and noisy sizes.

Every number here is a judgement. benchmarks/ablation.py measures the parts, not their sizes.
"""

import math
from dataclasses import dataclass

from tabveil.measurements.evidence import by_snr
from tabveil.measurements.queries import Domain
from tabveil.synth.generate.mixture.fit import MixtureSettings

_MOST_MARGINALS = 400
_CELLS = 900_000
"""If every measured marginal were as large as allowed. Each cell costs time to noise and fit."""


@dataclass(frozen=True)
class RoundSettings:
    rounds: int
    picks: int
    """Marginals in each round."""
    max_cells: int
    fit: MixtureSettings
    coarse_sizes: tuple[int, ...] = (12, 5)
    """A column may also be measured with its codes merged into about this many cells."""
    triples: bool = True

    @classmethod
    def of(cls, domain: Domain, snr: float, learnt: bool = False) -> "RoundSettings":
        """With less noise, more and larger marginals are worth measuring.

        Columns that were `learnt` have spare codes, missing cells and fine bins. Their many small
        errors hide the large ones from a noisy choice, so fewer are chosen, with more care.
        """
        width = len(domain.varied)
        per_column = by_snr(snr, {30: 1, 100: 2, 400: 5, 3000: 9}) / (2 if learnt else 1)
        marginals = min(per_column * width, _MOST_MARGINALS, width**2 * (width - 1))
        rounds = min(math.ceil(2 + per_column), math.ceil(marginals))
        return cls(
            rounds=rounds,
            picks=math.ceil(marginals / rounds),
            max_cells=int(min(_CELLS / marginals, 16_384)),
            fit=MixtureSettings.of(snr),
        )
