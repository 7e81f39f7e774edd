"""The only module that knows mbi: its mirror descent, compiled as one program."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import jax

from tabveil.measurements.queries import Clique, Query, clique_of, merge_cells
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report
from tabveil.synth.generate.pgm.tree import eliminate

with warnings.catch_warnings(action="ignore"):  # It asks for JAX settings that are global.
    import mbi

_BLOCK = 50
"""mbi takes this many steps at a time."""


def mirror_descent(
    sizes: tuple[int, ...],
    potentials: dict[Clique, Array],
    measured: dict[Query, tuple[Array, float]],
    steps: int,
) -> dict[Clique, Array]:
    """Lower the squared error in `measured`: shares of the rows, and their precisions.

    The logs of the factors are `potentials`, and the clique of each query is within one of them.
    """
    with jax.enable_x64():
        state, data = list(potentials.values()), list(measured.values())
        for done in range(_BLOCK, steps + 1, _BLOCK):
            state = jax.block_until_ready(
                _block(sizes, tuple(potentials), tuple(measured), state, data)
            )
            report("Fitting", done / steps)
        return dict(zip(potentials, jax.device_get(state), strict=True))


# Outside `jit`, mbi compiles each of its hundreds of small operations apart.
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _block(
    sizes: tuple[int, ...],
    cliques: tuple[Clique, ...],
    queries: tuple[Query, ...],
    potentials: Sequence[Any],
    data: Sequence[tuple[Any, Any]],
) -> list[Any]:
    def loss(marginals: Any, data: Sequence[tuple[Any, Any]]) -> Any:
        total = 0.0
        for query, (shares, precision) in zip(queries, data, strict=True):
            table = merge_cells(marginals.project(clique_of(query)).values, query)
            total += precision * ((table - shares) ** 2).sum() / 2
        return total

    domain = mbi.Domain(list(range(len(sizes))), list(sizes))
    # The same order as in `JunctionTree`, so that mbi builds the model whose size was checked.
    tree, _ = mbi.junction_tree.make_junction_tree(domain, cliques, list(eliminate(sizes, cliques)))
    oracle = functools.partial(mbi.marginal_oracles.message_passing_hugin, jtree=tree)
    factors = {
        c: mbi.Factor(domain.project(c), x) for c, x in zip(cliques, potentials, strict=True)
    }
    model = mbi.estimation.MirrorDescent(marginal_oracle=oracle).estimate(
        domain,
        # It starts at a step of 2 / lipschitz, and halves that while it is too long.
        mbi.MarginalLossFn(cliques, loss, data, lipschitz=0.25),
        iters=_BLOCK,
        warm_start=mbi.CliqueVector(domain, list(cliques), factors),
    )
    return [model.potentials[clique].values for clique in cliques]
