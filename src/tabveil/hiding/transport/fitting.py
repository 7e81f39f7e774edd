"""Fit a transport's models: which columns move, in which order, and towards what."""

import numpy as np
from scipy.special import chdtrc

from tabveil.hiding.coupling import couple
from tabveil.hiding.dependence import best_context, dependence, kept_classes, predicts_within_levels
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import HIDDEN, Weights
from tabveil.hiding.logic.relations import Derived
from tabveil.hiding.problem import HideProblem, choose, chunks, length, resample, take
from tabveil.hiding.transport import model
from tabveil.hiding.transport.channel import LONG_MOVE, OUTLYING, ColumnMover, chances_of
from tabveil.hiding.transport.layers import Design
from tabveil.leakage.measures import combined
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import report

_CHECKS, _MATCHED = 8_000, 60_000
"""Judgements, for time and memory: rows that stop a model, and rows whose shares it must match."""
_FEW = 10  # Rows that are too few to set an anchor or a rate, or to test a model. A judgement.
_NEGLIGIBLE = 0.003  # In nats. A judgement.
_EXPECTED_PAIRS = 3  # A Poisson count with this mean is 0 once in 20 times.
"""Two values that chance would pair this often, and that no row pairs, are never paired."""
_PRIOR, _SWEEPS = 3.0, 3  # Rows that hold an offset near 0, and passes that fit it. Judgements.
_CHANCE = 1e-3  # That of moving a column for nothing, in each test. A judgement.


@kernel
def _totals(
    codes: Array, levels: Array, chances: Array, factors: Array, strata: Array
) -> tuple[Array, Array]:
    """In the shape of `factors`: each code's rows at each level, and those that are expected, once
    a row's `chances` are multiplied by the factors of its `strata` and made to sum to 1."""
    seen, expected = np.zeros(factors.shape), np.zeros(factors.shape)
    own = np.empty(chances.shape[1], np.float32)
    for row in range(len(codes)):
        seen[codes[row], levels[row]] += 1
        total = np.float32(0)
        for level in range(len(own)):
            own[level] = chances[row, level]
        for stratum in strata[row]:
            for level in range(len(own)):
                own[level] *= factors[stratum, level]
        for level in range(len(own)):
            total += own[level]
        for level in range(len(own)):
            expected[codes[row], level] += own[level] / total
    return seen, expected


