"""Print where the adversarial training ran, with a second CPU device as the GPU.

A process of its own, as JAX's devices are fixed when it starts.
"""

import json
import sys

import numpy as np

from tabveil import Training
from tabveil.runtime import device


def choose_the_cpu():
    with device.on_device("cpu"):
        imported = "jax" in sys.modules
        import jax

        inside = jax.config.jax_default_device
    return {"imported": imported, "default": [inside, jax.config.jax_default_device]}


def train():
    import jax

    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_disable_most_optimizations", True)
    from support.hiding import bells, problem_of
    from tabveil.hiding.adversarial import game, solve

    def rounds(*arguments, compiled=game._rounds):
        result = compiled(*arguments)
        calls.append(sorted({d.id for array in jax.tree.leaves(result) for d in array.devices()}))
        return result

    calls, problem = [], problem_of(bells(500), "x", training=Training(steps=5))
    game._rounds, device.find_gpu = rounds, lambda: jax.devices("cpu")[1]
    with device.on_device("gpu"):
        solve.solve(problem, [0.1], np.random.default_rng(0))
    return {"calls": calls}


if __name__ == "__main__":
    print(json.dumps(choose_the_cpu() | train()))
