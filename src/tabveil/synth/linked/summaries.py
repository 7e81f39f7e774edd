"""A person's summaries in a release: as columns, and in synthetic rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.fields import Field
from tabveil.columns.encode.summaries import MOMENTS, Place, Population, Summary
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.variables import fields_of, value_of
from tabveil.synth.linked.children import Block
from tabveil.synth.linked.record import TreeRecord

_TICKS = 1e18


def inputs_of(record: TreeRecord, summaries: Sequence[Summary]) -> dict[Place, Field]:
    """How each column that they name is read."""
    places = (place for summary in summaries for place in summary.places())
    return {(table, x): fields_of(record.members[table].columns)[x] for table, x in places}


def beside(
    rows: DecodedRows, record: TreeRecord, summaries: Sequence[Summary], block: Block, owners: Array
) -> DecodedRows:
    """Give `rows` the summaries of their `owners`, who are people of the block."""
    ups = {name: x.rows.up for name, x in block.items()}
    decoded = {name: x.decoded for name, x in block.items()}
    for x in summaries:
        numbers = rows.values[x.name] = _values(record, x, ups, decoded).numbers[owners]
        rows.pieces[x.name] = np.where(np.isnan(numbers), 2, numbers > 0)
    return rows


def _values(
    record: TreeRecord,
    summary: Summary,
    ups: Mapping[str, Array],
    decoded: Mapping[str, DecodedRows],
) -> Value:
    fields = inputs_of(record, [summary])

    def read(place: Place) -> Value:
        return value_of(fields[place], record.members[place[0]].columns, decoded[place[0]])

    return summary.of(Population(ups, read))


def column_of(record: TreeRecord, summary: Summary) -> Column:
    """It is only read, and never drawn. Whether it is a date is seen on no rows at all."""
    blank, none = (Label("", 2, role="missing"),), np.zeros(0, int)
    if summary.function == "any":
        return Column(summary.name, "integer", (Bin(0, 0, 0), Bin(1, 1, 1)), blank)
    cells = {name: dict.fromkeys(x.names, none) for name, x in record.members.items()}
    empty = {name: DecodedRows(x, x) for name, x in cells.items()}
    bins = Bin(-_TICKS, -1, 0), Bin(0, _TICKS, 1)
    if _values(record, summary, dict.fromkeys(empty, none), empty).kind == "moment":
        return Column(summary.name, "datetime", bins, blank, MOMENTS)
    return Column(summary.name, "real", bins, blank)
