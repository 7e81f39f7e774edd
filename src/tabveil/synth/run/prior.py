"""What `--prior` names: a public table or database, or a release. Its rows are read as they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabveil.columns.tree import Tree
from tabveil.io import archive
from tabveil.io.read.database import Database, chosen, is_database, open_database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.formats import is_input
from tabveil.io.read.header import Expected
from tabveil.io.read.source import Source, open_source
from tabveil.io.read.sql.tables import SqlTable
from tabveil.privacy.accountant import Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.ledger import Ledger, composed
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.errors import SettingError, TabveilError
from tabveil.runtime.events import warn
from tabveil.runtime.files import path_of
from tabveil.synth.linked.entries import Entry
from tabveil.synth.linked.long import PEOPLE, ROWS
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.pipeline.setup import Setup
from tabveil.synth.prior.public import Prior
from tabveil.synth.release.record import Cited, Guarantee
from tabveil.synth.request import Request
from tabveil.synth.run import overlap
from tabveil.synth.run.places import place_of
from tabveil.synth.run.release import Release
from tabveil.synth.stored import loading


def located(given: Any, data: Any, tree: Tree, dialect: Dialect) -> Any:
    """A release or its file; or like `data`, one table or a `Database`. No row is read yet."""
    if isinstance(given, Release) or _is_saved(given):
        return given
    several = isinstance(data, Database)
    usual = data.definition.name if isinstance(data, SqlTable) else ""
    given = chosen(given, several=several, usual=usual)
    if is_database(given, False) != several and not (several and path_of(given)):
        raise _other_shape(several)
    given = open_database(given) if several else given
    pairs = [(data, given)] if dialect.sheet is None else []
    if several:
        pairs = [(data.tables[x], given.tables[x]) for x in tree.written if x in given.tables]
    if any(_is_same(*pair) for pair in pairs):
        raise SettingError(
            "The prior is the private data itself. A prior is not protected, so it must be public "
            "already. Give another, or none.",
            "prior",
        )
    return given


@dataclass(frozen=True)
class Public:
    """The prior, once it is read."""

    name: str
    place: str
    """As `name`, with its folder or its server."""
    tables: Mapping[str, Prior]
    """By the private table that each is for."""
    overlaps: Mapping[str, overlap.Overlap]
    guarantee: Guarantee | None
    """If it is a release."""

    @classmethod
    def read(cls, given: Any, data: Any, setups: Mapping[str, Setup], request: Request) -> "Public":
        """`given` is as `located` returns it. `setups` are those of the private tables."""
        name, guarantee = place_of(given, public=True), None
        names = {table: [x.name for x in own.brief.storage] for table, own in setups.items()}
        found: Mapping[str, Any]
        whole = dict[str, Source]()
        if release := release_in(given):
            found, guarantee = _models(release._fitted(), data, request), release.guarantee
        else:
            whole = _sources(given, setups, request)
            found = whole if isinstance(given, Database) else _capped(whole[ROWS], request)
        tables = {table: Prior(name, x) for table, x in found.items()}
        matched = {x: y.matched(names[x]) for x, y in tables.items() if x in names}
        if not any(matched.values()):
            raise SettingError(
                f"The prior {name} has none of the data's columns. Give its tables and columns the "
                "same names as there, or leave out --prior.",
                "prior",
            )
        for table in (x for x in names if not matched.get(x)):
            warn(
                f"The prior has nothing for the table {table!r}, which is learnt alone.", "setting"
            )
        overlaps = {x: _overlap(whole[x], found[x], matched[x]) for x in whole if matched[x]}
        return cls(name, place_of(given), tables, overlaps, guarantee)

    def handed_to(self, entries: Mapping[str, Entry]) -> dict[str, Entry]:
        handed = dict(entries)
        for name, entry in entries.items():
            if entry.setup and (prior := self.tables.get(name)) and prior.matched(entry.names):
                handed[name] = replace(entry, setup=replace(entry.setup, prior=prior))
        return handed

    def test(self, curator: Curator | LinkedCurator, pay: Callable[[Budget], None]) -> None:
        """Of linked tables, one row of each person is counted in each."""

        def of(table: str, names: Sequence[str]) -> Curator:
            if isinstance(curator, Curator):
                return curator
            return curator.table(table, names, 1, curator.accountant)

        if tables := [(x, of(table, x.question.columns)) for table, x in self.overlaps.items()]:
            overlap.check(self.name, tables, curator.accountant.budget, pay)

    def cited(self, budget: Budget, ledger: Ledger | None) -> Cited:
        """A release cost its people something, and so may its own prior have."""
        if (before := self.guarantee) is None:
            return Cited(self.name)
        unpaid = [x] if before.prior and (x := before.prior.uncounted) else []
        if not (ledger and before.total and ledger.holds(before.total)):
            unpaid.append(before.total or before)
        if not unpaid:
            return Cited(self.name, is_release=True)
        own = ledger.summary() if ledger else budget
        return Cited(self.name, True, composed(unpaid), composed([*unpaid, own]))


def release_in(given: Any) -> Release | None:
    if _is_saved(given):
        return Release(archive.read(given, loading.load))
    return given if isinstance(given, Release) else None


def _is_saved(given: Any) -> bool:
    return (path := path_of(given)) is not None and Path(path).suffix.lower() == ".tvl"


def _is_same(private: Any, public: Any) -> bool:
    """By where they are kept, which the options tell. A copy elsewhere is left to the count."""
    if isinstance(private, SqlTable) and isinstance(public, SqlTable):
        return len({(x.definition.home, x.definition.name) for x in (private, public)}) == 1
    first, second = (x.given if is_input(x) else x for x in (private, public))
    if path_of(first) is None or path_of(second) is None:
        return first is second
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def _other_shape(several: bool) -> TabveilError:
    shapes = "linked tables", "one table"
    data, prior = shapes if several else reversed(shapes)
    return SettingError(f"The data is {data}, but the prior is {prior}. Give {data}.", "prior")


def _models(record: TreeRecord, data: Any, request: Request) -> dict[str, Any]:
    """One table, long or not, takes what a release of one table has for its rows and its people."""
    if (record.layout is None) != (several := isinstance(data, Database)):
        raise _other_shape(several)
    models = record.models
    if several:
        return models
    rows = models.get(ROWS) or models[PEOPLE]
    return {ROWS: rows} | ({PEOPLE: models.get(PEOPLE, rows)} if request.order else {})


def _sources(given: Any, setups: Mapping[str, Setup], request: Request) -> dict[str, Source]:
    if isinstance(given, Database):
        tables = {x: given.tables[x] for x in setups if x in given.tables}
        found = {x: _opened(table, setups[x], request) for x, table in tables.items()}
        given.close()
        return {x: source for x, source in found.items() if source.value_counts.rows}
    return {ROWS: _opened(given, setups[ROWS], request)}


def _capped(rows: Source, request: Request) -> dict[str, Source]:
    person = request.person if request.person in rows.layout.names else None
    cap = 1 if request.order else request.privacy_unit.max_rows
    kept = PrivacyUnit(person, cap).capped(rows)[0]
    if not kept.value_counts.rows:
        with_id = f" with an id in {person!r}" if person else ""
        raise SettingError(f"The prior has no rows{with_id}. Give another, or none.", "prior")
    return {ROWS: rows, PEOPLE: kept} if request.order else {ROWS: kept}


def _overlap(whole: Source, capped: Source, matched: Mapping[str, str]) -> overlap.Overlap:
    """Under a cap, a copy with other ids or in another order keeps other rows. So all count.

    Where few are unique, only equal counts show a copy, and those need the same cap.
    """
    found = overlap.Overlap.of(whole, matched)
    return found if found.is_varied or capped is whole else overlap.Overlap.of(capped, matched)


def _opened(table: Any, setup: Setup, request: Request) -> Source:
    """The flags that say how to read a file are the private one's. This one's is worked out."""
    expected = Expected(setup.layout.names, categories=setup.brief.schema.categories)
    try:
        source = open_source(table, Dialect(date_order=request.dialect.date_order), expected)
        mark = source.layout.decimal or source.shown_decimal(source.layout.names)
    except TabveilError as error:
        if error.setting == "dialect":
            error.add_note("The flags for reading are not for a prior. Save it as CSV or Parquet.")
        raise error.within("In the prior") from None
    return source.with_decimal(mark or ".")
