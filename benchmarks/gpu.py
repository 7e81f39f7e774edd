"""Both generators from a saved release's measurements: Numba on the cores, against JAX on a GPU."""

import argparse
import itertools
import time
from dataclasses import dataclass
from pathlib import Path

import jax
import numba
import numpy as np

import tabveil
from harness import heading, row
from tabveil.runtime import device
from tabveil.synth.generate.mixture import fit as mixture
from tabveil.synth.generate.particles import fit as particles
from tabveil.synth.generate.particles.problem import ParticleSettings


@dataclass(frozen=True)
class Run:
    model: object
    seconds: float
    shared: float
    """Seconds to the end of PrivPGD's projection, which is on the cores either way."""


def timed(fit, name, seed):
    start = projected = time.perf_counter()

    def listener(event):
        nonlocal projected
        if isinstance(event, tabveil.Stage) and event.name == "Projecting":
            projected = time.perf_counter()

    with device.on_device(name), tabveil.watch(listener):
        model = fit(np.random.default_rng(seed))
    return Run(model, time.perf_counter() - start, projected - start)


def pair_gap(first, second):
    """The mean total variation between two models' pairs."""
    queries = [first.domain.whole(*p) for p in itertools.combinations(first.domain.varied, 2)]
    return float(
        np.mean([np.abs(first.marginal(q) - second.marginal(q)).sum() for q in queries]) / 2
    )


def compare(name, fit, runs):
    """Each side's first run compiles, and is left out of its time."""
    turns = [[timed(fit, side, seed) for side in device.DEVICES] for seed in range(runs + 1)]
    (cpu, gpu), (next_cpu, _) = turns[:2]
    slow, fast = (
        float(np.median([run.seconds - run.shared for run in side]))
        for side in zip(*turns[1:], strict=True)
    )
    compiling = gpu.seconds - gpu.shared - fast
    gaps = pair_gap(cpu.model, gpu.model), pair_gap(cpu.model, next_cpu.model)
    row(name, slow, fast, slow / fast, compiling, next_cpu.shared, *gaps)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a .tvl file from `tabveil synth --save`")
    parser.add_argument(
        "--particles", type=int, default=ParticleSettings.particles, help="PrivPGD's"
    )
    parser.add_argument("--epochs", type=int, default=ParticleSettings.epochs, help="PrivPGD's")
    parser.add_argument("--threads", type=int, default=2, help="Numba's")
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="RUNS")
    parser.add_argument("--generator", choices=["mixture", "particles"], help="only this one")
    parser.add_argument("--backend", choices=device.DEVICES, default="gpu", help="JAX's")
    return parser.parse_args()


def main():
    asked = arguments()
    if asked.backend == "cpu":
        device.find_gpu = lambda: jax.devices("cpu")[0]
    kind, evidence = (
        device.find_gpu().device_kind,
        tabveil.load(asked.release)._record.top.own.evidence,
    )
    numba.set_num_threads(min(asked.threads, numba.get_num_threads()))
    settings = ParticleSettings(particles=asked.particles, epochs=asked.epochs)
    fits = {
        "mixture": lambda rng: mixture.fit(evidence, rng),
        "particles": lambda rng: particles.fit(evidence, rng, None, settings),
    }
    print(
        f"{len(evidence.domain)} columns, {len(evidence.merged())} marginals, "
        f"{settings.particles:,} particles for PrivPGD. "
        f"Numba threads: {numba.get_num_threads()}. JAX device: {kind}.\n"
    )
    times = ["Numba, s", "JAX, s", "times faster", "JAX compiling, s", "projection, s"]
    heading("generator", *times, "pair TV, JAX to Numba", "pair TV, between seeds")
    for name in [asked.generator] if asked.generator else fits:
        compare(name, fits[name], asked.runs)


if __name__ == "__main__":
    try:
        main()
    except tabveil.TabveilError as error:
        raise SystemExit(str(error)) from None
