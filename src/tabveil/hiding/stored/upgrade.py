"""Bring a stored channel up to date. It keeps its chances."""

import numpy as np
from scipy.special import softmax

from tabveil.hiding.adversarial import privatizer
from tabveil.hiding.field import Rows
from tabveil.hiding.inputs import InputEncoder
from tabveil.hiding.problem import Channel, Roles, choose
from tabveil.hiding.transport.channel import OUTLYING
from tabveil.runtime.arrays import Array


def upgraded(channel: Channel, roles: Roles) -> Channel:
    # Format 3 says whether a look-up table's rows are drawn together, as they now always are.
    kind, arrays = channel.kind, {n: a for n, a in channel.arrays.items() if "systematic" not in n}
    if kind == "network" and not all(field.continuous for field in roles.free):
        kind = "mixed network"
    if "thrifts" in arrays:  # Format 3's potentials.
        arrays |= {"log_factors": arrays.pop("thrifts"), "redrawn": np.zeros(len(arrays["order"]))}
    if kind == "transport":
        # Format 1 has no offsets, takes any far level for an outlier, and has one anchor.
        has_offsets = any(name.endswith(".offsets") for name in arrays)
        arrays.setdefault("outlying", np.array([OUTLYING if has_offsets else 1.0]))
        arrays.setdefault("context", np.arange(0))
        for name in (name for name in arrays if name.endswith(".table")):
            if len(arrays[name]) == InputEncoder(roles.observed).size:  # Nor a blind embedding.
                arrays[name] = np.pad(arrays[name], [(0, 1), (0, 0)])
        if "anchor" in arrays:
            arrays["anchor"] = np.atleast_2d(arrays["anchor"])
    return Channel(kind, arrays, channel.strength)


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    """Format 1's network for mixed columns, which no other kind of channel can express.

    After the shifts and the scales, each column that is not continuous has outputs of its own: a
    weight on staying, a price on the cost, and a score for each level.
    """
    result = privatizer.outputs_for(arrays, roles, rows)
    continuous = [field for field in roles.free if field.continuous]
    released = privatizer.shifted(result, continuous, rows, rng) if continuous else {}
    start = 2 * len(continuous)
    for field in (field for field in roles.free if not field.continuous):
        levels, own = field.levels[rows[field.name]], result[:, start : start + 2 + field.size]
        scores = own[:, 2:] + own[:, :1] * np.eye(field.size)[levels]
        chosen = choose(softmax(scores - abs(own[:, 1:2]) * field.level_costs()[levels], 1), rng)
        stays = (chosen == levels) & (not field.numeric)
        released[field.name] = np.where(stays, rows[field.name], field.members(chosen, rng))
        start += 2 + field.size
    return released
