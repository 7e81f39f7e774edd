"""GEM: a network that turns each of a batch of noise vectors into a product distribution.

Liu, Vietri and Wu, "Iterative methods for private synthetic data: unifying framework and new
methods". The network is in JAX. The loss is outside it, so a new marginal compiles nothing.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tabveil.measurements.evidence import Evidence
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import report
from tabveil.synth.generate.mixture.lanes import Lanes
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.model import SteppedFitter

F = np.float32
_BATCH, _NOISE, _HIDDEN = 512, 64, (128, 128)
_RATE = 0.01
"""Judgements, for a CPU. docs/methods.md sets them beside the authors' far larger network."""
_ADAM = optax.scale_by_adam(b2=0.99)


class GemFitter(SteppedFitter):
    round_steps, final_steps = 30, 400  # Judgements. The authors take up to 100 steps a round.

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self._evidence, self._noise = evidence, rng.standard_normal((_NOISE, _BATCH), F)
        widths = np.cumsum([_NOISE, *_HIDDEN]).tolist()
        shapes = zip((*_HIDDEN, sum(evidence.domain.sizes)), widths, strict=True)
        self._layers = [
            (rng.standard_normal((out, into), F) / F(2 * into**0.5), np.zeros((out, 1), F))
            for out, into in shapes
        ]
        own = [evidence.shares(j) for j in range(len(evidence.domain))]
        self._layers[-1][1][:, 0] = np.log(np.concatenate(own))

    def advance(self, steps: int) -> Mixture:
        domain, loss = self._evidence.domain, MarginalLoss(self._evidence, ())
        moments = jax.jit(_ADAM.init)(self._layers)
        shares, backward = _forward(domain.sizes, self._layers, self._noise)
        with all_cores() as threads:
            lanes = Lanes(loss, None, _BATCH, threads)
            for step in range(1, steps + 1):
                rate = _RATE * min(1, step / 10, 2 * (1 - (step - 1) / steps))
                gradient = lanes.gradient(np.asarray(shares))
                self._layers, moments = _step(self._layers, moments, backward, gradient, F(rate))
                shares, backward = _forward(domain.sizes, self._layers, self._noise)
                report("Fitting", step / steps)
        return Mixture(domain, np.array(shares), np.full(_BATCH, 1 / _BATCH, F))


@functools.partial(jax.jit, static_argnums=0)
def _forward(sizes: tuple[int, ...], layers: Any, noise: Array) -> Any:
    """(codes, batch) shares, and the function that takes a gradient in them back to the layers."""
    columns = np.repeat(np.arange(len(sizes)), sizes)
    members = np.eye(len(sizes), dtype=F)[:, columns]

    def network(layers: Any) -> Any:
        units: Any = noise
        for weights, bias in layers[:-1]:
            inner = jax.nn.standardize(weights @ units, axis=1) + bias
            units = jnp.concatenate([units, jax.nn.relu(inner)])
        odds = jnp.exp(jnp.clip(layers[-1][0] @ units + layers[-1][1], -30, 30))
        shares = odds / (members.T @ (members @ odds))
        return shares + 1e-11  # No product of three is then denormal, which would be slow.

    return jax.vjp(network, layers)


@jax.jit
def _step(layers: Any, moments: Any, backward: Any, gradient: Array, rate: Any) -> Any:
    moves, moments = _ADAM.update(backward(gradient)[0], moments)
    return jax.tree.map(lambda x, move: x - rate * move, layers, moves), moments
