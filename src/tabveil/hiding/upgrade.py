"""Bring a stored channel up to date, once, as it is loaded. For a seed it draws what it did."""

import re

import numpy as np
from scipy.special import softmax

from tabveil.hiding.adversarial import privatizer
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import InputEncoder
from tabveil.hiding.problem import Channel, Roles, choose
from tabveil.hiding.transport.channel import OUTLYING
from tabveil.runtime.arrays import Array


def upgraded(channel: Channel, roles: Roles) -> Channel:
    kind, arrays = channel.kind, dict(channel.arrays)
    if kind == "network" and not all(field.continuous for field in roles.free):
        kind = "mixed network"
    for fold in {re.sub(r"^(fold\d/)?.*", r"\1", name) for name in arrays if name != "folds"}:
        if kind == "lookup" and f"{fold}table" in arrays:  # Formats 1 and 2 drew rows one by one.
            arrays.setdefault(f"{fold}systematic", np.zeros(1))
        if kind == "transport" and f"{fold}order" in arrays:
            # Format 1 has no offsets, takes any far level for an outlier, and has one anchor.
            has_offsets = any(x.startswith(fold) and x.endswith(".offsets") for x in arrays)
            arrays.setdefault(f"{fold}outlying", np.array([OUTLYING if has_offsets else 1.0]))
            arrays.setdefault(f"{fold}context", np.arange(0))
            for name in (x for x in arrays if x.startswith(fold) and x.endswith(".table")):
                if len(arrays[name]) == InputEncoder(roles.observed).size:  # Nor a blind embedding.
                    arrays[name] = np.pad(arrays[name], [(0, 1), (0, 0)])
            if (anchor := f"{fold}anchor") in arrays:
                arrays[anchor] = np.atleast_2d(arrays[anchor])
    return Channel(kind, arrays, channel.strength)


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    """Format 1's network for mixed columns, which no other kind of channel can express.

    After the shifts and the scales, each column that is not continuous has outputs of its own: a
    weight on staying, a price on the cost, and a score for each level.
    """

    def release(result: Array, fields: list[RealColumn], part: Rows) -> Rows:
        continuous = [field for field in fields if field.continuous]
        released = privatizer.shifted(result, continuous, part, rng) if continuous else {}
        start = 2 * len(continuous)
        for field in (field for field in fields if not field.continuous):
            levels, own = field.levels[part[field.name]], result[:, start : start + 2 + field.size]
            scores = own[:, 2:] + own[:, :1] * np.eye(field.size)[levels]
            chosen = choose(
                softmax(scores - abs(own[:, 1:2]) * field.level_costs()[levels], 1), rng
            )
            stays = (chosen == levels) & (not field.numeric)
            released[field.name] = np.where(stays, part[field.name], field.members(chosen, rng))
            start += 2 + field.size
        return released

    return privatizer.in_chunks(arrays, roles, rows, release)
