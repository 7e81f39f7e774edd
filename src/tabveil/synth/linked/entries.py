"""Each table's part of the schema against its header: all that can be wrong before any spending."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns import declared
from tabveil.columns.analysis import Analysis
from tabveil.columns.schema import Schema, Spec
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Layout, Storage
from tabveil.io.read.numbers import BLANKS
from tabveil.rules.parse import parse_rule
from tabveil.rules.summaries import summaries_of
from tabveil.rules.tables import Names, Placed
from tabveil.runtime.errors import SchemaError, SettingError, TabveilError
from tabveil.synth.analyses import declaring
from tabveil.synth.linked.features import Features, features_of
from tabveil.synth.linked.member import Member, rules_across
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.pipeline.setup import Setup, check_rules
from tabveil.synth.request import Request

_BLANK_OR_NOT = Spec("category", values=(), missing=BLANKS, other="(linked)")
"""All that is read of a private lookup. The row that it names is chosen when keys are given."""


@dataclass(frozen=True)
class Entry:
    member: Member
    """With nothing learnt yet."""
    request: Request
    """For its own columns."""
    setup: Setup | None
    """None if it has only keys."""
    cap: int | None
    analyses: Mapping[Analysis, Analysis]
    """As in `Placed`."""
    features: Mapping[str, Features]
    """Of each column that alone looks up a public table."""

    @property
    def names(self) -> list[str]:
        return [x.name for x in self.setup.brief.storage] if self.setup else []

    @property
    def needs_thresholds(self) -> bool:
        return self.setup is not None and self.setup.brief.needs_thresholds


def entries_of(
    tree: Tree,
    layouts: Mapping[str, Layout],
    suffixes: Mapping[str, str],
    public: Mapping[str, PublicTable],
    request: Request,
    rng: np.random.Generator,
) -> dict[str, Entry]:
    schemas = {name: _own_schema(tree, name, public) for name in tree.tables}
    bare = {name: _learnt(tree, name, layouts[name]) for name in tree.tables}
    storage = {
        name: {x.name: x for x in layout.columns if schemas[name].spec(x.name).type != "drop"}
        for name, layout in bare.items()
    }
    if not any(storage.values()):
        raise SchemaError("The tables have nothing but keys. Keep at least one other column.")
    keys = {name: spec.keys for name, spec in tree.tables.items()}
    names = Names.of({name: list(x) for name, x in storage.items()}, keys)
    placed, entries = names.placed(request.schema, schemas, request.analyses), {}
    _check_order(tree)
    for name, spec in tree.tables.items():
        seen = {x: (name, x) for x in storage[name]} | names.above(name)
        wide = Schema({x: schemas[table].spec(own) for x, (table, own) in seen.items()})
        columns = [replace(storage[table][own], name=x) for x, (table, own) in seen.items()]
        columns += [Storage(x.name) for x in summaries_of(placed[name].analyses, names)]
        crossing = _crossing(placed[name], wide, columns, list(storage[name]), request, rng)
        rules = tuple(x for x in placed[name].rules if x not in crossing)
        own = _own_request(request, replace(schemas[name], rules=rules, analyses=()), names, name)
        try:
            setup = Setup.of(bare[name], own, rng) if storage[name] else None
        except TabveilError as refusal:
            raise refusal.within(f"In the table {name!r}") from None
        lookups = _domains(tree, name, public)
        if setup:
            known = [declared.stand_in(storage[name][x], schemas[name].spec(x)) for x in lookups]
            setup = replace(setup, lookups=known)
        doubtful = tuple(tree.doubtful.get(name, ()))
        member = Member(
            name, layouts[name], suffixes[name], spec.keys, spec.order, crossing, doubtful
        )
        member.rules += tuple(placed[name].reaching)
        rules_across(names, name, member.rules)
        single = (x for x in spec.keys.lookups if len(x.columns) == 1 and x.columns[0] in lookups)
        features = {x.columns[0]: features_of(x, public) for x in single if x.table in public}
        entries[name] = Entry(member, own, setup, spec.max_rows, placed[name].analyses, features)
    # A table that a sibling's rule names is drawn right after its parent.
    named = names.named_siblings({name: x.member.rules for name, x in entries.items()})
    order = [
        y for x in entries for y in (x, *(y for y in entries if y in named and keys[y].parent == x))
    ]
    return {name: entries[name] for name in order}


def check_time(schema: Schema, order: str) -> None:
    spec = schema.spec(order)
    if spec.derived or spec.type == "drop" or (spec.type == "category" and not spec.ordered):
        raise SettingError(
            f"The rows are in the order of {order!r}, so it must be released as a number, a date "
            "or a category with ordered = true, and not be derived. Change its entry in the schema."
        )


def _check_order(tree: Tree) -> None:
    for spec in tree.tables.values():
        if spec.order:
            check_time(spec.schema, spec.order)


def _own_schema(tree: Tree, name: str, public: Mapping[str, PublicTable]) -> Schema:
    """Without its new keys, and with what its lookups may hold."""
    schema, made = tree.tables[name].schema, tree.made(name)
    columns = {x: y for x, y in schema.columns.items() if x not in made}
    columns |= dict.fromkeys(tree.optional(name), _BLANK_OR_NOT)
    return replace(schema, columns=columns | _domains(tree, name, public))


def _domains(tree: Tree, name: str, public: Mapping[str, PublicTable]) -> dict[str, Spec]:
    """A lookup that is also the order, such as a day of a calendar, is learnt as a time."""
    spec, settled = tree.tables[name], {*tree.made(name), tree.tables[name].order}
    return {
        column: public[link.table].domain(link, key, spec.schema.spec(column))
        for link in reversed(spec.keys.lookups)
        if link.table in public
        for column, key in zip(link.columns, link.key, strict=True)
        if column not in settled
    }


def _learnt(tree: Tree, name: str, layout: Layout) -> Layout:
    """The columns that the table's own model is given."""
    made, optional = tree.made(name), tree.optional(name)
    kept = (x for x in layout.columns if x.name in optional or x.name not in made)
    return replace(
        layout, columns=tuple(Storage(x.name) if x.name in optional else x for x in kept)
    )


