"""From a table and a request to a `HideProblem`, refusing what cannot be done safely."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from tabveil.columns import declared
from tabveil.columns.personal import holds_ids
from tabveil.columns.schema import Schema, Spec, load_schema
from tabveil.hiding import folds, support
from tabveil.hiding.field import MOST_LEVELS, Reading, RealColumn, Rows, number_forms, ranges
from tabveil.hiding.logic.arithmetic import find_formulas
from tabveil.hiding.logic.declared import declared_logic
from tabveil.hiding.logic.lookups import find_lookups
from tabveil.hiding.logic.relations import gaps_in, in_order
from tabveil.hiding.problem import MOST_EVEN_GROUPS, HideProblem, Roles, tracked
from tabveil.hiding.settings import Cost, HideRequest, Training
from tabveil.io.read.cells import Storage, Table, remark_lines
from tabveil.io.read.dialect import Dialect
from tabveil.leakage.terms import Measure
from tabveil.noiseless.columns import sketch_of
from tabveil.noiseless.reading import Sample, read_sample
from tabveil.runtime import limits
from tabveil.runtime.errors import InputError, SettingError, suggest
from tabveil.runtime.events import as_part, warn

FEWEST_ROWS, _FOLDS = 50, 5  # Judgements. A fifth is held out, so at least 10 rows are.
_RARE = 4  # Rows that earn a label its own level. A judgement.


def read_input(
    data: Any,
    dialect: Dialect | None,
    names: Collection[str],
    categories: Collection[str],
    rng: np.random.Generator,
) -> Sample:
    seed = int(rng.spawn(1)[0].integers(2**63))
    sample = read_sample(data, dialect, names, limits.HELD_CELLS, seed, categories=categories)
    for remark in remark_lines(sample.table.remarks):
        warn(remark)
    return sample


def prepare(
    data: Any, request: HideRequest, rng: np.random.Generator
) -> tuple[Sample, HideProblem]:
    measure, schema = Measure.named(request.leakage, request.alpha), load_schema(request.schema)
    names = (*schema.columns, *request.sensitive, *request.keep)
    sample = read_input(data, request.dialect, names, schema.categories, rng)
    table = sample.table
    if sample.share < 1:
        warn(f"The table is large, so the mechanism is fitted and tested on {sample.note}.")
    declared.released_storage(table.layout, schema, None)
    dropped = _dropped(table.layout.names, request, schema)
    if table.rows < FEWEST_ROWS:
        raise InputError(
            f"The table has {table.rows} rows, too few to learn what gives the secret away or to "
            f"test the result. Give at least {FEWEST_ROWS}."
        )
    order, fields = (request.dialect or Dialect()).date_order, {}
    stored = [s for s in table.layout.columns if s.name not in dropped]
    for storage in tracked("Reading the columns", stored):
        spec = schema.spec(storage.name)
        reading = _reading_of(table, storage, spec, order)
        fields[storage.name] = _describe(table, storage.name, reading, spec)
    roles = _roles(fields, dropped, request, schema)
    if request.even and (count := math.prod(roles.group_counts)) > MOST_EVEN_GROUPS:
        raise SettingError(
            f"The sensitive columns make {count:,} groups between them, and --even takes at most "
            f"{MOST_EVEN_GROUPS}. Hide fewer columns at once, or merge their rarer values.",
            "even",
        )
    rows = {n: f.find(table.cells[n]) for n, f in fields.items()}
    for field, cells in ((f, table.cells[f.name]) for f in roles.kept if len(f.values)):
        rows[field.form_key] = number_forms(cells.texts).astype(np.uint8)[cells.index]
    if request.retain_bits is None:  # That floor is on the columns as a solver draws them.
        roles = _with_found_logic(roles, rows, list(fields))
    rows = folds.assigned(roles, rows | gaps_in(roles.logic, rows))
    places = np.lexsort([rng.random(table.rows), roles.groups(rows)]).argsort()
    held_out = places % _FOLDS == rng.integers(_FOLDS)  # The same share of each sensitive group.
    aims = (request.retain_bits, request.keeps_shares, bool(request.even))
    problem = HideProblem(roles, rows, held_out, measure, request.training or Training(), *aims)
    if request.retain_bits is None:
        problem = replace(problem, barred=support.find(roles, rows))
    return sample, problem


def _dropped(names: list[str], request: HideRequest, schema: Schema) -> tuple[str, ...]:
    """A name on the command line outranks the schema's `drop`."""
    flags = {"--sensitive": request.sensitive, "--keep": request.keep, "--drop": request.drop}
    given: dict[str, str] = {}
    for flag, name in ((flag, name) for flag, listed in flags.items() for name in listed):
        if name not in names:
            raise SettingError(
                f"The table has no column {name!r} for {flag}. {suggest(name, names)}", flag[2:]
            )
        if given.setdefault(name, flag) != flag:
            raise SettingError(
                f"Column {name!r} is given to both {given[name]} and {flag}. Choose one.", flag[2:]
            )
    unwanted = (n for n in names if n not in given and schema.spec(n).type == "drop")
    return (*request.drop, *unwanted)


