"""What an audit is asked for, and each table's part of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabveil.columns.dropped import Said
from tabveil.columns.encode.summaries import Summary
from tabveil.columns.schema import Schema, Spec
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Table
from tabveil.io.read.dialect import Dialect
from tabveil.rules.families import FamilyRule, parse_family_rule
from tabveil.rules.summaries import summaries_of
from tabveil.rules.tables import Names, Place
from tabveil.runtime.errors import TabveilError

ONLY = ""
"""The name of a table that is in no database."""
SEED = 0x7AB7E11
"""Fixed, so that the same tables give the same figures: nobody can retry until a limit is met."""


def stream(number: int) -> np.random.Generator:
    """Each measure has its own, so that its figures do not depend on which others are run."""
    return np.random.default_rng([SEED, number])


@dataclass(frozen=True)
class AuditOptions:
    schema: Schema
    dialect: Dialect
    target: str | None = None
    sensitive: tuple[str, ...] = ()
    said: Said = field(default_factory=Said)
    paired: bool = False
    formulas: tuple[str, ...] = ()
    tree: Tree | None = None
    above: Mapping[str, Place] = field(default_factory=dict)
    """For one table of a database: other tables' columns, which rules and analyses may name."""
    summaries: Sequence[Summary] = ()
    """Those of a person that its analyses name. They stand among the columns `above`."""
    reaching: Sequence[FamilyRule] = ()
    """Its rules that read the row before, a total, or a table beside it, clause by clause."""
    room: float = 1.0
    """The share of the limits on size that each side may take, as all are held at once."""

    @property
    def person(self) -> str | None:
        """In a database, the tree says whose the rows are."""
        return None if self.tree else self.said.person

    @property
    def order(self) -> str | None:
        return None if self.tree else self.said.order

    @property
    def is_linked(self) -> bool:
        return self.tree is not None or self.order is not None

    def by_table(self, real: Mapping[str, Table]) -> dict[str, "AuditOptions"]:
        """A table with nothing but keys, or with next to no rows, is left out."""
        if (tree := self.tree) is None:
            return {ONLY: self}
        tree = tree.with_repeated_keys({name: x.layout.names for name, x in real.items()})
        schemas, released = {}, {}
        for name, spec in tree.tables.items():
            looking = (x for link in spec.keys.lookups for x in link.columns if x != spec.order)
            lookups = dict.fromkeys(looking, Spec("category"))
            keys = dict.fromkeys(tree.made(name), Spec("drop"))
            columns = {**lookups, **spec.schema.columns, **keys}
            schemas[name] = own = replace(spec.schema, columns=columns)
            released[name] = [x for x in real[name].layout.names if own.spec(x).type != "drop"]
        names = Names.of(released, {name: spec.keys for name, spec in tree.tables.items()})
        declared = {name: spec.schema for name, spec in tree.tables.items()}
        placed = names.placed(self.schema, declared, self.formulas)
        made = {name: summaries_of(x.analyses, names) for name, x in placed.items()}
        targets = [] if self.target is None else [_located("--target", self.target, names)]
        secrets = [_located("--sensitive", name, names) for name in self.sensitive]
        return {
            name: AuditOptions(
                replace(schemas[name], rules=tuple(x.rules), analyses=tuple(x.analyses)),
                self.dialect,
                next((column for table, column in targets if table == name), None),
                tuple(column for table, column in secrets if table == name),
                Said(unit=self.said.unit),
                above=names.seen(name) | {y.name: (tree.top, y.name) for y in made[name]},
                summaries=made[name],
                reaching=[
                    part
                    for text in x.reaching
                    for part in parse_family_rule(text, released[name], names.seen(name))
                ],
            )
            for name, x in placed.items()
            if released[name] and real[name].rows > 1
        }


def _located(flag: str, name: str, names: Names) -> Place:
    try:
        return names.located(name)
    except TabveilError as refusal:
        raise refusal.within(flag) from None