class TransportFitter:
    def __init__(self, problem: HideProblem, rng: np.random.Generator) -> None:
        self.problem, self.roles, self.rng = problem, problem.roles, rng
        self.rows = resample(problem.fitted, length(problem.fitted), rng)
        self.checks = min(length(self.rows) // 8, _CHECKS)
        self.groups = self.roles.groups(self.rows)
        context = best_context(self.roles, self.rows)
        self.layout = {"context": context, "outlying": np.array([OUTLYING])}
        self.pooled = problem.keep_shares or problem.even
        self.layout |= {} if self.pooled else {"anchor": self._anchors()}
        self.mover = ColumnMover(self.roles, self.layout)

    def _anchors(self) -> Array:
        """In each kept class, the commonest combination of the secrets; a quantity's median.

        One anchor for all would move every row of a class that has none of it, for no gain, and
        towards a target that the model has never seen.
        """
        secrets = self.roles.secrets
        cells = [self.rows[f.name] for f in secrets]
        labels = (c for c, f in zip(cells, secrets, strict=True) if not f.is_quantity)
        codes = combined(labels, length(self.rows))
        classes, count = kept_classes(self.roles, self.layout["context"], self.rows)
        anchors = []
        for inside in (classes == i for i in range(count)):
            inside = inside if inside.sum() >= _FEW else np.ones_like(inside)
            common = inside & (codes == np.bincount(codes[inside]).argmax())
            anchors.append([np.sort(c[common])[common.sum() // 2] for c in cells])
        return np.array(anchors)

    def _order(self) -> list[int]:
        """The best predictor goes last. On real tables that both costs and leaks less.

        But a question waits for the one that it depends on, and a gap for its formula's inputs.
        """
        roles = self.roles
        excess = [dependence(field, self.rows, self.groups).excess for field in roles.free]
        owners = {x.gap: x.field for x in roles.logic if isinstance(x, Derived)}
        waits = [roles.behind([owners.get(f, f).name]) - {f.name} for f in roles.free]
        left, order = np.argsort(excess, kind="stable").tolist(), []
        while left:
            pending = {roles.free[j].name for j in left}
            order.append(next(j for j in left if not waits[j] & pending))
            left.remove(order[-1])
        return order

    def _is_idle(self, field: RealColumn, step: Weights, rows: Rows) -> bool:
        """Whether a column is better left alone: the secrets do not help to predict it in rows kept
        from its model, and each group has the shares that the target expects of it."""
        away = self.mover.away(rows)[:_MATCHED]
        source, target = self.mover.chances(step, take(rows, away))
        levels, checked = field.levels[rows[field.name][away]], np.flatnonzero(away < self.checks)
        if len(checked) <= _FEW:
            return not away.size
        truth = checked, levels[checked]
        gains = np.log(source[truth] + 1e-12) - np.log(target[truth] + 1e-12)
        error = gains.std() / np.sqrt(len(gains))
        alone = dependence(field, self.rows, self.groups).p_value > _CHANCE
        if gains.mean() >= error or not (alone or gains.mean() + 2 * error < _NEGLIGIBLE):
            return False
        groups, same = self.groups[away], np.ones((self.groups.max() + 1, field.size), np.float32)
        seen, expected = _totals(groups, levels, target, same, groups[:, None].copy())
        seen, expected = seen[expected > 2], expected[expected > 2]
        # The target is an estimate too, which adds about half as much again to the variance.
        return not chdtrc(len(seen), ((seen - expected) ** 2 / expected).sum() / 1.5) < _CHANCE

    def fit(self, width: Array) -> dict[str, Array]:
        arrays, moved = {"width": width}, []
        rows, given = dict(self.rows), list(self.roles.kept)
        widths = self.mover.widths(width, rows)
        for done, j in enumerate(self._order(), 1):
            field = self.roles.free[j]
            step = self._step(field, given, rows, self.problem.weights[j] * len(self.roles.useful))
            if step or predicts_within_levels(field, self.rows, self.groups):
                arrays |= {f"{j}.{name}": array for name, array in step.items()}
                rows[field.name] = self.mover.step(field, step, widths, rows, self.rng)
                moved.append(j)
            given.append(field)
            report("Fitting transport", done / len(self.roles.free))
        return arrays | self.layout | {"order": np.array(moved, dtype=int)}

    def _examples(self, field: RealColumn, read: Array, rows: Rows) -> model.Examples:
        """With no anchor, the model also learns the pooled table, from the true rows unmarked.

        It has weights only for the rows of the encoder's table that are `read`.
        """
        mover, views = self.mover, self._views(rows)
        given = set(mover.inputs.owners[read]) - {f.name for f in self.roles.secrets}
        bias, designs = (len(read), 1), []
        for part, neutral in views:
            entries = *mover.secret_entries(part, neutral), *mover.inputs.entries(part, given), bias
            designs.append(Design.of(entries, length(rows)))
        levels = field.levels[rows[field.name]].repeat(len(views))
        places, values = (np.hstack(x).reshape(len(levels), -1) for x in zip(*designs, strict=True))
        design = Design(np.append(0, np.cumsum(read)).astype(np.uint32)[places], values)
        return model.Examples(design, read.sum() + 1, field, levels, len(views) * self.checks)

    def _views(self, rows: Rows) -> list[tuple[Rows, bool]]:
        """The rows that a model learns from, and whether it is blind to their secrets."""
        return [(rows, False), (self.rows, True)] if self.pooled else [(rows, False)]

    def _stored(self, weights: Weights, read: Array) -> Weights:
        """With the first layer as the encoder's whole table, its numbers' slopes, and a bias."""
        first, whole = weights.pop("first"), np.zeros((len(read), HIDDEN), np.float32)
        whole[read] = first[:-1]
        table, slopes = np.split(whole, [self.mover.inputs.size + 1])
        return weights | {"table": table, "slopes": slopes, "bias": first[-1]}

    def _step(
        self, field: RealColumn, given: list[RealColumn], rows: Rows, weight: float
    ) -> Weights:
        if field.size == 1:
            return {}
        names = {None, *(f.name for f in (*self.roles.secrets, *given))}
        read = np.array([name in names for name in self.mover.inputs.owners])
        network = model.ColumnModel(self._examples(field, read, rows), self.rng)

        def so_far() -> Weights:
            return self._with_offsets(field, self._stored(network.weights(), read), rows)

        if self._is_idle(field, so_far(), rows):
            return {}
        network.finish()
        step = so_far()
        checked = self.mover.away(rows)[:_CHECKS]
        source, target = self.mover.chances(step, take(rows, checked))
        levels = field.levels[rows[field.name][checked]]
        uniform = self.rng.random((len(levels), 3))
        moved = couple(source, target, levels, field.ordered, np.zeros(len(levels)), uniform)
        costs = np.minimum(field.level_costs(), LONG_MOVE)
        # The cost of removing a unit of total variation. A dear column gives way first.
        price = (costs[levels, moved].sum() + 1) / (np.abs(source - target).sum() / 2 + 1)
        step["price"] = np.array([np.clip(weight * price, 0.02, 10)])
        if self.problem.even:  # Each column is stirred as much as the groups must move in it.
            groups = self.groups[checked]
            needed = np.bincount(groups, costs[levels, moved]) / (np.bincount(groups) + _FEW)
            afresh = costs[levels, choose(target, self.rng)].mean()
            step["stir"] = np.array([min(1, needed.max() / (afresh + 1e-9))])
        return step | self._barred(field, given)

    def _with_offsets(self, field: RealColumn, step: Weights, rows: Rows) -> Weights:
        """With what makes the model give each group its own shares, by proportional fitting.

        A network that is stopped early falls short of them, and an attacker finds nothing sooner.
        """
        views = [(take(part, slice(_MATCHED)), neutral) for part, neutral in self._views(rows)]
        parts = ((take(x, at), neutral) for x, neutral in views for at in chunks(length(x), 4096))
        plain = np.vstack([chances_of(*self.mover.scores(step, *x)).T.copy() for x in parts])
        each, counts = zip(*(self.mover.strata(*view) for view in views), strict=True)
        strata, levels = np.vstack(each), np.hstack([field.levels[x[field.name]] for x, _ in views])
        offsets = np.zeros((counts[0], field.size), np.float32)
        for codes in [*strata.T.copy()] * _SWEEPS:
            seen, expected = _totals(codes, levels, plain, np.exp(offsets), strata)
            pull = np.exp(offsets / 2)
            offsets += np.log((seen + _PRIOR / pull) / (expected + _PRIOR * pull))
        return step | {"offsets": offsets}

    def _barred(self, field: RealColumn, given: list[RealColumn]) -> Weights:
        result, levels = {}, field.levels[self.rows[field.name]]
        for other in given:
            counts = np.zeros((other.size, field.size))
            np.add.at(counts, (other.levels[self.rows[other.name]], levels), 1)
            expected = np.outer(counts.sum(1), counts.sum(0)) / len(levels)
            if (barred := (counts == 0) & (expected >= _EXPECTED_PAIRS)).any():
                result[f"barred{(*self.roles.kept, *self.roles.free).index(other)}"] = (
                    barred.astype(np.uint8)
                )
        return result