def _roles(
    fields: dict[str, RealColumn], dropped: tuple[str, ...], request: HideRequest, schema: Schema
) -> Roles:
    useful = {n: f for n, f in fields.items() if n not in (*request.sensitive, *request.keep)}
    if not useful:
        raise SettingError(
            "Every column is sensitive, kept or dropped, so none may change. Keep fewer.", "keep"
        )
    if ids := [n for n, f in useful.items() if _is_identifier(f, schema.spec(n))]:
        raise InputError(
            f"{', '.join(map(repr, ids))} {'looks' if len(ids) == 1 else 'look'} like an "
            "identifier or free text, which links a row to its person and so to the secret. Leave "
            "it out with --drop COLUMN, or publish it as it is with --keep COLUMN. If it is a "
            "quantity or a category, declare its type or its values in the schema."
        )
    for name, cost in (request.costs or {}).items():
        if name not in useful:
            raise SettingError(
                f"{name!r} has a cost, but may not change. {suggest(name, useful)}", "costs"
            )
        useful[name] = _with_cost(useful[name], cost)
    secrets = tuple(_secret(fields[name], schema) for name in request.sensitive)
    kept = tuple(fields[name] for name in request.keep)
    names = list(dict.fromkeys([*fields, *schema.columns, *request.drop]))
    changeable, full = tuple(useful.values()), request.observe == "full"
    logic, rules = declared_logic(schema, names, kept, changeable)
    return Roles(secrets, kept, changeable, full, rules, dropped, logic)


def _with_found_logic(roles: Roles, rows: Rows, names: list[str]) -> Roles:
    """The search never sees a secret. A column with the user's own cost is left to the solver."""
    released = sorted(roles.released, key=lambda field: names.index(field.name))
    declared = {relation.field for relation in roles.logic}
    open_ = [f for f in roles.useful if f not in declared and f.costs is None]
    with as_part(0, 0.7):
        formulas = find_formulas(released, open_, rows, roles.logic)
    with as_part(0.7, 1):
        logic = find_lookups(released, open_, rows, formulas)
    return replace(roles, logic=in_order(logic))


def _secret(field: RealColumn, schema: Schema) -> RealColumn:
    if len(field.texts) < 2:
        raise SettingError(
            f"Column {field.name!r} has one value in every row, so there is nothing to infer. "
            "Name another column with --sensitive.",
            "sensitive",
        )
    if _is_identifier(field, schema.spec(field.name)):
        raise SettingError(
            f"The sensitive column {field.name!r} looks like an identifier. Changing rows hides a "
            "trait, and never who a row is about. Leave it out with --drop, or use "
            "`tabveil synth`.",
            "sensitive",
        )
    return field


def _reading_of(table: Table, storage: Storage, spec: Spec, date_order: str | None) -> Reading:
    if storage.family == "opaque":
        raise InputError(
            f"Column {storage.name!r} holds lists, records or bytes, which cannot be released. "
            "Leave it out with --drop, or convert it to text."
        )
    sketch = sketch_of(table, storage, spec, date_order)
    for warning in sketch.warnings:
        warn(warning)
    if sketch.kind == "category":
        return Reading(missing=spec.missing or (), holds=declared.holds_of(spec, storage))
    holds = "text" if sketch.as_text else "value"
    return Reading(sketch.kind, sketch.notation, spec.missing or (), holds)  # type: ignore[arg-type]


def _describe(table: Table, name: str, reading: Reading, spec: Spec) -> RealColumn:
    """Each number gets its commonest spelling, or "40.0" beside "40" would show what changed."""
    cells = table.cells[name]
    tally = np.bincount(cells.index, minlength=len(cells.texts))
    numbers = reading.numbers(cells)
    common = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
    spelled, labels = common[~np.isnan(numbers[common])], common[np.isnan(numbers[common])]
    values, first, which = np.unique(numbers[spelled], return_index=True, return_inverse=True)
    counts = np.bincount(which, tally[spelled], len(values)).astype(np.int64)
    starts = ranges(values, counts)
    named = min(int((tally[labels] >= _RARE).sum()) + 1, len(labels), MOST_LEVELS - len(starts))
    return RealColumn(
        name,
        reading,
        tuple(cells.texts.gather(np.concatenate([spelled[first], labels]))),
        np.concatenate([counts, tally[labels]]),
        values,
        np.concatenate([starts, len(values) + np.arange(named)]),
        # Two numbers, such as 0 and 1, are labels unless the schema says otherwise.
        numeric=len(values) > (0 if spec.type else 2),
    )


def _with_cost(field: RealColumn, cost: Cost) -> RealColumn:
    """The function sees numbers as floats, with NaN for a missing cell, and labels as strings."""
    values = (field.numbers if len(field.values) else np.array(field.texts))[field.middles]
    costs = np.asarray(cost(values[:, None], values[None, :]), dtype=float)
    if costs.shape == (field.size, field.size):
        costs = np.where(np.isnan(costs), 1 - np.eye(field.size), costs)
        if np.isfinite(costs).all() and costs.min() >= 0 and not costs.diagonal().any():
            return replace(field, costs=costs)
    raise SettingError(
        f"The cost for {field.name!r} must take two arrays that broadcast, and give a finite cost "
        "from 0 up for each pair, with 0 for no change.",
        "costs",
    )


def _is_identifier(field: RealColumn, spec: Spec) -> bool:
    """Whether most rows have a label, or a serial number, that hardly any other row has."""
    if spec.values is not None or spec.type in ("integer", "real"):
        return False
    if not len(field.values):
        return holds_ids(field.name, field.counts[np.array(field.texts) != ""])
    is_number = field.reading.kind in ("integer", "real")
    return is_number and holds_ids(field.name, field.counts[: len(field.values)], field.values)
