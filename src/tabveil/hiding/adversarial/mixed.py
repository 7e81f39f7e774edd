"""The game on a table of mixed types, in which the privatizer chooses levels.

Columns are padded to one width and handled as a block, as compiling a loop over them would take
longer than the training. A table of narrow and wide columns has two blocks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.hiding.adversarial import chooser
from tabveil.hiding.adversarial.beliefs import Belief, group_beliefs
from tabveil.hiding.adversarial.constraints import PlayedBatch
from tabveil.hiding.adversarial.counting import LevelCounts
from tabveil.hiding.adversarial.game import Game, GameSchedule, Goal, play
from tabveil.hiding.adversarial.rows import Options, TrainingRows, priors_of
from tabveil.hiding.dependence import best_context, kept_classes
from tabveil.hiding.field import RealColumn
from tabveil.hiding.inputs import HIDDEN, Batch, InputEncoder, Weights, normal
from tabveil.hiding.problem import HideProblem, length
from tabveil.leakage.terms import Measure
from tabveil.runtime.arrays import Array

_SCHEDULE = GameSchedule(
    steps=3000,
    batch=192,
    rate=0.01,
    pace=0.3,
    adversary_steps=0,
    simultaneous=True,
    momentum=0.2,
    stiffness=1,
    price=0.02,
    first_price=1.5,
    sharpest=10,
    temperature=0.2,
    decay=0.1,
)
_MANY_ROWS = 20_000
_LONG_SCHEDULE = replace(_SCHEDULE, steps=6000, decay=0.01, price=0.004, temperature=0.12)
"""Judgements. So many rows repay more training, and are hard to overfit."""
_PACES = (0.02, 0.1, 0.3, 1.0)
"""How fast each of a column's controls learns. A judgement: a quick `penalty` stops all change."""
_NOISE = 0.8  # The first weight of the privatizer's random inputs. A judgement.
_TRENDS, _FREELY, _PADDING = 4, 6, 400
"""Judgements: smooth functions of a number, the levels that each learn at full pace, and the padded
levels that a second block must save."""


class _Block(NamedTuple):
    """Some columns, padded to one width. The first axis of each array is the column."""

    layout: chooser.LevelLayout
    costs: Any
    """(width, width)"""
    weights: Any
    """What a unit of the column's cost adds to the distortion."""
    base: Any
    """(outputs,): where the column's scores start, which is at each level's log-share."""
    lumped: Any
    """(width,): the log-shares, with all numbers counted as one label."""
    basis: Any
    """(outputs + trends, outputs): from what is learnt to the scores. The levels of a number learn
    together along smooth trends, and only slowly each alone."""


def _first_layer(weights: Weights, batch: Batch, slots: Any) -> Any:
    """As one product, whose gradient is far quicker than that of a look-up."""
    hot = batch.codes[:, slots] == jnp.arange(len(slots))
    ones = jnp.ones((len(hot), 1))
    return jnp.hstack([hot, batch.numbers, ones]) @ weights["first"]


def _head(block: _Block, learnt: Any) -> tuple[Any, Any]:
    """The privatizer's last layer, (columns, units, outputs), and its bias."""
    layer = learnt @ block.basis
    return layer[:, 1:], layer[:, 0] + block.base


