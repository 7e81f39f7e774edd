"""Between the survey and the marginals: change the coding so that relations cannot be broken."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import Column, Formula, Stray
from tabveil.columns.encode.relations import Aged, Arithmetic, OneOf, Relation, Sum
from tabveil.privacy.curator import Curator
from tabveil.rules.parse import Rule, columns_of
from tabveil.rules.spell import quoted
from tabveil.synth.budget import Look, Most
from tabveil.synth.discover import ages, anchors, exceptions, habits, products
from tabveil.synth.discover.arithmetic import Search, as_choice, worked_out
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.grouping import seen_bins
from tabveil.synth.discover.survey import Brief, Discovery


def recode(
    curator: Curator,
    found: Discovery,
    brief: Brief,
    rules: Sequence[Rule],
    rng: np.random.Generator,
) -> None:
    columns, notes = found.columns, found.notes
    floor = curator.accountant.rho_left - found.plan.recoding(curator.accountant.rho_left)
    # A column that a formula reads is never worked out itself, so there is no cycle.
    inputs = {name for name in columns if brief.schema.spec(name).derived}
    for name, tree in (pair for rule in rules for pair in rule.definitions()):
        read = columns_of(tree)
        if columns[name].bins and name not in inputs and not any(columns[x].formula for x in read):
            columns[name] = worked_out(columns[name], tree.sql("duckdb"))
            notes[name] = f"{columns[name].kind}, worked out by its rule"
            inputs |= {name, *read}
    compared = [pair for rule in rules for pair in rule.compared()]
    ordered = _search(curator, found, brief, rng) if found.plan.logic and found.sketches else {}

    def afforded(part: float) -> PrivateAsker | None:
        asker = PrivateAsker(
            curator, found.plan.column * part, 0, "ranges", found.subsampling(curator)
        )
        return asker if curator.accountant.rho_left - asker.rho > floor else None

    names = [x for x in found.sketches if columns[x].bins and not columns[x].formula]
    names = [x for x in names if not any(x in product.columns for product in found.products)]
    dated, bases = [x for x in names if columns[x].kind in ("date", "datetime")], set()
    for base, name in anchors.candidates(names, [*compared, *ordered], dated)[: len(names)]:
        if name in dated and columns[base].notation.step < columns[name].notation.step:
            base, name = name, base  # A timestamp can hang on a day, but no day on a timestamp.
        in_order, strays = (base, name) in ordered, ordered.get((base, name), ())
        if anchor := columns[base].anchor:
            # An order carries over to the base's own base only where neither has exceptions.
            in_order = in_order and anchor.least == 0 and not (strays or columns[base].strays)
            base = anchor.column
        free = name not in bases and name != base and not brief.schema.spec(name).cuts
        if (
            free
            and anchors.can_anchor(columns[base], columns[name])
            and (asker := afforded(Look.RANGES))
        ):
            columns[name] = anchors.anchored(
                columns[base], columns[name], asker, found.resolution, in_order
            )
            if columns[name].anchor:
                bases.add(base)
                columns[name] = replace(columns[name], strays=strays if in_order else ())
                notes[name] = f"{columns[name].kind}, modelled as its distance from {base!r}"
    order = list(columns)
    for name in (x for x in names if x not in bases and x not in brief.ruled):
        clustered = not brief.schema.spec(name).cuts and anchors.is_clustered(columns[name])
        if clustered and (asker := afforded(2 * Look.RANGES)):
            near = sorted(
                columns.values(), key=lambda c: abs(order.index(c.name) + 0.1 - order.index(name))
            )
            columns[name] = anchors.scaled(columns[name], near, asker, found.resolution)
            if anchor := columns[name].anchor:
                notes[name] = f"{columns[name].kind}, on a scale that follows {anchor.column!r}"
    born = [c.name for c in columns.values() if c.formula and c.formula.age and c.notation.temporal]
    for name in (x for x in (*born, *dated) if not columns[x].anchor):
        values, asker = values_of(columns[name], columns), afforded(Look.VALUES)
        made = asker and habits.calendar(columns[name], values, asker)
        if made and found.add(made):
            notes[name] += f"; by {', '.join(c.aspect.kind for c in made if c.aspect)} too"


def work_out_products(found: Discovery) -> None:
    """Last of all. Till then a product is modelled too, to tell how its factors go together."""
    for product in found.products:
        column, text = found.columns[product.result.name], products.formula_of(product)
        found.columns[column.name] = replace(column, formula=Formula(text))
        found.notes[column.name] = f"{column.kind}, worked out as {text}{_but(column.strays)}"


def _search(
    curator: Curator, found: Discovery, brief: Brief, rng: np.random.Generator
) -> dict[tuple[str, str], tuple[Stray, ...]]:
    """Returns the pairs (smaller, larger) that are in order, with their exceptions."""
    columns, notes, subsampling = found.columns, found.notes, found.subsampling(curator)
    rho = found.plan.rho
    searcher = PrivateAsker(curator, rho * Most.ARITHMETIC, 0, "logic", subsampling)
    search = Search(searcher, found.rows, rng, found.is_known)
    known = [*found.sketches, *(name for name, x in brief.given.items() if x.bins)]
    free = {name: columns[name] for name in known if name not in brief.ruled}

    def without(names: Iterable[str]) -> list[Column]:
        for name in names:
            del free[name]
        return list(free.values())

    count = found.plan.exceptions(rho)
    asker = PrivateAsker(curator, count, 0, "logic", subsampling)
    aged = ages.find(search, without(()), asker, found.rows)
    groups = search.one_hot(without(x.result.name for x in aged))
    curves = search.curves(without(name for group in groups for name in group.names))
    totals = search.totals(without(x.result.name for x in curves))
    for part in (part for total in totals for part in total.parts):
        columns[part.name] = free[part.name] = part
    found.products = search.products(rest := without(x.total.name for x in totals))
    owns = [[c for c in rest if c.name in product.columns] for product in found.products]
    owns += [[x.argument, x.result] for x in curves]
    needs = [x for x in map(search.needs, owns) if x]
    orders = search.orders(rest)

    arithmetic: list[Arithmetic] = [*aged, *groups, *curves, *totals, *found.products, *orders]
    relations: list[Relation] = [*arithmetic, *needs]
    broken = dict(zip(relations, exceptions.broken_rows(relations, asker).tolist(), strict=True))
    asker = asker.scaled(max(sum(broken[x] > 0 for x in arithmetic), 1) ** -0.5)
    strays = {x: _strays(x, broken[x], found.rows, asker) if broken[x] else () for x in arithmetic}

    for age in aged:
        column, note = ages.recoded(age)
        columns[column.name] = replace(column, strays=strays[age])
        notes[column.name] = f"{column.kind}, {note}{_but(strays[age])}"
    for group in groups:
        if found.add(as_choice(group, columns, strays[group])):
            note = f"one of {group.names[0]!r} to {group.names[-1]!r}{_but(strays[group])}"
            notes |= dict.fromkeys(group.names, note)
    texts = [(x.result, x.text.format(quoted(x.argument.name)), strays[x]) for x in curves]
    texts += [(x.total, " + ".join(map(quoted, x.columns[1:])), strays[x]) for x in totals]
    for column, text, off in texts:
        columns[column.name] = replace(worked_out(column, text), strays=off)
        notes[column.name] = f"{column.kind}, worked out as {text}{_but(off)}"
    for product in found.products:
        columns[product.result.name] = replace(product.result, strays=strays[product])
    ruled: dict[Relation, list[str]] = {x: products.rules_of(x) for x in needs}
    ruled |= {x: [" <= ".join(map(quoted, x.columns[::-1]))] for x in orders}
    for relation, rules in ruled.items():
        if broken[relation]:
            found.tend(rules, broken[relation] / found.rows)
        else:
            found.logic += rules
    return {(x.parts[0].name, x.total.name): strays[x] for x in orders}


def _strays(
    relation: Arithmetic, broken: float, rows: float, asker: PrivateAsker
) -> tuple[Stray, ...]:
    if isinstance(relation, OneOf):
        return exceptions.strays(relation, [(-1, -1), (1, 1)], None, broken, rows, asker)
    column = relation.total if isinstance(relation, Sum) else relation.result
    known = seen_bins(column)
    signs = (-1,) if isinstance(relation, Sum) and relation.at_least else (-1, 1)
    unit = relation.unit if isinstance(relation, Aged) else column.unit
    ranges = exceptions.ranges_of_gaps(unit, known[-1].high - known[0].low, signs)
    emptied = None if column.notation.temporal else column
    return exceptions.strays(relation, ranges, emptied, broken, rows, asker)


def _but(strays: Sequence[Stray]) -> str:
    return f", but in about {100 * sum(x.share for x in strays):.2g}% of rows" if strays else ""
