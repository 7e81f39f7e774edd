"""Refuse a stored channel that does not fit its columns, before it can take much memory."""

import math
import re

import numpy as np

from tabveil.hiding import folds, shares, support
from tabveil.hiding.adversarial.chooser import CONTROLS, NOISES, encoder
from tabveil.hiding.dependence import MOST_CLASSES
from tabveil.hiding.field import MOST_LEVELS
from tabveil.hiding.inputs import HIDDEN, InputEncoder
from tabveil.hiding.logic.relations import enforced, gaps_in
from tabveil.hiding.problem import MOST_EVEN_GROUPS, Channel, Roles
from tabveil.hiding.release import RowRepair, changes
from tabveil.hiding.transport import potentials
from tabveil.io.archive import require

LARGEST = 2**53  # Floats cannot count past it, so no count, index, score or weight gets there.


def check_channel(channel: Channel, roles: Roles) -> None:
    """No axis is longer than the columns need, as a draw allocates along it for each row."""
    columns, outputs = len(roles.modelled) + 1, sum(field.size + CONTROLS for field in roles.free)
    strata = (sum(roles.group_counts) + len(roles.secrets)) * MOST_CLASSES
    largest: dict[str, tuple[int, ...]] = {
        "table": (max(InputEncoder(roles.observed).size, encoder(roles).size) + 1, HIDDEN),
        "slopes": (columns, HIDDEN),
        "random": (NOISES, HIDDEN),
        "inner": (HIDDEN, HIDDEN),
        "outer": (HIDDEN, outputs),
        "direct": (columns, outputs),
        "base": (outputs,),
        "barred": (MOST_LEVELS, MOST_LEVELS),
        **dict.fromkeys(("bias", "shift"), (HIDDEN,)),
        **dict.fromkeys(("map", "noise"), (columns, columns)),
        **dict.fromkeys(
            ("context", "order", "spreads", "price", "stir", "tilt", "folds"), (columns,)
        ),
        "anchor": (max(columns, MOST_CLASSES), columns),
        "width": (MOST_EVEN_GROUPS,),
        "offsets": (strata, MOST_LEVELS),
        shares.PREFIX: (2, MOST_LEVELS),
        "outlying": (1,),
        support.KEY: (LARGEST, 4),  # `_try` reads each.
    }
    if channel.kind == "potentials":
        largest |= potentials.largest_shapes(roles)
    if channel.kind == "lookup":
        axes = (roles.secrets, roles.kept, roles.free, roles.free)
        largest["table"] = tuple(math.prod(field.size for field in axis) for axis in axes)
    for name, array in channel.arrays.items():
        # "fold1/3.barred0" is a kind of "barred".
        bounds = largest[re.sub(r"^(fold\d/)?(\w+\.)?|\d+$", "", name)]
        require(array.ndim == len(bounds))
        require(all(size <= most for size, most in zip(array.shape, bounds, strict=False)))
        require(np.abs(array.astype(float)).max(initial=0) < LARGEST)
    _try(channel, roles)


def _try(channel: Channel, roles: Roles) -> None:
    """Arrays that do not fit the columns fail here, on rows that hold every level."""
    fields = (*roles.fields, *roles.gaps)
    count = max(field.size for field in fields)
    rows = {f.name: np.resize(f.starts[::-1], count) for f in fields}
    rows = folds.in_every_fold(gaps_in(roles.logic, rows) | rows)
    rng = np.random.default_rng(0)
    after = RowRepair(channel, roles, rng)(
        enforced(roles.logic, rows | changes(channel, roles, rows, rng))
    )
    require(all(after[f.name].max() < len(f.texts) for f in fields))
