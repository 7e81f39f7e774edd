"""From a release's models to whole people, a block at a time."""

import gc
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.window import Rows
from tabveil.rules.summaries import summaries_of
from tabveil.runtime import limits
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import report, warn
from tabveil.synth.linked.children import Block, Children, Drawn, codes_of
from tabveil.synth.linked.population import in_turn
from tabveil.synth.linked.record import TreeRecord

_BLOCK_ROWS = 200_000


class TreeDrawing:
    def __init__(
        self,
        record: TreeRecord,
        given: Mapping[str, object],
        rng: np.random.Generator,
        until: str | None = None,
    ) -> None:
        """The tables after `until` are not drawn."""
        self._record, self._rng, top = record, rng, record.top
        names = list(in_turn(record.members))
        self._children = {
            name: Children(record, name, rng)
            for name in names[1 : names.index(until) + 1 if until else None]
        }
        places = {record.located(name, top.name): value for name, value in given.items()}
        if lower := [name for table, name in places if table != top.name]:
            raise SettingError(
                f"Only a column that is the same for a whole person can be given, and {lower[0]!r} "
                "is not. Draw all rows, and filter them.",
                "given",
            )
        for table, name in places.keys() & {x for y in self._children.values() for x in y.totals}:
            raise SettingError(
                f"{name!r} is worked out from the rows below {table!r}, so it cannot be given. "
                "Draw all rows, and filter them.",
                "given",
            )
        pins = {name: value for (_, name), value in places.items()}
        plain = tuple(x for x in top.analyses if not summaries_of([x.analysis], record.names))
        self._exchanges = len(plain) < len(top.analyses) and not pins
        """Whether whole people are made to agree with the analyses, and not just their top rows."""
        self._top, self._plain = top.own.drawing(pins) if top.own else None, plain

    def count(self, asked: int | None, total: int) -> int:
        """By default, as many of `total` as would meet the conditions."""
        return self._top.count(asked, total) if self._top else total if asked is None else asked

    def blocks(self, people: int) -> Iterator[Block]:
        """One or more."""
        record, done, made = self._record, 0, Counter[str]()
        sizes = [(record.rows_each(name), len(x.columns)) for name, x in record.members.items()]
        most = min(min(_BLOCK_ROWS, limits.part_rows(w)) / (n + 1e-9) for n, w in sizes)
        size = max(int(most), 1)
        if people and (unfinished := [x for x, y in record.members.items() if y.unfinished]):
            warn(
                f"The run stopped before it had measured all of {', '.join(unfinished)}. Their "
                "rows owe nothing to their parents or to each other, and may have only keys.",
                "release",
            )
        report("Drawing rows", 0)
        if people > size:
            gc.collect()  # The curator's rows and their children refer to each other.

        def counted(top: Drawn) -> Block:
            block = self.below(top)
            made.update({name: len(drawn.rows) for name, drawn in block.items()})
            return block

        def spare(count: int) -> Block:
            return counted(self.plain_top(min(count, size)))

        agrees = self._exchanges
        for top in self._tops(people, size):
            block = counted(top)
            if agrees:
                from tabveil.synth.linked.agreement import agreeing_people

                exchanged = agreeing_people(record, block, spare, self._rng)
                block, agrees = exchanged or block, exchanged is not None
            yield block
            report("Drawing rows", (done := done + len(top.rows)) / max(people, 1))
        if agrees != self._exchanges:
            warn(
                "The model has too few people to match the analyses of a person's rows, so a fit "
                "on these rows may be far off, even in sign. Go by tabveil estimate.",
                "release",
            )
        for name, children in self._children.items():
            if children.forced > 0.01 * made[name]:
                warn(
                    f"The data hardly ever meets the rules of {name!r}, so {children.forced:,} "
                    "rows were altered at random or left out. Check the rules.",
                    "release",
                )

    def lone_rows(self, count: int) -> Iterator[DecodedRows]:
        """With no table below, the rows need no codes."""
        assert self._top is not None
        report("Drawing rows", done := 0)
        for batch in self._top.batches(count, self._rng, self._plain):
            yield batch
            report("Drawing rows", (done := done + len(batch)) / max(count, 1))

    def plain_top(self, people: int) -> Drawn:
        return self._as_top(self._top.plain(people, self._rng) if self._top else people)

    def below(self, top: Drawn) -> Block:
        block = {top.name: top}
        for name, children in self._children.items():
            block[name] = children.of(block[str(self._record.members[name].parent)])
        for name in reversed(self._children):
            self._children[name].total(block[name])
        for drawn in block.values():
            drawn.rows.children.clear()  # With no cycle, a block is freed as soon as it is written.
        return block

    def _tops(self, people: int, size: int) -> Iterator[Drawn]:
        batches = self._top.batches(people, self._rng, self._plain) if self._top else [None]
        for batch in batches:
            count = people if batch is None else len(batch)
            for at in np.array_split(np.arange(count), max(-(-count // size), 1)):
                yield self._as_top(at.size if batch is None else batch.take(at))

    def _as_top(self, drawn: DecodedRows | int) -> Drawn:
        """A table of nothing but keys has only a number of rows."""
        top = self._record.top
        count, decoded = (drawn, DecodedRows()) if isinstance(drawn, int) else (len(drawn), drawn)
        rows = Rows(np.arange(count), codes_of(top.columns, decoded, count), np.full(count, np.nan))
        rows.values = decoded.values
        return Drawn(top.name, rows, decoded)