class _MixedArena(NamedTuple):
    """A batch's `own` are each block's levels, (rows, columns), and each of `counts`' strata."""

    slots: tuple[Any, Any]
    """Those of the encoders of the rows' `seen` and `kept`."""
    blocks: list[_Block]
    priors: list[Any]
    counts: list[LevelCounts]
    options: Options

    def release(self, weights: Weights, batch: Any) -> PlayedBatch:
        """A drawn level passes its gradient straight through to the chances that it came from."""
        rows, noise = batch
        sizes = np.cumsum([chooser.NOISES, *(len(block.base) for block in self.blocks[:-1])])
        inputs, *choices = jnp.split(noise, sizes, axis=1)
        first = _first_layer(weights, rows.seen, self.slots[0]) + inputs @ weights["random"]
        hidden = chooser.hidden_layer(weights, first)
        spent, entropy, drawn, drift, moves = 0.0, 0.0, [], [], []
        for block, head, levels, choice in zip(
            self.blocks, weights["heads"], rows.own[0], choices, strict=True
        ):
            (outer, base), width = _head(block, head), block.costs.shape[1]
            own = jax.nn.one_hot(levels.T, width)
            scores, costs = jnp.einsum("ru,cuo->cro", hidden, outer), own @ block.costs
            layout = chooser.LevelLayout(*(part[:, None] for part in block.layout))
            chances, logs = chooser.chances(jnp, scores + base[:, None], own, costs, layout)
            fixed, uniform = jax.lax.stop_gradient(chances), jax.scipy.special.ndtr(choice.T)
            below = fixed @ np.triu(np.ones((width, width)))
            chosen = (below < uniform[..., None] * below[..., -1:]).sum(2)
            drawn.append(jax.nn.one_hot(chosen, width) + chances - fixed)
            spent += block.weights @ (chances * costs).sum(2)
            entropy -= block.weights @ (chances * (logs - block.lumped[:, None])).sum(2).mean(1)
            moves.append((chances - own).transpose(1, 0, 2).reshape(len(noise), -1))
            drift.append(((chances - own).mean(1) * block.weights[:, None] ** 0.5).ravel())
        pairs = zip(self.counts, rows.own[1], strict=True)
        counts = [known.in_batch(strata, jnp.hstack(moves)) for known, strata in pairs]
        played = self.options.played((rows, drawn), rows, spent, jnp.concatenate(drift))
        return played._replace(entropy=entropy, counts=counts)

    def guess(self, weights: Weights, played: PlayedBatch) -> list[Belief]:
        rows, drawn = played.view
        first = _first_layer(weights, rows.kept, self.slots[1])
        for block, learnt, hot in zip(self.blocks, weights["levels"], drawn, strict=True):
            embedded = (learnt @ block.basis)[..., chooser.CONTROLS :]
            first += jnp.einsum("crw,cuw->ru", hot, embedded)
        hidden = jax.nn.silu(first)
        hidden += jax.nn.silu(hidden @ weights["inner"] + weights["shift"])
        scores = jnp.hstack([hidden, first]) @ weights["outer"]
        return group_beliefs(scores, rows.secrets, self.priors)


def train(problem: HideProblem, goals: Sequence[Goal], rng: np.random.Generator) -> list[Weights]:
    """A chooser's arrays for each goal."""
    roles, fitted, fields = problem.roles, problem.fitted, chooser.columns(problem.roles)
    members = _blocked(np.array([field.size for field in fields]))
    weights = np.where([f.costs is None for f in fields], problem.weights, 1 / len(roles.useful))
    blocks = [_block([fields[j] for j in m], weights[m]) for m in members]
    levels = [
        np.column_stack([fields[j].levels[fitted[fields[j].name]] for j in m]) for m in members
    ]
    strata, counts = _counts(problem, levels, blocks)
    seen, kept = chooser.encoder(roles), InputEncoder([f.ranged for f in roles.kept])
    rows = TrainingRows.of(problem, seen, kept, roles.secrets, (levels, strata))
    priors, scale = priors_of(roles.secrets), 0.5 * len(fields) ** -0.5
    arena = _MixedArena((seen.slots, kept.slots), blocks, priors, counts, Options.of(problem))

    def layers(encoder: InputEncoder, batch: Batch) -> Weights:
        return {
            "first": normal(rng, scale, encoder.size + batch.numbers.shape[1] + 1, HIDDEN),
            "inner": normal(rng, HIDDEN**-0.5, HIDDEN, HIDDEN),
            "shift": normal(rng, 0, HIDDEN),
        }

    def per_level(scale: float, units: int) -> list[Array]:
        return [normal(rng, scale, len(b.base), units, b.basis.shape[1]) for b in blocks]

    def stored(trained: Weights) -> Weights:
        table, slopes, bias = np.split(trained.pop("first"), [seen.size, -1])
        heads, net = trained.pop("heads"), {"table": table, "slopes": slopes, "bias": bias[0]}
        arrays = {f"net.{name}": array for name, array in (net | trained).items()}
        for block, head, places in zip(blocks, heads, members, strict=True):
            for j, outer, base in zip(places, *_head(block, head), strict=True):
                size = chooser.CONTROLS + fields[j].size
                arrays |= {f"{j}.outer": outer[:, :size], f"{j}.base": base[:size]}
        return {name: x.astype(np.float32) for name, x in arrays.items()} | {"tilt": np.zeros(1)}

    privatizer = layers(seen, rows.seen) | {"heads": per_level(0, 1 + HIDDEN)}
    privatizer["random"] = normal(rng, _NOISE, chooser.NOISES, HIDDEN)
    adversary = layers(kept, rows.kept) | {"levels": per_level(scale, HIDDEN)}
    adversary["outer"] = normal(rng, 0, 2 * HIDDEN, sum(map(len, priors)))
    usual = _LONG_SCHEDULE if length(problem.rows) >= _MANY_ROWS else _SCHEDULE
    schedule = usual.under(problem.training)
    batches = partial(rows.batches, schedule.batch, chooser.NOISES + len(fields), rng)
    games = [Game(arena, goal, (privatizer, adversary), batches) for goal in goals]
    return list(map(stored, play(games, schedule)))


