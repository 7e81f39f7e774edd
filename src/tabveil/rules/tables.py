"""Rules and analyses among linked tables. Each belongs to the lowest table that it names.

There its table's columns have their own names, and another's has the one name "table.column".
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from tabveil.columns.analysis import Analysis
from tabveil.columns.formula import from_formula
from tabveil.columns.schema import Schema
from tabveil.columns.summaries import is_summary, summaries_in, with_quotes
from tabveil.io.read.keys import Keys
from tabveil.rules.families import AGGREGATES, CALLS, parse_family_rule, parsed
from tabveil.rules.parse import Node
from tabveil.runtime.errors import SchemaError, TabveilError, suggest

Place = tuple[str, str]
"""A table, and one of its columns."""


@dataclass
class Placed:
    """What belongs to one table."""

    rules: list[str] = field(default_factory=list)
    reaching: list[str] = field(default_factory=list)
    """The rules that read more than a row and its ancestors."""
    analyses: dict[Analysis, Analysis] = field(default_factory=dict)
    """Each in that table's names, and as it was declared."""


@dataclass(frozen=True)
class Names:
    columns: Mapping[str, Sequence[str]]
    """The released ones of each table."""
    parents: Mapping[str, str | None]
    single: Collection[str] = ()
    """The tables in which a parent has one row at most."""

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[str]], keys: Mapping[str, Keys]) -> "Names":
        single = [name for name, x in keys.items() if x.is_one_to_one]
        return cls(columns, {name: x.parent for name, x in keys.items()}, single)

    def line(self, table: str) -> list[str]:
        """The table, and its ancestors from the parent upwards."""
        parent = self.parents[table]
        return [table, *(self.line(parent) if parent else ())]

    def above(self, table: str) -> dict[str, Place]:
        return self._called(table, self.line(table)[1:])

    def siblings(self, table: str) -> list[str]:
        """The one-to-one children of its ancestors. Of two such, the later sees the other."""
        line, order = self.line(table), list(self.parents)
        later = order[order.index(table) :] if table in self.single else []
        return [x for x in self.single if self.parents[x] in line[1:] and x not in (*line, *later)]

    def seen(self, table: str) -> dict[str, Place]:
        """The other tables' columns that its rules may name."""
        return self._called(table, [*self.line(table)[1:], *self.siblings(table)])

    def named_siblings(self, rules: Mapping[str, Iterable[str]]) -> set[str]:
        """The tables that must be drawn before their siblings, given each table's placed rules."""
        named = ((x, y.name) for x in rules for text in rules[x] for y in _parsed(text)[1])
        return {self.seen(x)[y][0] for x, y in named if y in self._called(x, self.siblings(x))}

    def _called(self, table: str, others: Sequence[str]) -> dict[str, Place]:
        found = {f"{t}.{x}": (t, x) for t in others for x in self.columns[t]}
        return {name: place for name, place in found.items() if name not in self.columns[table]}

    def located(self, name: str, home: str | None = None) -> Place:
        """A bare name is that of the nearest table from `home` upwards, or of the only one."""
        if found := self._found(name, home):
            return found
        known = [f"{table}.{x}" for table, names in self.columns.items() for x in names]
        raise SchemaError(f"No table has a released column {name!r}. {suggest(name, known)}")

    def placed(
        self, schema: Schema, tables: Mapping[str, Schema], formulas: str | Iterable[str] = ()
    ) -> dict[str, Placed]:
        """`schema` is the whole, and `tables` has each table's part of it."""
        found = {name: Placed() for name in self.columns}
        for home, part in [(None, schema), *tables.items()]:
            for text in part.rules:
                table = self._lowest([text], home, f"The rule {text[:200]!r}", is_rule=True)
                rule = self._spelt(text, home, table)
                reaches = calls_in(rule) or self.named_siblings({table: [rule]})
                (found[table].reaching if reaches else found[table].rules).append(rule)
            for analysis in part.analyses:
                table, local = self.analysis(analysis, home)
                found[table].analyses[local] = analysis
        for text in [formulas] if isinstance(formulas, str) else formulas:
            table, local = self.analysis(analysis := self.formula(text))
            found[table].analyses[local] = analysis
        self._check_totals(found)
        return found

    def _check_totals(self, placed: Mapping[str, Placed]) -> None:
        """A total is worked out last, so only another total's equation may read it."""
        totals, read = dict[Place, str](), dict[Place, str]()
        for table, text in (
            (x, y) for x in placed for y in (*placed[x].rules, *placed[x].reaching)
        ):
            seen, names = self.seen(table), [x.name for x in _parsed(text)[1]]
            parts = parse_family_rule(text, self.columns[table], seen) if calls_in(text) else []
            far = {seen[x][0] for x in names if x in seen} - {self.parents[table]}
            if parts and (self.parents[table] is None or (far and calls_in(text, AGGREGATES))):
                raise SchemaError(
                    f"The rule {text[:200]!r} must be about the rows of one parent. LAG and totals "
                    "read a table that has a parent, and a total goes with that parent alone."
                )
            totals |= {seen[x.total[0]]: x.total[1].sql("duckdb") for x in parts if x.total}
            if not any(x.total for x in parts):
                read |= {seen.get(x, (table, x)): text for x in names}
        for place in totals.keys() & read:
            raise SchemaError(
                f"The rule {read[place][:200]!r} names {place[1]!r}, which is worked out as "
                f"{totals[place]} after all else. Write that total in its place."
            )

    @property
    def spellings(self) -> list[str]:
        """Each column with its table's name, and without."""
        places = [(table, x) for table, names in self.columns.items() for x in names]
        return list(dict.fromkeys([*map(".".join, places), *(x for _, x in places)]))

    def is_summary(self, name: str) -> bool:
        """An analysis may name such a call in any table. It counts as a column of the top one."""
        return is_summary(name) and name not in self.spellings

    def formula(self, text: str) -> Analysis:
        return from_formula(text, list({*self.spellings, *summaries_in(text)}))

    def analysis(self, given: Analysis, home: str | None = None) -> tuple[str, Analysis]:
        optional = {"where": given.where, "time": given.time, "by": given.by}
        texts = [given.y, *given.x, *filter(None, optional.values())]
        texts = [x if self._found(x, home) else with_quotes(x) for x in texts]
        table = self._lowest(texts, home, f"The analysis {given.name!r}")

        def spelt(text: str) -> str:
            place = self._found(text, home)
            return (
                self._name_in(table, place)
                if place
                else self._spelt(with_quotes(text), home, table)
            )

        where, time, by = (x and spelt(x) for x in optional.values())
        x = tuple(map(spelt, given.x))
        local = replace(given, y=spelt(given.y), x=x, where=where, time=time, by=by)
        return table, replace(local, terms=given.products)

    def _found(self, name: str, home: str | None) -> Place | None:
        places = [(table, x) for table, names in self.columns.items() for x in names]
        for fold in (str, str.lower):
            bare = [x for x in places if fold(x[1]) == fold(name)]
            near = [x for table in (self.line(home) if home else ()) for x in bare if x[0] == table]
            found = near[:1] or [x for x in places if fold(".".join(x)) == fold(name)] or bare
            if len(found) > 1:
                choices = " or ".join(map(".".join, found))
                raise SchemaError(f"Several tables have a column {name!r}. Write {choices}.")
            if found:
                return found[0]
        return (next(iter(self.columns)), name) if is_summary(name) else None

    def _lowest(
        self, texts: Sequence[str], home: str | None, what: str, is_rule: bool = False
    ) -> str:
        tables = [home or next(iter(self.columns))]
        for text in texts:
            is_name = not is_rule and self._found(text, home)
            names = [text] if is_name else map(_name_of, _parsed(text)[1])
            try:
                tables += [self._table(name, home) for name in names]
            except TabveilError as refusal:
                raise SchemaError(f"{what} cannot be read. {refusal}") from None
        lowest = max(tables, key=lambda table: len(self.line(table)))
        for table in tables if is_rule else ():
            if set(tables) <= {*self.line(table), *self.siblings(table)}:
                return table
        if aside := set(tables) - set(self.line(lowest)):
            raise SchemaError(
                f"{what} names both {lowest!r} and {min(aside)!r}, of which neither descends from "
                "the other. Name the columns of one table and of its ancestors"
                + (", or of a table that is one to one with an ancestor." if is_rule else ".")
            )
        return lowest

    def _table(self, name: str, home: str | None) -> str:
        """Of a column, or of `table.*`."""
        is_whole = name.endswith(".*") and name[:-2] in self.columns
        return name[:-2] if is_whole else self.located(name, home)[0]

    def _spelt(self, text: str, home: str | None, table: str) -> str:
        """What cannot be parsed is left for `parse_rule` to refuse."""
        (tree, columns), changed = _parsed(text), False
        for column in columns:
            if column.is_star:
                column.replace(exp.Star())
                changed = True
                continue
            name = self._name_in(table, self.located(_name_of(column), home))
            if column.table or name != column.name:
                column.args, changed = {"this": exp.to_identifier(name, quoted=True)}, True
        return tree.sql("duckdb") if tree and changed else text

    def _name_in(self, table: str, place: Place) -> str:
        return place[1] if place[0] == table or self.is_summary(place[1]) else ".".join(place)


def calls_in(text: str, kinds: tuple[type[Node], ...] = CALLS) -> list[Node]:
    tree = _parsed(text)[0]
    return list(tree.find_all(*kinds)) if tree else []


def _name_of(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _parsed(text: str) -> tuple[Node | None, list[exp.Column]]:
    tree = parsed(text)
    return tree, list(tree.find_all(exp.Column)) if tree else []
