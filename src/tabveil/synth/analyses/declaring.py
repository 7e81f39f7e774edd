"""What can be said of declared analyses before they are measured, and to the steward after."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from sqlglot import exp

from tabveil.columns import declared
from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.column import Column, Notation
from tabveil.columns.encode.expressions import constant
from tabveil.columns.encode.fields import Field, Terms
from tabveil.columns.schema import TEMPORAL, Schema, Spec
from tabveil.io.read.cells import Cells, Storage
from tabveil.rules.parse import Node, columns_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError, TabveilError, suggest
from tabveil.synth.analyses.design import CONDITIONS, design_of, refusal, trees_of
from tabveil.synth.analyses.results import Design, Result
from tabveil.synth.analyses.variables import fields_of

_MOST_ANALYSES = 50


def check(
    analyses: Sequence[Analysis], storage: Sequence[Storage], schema: Schema, order: str | None
) -> None:
    """Each one's syntax and names, and all else that the schema and the header show."""
    if len(analyses) > _MOST_ANALYSES:
        raise SettingError(
            f"There are {len(analyses)} analyses, and the limit is {_MOST_ANALYSES}. They share "
            "one budget, so keep those that matter most.",
            "analyses",
        )
    by_name = {column.name: column for column in storage}
    for analysis in analyses:
        used = {name for tree in trees_of(analysis, by_name) for name in columns_of(tree)}
        design_before(analysis, [by_name[name] for name in used], schema, order)


def design_before(
    analysis: Analysis, storage: Sequence[Storage], schema: Schema, order: str | None = None
) -> Design:
    """As far as the schema and the header settle it. Raises for any mistake that they show."""
    fields = {x.name: _field(x, schema.spec(x.name), order) for x in storage}
    listed = {name for name in fields if schema.spec(name).values is not None}
    terms = tuple(  # Only a declared list of values can show that a reference is wrong.
        tuple(
            replace(x, reference=x.reference and "") if analysis.x[x.index] not in listed else x
            for x in product
        )
        for product in analysis.products
    )
    design, trees = design_of(replace(analysis, terms=terms), fields), trees_of(analysis, fields)
    where = trees.pop() if analysis.where else None
    for tree in filter(None, [*trees, where]):
        for test in tree.find_all(exp.EQ, exp.NEQ, exp.In):
            _check_values(analysis, test, schema, fields)
        _check_varies(analysis, tree, schema, fields, tree is where)
    y, *x = trees[: 1 + len(analysis.x)]
    if isinstance(y, exp.Column) and not fields[y.name].levels:
        low, high = fields[y.name].low or 0, fields[y.name].high or 0
        if design.model in ("logistic", "survival") and (low < 0 or high > 1):
            problem = f"y must be 0 or 1, and {y.name!r} is declared from {low:g} to {high:g}."
            raise refusal(analysis, f"{problem} Give a condition as y, or choose another model.")
    categories = [[name] for name in map(_name, x) if name and not fields[name].notation]
    if columns_of(y) in categories:
        raise refusal(analysis, f"y follows from {columns_of(y)[0]!r} alone. Take that out of x.")
    return design


def _name(tree: Node) -> str | None:
    return tree.name if isinstance(tree, exp.Column) else None


def _field(storage: Storage, spec: Spec, order: str | None) -> Field:
    """A column whose values are not declared is given two, which suit any use as one term."""
    if spec.values is not None or (spec.is_full and not spec.derived):
        return fields_of([declared.stand_in(storage, spec, order)])[storage.name]
    if (spec.type or storage.family) in ("date", "datetime"):
        return Field(storage.name, Notation(temporal=True))
    notation = None if spec.type == "category" else Notation()
    return Field(storage.name, notation, ("0", "1"), low=spec.low, high=spec.high)


def _check_values(
    analysis: Analysis, test: Node, schema: Schema, fields: Mapping[str, Field]
) -> None:
    """Each value that a column is compared with must be one that it can have."""
    sides = [x.unnest() for x in test.iter_expressions()]
    for name, value in itertools.product(filter(None, map(_name, sides)), sides):
        spec = schema.spec(name)
        if spec.values is None or spec.other or not (value.is_string or value.is_number):
            continue
        equal = exp.EQ(this=exp.column(name), expression=value.copy())
        if value.name and 1 not in _outcomes(equal, fields[name], fields[name].levels):
            spelt = value.sql().strip("'")
            problem = f"{name!r} has no value {value.sql()}. {suggest(spelt, fields[name].levels)}"
            raise refusal(analysis, problem)


def _check_varies(
    analysis: Analysis, tree: Node, schema: Schema, fields: Mapping[str, Field], is_where: bool
) -> None:
    """A condition on one column is tried at each of its values, or around each constant."""
    if not isinstance(tree, CONDITIONS) or len(names := columns_of(tree)) != 1:
        return
    field, spec = fields[names[0]], schema.spec(names[0])
    if spec.values is not None:
        found = _outcomes(tree, field, [*field.levels, "", *filter(None, [spec.other])])
    elif field.notation and (points := _points(tree, field, spec)) is not None:
        found = _outcomes(tree, field, points)
    else:
        return
    if 1 not in found or not (0 in found or is_where):
        raise refusal(
            analysis,
            f"{tree.sql()!r} is {'always' if 1 in found else 'never'} true of the values that "
            f"{field.name!r} can have. Check the condition, and the column's entry in the schema.",
        )


def _points(tree: Node, field: Field, spec: Spec) -> Array | None:
    """Numbers that give each outcome of `tree`, if it only compares a column with constants."""
    is_temporal = spec.type in TEMPORAL or bool(field.notation and field.notation.temporal)
    tests = [list(x.iter_expressions()) for x in tree.find_all(exp.Predicate)]
    others = [x for sides in tests for x in sides if not isinstance(x, exp.Column | exp.Null)]
    if is_temporal and spec.type != "time" and all(isinstance(x, exp.Cast) for x in others):
        marks = np.array([constant(x).numbers[0] for x in others])
    elif not is_temporal and all(x.is_number for x in others):
        marks = np.array([float(x.to_py()) for x in others])
    else:
        return None
    points = np.r_[0, 1, marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)]
    return np.r_[np.clip(points, spec.low, spec.high), np.nan]


def _outcomes(tree: Node, field: Field, cells: Sequence[str] | Array) -> set[float]:
    if isinstance(cells, np.ndarray):
        value = field.of_numbers(cells)
    else:
        value = field.value(Cells.each(pl.Series(cells, dtype=pl.String)))
    terms = Terms((field,), tree, (), exp.true(), exp.true())
    return set(terms.of_values({field.name: value}, len(cells))[0].y.tolist())


def parameters_of(analysis: Analysis, columns: Sequence[Column]) -> int:
    """Before there are synthetic rows, the groups of a mean may still be unknown."""
    from tabveil.synth.analyses.measure import parameters

    try:
        return parameters(design_of(analysis, fields_of(columns)))
    except TabveilError:
        return 1 + 2 * len(analysis.x)


def warnings(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        lost = [x for x in result.estimates if x.value is None]
        if result.model is None:
            yield f"The analysis {result.analysis.name!r} was {lost[0].note}"
        elif lost:
            more = f", and {len(lost) - 1} more of its terms were not" if len(lost) > 1 else ""
            yield f"In {result.analysis.name!r}, {lost[0].term} was {lost[0].note}{more}."
