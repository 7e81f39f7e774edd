"""Fit the potentials of a transport that never sees the secrets, by stochastic dual ascent.

The potentials that multiply the residual are an attacker's regression of it on the released row,
times the *price* of leakage in distortion. The price rises until the budget is spent, or next to
nothing leaks. The other potential rises wherever a level, or a pair, is released too often.
"""

import math
from collections.abc import Sequence

import numpy as np

from tabveil.hiding import support
from tabveil.hiding.choice import pick
from tabveil.hiding.field import RealColumn
from tabveil.hiding.inputs import Weights
from tabveil.hiding.problem import Channel, HideProblem, length, resample
from tabveil.hiding.release import release
from tabveil.hiding.transport import posterior
from tabveil.hiding.transport.layers import Descent
from tabveil.hiding.transport.potentials import (
    MOST_AXES,
    ColumnMove,
    PotentialMover,
    ScoredRows,
    indicators,
    kept_context,
    level_costs,
    scored,
)
from tabveil.hiding.transport.selection import moving_columns
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import as_part, report

_STEPS = 320  # A judgement, for time.
_PREPARING = 0.25  # The time before the first step, as a share of the steps' own.
_ROWS, _BATCH, _PROBED, _AIM = 100_000, 1024, 8000, 0.98
"""Judgements: the most rows, a batch of them, those on which the whole release is tried, and the
share of the budget to aim at, which leaves room for sampling error."""
_RATE, _KEPT_PACE, _PAIR_PACE, _FLOOR = 0.1, 0.3, 0.1, 3e-3
"""Judgements: Adam's first step in units of cost, the share of it that terms for two columns take,
and the slope below which a term is too rare to be moved at full pace."""
_FIRST_PRICE, _LEAST_PRICE, _MOST_PRICE, _GAIN = 2.0, 0.02, 150.0, 0.25
"""Judgements: the price's start, its bounds, and its step in logarithms."""
_MOST_SLOPES = 100  # A number with more ranges is a code, whose values learn alone. A judgement.
_FAINT = 0.02  # An axis with less of the first one's variance is left out. A judgement.
_PAIRS = 0.1  # What a pair's shares are worth beside leakage. A judgement.
_HOLD, _BLUR = 10.0, 0.02
"""Judgements: nats against a move to the nearest level, and the most temperature at which a column
of fine ranges is blurred, in units of cost."""
_BAND, _EVEN_GAIN, _MOST_LOG = np.log([0.88, 1.18]), 0.4, 4.0
"""Judgements, for `--even`: a group's distortion over the mean, whose ends are a little closer than
`EVEN_RATIO`; the step of the log of a group's factor on its costs; and that log's bound."""


def solve(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator
) -> list[Channel]:
    edges = np.linspace(_PREPARING / (len(budgets) + _PREPARING), 1, len(budgets) + 1)
    with as_part(0, edges[0]):
        fitter, channels = _Fitter(problem, rng), []
    for i, budget in enumerate(budgets):  # Threads would only contend for Python's lock.
        with as_part(edges[i], edges[i + 1]):
            channels.append(fitter.fit(budget, rng))
    return channels


