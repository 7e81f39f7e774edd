"""`tabveil schema`: a commented schema to edit, read off the data with no noise."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tabveil.columns.encode.column import Notation
from tabveil.columns.forms import Sketch
from tabveil.columns.personal import holds_ids
from tabveil.columns.schema import TEMPORAL, Spec
from tabveil.io.read import dates, header, numbers
from tabveil.io.read.cells import Storage, Table
from tabveil.io.read.source import Source
from tabveil.noiseless.columns import is_code_list, sketch_of
from tabveil.noiseless.links import hashed
from tabveil.privacy.repeated import repeated_id
from tabveil.profile import large
from tabveil.profile.holders import RARE, Holders, holders

_MOST_VALUES = 5000
PREAMBLE = f"""\
# CONFIDENTIAL until reviewed. `tabveil schema` drafted this file from the data, without noise.
#
# Whatever a schema declares is published as it is, outside the privacy guarantee. So:
#   - keep only values and bounds that one could know without seeing the data;
#   - values of fewer than {RARE} people are marked "rare" and commented out: restore those that
#     belong to a public list, and delete the others;
#   - delete any key or column that you doubt, and `tabveil synth` will learn it privately.
# Then set reviewed = true: until then `tabveil synth` refuses this file. Keep the [draft] table: it
# lets the release record where this came from.

