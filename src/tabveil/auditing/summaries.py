"""The summaries of a person's rows that analyses name, as cells of each side."""

from tabveil.auditing.options import AuditOptions
from tabveil.auditing.scales import scale_of
from tabveil.auditing.sides import Side, Sides
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.fields import Field
from tabveil.columns.encode.summaries import Place, Population, cells_of
from tabveil.io.read.cells import Cells


def summarised(sides: Sides, side: Side, options: AuditOptions) -> dict[str, Cells]:
    """For each row of the top table. One is left out if the side lacks a column of it."""

    def read(place: Place) -> Value:
        assert sides.tree is not None
        (name, column), real = place, sides.real.tables[place[0]]
        storage = next(x for x in real.layout.columns if x.name == column)
        spec = sides.tree.tables[name].schema.spec(column)
        scale = scale_of(real, storage, spec, options.dialect.date_order)
        missing = ("", *scale.missing, *scale.labels.filter(scale.blanks))
        return Field(column, scale.notation, (), missing).value(side.tables[name].cells[column])

    return {
        x.name: cells_of(x.of(Population(side.parents, read)))
        for x in options.summaries
        if all(column in side.tables[name].cells for name, column in x.places())
    }