def _blocked(sizes: Array) -> list[Array]:
    """The places of the columns in each block."""
    saved = (sizes[:, None] >= sizes).sum(1) * (sizes.max() - sizes)
    narrow = sizes <= sizes[saved.argmax()]
    masks = (narrow, ~narrow) if saved.max() > _PADDING else (sizes > 0,)
    return [np.flatnonzero(mask) for mask in masks]


def _counts(
    problem: HideProblem, levels: list[Array], blocks: list[_Block]
) -> tuple[list[Array], list[LevelCounts]]:
    """For each secret, the rows' strata and the true counts. They serve mutual information only."""
    roles, training, rows = problem.roles, problem.training, problem.fitted
    if problem.measure != Measure() or training.loss or training.penalty is not None:
        return [], []
    widths = np.concatenate([[b.costs.shape[1]] * len(b.base) for b in blocks])
    numbered = np.hstack(levels) + np.cumsum(widths) - widths
    classes, kinds = kept_classes(roles, best_context(roles, problem.rows), rows)
    strata, counts = [], []
    for secret, size in zip(roles.secrets, roles.group_counts, strict=True):
        strata.append(classes * size + secret.groups[rows[secret.name]])
        counts.append(LevelCounts.of(strata[-1], numbered, (kinds, size, widths.sum())))
    return strata, counts


def _block(fields: Sequence[RealColumn], weights: Array) -> _Block:
    count, width, controls = len(fields), max(f.size for f in fields), chooser.CONTROLS
    costs, shares = np.zeros((count, width, width)), np.zeros((count, width))
    basis = np.zeros((count, controls + width + _TRENDS, controls + width))
    for c, field in enumerate(fields):
        size, ordered = field.size, field.ordered
        costs[c, :size, :size] = field.move_costs()
        shares[c, :size] = field.shares
        paces = np.where(np.arange(size) < ordered, _FREELY / max(ordered, _FREELY), 1)
        basis[c, : controls + size, : controls + size] = np.diag([*_PACES, *paces])
        if ordered > 2:
            scores, ranks = (x[field.middles[:ordered]] for x in (field.scores, field.ranks))
            waves = (np.cos(np.pi * n * ranks) / 2 for n in range(2, _TRENDS))
            basis[c, -_TRENDS:, controls : controls + ordered] = np.ones(ordered), scores, *waves
    padded = ([np.pad(x, (0, width - len(x))) for x in chooser.LevelLayout.of(f)] for f in fields)
    layout = chooser.LevelLayout(*map(np.array, zip(*padded, strict=True)))
    numbers = (shares * layout.is_number).sum(1, keepdims=True)
    base = np.log(np.hstack([np.ones((count, controls - 1)), numbers, shares]) + 1e-300)
    lumped = np.log(np.where(layout.is_number, numbers, shares) + 1e-12)
    return _Block(layout, costs, weights, base, lumped, basis)
