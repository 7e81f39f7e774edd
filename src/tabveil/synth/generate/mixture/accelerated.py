"""The mixture's fit in JAX, for a GPU. It takes the same steps as `kernels`, on the same table.

As there, a gradient in the table is per unit of each particle's weight.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.mixture.clipping import Entries
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.moments import MomentLoss
from tabveil.synth.generate.mixture.tiles import Tiles, tiles_of

F = np.float32
_ADAM = Adam(floor=0)
"""Not Optax's, which rounds its averages in another order than the kernels do."""
_BLOCK = 40
"""The most steps in one call to the device. It divides the lengths of both long fits."""


class DeviceLoss(NamedTuple):
    tiles: Tiles
    moments: tuple[MomentLoss, Array, Array] | None
    """With its scores and products as dense matrices."""
    members: Array
    """(columns, codes): 1 where the column has the code."""
    owners: Array
    """Each code's column."""
    merges: Array
    """(2, merges): a code's row, and the row of a merged cell that holds it."""
    blank: Array
    """The table's rows after the codes: a 1, then a 0 for each merged cell."""
    pulls: Array
    """Each code's."""
    smooth: Array
    """Between each code and the next. It is 0 unless they are neighbours in an order."""


def lay_out(
    loss: MarginalLoss, moments: MomentLoss | None, pulls: Array, smooth: float
) -> DeviceLoss:
    starts, ends, ordered = loss.columns[:, :3].T
    owners = np.repeat(np.arange(starts.size), ends - starts)
    has_next = np.arange(owners.size) + 1 < (starts + ordered)[owners]
    return DeviceLoss(
        tiles_of(loss),
        moments and (moments, _dense(moments.scores), _dense(moments.products)),
        np.eye(starts.size, dtype=F)[:, owners],
        owners,
        loss.merges.T,
        np.eye(loss.height - owners.size, 1, dtype=F),
        pulls,
        F(smooth) * has_next[:-1, None],
    )


def _dense(entries: Entries) -> Array:
    matrix = np.zeros((entries.rows[-1] + 1, entries.codes.max() + 1), F)
    matrix[entries.rows, entries.codes] = entries.values
    return matrix


def descend(laid: DeviceLoss, state: Array, mass: Array, rates: Array) -> tuple[Array, Array]:
    """The new `state` and `mass`.

    A row of `rates` is one step's rate for the logits, that for the weights, and Adam's correction.
    """
    block = math.gcd(len(rates), _BLOCK)  # Blocks are equally long, so that one is compiled.
    laid, state, mass = jax.device_put((laid, state, mass))
    for start in range(0, len(rates), block):
        state, mass = _steps(laid, state, mass, rates[start : start + block])
    return np.array(state), np.array(mass)


@jax.jit
def _steps(laid: DeviceLoss, state: Any, mass: Any, rates: Any) -> tuple[Any, Any]:
    return jax.lax.scan(functools.partial(_step, laid), (state, mass), rates)[0]


def _step(laid: DeviceLoss, both: tuple[Any, Any], rates: Any) -> tuple[tuple[Any, Any], None]:
    (state, mass), (rate, weight_rate, correction) = both, rates
    shares = _softmax(laid, state[0])
    weights = jax.nn.softmax(jnp.maximum(mass[0] - mass[0].max(), -20))
    in_shares, in_weights = _gradients(laid, shares, weights)
    offsets = state[0] - state[3] - jnp.log(shares @ weights + 1e-12)[:, None]
    in_shares += laid.pulls[:, None] * offsets
    in_logits = shares * (in_shares - _column_sums(laid, shares * in_shares))
    slopes = laid.smooth * jnp.clip(jnp.diff(offsets, axis=0), -1, 1)
    in_logits -= jnp.diff(jnp.pad(slopes, ((1, 1), (0, 0))), axis=0)
    in_mass = in_weights - in_weights @ weights + laid.pulls.mean() * (mass[0] - mass[3])
    logits = adam_step(_ADAM, state[:3], in_logits, rate, correction, jnp.sqrt)
    masses = adam_step(_ADAM, mass[:3], in_mass, weight_rate, correction, jnp.sqrt)
    return (jnp.stack([*logits, state[3]]), jnp.stack([*masses, mass[3]])), None


def _softmax(laid: DeviceLoss, logits: Any) -> Any:
    tops = jax.ops.segment_max(logits, laid.owners, len(laid.members), indices_are_sorted=True)
    odds = jnp.exp(jnp.maximum(logits - tops[laid.owners], -25))
    return odds / _column_sums(laid, odds)


def _column_sums(laid: DeviceLoss, values: Any) -> Any:
    """For each code, the sum over its column's codes."""
    return (laid.members @ values)[laid.owners]


def _gradients(laid: DeviceLoss, shares: Any, weights: Any) -> tuple[Any, Any]:
    """Of the measurements' loss, in the shares and in the weights."""
    codes, cells = laid.merges
    blank = jnp.broadcast_to(laid.blank, (len(laid.blank), weights.size))
    table = jnp.concatenate([shares, blank]).at[cells].add(shares[codes])
    add = functools.partial(_add_tiles, table, weights)
    sums = jnp.zeros_like(table), jnp.zeros_like(weights)
    in_table, in_weights = jax.lax.scan(add, sums, laid.tiles)[0]
    in_shares = in_table[: len(shares)].at[codes].add(in_table[cells])
    if laid.moments is None:
        return in_shares, in_weights
    (moments, scores, products), rows = laid.moments, table[: len(shares) + 1]
    across, within, more = moments.gradients(
        scores @ rows, products @ (rows @ weights), weights, jnp
    )
    in_rows = scores.T @ across + (within @ products)[:, None]
    return in_shares + in_rows[:-1], in_weights + more + within @ products @ rows


def _add_tiles(table: Any, weights: Any, sums: tuple[Any, Any], tiles: Any) -> tuple[Any, None]:
    left, right, last = (
        table.at[tiles.rows[:, axis]].get(mode="fill", fill_value=1) for axis in range(3)
    )
    fibres = left * right
    fitted = jnp.einsum("tik,tjk->tij", fibres * weights, last)
    residual = (fitted - tiles.targets) * tiles.precisions
    back, in_table = residual @ last, sums[0]
    for axis, part in enumerate([back * right, back * left, residual.mT @ fibres]):
        in_table = in_table.at[tiles.rows[:, axis]].add(part, mode="drop")
    return (in_table, sums[1] + (back * fibres).sum(axis=(0, 1))), None
