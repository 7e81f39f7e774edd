"""Fit soft particles to noisy measurements, by Adam on the Gaussian likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.measurements.evidence import Evidence, PriorMixture, by_snr
from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.device import is_accelerated
from tabveil.runtime.events import muted, report
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.mixture.independent import independent
from tabveil.synth.generate.mixture.lanes import Lanes
from tabveil.synth.generate.mixture.losses import EmptyCells, MarginalLoss, empty_cells
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.mixture.moments import MomentLoss

F = np.float32
_RATE, _FINAL_RATE, _SPREAD = 0.15, 0.22, 0.5
"""Adam's rates and the first logits' deviation, chosen on the benchmark tables."""
_WEIGHT_RATE = 0.02
_FIRST_STEPS, _EMPTYING_STEPS, _ROUND_STEPS, _COLD_STEPS = 10, 15, 24, 400
"""Judgements, as the settings below are. benchmarks/ablation.py shows what the priors gain."""
_STAGE_STEPS, _POOL, _POOL_FOR_SNR = 40, (10_000, 200_000), 25
"""The moments' loss is laid out again after so many steps, from the least of these numbers of
drawn rows. The last stage has more as the noise falls, so that their error adds about 1% to it."""


@dataclass(frozen=True)
class MixtureSettings:
    particles: int
    pull: float
    """Towards the one-way marginals. It keeps the particles from fitting noise."""
    smooth: float = 0.01
    """Between neighbouring codes of an ordered column."""
    final_steps: int = 80
    """More only fit the noise more closely, unless there is very little of it."""

    @classmethod
    def of(cls, snr: float) -> "MixtureSettings":
        particles = by_snr(snr, {100: 192, 1000: 448, 10_000: 512})
        pull = by_snr(snr, {50: 1.2, 400: 0.8, 3000: 0.3})
        stages = round(by_snr(snr, {1000: 2, 3000: 4, 100_000: 6}))
        return cls(64 * round(particles / 64), pull, final_steps=stages * _STAGE_STEPS)


def fit(evidence: Evidence, rng: np.random.Generator) -> Mixture:
    is_joint = any(len(marginal.query) > 1 for marginal in evidence.marginals)
    if not (is_joint or evidence.moments or evidence.prior):
        return independent(evidence)
    fitter = MixtureFitter(evidence, rng, MixtureSettings.of(evidence.snr))
    with muted("Fitting"):
        fitter.fit(_COLD_STEPS)
    return fitter.finish()


def _paces(steps: int) -> Iterator[tuple[float, float, float]]:
    """Each step's share of the logits' rate and of the weights', and Adam's second correction."""
    for step in range(1, steps + 1):
        # It warms up over five steps, and falls to zero over the last third.
        pace = min(1, 3 * (1 - (step - 1) / steps), step / 5) / (1 - 0.9**step)
        yield pace, pace, 1 / (1 - 0.99**step)


class MixtureFitter:
    """Keeps its particles between calls, so that a selector can refit after every round."""

    def __init__(
        self, evidence: Evidence, rng: np.random.Generator, settings: MixtureSettings
    ) -> None:
        self._evidence, self._rng, self._settings = evidence, rng, settings
        self._fitted = 0
        """The measurements that there were at the last fit."""
        base = np.log(np.concatenate([x.shares(j) for j, x in enumerate(by_column(evidence))]))
        particles = evidence.prior.weights.size if evidence.prior else settings.particles
        self._state, self._mass = (
            np.zeros((4, base.size, particles), F),
            np.zeros((4, particles), F),
        )
        if evidence.prior:
            self.centre_on(evidence.prior)
            self._state[0] += np.log(evidence.prior.margins)[:, None]
        else:
            self._state[0] = base[:, None] + rng.normal(0, _SPREAD, self._state[0].shape)

    def centre_on(self, prior: PriorMixture) -> None:
        """Each particle is pulled towards one of the prior's, and keeps its distance from it."""
        ratios = prior.shares / (prior.shares @ prior.weights)[:, None]
        for own, centre in (
            (self._state, ratios),
            (self._mass, prior.weights * prior.weights.size),
        ):
            own[0] -= own[3]
            own[3] = np.log(centre + F(1e-9))
            own[0] += own[3]

    @property
    def _measured(self) -> int:
        return len(self._evidence.marginals) + len(self._evidence.moments)

    def update(self) -> Mixture:
        if self._fitted == self._measured and not self._evidence.prior:
            return self._model()
        joint = any(len(marginal.query) > 1 for marginal in self._evidence.marginals)
        return self.fit(_ROUND_STEPS if joint else _FIRST_STEPS)

    def finish(self) -> Mixture:
        """Split each particle in two, and fit with the rules that the measurements bear out."""
        blocks = empty_cells(self._evidence, self._model())
        if any(block.shares.any() for block in blocks):
            # Adam overshoots as it empties a block, and gives the exceptions back only once it has
            # forgotten the large gradients. So it starts afresh after that.
            self.fit(_EMPTYING_STEPS, blocks, _FINAL_RATE, False)
        if self._mass.shape[1] < 1.2 * self._settings.particles:  # A prior may bring more.
            self._state, self._mass = np.tile(self._state, 2), np.tile(self._mass, 2)
            self._state[0] += self._rng.normal(0, _SPREAD, self._state[0].shape)
        return self.fit(self._settings.final_steps, blocks, _FINAL_RATE)

    def fit(
        self,
        steps: int,
        blocks: Sequence[EmptyCells] = (),
        rate: float = _RATE,
        with_moments: bool = True,
    ) -> Mixture:
        evidence, paces = self._evidence, np.array(list(_paces(steps))) * [rate, _WEIGHT_RATE, 1]
        self._state[1:3], self._mass[1:3], self._fitted = 0, 0, self._measured
        with all_cores():
            loss = MarginalLoss(evidence, blocks)
        # Every round has new shapes, and its few steps would not repay compiling them.
        run = self._on_device if is_accelerated() and steps > _ROUND_STEPS else self._on_cores
        for start in range(0, steps, _STAGE_STEPS):
            end, moments = min(start + _STAGE_STEPS, steps), None
            if evidence.moments and with_moments:
                wanted = min(2 * evidence.rows, _POOL_FOR_SNR * evidence.snr)
                count = int(np.clip(wanted * (end == steps), *_POOL))
                with all_cores():
                    moments = MomentLoss.of(
                        evidence, self._model().draws(count, self._rng), loss.unit
                    )
            run(loss, moments, paces[start:end])
            report("Fitting", end / steps)
        return self._model()

    def _on_device(self, loss: MarginalLoss, moments: MomentLoss | None, paces: Array) -> None:
        from tabveil.synth.generate.mixture import accelerated

        settings = self._settings
        laid = accelerated.lay_out(loss, moments, self._pulls(loss), settings.smooth)
        self._state, self._mass = accelerated.descend(
            laid, self._state, self._mass, paces.astype(F)
        )

    def _on_cores(self, loss: MarginalLoss, moments: MomentLoss | None, paces: Array) -> None:
        settings, state, mass = self._settings, self._state, self._mass
        with all_cores() as threads:
            lanes = Lanes(loss, moments, state.shape[2], threads)
            lanes.spread(state[0])
            numbers = np.r_[0, 0, settings.smooth, pulls := self._pulls(loss)].astype(F)
            for rate, weight_rate, correction in paces.tolist():
                in_weights = lanes.weigh(weights := self._weights())
                in_mass = in_weights - in_weights @ weights + pulls.mean() * (mass[0] - mass[3])
                mass[:3] = adam_step(Adam(floor=0), mass[:3], in_mass, weight_rate, correction)
                numbers[:2] = rate, correction
                lanes.descend(state, weights, numbers)

    def _pulls(self, loss: MarginalLoss) -> Array:
        """For each code. A pull of r * `unit` is worth r rows drawn from the centres."""
        prior, sizes = self._evidence.prior, self._evidence.domain.sizes
        rows = prior.rows if prior else np.zeros(len(sizes))
        return np.repeat(np.maximum(rows * loss.unit, self._settings.pull), sizes).astype(F)

    def _model(self) -> Mixture:
        domain, logits = self._evidence.domain, self._state[0]
        blocks = np.split(logits, domain.starts[1:-1])
        odds = [np.exp(np.maximum(x - x.max(axis=0), -25)) for x in blocks]
        return Mixture(domain, np.vstack([x / x.sum(axis=0) for x in odds]), self._weights())

    def _weights(self) -> Array:
        weights = np.exp(np.maximum(self._mass[0] - self._mass[0].max(), -20))
        return weights / weights.sum()
