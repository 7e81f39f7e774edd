"""What the descent is given, and the order of its steps, on the CPU and on a device alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabveil.measurements.queries import Clique
from tabveil.runtime.adam import Adam
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report
from tabveil.synth.generate.particles import transport
from tabveil.synth.generate.particles.slices import DIRECTIONS, bank

F = np.float32
ADAM = Adam(moment_rate=F(0.6), square_rate=F(0.02), floor=F(1e-16), epsilon=F(0))
"""Short averages, by judgement: a particle last moved several batches of other marginals ago."""

Force = Callable[[Array], Array]
"""From (columns, particles) positions to a penalty's gradient in them, times the particles."""


@dataclass(frozen=True)
class ParticleSettings:
    """`particles` and `rate` are the authors'. The rest are judgements: see docs/methods.md."""

    particles: int = 100_000
    epochs: int = 160
    """On tables of 15 and 21 columns, 260 lowered the errors of pairs and triples by about 1%."""
    slices: int = 4
    batch: int = 4
    """Marginals in each step."""
    moving: float = 0.5
    """The share of the particles that one step moves. The rest are masked."""
    rate: float = 0.1
    final_rate: float = 0.0012


@dataclass(frozen=True, eq=False)
class Target:
    """A distribution on the grid of one to three columns."""

    clique: Clique
    shares: Array
    weight: float


class PackedTargets(NamedTuple):
    """The targets, end to end. A row of `terms` is described by the constants below."""

    terms: Array
    weights: Array
    masses: Array
    directions: Array
    orders: Array
    heights: Array
    mesh: Array


AXES, CELLS, MASSES, BANK, LINES = 3, 4, 5, 6, 7
"""After a term's three columns: their number, its cells, its start in `masses`, its bank's start
in `orders` and `heights`, and the bank's number of directions."""


def pack(sizes: Sequence[int], targets: Sequence[Target], particles: int) -> PackedTargets:
    banks = {shape: bank(shape) for shape in {target.shares.shape for target in targets}}
    ends = np.cumsum([lines.order.size for lines in banks.values()])
    starts = dict(zip(banks, [0, *ends], strict=False))
    terms, mass_start = [], 0
    for target in targets:
        columns, shape = [*target.clique, *target.clique * 2][:3], target.shares.shape
        lines = len(banks[shape].order)
        terms.append([*columns, len(shape), target.shares.size, mass_start, starts[shape], lines])
        mass_start += target.shares.size
    directions = [np.resize(bank((1,) * axes).directions, (DIRECTIONS, 3)) for axes in (1, 2, 3)]
    return PackedTargets(
        np.array(terms, dtype=np.int64),
        np.array([target.weight for target in targets], F),
        np.concatenate([target.shares.ravel() * particles for target in targets]).astype(F),
        np.array(directions),
        np.concatenate([lines.order.ravel() for lines in banks.values()]),
        np.concatenate([lines.heights.ravel() for lines in banks.values()]),
        np.array([transport.mesh_size(size) for size in sizes], dtype=np.int64),
    )


class Moves(NamedTuple):
    """The random choices of some steps, and their rates. Each field has a row for each step."""

    chosen: Array
    """The terms in its batch."""
    firsts: Array
    """The first direction for each of them."""
    window: Array
    """Where the particles that move begin."""
    rate: Array


class Descent:
    """One run: its targets, and `epochs` of `steps` of a `batch` each."""

    def __init__(
        self, sizes: Sequence[int], targets: Sequence[Target], settings: ParticleSettings
    ) -> None:
        self.settings, self.packed = settings, pack(sizes, targets, settings.particles)
        self.batch = min(settings.batch, len(targets))
        self.steps = -(-len(targets) // self.batch)
        # A small table has few steps in an epoch, and each particle needs enough moves.
        self.epochs = max(settings.epochs, 20 * settings.epochs // self.steps)

    def first_state(self, rng: np.random.Generator) -> Array:
        """(3, columns, particles): uniform positions, and Adam's two averages."""
        state = np.zeros((3, self.packed.mesh.size, self.settings.particles), F)
        state[0], state[2] = rng.random(state[0].shape, F), 1e-4
        return state

    def moves(self, rng: np.random.Generator, by_step: bool) -> Iterator[Moves]:
        """An epoch at a time, or else a step. It reports the progress."""
        settings, shape = self.settings, (self.steps, self.batch)
        for done, rate in enumerate(np.geomspace(settings.rate, settings.final_rate, self.epochs)):
            epoch = Moves(
                np.resize(rng.permutation(len(self.packed.terms)), shape),
                rng.integers(DIRECTIONS, size=shape),
                rng.integers(settings.particles, size=self.steps),
                np.full(self.steps, rate, F),
            )
            cuts = [np.split(x, self.steps if by_step else 1) for x in epoch]
            yield from map(Moves._make, zip(*cuts, strict=True))
            report("Fitting", (done + 1) / self.epochs)
