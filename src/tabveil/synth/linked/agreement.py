"""Exchange whole synthetic people for spare ones, until a fit on their summaries is as measured."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.window import Rows
from tabveil.rules.spell import quoted
from tabveil.rules.summaries import summaries_named, summaries_of
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.agreement import agreeing
from tabveil.synth.linked import summaries
from tabveil.synth.linked.children import Block, Drawn
from tabveil.synth.linked.record import TreeRecord

_NUMBER = "\0person"
_DRAWS, _CLOSE, _MOVED = 4, 0.25, 0.03
"""Each draw of spare people is twice the last. They end with a fit within so many standard errors,
and no summary but an outcome changed for a larger share of the people. Judgements."""


def agreeing_people(
    record: TreeRecord, block: Block, draw: Callable[[int], Block], rng: np.random.Generator
) -> Block | None:
    """As `agreeing`, for the top table's analyses, with each table's numbers of rows held too.

    None if the outcomes are so rare in the model that the groups would have to change for them.
    """
    top, names, blocks, drawn = record.top, record.names, list[Block](), list[DecodedRows]()
    made = summaries_of([x.analysis for x in top.analyses], names)
    outcomes = (replace(x.analysis, x=(), where=None, by=None) for x in top.analyses)
    held = {x.name for x in made} - {x.name for x in summaries_of(outcomes, names)}
    made += summaries_named((f"count({quoted(x)})" for x in list(record.members)[1:]), names)
    columns = [*top.columns, *(summaries.column_of(record, x) for x in made)]

    def add(people: Block) -> None:
        own = people[top.name]
        rows = summaries.beside(own.beside({}, ()), record, made, people, own.rows.up)
        rows.pieces[_NUMBER] = rows.values[_NUMBER] = sum(map(len, drawn)) + own.rows.up
        blocks.append(people)
        drawn.append(rows)

    def spare(count: int) -> DecodedRows:
        """All so far. Each try starts anew, so that what a poor one changed does not add up."""
        add(draw(count << len(blocks) - 1))
        return DecodedRows.joined(drawn[1:], drawn[0].pieces)

    add(block)
    for left in reversed(range(_DRAWS)):
        kept, off = agreeing(drawn[0], spare, top.analyses, columns, rng, 1)
        moved = (np.sort(kept.pieces[x]) != np.sort(drawn[0].pieces[x]) for x in held)
        if off < (_CLOSE if left else 1) and all(x.sum() <= _MOVED * x.size for x in moved):
            return _of_people(record, blocks, kept.pieces[_NUMBER])
    return None


def _of_people(record: TreeRecord, blocks: list[Block], people: Array) -> Block:
    """One block of these `people`, who are numbered through all the blocks. It has no codes."""
    found, places = Block(), dict[str, Array]()
    for name in blocks[0]:
        parts, parent = [x[name] for x in blocks], record.members[name].parent
        at, up = people, np.arange(people.size)
        if parent is not None:
            starts = np.cumsum([0, *(len(x[parent].rows) for x in blocks[:-1])])
            ups = [start + x.rows.up for start, x in zip(starts, parts, strict=True)]
            up = places[parent][np.concatenate(ups)]
            at = np.argsort(up, kind="stable")[(up < 0).sum() :]
            up = up[at]
        places[name] = np.full(sum(len(x.rows) for x in parts), -1)
        places[name][at] = np.arange(at.size)
        decoded = DecodedRows.joined([x.decoded for x in parts], parts[0].decoded.pieces)
        above = found.get(parent or "")
        rows = Rows.blank(up, 0, above.rows if above else None)
        found[name] = Drawn(name, rows, decoded.take(at), above)
    return found