[draft]
reviewed = false
"""
_RULES = """
# [rules]  # SQL conditions that every released row satisfies
# always = ["age >= 16 OR marital = 'single'"]
"""


def drafted_source(
    source: Source, date_order: str | None, person: str | None = None
) -> tuple[str, list[str]]:
    """The text, and warnings for the steward. By default, `person` is any repeated id."""
    layout, counts, people, warnings = source.layout, source.value_counts, None, []
    if person is None and (person := repeated_id(source)):
        warnings.append(
            f"Column {person!r} looks like a person's id, so the draft counts people by it. If "
            "another column is, draft again with --person COLUMN."
        )
    if person is not None:
        header.position("The table", person, layout.names)
        parts = ((table, hashed(table.cells[str(person)])) for table in source.tables())
        people = holders(parts, [x for x in layout.names if x not in (*counts.partial, person)])
    held = source.table
    tables = dict.fromkeys(held.cells, held) if held else large.columns_of(source, date_order)
    entries = {
        x.name: entry_of(tables[x.name], x, counts.rows, date_order, people)
        if x.name != person
        else ColumnDraft(['type = "drop"  # A person\'s id.'])
        for x in layout.columns
    }
    sections = [entry.section("columns", name) for name, entry in entries.items()]
    doubts = [doubt for entry in entries.values() for doubt in entry.doubts]
    return "\n".join([PREAMBLE, *sections]) + _RULES, warnings + doubts


class ColumnDraft(NamedTuple):
    lines: Sequence[str]
    doubts: Sequence[str] = ()

    def section(self, within: str, name: str) -> str:
        lines = [f"[{within}.{key_of(name)}]", *self.lines, *(f"# {x}" for x in self.doubts)]
        return "\n".join(lines) + "\n"


def entry_of(
    table: Table, storage: Storage, rows: int, date_order: str | None, people: Holders | None
) -> ColumnDraft:
    """`table` may have only a sample of the `rows`."""
    if storage.family == "opaque":
        return ColumnDraft(['type = "drop"  # Its type is not supported.'])
    sketch = sketch_of(table, storage, Spec(), date_order)
    own = None if people is None else people.get(storage.name, {})
    return ColumnDraft(_entry(table, sketch, rows, own), sketch.warnings)


def key_of(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else quoted(name)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _entry(table: Table, sketch: Sketch, rows: int, people: Mapping[str, int] | None) -> list[str]:
    """With no `people`, each row is one."""
    cells = table.cells[sketch.name]
    counts = table.counts(sketch.name)
    tally = dict(zip(cells.texts, counts.tolist(), strict=True))
    common = {
        text for text, count in (tally if people is None else people).items() if count >= RARE
    }
    if sketch.kind == "category" or is_code_list(table, sketch):
        return _category(sketch.storage, tally, common, table.levels.get(sketch.name, []))
    if sketch.kind == "real" and sketch.notation.step == 1:
        sketch.kind, sketch.notation = "integer", Notation()
    values = sketch.notation.read(cells)
    present = ~np.isnan(values)
    words = {text: tally[text] for text in cells.texts.filter(pl.Series(~present))}
    strange = [text for text in words if text.lower() not in numbers.MISSING_WORDS]
    if not present.any():
        return ["# Every cell is empty."]
    distinct, index = np.unique(values[present], return_inverse=True)
    each, subsampling = np.bincount(index, counts[present]), rows / counts.sum()
    if sketch.kind == "integer" and holds_ids(sketch.name, each, distinct, subsampling):
        return ['type = "drop"  # Looks like an id or a row number.']
    low, high = values[present].min(), values[present].max()
    common_ends = all(common.intersection(cells.texts.filter(values == x)) for x in (low, high))
    lines = [f'type = "{sketch.kind}"', *_range(sketch, low, high, common_ends)]
    absent = sorted(
        (t for t in words if t not in strange or t in common), key=lambda t: (-words[t], t)
    )
    if absent:
        lines.append(f"missing = [{', '.join(map(quoted, absent))}]")
    if any(text not in common for text in strange):
        fate = "missing" if absent else "a middle value"
        lines.append(f"# A few cells hold rare text, which is not listed. They count as {fate}.")
    return lines


def _category(
    storage: Storage, tally: dict[str, int], common: set[str], levels: list[str]
) -> list[str]:
    texts = [text for text in levels or sorted(tally) if text and text in tally]
    if not texts:
        return ["# Every cell is empty."]
    rare_rows = sum(tally[text] for text in texts if text not in common)
    filled = sum(tally[text] for text in texts)
    if len(texts) > _MOST_VALUES or holds_ids(storage.name, np.array([tally[x] for x in texts])):
        return ['type = "drop"  # Looks like an id or free text.']
    bare = storage.family in ("integer", "boolean")
    listed = [(text if bare else quoted(text), text in common) for text in texts]
    entries = [f"    {text}," if kept else f"    # {text},  # rare" for text, kept in listed]
    if rare_rows == filled:
        return ['type = "category"', "# values = [", *entries, "# ]"]
    lines = ['type = "category"', "values = [", *entries, "]"]
    if storage.ordered:
        lines.append("ordered = true")
    if "" in tally:
        lines.append('missing = [""]')
    if rare_rows and not bare and "(other)" not in tally:
        lines.append('other = "(other)"  # Takes the rare values.')
    return lines


def _range(sketch: Sketch, low: float, high: float, common_ends: bool) -> list[str]:
    notation = sketch.notation
    if sketch.kind in TEMPORAL:
        first, last = dates.stamps(np.array([low, high])).dt.year()
        ends = (
            ("00:00:00", "23:59:59")
            if sketch.kind == "time"
            else (f"{first:04}-01-01", f"{last:04}-12-31")
        )
        lines = [f"min = {ends[0]}", f"max = {ends[1]}"]
        if notation.zone or notation.elapsed:  # No format can say so, and it is left to be learnt.
            return [f"# {line}" for line in lines]
        is_typed = sketch.storage.family in TEMPORAL
        return lines if is_typed else [*lines, f"format = {quoted(notation.pattern)}"]
    # Each bound moves strictly outwards, unless it is 0, so that neither is one person's value.
    unit = max(10.0 ** math.floor(math.log10(max(high - low, notation.step))), notation.step)
    unit = unit / 2 if high - low < 2 * unit and unit > notation.step else unit
    outer = (
        (math.ceil(round(low / unit, 9)) - 1) * unit,
        (math.floor(round(high / unit, 9)) + 1) * unit,
    )
    bounds = (
        max(outer[0], 0) if low >= 0 else outer[0],
        min(outer[1], 0) if high <= 0 else outer[1],
    )
    if sketch.kind == "integer" and high - low < 10 and common_ends:  # A few codes.
        bounds = (low, high)
    lines = [
        f"{key} = {numbers.spell(x, notation.decimals, 0)}"
        for key, x in zip(("min", "max"), bounds, strict=True)
    ]
    if notation.unit:
        lines.append(f"unit = {quoted(notation.pattern.removeprefix('{}'))}")
    return [*lines, f"decimals = {notation.decimals}"] if sketch.kind == "real" else lines