def _crossing(
    placed: Placed,
    wide: Schema,
    columns: list[Storage],
    own: list[str],
    request: Request,
    rng: np.random.Generator,
) -> tuple[str, ...]:
    """The rules that name an ancestor's column, once they and the analyses are checked."""
    order = request.dialect.date_order
    declaring.check(list(placed.analyses), columns, wide, order)
    rules = [parse_rule(text, list(wide.columns)) for text in placed.rules]
    rules = [rule for rule in rules if not set(rule.columns) <= set(own)]
    named = ((x, wide.spec(x.name)) for x in columns if any(x.name in r.columns for r in rules))
    known = [declared.stand_in(x, y, order) for x, y in named if y.is_full and not y.derived]
    check_rules(rules, known, rng)
    return tuple(rule.text for rule in rules)


def _own_request(request: Request, schema: Schema, names: Names, table: str) -> Request:
    target = None if request.target is None else names.located(request.target)
    workload = {}
    for key, weight in (request.workload or {}).items():
        given = key if isinstance(key, tuple | frozenset) else [key]
        places = [names.located(str(name)) for name in given]
        if len({home for home, _ in places}) > 1:
            raise SettingError(
                f"The workload's {key!r} spans tables. Name columns of one table.", "workload"
            )
        if all(home == table for home, _ in places):
            workload[tuple(name for _, name in places)] = weight
    own = target[1] if target and target[0] == table else None
    by_row = replace(request, person=None, max_rows=None, order=None, unit=None)
    return replace(by_row, schema=schema, target=own, workload=workload, analyses=())