class _Fitter:
    """Only the networks and the choice of columns read secrets, and none of a held-out row. The
    potentials are fitted to the other cells of all rows, so that the release has their shares."""

    def __init__(self, problem: HideProblem, rng: np.random.Generator) -> None:
        self.problem, self.roles = problem, problem.roles
        roles, net = problem.roles, posterior.fit(problem, rng)
        rows = resample(problem.rows, min(length(problem.rows), _ROWS), rng)
        chances = posterior.chances(net, roles, rows)
        axes, self.spread = _axes(chances, kept_context(roles, rows))
        self.arrays = axes | {support.KEY: problem.barred}
        self.arrays |= {f"net.{name}": array for name, array in net.items()}
        self.sample = scored(self.arrays, roles, rows)
        self.arrays |= moving_columns(problem, self.arrays, self.sample, rng)

    def fit(self, budget: float, rng: np.random.Generator) -> Channel:
        if budget == 0 or not self.arrays["order"].size:
            return Channel()
        fields = (self.roles.binned[self.roles.free[j].name] for j in self.arrays["order"])
        columns = zip(fields, level_costs(self.roles, self.arrays), strict=True)
        scales = [_scales(field, costs, budget) for field, costs in columns]
        units, temperatures = np.array(scales).T
        arrays = self.arrays | {"temperatures": temperatures}
        mover = PotentialMover(self.roles, arrays)
        ascent = _Ascent(self.problem, mover, self.sample, units, _MOST_PRICE * self.spread)
        aim = _AIM * budget
        for step in range(_STEPS):
            if step in (_STEPS // 2, 3 * _STEPS // 4):
                so_far = Channel("potentials", arrays | ascent.arrays())
                aim = max(_AIM * budget - self._unforeseen(so_far, mover, rng), budget / 4)
            ascent.step(self.sample.batch(step, _BATCH), step, aim, rng)
            report("Fitting transport", step / _STEPS)
        return Channel("potentials", arrays | ascent.arrays())

    def _unforeseen(
        self, channel: Channel, mover: PotentialMover, rng: np.random.Generator
    ) -> float:
        """The distortion that the levels' costs miss, such as that of a column that follows."""
        rows = resample(self.sample.rows, _PROBED, rng)
        after = release(channel, self.roles, rows, rng)
        foreseen = sum(
            costs[f.levels[after[f.name]], f.levels[rows[f.name]]].mean()
            for f, costs in zip(mover.fields, mover.costs, strict=True)
        )
        return float(self.roles.distortion(rows, after).mean() - foreseen / len(self.roles.useful))


def _axes(chances: Array, kept: Array) -> tuple[Weights, float]:
    """What turns chances into residuals, and the standard deviation that they are divided by.

    `floor` is the regression of the chances on the kept columns. `axes` are the principal
    components of what it leaves, scaled as in a chi-squared test so that a rare group counts.
    """
    kept, chances = kept.astype(float), chances.astype(float)
    floor = np.linalg.lstsq(kept @ kept.T, kept @ chances.T, rcond=1e-9)[0].T
    scales = (chances.mean(1) + 1e-4) ** -0.5
    left = scales[:, None] * (chances - floor @ kept)
    variances, vectors = np.linalg.eigh(left @ left.T / left.shape[1])
    spread = math.sqrt(max(variances[-1], 1e-6))
    axes = vectors[:, -np.clip((variances > _FAINT * spread**2).sum(), 1, MOST_AXES) :].T
    axes = axes * scales / spread
    return {"floor": floor.astype(np.float32), "axes": axes.astype(np.float32)}, spread


def _scales(field: RealColumn, costs: Array, budget: float) -> tuple[float, float]:
    """A column's unit of cost, which is about 1 unless the costs are the user's; and its
    temperature."""
    steps = np.where(np.eye(field.size, dtype=bool), costs.max(), costs).min(0)
    step = float(np.quantile(steps, 0.5, weights=field.shares, method="inverted_cdf"))
    unit = max(step, field.shares @ costs @ field.shares / 2, 1e-3)
    return unit, max(step / _HOLD, float(np.clip(budget / 5, 0.1 * _BLUR * unit, _BLUR * unit)))


def _basis(field: RealColumn) -> Array:
    """(levels, parameters): a value for each label, and for numbers the slope between each two.

    A number moves by its potential's slope, so those learn at one pace whatever the ranges' widths.
    """
    count = field.ordered
    if not count or field.costs is not None or count > _MOST_SLOPES:
        return np.eye(field.size)
    gaps = np.diff(field.standard[field.middles[:count]]).clip(0.1, 2)
    ramps = np.zeros((field.size, count - 1))
    ramps[:count] = (np.c_[:count] > np.arange(count - 1)) * gaps
    ramps[:count] -= np.average(ramps[:count], 0, field.shares[:count])
    return np.hstack([np.eye(field.size)[:, count:], ramps, ramps.sum(1, keepdims=True) / 2])


class _Ascent:
    """The state of one fit: the potentials, the price, and for each group the multipliers
    that raise and lower the log of a factor on its costs."""

    def __init__(
        self,
        problem: HideProblem,
        mover: PotentialMover,
        sample: ScoredRows,
        units: Array,
        most_price: float,
    ) -> None:
        self._problem, self._mover, self._units = problem, mover, units
        self._prices = np.array([_LEAST_PRICE * units.min(), most_price * units.max()])
        self._price = float(np.clip(_FIRST_PRICE * np.median(units), *self._prices))
        self._bases = [_basis(field).astype(np.float32) for field in mover.fields]
        kept = np.full(len(sample.kept), _KEPT_PACE / max(len(problem.roles.kept), 1) ** 0.5)
        self._paces = np.append(1, kept[1:]).astype(np.float32)
        self._weights: Weights = {}
        for place, (j, basis) in enumerate(zip(mover.order, self._bases, strict=True)):
            window, shape = mover.window(place), (len(sample.residual), basis.shape[1])
            self._weights[f"{j}.own"] = np.zeros((*shape, len(kept)), np.float32)
            self._weights[f"{j}.paired"] = np.zeros((*shape, window.stop - window.start), "f4")
        self._descent = Descent(self._weights, posterior.ADAM._replace(floor=_FLOOR**2))
        self._over, self._under = np.zeros((2, len(sample.chances)), np.float32)

    def arrays(self) -> Weights:
        result = {"log_factors": self._over - self._under}
        for j, basis, unit in zip(
            self._mover.order, self._bases, self._units.tolist(), strict=True
        ):
            result[f"{j}.own"] = basis @ (self._weights[f"{j}.own"] * (unit * self._paces))
            result[f"{j}.paired"] = basis @ (self._weights[f"{j}.paired"] * (unit * _PAIR_PACE))
        return result

    def step(self, batch: ScoredRows, done: int, aim: float, rng: np.random.Generator) -> None:
        mover, arrays, pace = self._mover, self.arrays(), (1 - done / _STEPS) ** 1.5
        old = [field.levels[batch.rows[field.name]] for field in mover.fields]
        steps = list(mover.steps(arrays, batch, lambda chances: pick(chances, rng)))
        self._descent.step(self._slopes(batch, old, steps), _RATE * pace)
        spent = np.sum([np.einsum("lr,lr->r", x.chances, x.costs) for x in steps], axis=0)
        if self._problem.even:
            self._even_out(batch.chances, spent, pace)
        slack = np.clip(1 - spent.mean() / len(mover.roles.useful) / aim, -0.5, 0.5)
        price = float(np.clip(self._price * math.exp(_GAIN * pace**0.5 * slack), *self._prices))
        for weights in self._weights.values():
            # Following the price all the way would overshoot, as less then leaks.
            weights[1:] *= (price / self._price) ** 0.5
        self._price = price

    def _slopes(self, batch: ScoredRows, old: list[Array], steps: list[ColumnMove]) -> Weights:
        """Of the dual, negated. The terms for pairs regress only what the others leave, or they
        would explain an earlier column's leakage away, although they cannot move that column."""
        mover, at = self._mover, np.arange(length(batch.rows))
        by_own = np.sum([x.own[1:, x.levels, at] for x in steps], axis=0) / self._price
        by_all = by_own + sum(step.paired[1:, step.levels, at] for step in steps) / self._price
        true = np.vstack([indicators(f, x) for f, x in zip(mover.fields, old, strict=True)])
        slopes = {}
        for place, (j, step) in enumerate(zip(mover.order, steps, strict=True)):
            was = np.eye(len(step.chances), dtype=np.float32).take(old[place], 1)
            terms = {
                "own": (by_own, batch.kept, batch.kept),
                "paired": (by_all, step.context, true[mover.window(place)]),
            }
            for name, (guess, context, true_context) in terms.items():
                excess = batch.residual[:, None] * step.chances
                excess[1:, step.levels, at] -= guess
                if name == "paired":
                    excess[0] *= 1 - step.paired[0] / (_PAIRS * self._price)
                slope = (excess.reshape(-1, len(at)) @ context.T).reshape(*excess.shape[:2], -1)
                slope[0] = slope[0] - was @ true_context.T if self._problem.keep_shares else 0
                slopes[f"{j}.{name}"] = self._bases[place].T @ slope / -len(at)
        return slopes

    def _even_out(self, chances: Array, spent: Array, pace: float) -> None:
        """Changes get dearer for rows that look like a group that is changed too much, and cheaper
        for those that look like one that is changed too little."""
        each = (chances @ spent + spent.mean()) / (chances.sum(1) + 1)
        ratios, gain = np.log((each + 1e-9) / (spent.mean() + 1e-9)), _EVEN_GAIN * pace**0.5
        self._over[:] = (self._over + gain * (ratios - _BAND[1])).clip(0, _MOST_LOG)
        self._under[:] = (self._under + gain * (_BAND[0] - ratios)).clip(0, _MOST_LOG)
