"""RAP: relaxed rows, in which each cell is a point of a simplex, fitted by projected Adam.

Aydore, Brown, Kearns, Kenthapadi, Melis, Roth and Siva, "Differentially private query release
through adaptive projection".
"""

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores, kernel
from tabveil.runtime.events import report
from tabveil.synth.generate.mixture.lanes import Lanes
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.model import SteppedFitter

F = np.float32
_ADAM = Adam()
_ROWS = 1000  # The default of the authors' code.
_RATE = 0.02  # A judgement, for far fewer steps than the authors take at 0.001.


class RapFitter(SteppedFitter):
    round_steps, final_steps = 30, 300
    """Judgements. The authors' code takes up to 1,000 steps a round."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self._evidence = evidence
        self._shares = rng.random((evidence.domain.starts[-1], _ROWS), F)
        for block in np.split(self._shares, evidence.domain.starts[1:-1]):
            block /= block.sum(axis=0)

    def advance(self, steps: int) -> Mixture:
        domain, loss = self._evidence.domain, MarginalLoss(self._evidence, ())
        state = np.stack([self._shares, *np.zeros((2, *self._shares.shape), F)])
        with all_cores() as threads:
            lanes = Lanes(loss, None, _ROWS, threads)
            for step in range(1, steps + 1):
                gradient = lanes.gradient(state[0])
                rate = _RATE * min(1, 2 * (1 - (step - 1) / steps)) / (1 - 0.9**step)
                for start, end in zip(domain.starts, domain.starts[1:], strict=False):
                    column = (x[start:end] for x in (*state, gradient))
                    _step(*column, F(rate), F(1 / (1 - 0.99**step)))
                report("Fitting", step / steps)
        self._shares = state[0]
        return Mixture(domain, self._shares, np.full(_ROWS, 1 / _ROWS, F))


@kernel
def _step(x: Array, m: Array, v: Array, gradient: Array, rate: F, correction: F) -> None:
    """Adam on one column's (codes, rows) shares, then sparsemax: the simplex's nearest point."""
    codes, rows = x.shape
    level = np.zeros(rows, F)
    for c in range(codes):
        for k in range(rows):
            level[k] += x[c, k] * gradient[c, k]
    for c in range(codes):
        for k in range(rows):
            # What a row's codes have in common would be projected away, but would slow Adam.
            slope, before = gradient[c, k] - level[k], (x[c, k], m[c, k], v[c, k])
            x[c, k], m[c, k], v[c, k] = adam_step(_ADAM, before, slope, rate, correction)
    _sparsemax(x)


@kernel
def _sparsemax(shares: Array) -> None:
    """Michelot's algorithm: raise the cut until what stands above it sums to one."""
    codes, rows = shares.shape
    cut, standing = np.full(rows, -1e9, F), F(-1)
    for _ in range(codes):
        total, count = np.zeros(rows, F), np.zeros(rows, F)
        for c in range(codes):
            for k in range(rows):
                above = F(shares[c, k] > cut[k])
                total[k] += above * shares[c, k]
                count[k] += above
        if count.sum() == standing:
            break
        cut, standing = (total - F(1)) / count, count.sum()
    for c in range(codes):
        for k in range(rows):
            shares[c, k] = max(shares[c, k] - cut[k], F(0))
