"""The one way from a run's input to its curator: open, check, charge. Nothing else reads it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tabveil.columns.encode.column import Column
from tabveil.columns.tree import Tree
from tabveil.io.read import header
from tabveil.io.read.database import Database
from tabveil.io.read.implied import implied_table
from tabveil.io.read.source import Source, open_source
from tabveil.io.read.sql.collation import check_spellings
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.inspection import Inspector
from tabveil.privacy.ledger import Ledger, Protected, Run, Test, charge_ledger
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.noise import ExactNoise, Noise
from tabveil.runtime.environment import check_libraries
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.events import checkpoint, report, warn
from tabveil.runtime.executor import Executor
from tabveil.synth import outputs, unit
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.receipt import Receipt, confidential
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import Request
from tabveil.synth.run import structure
from tabveil.synth.run.places import place_of

if TYPE_CHECKING:
    from tabveil.synth.run.prior import Public


class Vetting(NamedTuple):
    """What one table's cells are held against before the charge. See `Curator.vet`."""

    closed: Sequence[Column]
    marked: Sequence[str]
    decimal: str | None = None
    """The decimal mark, if an earlier run knew it."""
    remedy: str | None = None
    """A note for a refusal."""


class Opening:
    """It shows only what is public: the layouts and the public tables. `charge` gives the rest.

    If `data` is no database, all tables of the tree are that one: a lone table is a tree of one,
    and a long table a tree of two.
    """

    def __init__(self, data: Any, tree: Tree, request: Request, executor: Executor) -> None:
        check_libraries()
        report("Reading", 0)
        self._tree, self._request = tree, request
        self._is_database, self._input = isinstance(data, Database), place_of(data)
        self.suffixes = dict.fromkeys(tree.tables, ".csv")
        self.public: dict[str, PublicTable] = {}
        if self._is_database:
            structure.check_links(data, tree)
            self._sources = self._tables_of(data, executor)
            data.close()
        else:
            expected = tree.expected(list(tree.tables)[-1])
            structure.check_unit(data, request)
            person = () if request.person is None else (request.person,)
            check_spellings([(data, person)])
            expected = replace(expected, any_order=not person, links=person)
            source = open_source(data, request.dialect, expected, executor)
            self._sources = dict.fromkeys(tree.tables, source)
        self.layouts = {name: source.public_layout for name, source in self._sources.items()}

    @property
    def is_lone(self) -> bool:
        return not self._is_database and len(self._tree.tables) == 1

    def with_repeated_keys(self) -> Tree:
        """The tree, from now on with the lookups that the headers imply."""
        self._tree = self._tree.with_repeated_keys({x: y.names for x, y in self.layouts.items()})
        return self._tree

    def charge(
        self,
        vettings: Mapping[str, Vetting],
        thresholds: bool,
        noise: Noise,
        receipt: Receipt,
        command: str,
        written: Sequence[Any],
        prior: "Public | None" = None,
    ) -> tuple[Curator | LinkedCurator, Guarantee]:
        """The last refusals and warnings, and then the ledger. `thresholds` is `Budget.of`'s."""
        tree, request = self._tree, self._request
        budget = Budget.of(request.epsilon, request.delta, thresholds=thresholds)
        curator = self._curator(Accountant(budget), noise)
        for name, vetting in vettings.items():
            _vet(curator, name, vetting)
        report("Reading", 1)
        for message in request.cautions():
            warn(message, "setting")
        if unnamed := ", ".join(map(repr, tree.left_out)):
            warn(f"The schema does not name {unnamed}, which is left out.")
        for message in confidential(curator):
            warn(message)
        checkpoint()
        table, key = tree.protected
        protected = Protected(None, request.person)
        if self._is_database:
            protected = Protected(table, ", ".join(key) or None)
        places = tuple(place_of(x) for x in written if x is not None)
        run = Run(**asdict(budget), command=command, input=self._input, outputs=places)
        run = replace(run, prior=prior.place) if prior else run
        test = partial(prior.test, curator) if prior else None
        ledger = self._charged(run, protected, receipt, test)
        # What a draft took from the rows with no noise comes along with a release's columns.
        inherited = bool(prior and prior.guarantee and prior.guarantee.schema_drafted)
        return curator, Guarantee(
            **asdict(budget),
            charges=(),
            person=protected.key,
            max_rows=request.privacy_unit.max_rows if self.is_lone else 1,
            top=None if self.is_lone else tree.top,
            top_dropped=tree.tables[tree.top].drop,
            schema_drafted=request.schema.drafted or inherited,
            schema_reviewed=request.schema.reviewed or inherited,
            private=type(noise) is ExactNoise,
            person_declared=request.person is not None,
            unit_declared=request.unit is not None,
            total=ledger.summary() if ledger else None,
            prior=prior.cited(budget, ledger) if prior else None,
        )

    def _charged(
        self, run: Run, protected: Protected, receipt: Receipt, test: Test | None
    ) -> Ledger | None:
        """A run that ends with the `test` of its prior has spent only that."""
        request, ledger = self._request, None

        def tested(record: Callable[[Budget], None]) -> None:
            def pay(cost: Budget) -> None:
                record(cost)
                receipt.tested = cost.epsilon

            if test:
                test(pay)

        receipt.spent = True  # First, as Ctrl-C may come during the charge.
        try:
            if request.ledger is None:
                tested(lambda _: None)
            else:
                ledger = charge_ledger(request.ledger, run, protected, request.cap, tested)
        except TabveilError:
            receipt.spent = receipt.tested is not None
            raise
        receipt.tested = None
        return ledger

    def _tables_of(self, database: Database, executor: Executor) -> dict[str, Source]:
        tree, dialect, person = self._tree, self._request.dialect, self._request.person
        self.suffixes |= database.suffixes
        for name in tree.public:
            source = database.source(name, dialect, tree.expected(name))
            tree.check_header(name, source.layout.names)
            self.public[name] = PublicTable.of(name, source, tree, self.suffixes[name])
        sources = {}
        for name in tree.written:
            source = database.source(name, dialect, tree.expected(name), executor)
            if person is not None and tree.tables[name].keys.inherited == (person,):
                header.position(f"The top table {name!r}", person, source.layout.names)
            tree.check_header(name, source.layout.names)
            sources[name] = source
        if (top := tree.tables[tree.top]).drop:
            links = [(sources[x], tree.keys[x].inherited) for x in tree.children(tree.top)]
            sources[tree.top] = implied_table(top.keys.primary, links)
        return sources

    def _curator(self, accountant: Accountant, noise: Noise) -> Curator | LinkedCurator:
        """Once the unit of privacy and the output are checked. Only it has the rows from then."""
        tree, request, sources = self._tree, self._request, self._sources
        del self._sources
        inspector = Inspector(sources, tree.keys)
        if self._is_database:
            unit.check_tree(tree, inspector, request.said)
            outlines = {name: table.outline() for name, table in self.public.items()}
            outputs.check_tree(tree, inspector, outlines, self.suffixes, request)
        else:
            unit.check_table(inspector, request)
            outputs.check_table(inspector, tree.top, request)
        if self.is_lone:
            return Curator(sources[tree.top], accountant, noise, request.privacy_unit)
        return LinkedCurator(sources, tree.keys, accountant, noise)


def read_with(curator: Curator | LinkedCurator, table: str, decimal: str) -> None:
    if isinstance(curator, Curator):
        curator.read_with(decimal)
    else:
        curator.read_with(table, decimal)


def _vet(curator: Curator | LinkedCurator, table: str, vetting: Vetting) -> None:
    if vetting.decimal:
        read_with(curator, table, vetting.decimal)
    try:
        if isinstance(curator, Curator):
            curator.vet(vetting.closed, vetting.marked)
        else:
            curator.vet(table, vetting.closed, vetting.marked)
    except TabveilError as refusal:
        if vetting.remedy:
            refusal.add_note(vetting.remedy)
        raise
