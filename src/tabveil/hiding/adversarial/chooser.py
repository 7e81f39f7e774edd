"""The privatizer for a table of mixed types: a network that chooses each column's new level.

The best channel has the form base(z) * exp(-price * cost(y, z) - potential(row, z)), and so has
each column's choice here, except that all changes of label start equally likely, or a costly one
would never be tried. A number is chosen as a range, and then drawn within it.
"""

from typing import Any, NamedTuple

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import InputEncoder, Weights, first_layer, relu, section
from tabveil.hiding.problem import Roles, choose
from tabveil.runtime.arrays import Array

NOISES = 4
"""Random inputs, which let a row's columns change together."""
CONTROLS = 4
"""A column's first outputs: the `penalty` on a change of label, the mean and the precision
of a number's move (`shift`, `hold`), and the potential of all numbers together."""
_PENALTY, _HOLD, _FINEST = 7.0, 4.0, 0.04
"""Judgements: nats against a change of label, and against a step to the next number; and the
squared length below which a step counts as no shorter."""


def encoder(roles: Roles) -> InputEncoder:
    return InputEncoder([field.ranged for field in roles.observed])


def columns(roles: Roles) -> list[RealColumn]:
    """The free columns in ranges. One that decides others has the cost of their changes too."""
    return [roles.with_followers(field.ranged) for field in roles.free]


def hidden_layer(weights: Weights, first: Any) -> Any:
    hidden = relu(first)
    return hidden + relu(hidden @ weights["inner"] + weights["shift"])


class LevelLayout(NamedTuple):
    """What a column's choice needs beside the network. Columns may be stacked on a first axis."""

    is_number: Any
    """(levels,), 0 or 1."""
    places: Any
    """(levels,): a number in standard deviations."""
    stiffness: Any
    """(levels,): how closely a number holds to its aim. A coarse one must still reach the next."""

    @classmethod
    def of(cls, field: RealColumn) -> "LevelLayout":
        is_number = np.arange(field.size) < field.ordered * (field.costs is None)
        places = np.where(is_number, np.nan_to_num(field.standard[field.middles]), 0)
        stiffness = np.zeros(field.size)
        if (count := is_number.sum()) > 1:
            steps = np.diff(places[:count]) ** 2
            nearest = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
            stiffness[:count] = _HOLD / np.maximum(nearest, _FINEST)
        return cls(is_number.astype(float), places, stiffness)


def chances(xp: Any, scores: Any, own: Any, costs: Any, layout: LevelLayout) -> tuple[Any, Any]:
    """Each level's chance, and its log-chance with all numbers counted as one label.

    `scores` are `CONTROLS` outputs and then each level's potential, `own` is the row's level,
    one-hot, and `costs` is its cost of going to each. `xp` is NumPy or JAX's.
    """

    def total(terms: Any) -> Any:
        return terms.sum(-1, keepdims=True)

    penalty, shift, hold, numbers = (scores[..., i : i + 1] for i in range(CONTROLS))
    penalty, is_number = _PENALTY * xp.exp(0.7 * xp.tanh(penalty)), layout.is_number
    stiffness = total(own * layout.stiffness) * xp.exp(3 * xp.tanh(hold / 3 - 0.5))
    far = stiffness * (layout.places - total(own * layout.places) - shift) ** 2
    logits = scores[..., CONTROLS:] - xp.where(is_number, far, penalty * (costs > 0))
    numbers = numbers - penalty * (1 - total(own * is_number))
    top_number = xp.where(is_number, logits, -1e9).max(-1, keepdims=True)
    top_label = xp.maximum(xp.where(is_number, -1e9, logits).max(-1, keepdims=True), numbers)
    logits = xp.maximum(logits - xp.where(is_number, top_number, top_label), -30)
    masses, numbers = xp.exp(logits), xp.maximum(numbers - top_label, -30)
    whole = total(masses * (1 - is_number)) + xp.exp(numbers)
    scale = xp.where(is_number, xp.exp(numbers) / (total(masses * is_number) + 1e-9), 1) / whole
    return masses * scale, xp.where(is_number, numbers, logits) - xp.log(whole)


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    """`tilt` is a further price on each change, which holds the network to its budget."""
    weights, result = section(arrays, "net."), {}
    first = first_layer(weights, encoder(roles).read(rows))
    noise = rng.standard_normal((len(first), NOISES), np.float32)
    hidden = hidden_layer(weights, first + noise @ weights["random"])
    for j, field in enumerate(columns(roles)):
        levels, head = field.levels[rows[field.name]], section(arrays, f"{j}.")
        own, costs = (
            x.astype(np.float32)[levels] for x in (np.eye(field.size), field.move_costs())
        )
        layout = LevelLayout(*(x.astype(np.float32) for x in LevelLayout.of(field)))
        plain = chances(np, hidden @ head["outer"] + head["base"], own, costs, layout)[0]
        chosen = choose(plain * np.exp(-np.minimum(arrays["tilt"][0] * costs, 50)), rng)
        result[field.name] = field.redrawn(rows[field.name], chosen, rng)
    return result
