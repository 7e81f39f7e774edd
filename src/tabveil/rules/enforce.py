"""Make decoded rows satisfy the rules, changing as little of the model as will do.

First cells are swapped between rows, then the values within a row's bins are drawn again. If that
fails, the row is replaced by a fresh one from the model that passes. If the model has next to none,
the rule's columns are drawn from their whole domain. Every loop is bounded.
"""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import DecodedRows, Pin, decode, draw_values, pieces_of
from tabveil.columns.encode.column import Column, Formula
from tabveil.columns.encode.expressions import constant
from tabveil.rules import formulas
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.judge import Judge
from tabveil.rules.mend import mend
from tabveil.rules.parse import Node, Rule, columns_of
from tabveil.rules.reconcile import reconcile
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SchemaError, SettingError, TabveilError

_REDRAWS, _IN_VAIN = 8, 30
"""They end early if one mends none of so many rows: then the bins themselves are at fault."""
_POOLS, _POOL_ROWS = 30, (200, 200_000)
_SEARCH_ROUNDS, _SEARCH_ROWS = 150, 2_000


class Enforcer:
    def __init__(
        self,
        rules: Sequence[Rule],
        columns: Sequence[Column],
        pins: Mapping[str, Pin],
        rng: np.random.Generator,
        fixed: Collection[str] = (),
        judge: Judge | None = None,
    ) -> None:
        """`settle` and `repair` leave the columns `fixed` as they are. A `judge` saves time."""
        self._fixed = {*pins, *fixed}
        self._rules, self._columns, self._pins, self._rng = rules, columns, pins, rng
        self._by_name = {column.name: column for column in columns}
        named = {name for rule in rules for name in rule.columns}
        self._judge = judge.of(rules) if judge else Judge(rules, self._by_name)
        self._formulas = formulas.in_order(columns)
        for name, tree in reversed(self._formulas):
            named |= set(columns_of(tree)) if name in named else set()
        named |= {c.name for c in columns if c.anchor and c.anchor.column in named}
        tied = {name for c in columns if c.anchor or c.aspect for name in c.sources}
        self._swapped = [
            c.name
            for c in columns
            if c.name in named - tied - set(pins) and not (c.formula and c.formula.always)
        ]
        self._tied = tied
        self._definitions = [x for rule in rules for x in rule.definitions()]
        self._free = [column.name for column in columns if column.name in named - self._fixed]
        named |= {x for c in columns if c.name in named for x in c.sources}
        named |= {c.name for c in columns if c.aspect and named.issuperset(c.sources)}
        self._involved = [c for c in columns if c.name in named or self._formulas]
        """All that judging a row, or drawing its free values again, has to read."""

    def using(self, rng: np.random.Generator) -> "Enforcer":
        other = copy.copy(self)
        other._rng = rng
        return other

    def enforce(self, decoded: DecodedRows, fresh: Callable[[int], DecodedRows]) -> int:
        """Change `decoded` in place. Returns how many rows the model could not supply."""
        self._reconcile(decoded)
        if self._swapped:
            own = decoded.only(column.name for column in self._involved)
            mend(own, self._rules, self._by_name, self._swapped, self._judged, self._rng)
            decoded.put(slice(None), own)  # Working a column out may have replaced its arrays.
        bad = self._settle(decoded)
        passing = max(1 - bad.size / max(len(decoded), 1), 0.01)
        for _ in range(_POOLS):
            if not bad.size:
                return 0
            pool = fresh(int(np.clip(1.2 * bad.size / passing, *_POOL_ROWS)))
            good = np.delete(np.arange(len(pool)), self._settle(pool))
            if not good.size and len(pool) >= 20_000:
                break
            decoded.put(bad[: good.size], pool.take(good[: bad.size]))
            bad, passing = bad[good.size :], max(good.size / len(pool), 1e-6)
        if bad.size:
            decoded.put(bad, self._repaired(decoded.take(bad)))
        return int(bad.size)

    def complete(self, decoded: DecodedRows) -> None:
        """Give the columns that are worked out their values, and mend nothing."""
        self._reconcile(decoded)
        self._define(decoded)

    def settle(self, decoded: DecodedRows, reconciled: bool = False) -> Array:
        """Change values within their bins alone. Returns the rows that still break a rule."""
        if not reconciled:
            self._reconcile(decoded)
        return self._settle(decoded)

    def repair(self, decoded: DecodedRows) -> None:
        """From the columns' whole domains. Raises if no row can be mended."""
        self._repaired(decoded)

    def check_satisfiable(self) -> None:
        """Raises if a search of the columns' domains finds no row that passes."""
        codes = np.array(
            [self._rng.choice(c.codes[~c.has_role("omitted")], 500) for c in self._columns]
        )
        self._repaired(decode(self._columns, codes, self._pins, self._rng), enough=1)

    def _reconcile(self, decoded: DecodedRows) -> None:
        """For the formulas whose own column has a distribution in the model."""
        free = {c.name for c in self._columns if not c.formula} - self._tied - self._fixed
        for name, tree in self._formulas:
            if self._by_name[name].ordered_codes > 1 and name not in self._fixed:
                reconcile(decoded, name, tree, free)
                self._work_out(decoded, name, tree)
                free -= set(columns_of(tree))

    def _work_out(self, decoded: DecodedRows, name: str, tree: Node) -> None:
        formulas.work_out(decoded, self._by_name, name, tree, self._rng, self._judge.memo)

    def _judged(self, decoded: DecodedRows) -> Array:
        self._define(decoded)
        return self._judge.broken(decoded)

    def _define(self, decoded: DecodedRows) -> None:
        """Work out the columns that a rule defines, where the result is one of their values."""
        for name, tree in self._formulas:
            if name not in self._pins:
                self._work_out(decoded, name, tree)
        for name, expression in self._definitions:
            column = self._by_name[name]
            if not column.bins and name in self._free and self._is_settled(expression):
                value = Evaluator(self._by_name, decoded).value(expression)
                formulas.put(decoded, replace(column, formula=Formula("")), value)
            elif column.bins and name in self._free:
                kind = "moment" if column.notation.temporal else "number"
                wanted = Evaluator(self._by_name, decoded).value(expression).read(kind)
                ticks = np.clip(column.notation.ticks(wanted), column.low, column.high)
                usable = ~np.isnan(decoded.values[name] + ticks)
                decoded.values[name] = np.where(
                    usable, column.notation.values(ticks), decoded.values[name]
                )

    def _is_settled(self, expression: Node) -> bool:
        names = set(columns_of(expression))
        return bool(names) and names <= self._fixed - set(self._pins)

    def _settle(self, decoded: DecodedRows) -> Array:
        """Draw again within the bins. Returns the rows that still break a rule."""
        bad = np.flatnonzero(self._judged(decoded).any(axis=0))
        own, columns = decoded.only(column.name for column in self._involved), self._involved
        free = [column for column in columns if column.name in self._free]
        for _ in range(_REDRAWS):
            if not bad.size:
                break
            part = own.take(bad)
            for column in free:
                codes = column.codes[part.pieces[column.name]]
                part.pieces[column.name] = pieces_of(column, codes, self._rng)
            draw_values(columns, part, self._free, self._rng)
            broken = self._judged(part)
            own.put(bad, part)
            tried, bad = bad.size, bad[broken.any(axis=0)]
            if bad.size == tried >= _IN_VAIN:
                break
        return bad

    def _repaired(self, decoded: DecodedRows, enough: int = _SEARCH_ROWS) -> DecodedRows:
        """A random walk: redraw a column of a broken rule, and keep it unless more rules break."""
        trial = decoded.take(np.arange(_SEARCH_ROWS) % len(decoded))
        broken = self._judge.broken(trial)
        for _ in range(_SEARCH_ROUNDS):
            if (~broken.any(axis=0)).sum() >= enough:
                break
            for number, rule in enumerate(self._rules):
                names = [name for name in rule.columns if name in self._free]
                if (rows := np.flatnonzero(broken[number])).size and names:
                    part = trial.take(rows)
                    self._redraw(part, self._by_name[names[self._rng.integers(len(names))]], rule)
                    after = self._judged(part)
                    keep = (after.sum(axis=0) <= broken[:, rows].sum(axis=0)) | (
                        self._rng.random(rows.size) < 0.1
                    )
                    trial.put(rows[keep], part.take(np.flatnonzero(keep)))
                    broken[:, rows[keep]] = after[:, keep]
        good = np.flatnonzero(~broken.any(axis=0))
        if not good.size:
            raise self._unsatisfiable(broken)
        donors = np.arange(len(decoded))
        donors = np.where(np.isin(donors, good), donors, self._rng.choice(good, donors.size))
        decoded.put(np.arange(len(decoded)), trial.take(donors), self._free)
        self._define(decoded)
        return decoded

    def _unsatisfiable(self, broken: Array) -> TabveilError:
        worst = [rule.text for rule, rows in zip(self._rules, broken, strict=True) if rows.any()]
        if self._pins:
            return SettingError(
                "The condition is impossible: no row was found that meets it "
                f"and the rule {worst[0]!r}. "
                "Give another condition.",
                "given",
            )
        return SchemaError(
            f"No row was found that satisfies the rules {', '.join(map(repr, worst[:4]))}. "
            "Check them against each other, and against the columns' values and bounds."
        )

    def _redraw(self, decoded: DecodedRows, column: Column, rule: Rule) -> None:
        """From the whole domain, and often from beside a number that the rule names."""
        rng, count = self._rng, len(decoded)
        # A missing cell passes any rule, but only by hiding from it.
        chances = ~column.has_role("omitted") * np.where(column.has_role("missing"), 1e-3, 1)
        decoded.pieces[column.name] = pieces = rng.choice(
            chances.size, count, p=chances / chances.sum()
        )
        if not column.bins:
            return
        draw_values(self._columns, decoded, [column.name], rng)
        notation, kind = column.notation, "moment" if column.notation.temporal else "number"
        named = np.concatenate(
            [[np.nan], *(constant(n).read(kind) for n in rule.tree.find_all(exp.Literal))]
        )
        named = rng.choice(np.concatenate([named, -named]), count)
        other = decoded.values[rule.columns[rng.integers(len(rule.columns))]]
        near = notation.ticks(np.where(rng.random(count) < 0.7, named, other)) + rng.integers(
            -1, 2, count
        )
        if column.low is not None and column.high is not None and column.high - column.low < 1e9:
            anywhere = np.floor(rng.uniform(column.low, column.high + 1, count))
            near = np.where(rng.random(count) < 0.5, near, anywhere)
        use = (rng.random(count) < 0.5) & ~np.isnan(near) & (pieces < len(column.bins))
        decoded.values[column.name][use] = notation.values(np.clip(near, column.low, column.high))[
            use
        ]
