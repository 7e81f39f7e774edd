"""Fit a transport: which columns move, in which order, and how far the budget lets them."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc

from tabveil.hiding.field import Field
from tabveil.hiding.inputs import Weights
from tabveil.hiding.problem import (
    Channel,
    HideProblem,
    Rows,
    UnsuitedMethod,
    combined,
    length,
    resample,
    take,
)
from tabveil.hiding.transport import model
from tabveil.hiding.transport.channel import LONG_MOVE, ColumnMover, couple, draw
from tabveil.leakage import joint_from_samples, mutual_information
from tabveil.runtime.arrays import Array
from tabveil.runtime.progress import Progress, quiet

_SAMPLE, _CHECKS, _WIDEST, _AIM = 20_000, 8_000, 40.0, 0.975
"""Judgements: rows that find the width and that stop a model, a width that moves next to nothing,
and the share of the budget to aim at, which leaves room for sampling error."""
_NEGLIGIBLE = 0.003  # In nats. A judgement.
_EXPECTED_PAIRS = 3  # Chance gives no such pair once in e³, or 20, times.
"""Two values that chance would pair this often, and that no row pairs, are never paired."""


def solve(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator, progress: Progress
) -> list[Channel]:
    if not problem.roles.full:
        raise UnsuitedMethod(
            "The transport method must see the sensitive columns. Use --observe full, or "
            "--method adversarial."
        )
    fitter = _TransportFitter(problem, rng)
    whole = fitter.fit(0.0, lambda _, done: progress("Fitting transport", 0.6 * done))
    channels = []
    for budget in budgets:
        arrays = fitter.within(whole, budget)
        if arrays["width"][0] > 0.1:  # Each model must see the earlier columns as they will be.
            arrays = fitter.within(fitter.fit(arrays["width"][0], quiet), budget)
        channels.append(Channel("transport", arrays))
        progress("Fitting transport", 0.6 + 0.4 * len(channels) / len(budgets))
    return channels


class _TransportFitter:
    def __init__(self, problem: HideProblem, rng: np.random.Generator) -> None:
        self.problem, self.roles, self.rng = problem, problem.roles, rng
        self.rows = resample(problem.fitted, length(problem.fitted), rng)
        self.checks = min(length(self.rows) // 8, _CHECKS)
        self.groups = self.roles.groups(self.rows)
        self.anchor = self._anchor()
        self.mover = ColumnMover(self.roles, self.anchor)

    def _anchor(self) -> Array:
        """The commonest combination of the secrets, with a quantity at its median."""
        secrets = self.roles.secrets
        cells = [self.rows[f.name] for f in secrets]
        labels = (c for c, f in zip(cells, secrets, strict=True) if not f.is_quantity)
        codes = combined(labels, length(self.rows))
        common = codes == np.bincount(codes).argmax()
        return np.array([np.sort(c[common])[common.sum() // 2] for c in cells])

    def _dependence(self, field: Field) -> tuple[float, int]:
        """The G statistic of a column against the secrets, and its degrees of freedom."""
        codes = field.coarse(16) if field.continuous else field.levels
        joint = joint_from_samples(self.groups, codes[self.rows[field.name]])
        freedom = (joint.shape[0] - 1) * (joint.shape[1] - 1)
        return 2 * len(self.groups) * mutual_information(joint, unit="nats"), freedom

    def _order(self) -> list[int]:
        """The most telling column goes last. On real tables that both costs and leaks less."""
        excess = [np.subtract(*self._dependence(field)) for field in self.roles.useful]
        return np.argsort(excess, kind="stable").tolist()

    def _is_idle(self, field: Field, gains: Array) -> bool:
        """Whether a column is better left alone. `gains` say how much the secrets helped to
        predict it, in rows kept from its model. If those cannot tell, its own dependence does."""
        if len(gains) <= 10:
            return False
        error = gains.std() / np.sqrt(len(gains))
        statistic, freedom = self._dependence(field)
        alone = chdtrc(freedom, statistic) > 1e-3
        return bool(gains.mean() < error and (alone or gains.mean() + 2 * error < _NEGLIGIBLE))

    def fit(self, width: float, progress: Progress) -> dict[str, Array]:
        arrays, moved = {"anchor": self.anchor, "width": np.array([width])}, []
        rows, given = dict(self.rows), list(self.roles.kept)
        for done, j in enumerate(self._order(), 1):
            field = self.roles.useful[j]
            step = self._step(field, given, rows)
            if step or self._tells_within_levels(field):
                arrays |= {f"{j}.{name}": array for name, array in step.items()}
                rows[field.name] = self.mover.step(field, step, width, rows, self.rng)
                moved.append(j)
            given.append(field)
            progress("", done / len(self.roles.useful))
        return arrays | {"order": np.array(moved, dtype=int)}

    def _step(self, field: Field, given: list[Field], rows: Rows) -> Weights:
        if field.size == 1:
            return {}
        inputs, levels = self.mover.inputs, field.levels[rows[field.name]]
        masks = inputs.masks([f.name for f in (*self.roles.secrets, *given)])
        examples = model.Examples(inputs.read(rows), masks, field, levels, self.checks)
        step = model.fit(examples, self.rng)
        checked = self.mover.away(take(rows, slice(self.checks)))
        source, target = self.mover.chances(field, step, take(rows, checked))
        truth = np.arange(len(checked)), levels[checked]
        gains = np.log(source[truth] + 1e-12) - np.log(target[truth] + 1e-12)
        if self._is_idle(field, gains):
            return {}
        step["price"] = self._price(field, source, target, levels[checked])
        return step | self._barred(field, given)

    def _price(self, field: Field, source: Array, target: Array, levels: Array) -> Array:
        """The cost of removing a unit of total variation. A dear column gives way first."""
        uniform = self.rng.random((len(levels), 3))
        moved = couple(source, target, levels, field.ordered, 0.0, uniform)
        cost = np.minimum(field.level_costs()[levels, moved], LONG_MOVE).sum() + 1
        return np.array([np.clip(cost / (np.abs(source - target).sum() / 2 + 1), 0.02, 10)])

    def _barred(self, field: Field, given: list[Field]) -> Weights:
        result, levels = {}, field.levels[self.rows[field.name]]
        for other in given:
            counts = np.zeros((other.size, field.size))
            np.add.at(counts, (other.levels[self.rows[other.name]], levels), 1)
            expected = np.outer(counts.sum(1), counts.sum(0)) / len(levels)
            if (barred := (counts == 0) & (expected >= _EXPECTED_PAIRS)).any():
                result[f"barred{self.roles.released.index(other)}"] = barred.astype(np.uint8)
        return result

    def _tells_within_levels(self, field: Field) -> bool:
        """Whether neighbouring or equal values share a secret more often than their range does."""
        cells = self.rows[field.name]
        levels = field.levels[cells]

        def agreement(keys: Array) -> Array:
            return np.diff(self.groups[np.argsort(keys, kind="stable")]) == 0

        fine, coarse = agreement(cells), agreement(levels)
        return bool(fine.sum() - coarse.sum() > 4 * np.sqrt(2 * len(cells) * coarse.var()))

    def within(self, arrays: dict[str, Array], budget: float) -> dict[str, Array]:
        """The same models, with the least width that the budget allows."""
        sample = resample(self.problem.rows, _SAMPLE, self.rng)
        seed = self.rng.integers(2**63)

        def excess(width: float) -> float:
            trial = arrays | {"width": np.array([width])}
            changed = draw(trial, self.roles, sample, np.random.default_rng(seed))
            return float(self.roles.distortion(sample, sample | changed).mean() - _AIM * budget)

        if excess(0) <= 0:
            return arrays | {"width": np.zeros(1)}
        if excess(_WIDEST) >= 0:
            return arrays | {"width": np.array([_WIDEST])}
        root = brentq(lambda x: excess(np.expm1(x)), 0, np.log1p(_WIDEST), xtol=3e-3)
        return arrays | {"width": np.array([np.expm1(root)])}
