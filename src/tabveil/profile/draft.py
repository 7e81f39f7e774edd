"""`tabveil schema`: a commented schema to edit, read off the data with no noise.

Nothing in a synthesis uses this module.
"""

import json
import math
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from tabveil.columns import forms
from tabveil.columns.encode.column import Notation
from tabveil.columns.encode.questions import Form
from tabveil.columns.forms import Sketch
from tabveil.columns.schema import TEMPORAL, Spec
from tabveil.io.read import dates, numbers
from tabveil.io.read.cells import Layout, Storage, Table
from tabveil.io.read.source import Source
from tabveil.privacy.unit import has_id_name
from tabveil.profile import large
from tabveil.profile.asking import ExactAsker

RARE = 10
"""A value in fewer rows than this is marked, and left out until the steward puts it back."""
_MOST_VALUES = 5000
_PREAMBLE = f"""\
# CONFIDENTIAL until reviewed. `tabveil schema` drafted this file from the data, without noise.
#
# Whatever a schema declares is published as it is, outside the privacy guarantee. So:
#   - keep only values and bounds that one could know without seeing the data;
#   - values in fewer than {RARE} rows are marked "rare" and commented out: restore those that
#     belong to a public list, and delete the others;
#   - delete any key or column that you doubt, and `tabveil synth` will learn it privately.
# Then set reviewed = true. Keep the [draft] table: it lets the release record where this came from.

[draft]
reviewed = false
"""
_RULES = """
# [rules]  # SQL conditions that every released row satisfies
# always = ["age >= 16 OR marital = 'single'"]
"""


def drafted(table: Table, date_order: str | None) -> tuple[str, list[str]]:
    """The schema's text, and warnings for the steward."""
    return _drafted(table.layout, dict.fromkeys(table.cells, table), table.rows, date_order)


def drafted_source(source: Source, date_order: str | None) -> tuple[str, list[str]]:
    """As `drafted`, for a table of any size."""
    if source.table is not None:
        return drafted(source.table, date_order)
    tables = large.columns_of(source, date_order)
    return _drafted(source.layout, tables, source.value_counts.rows, date_order)


def _drafted(
    layout: Layout, tables: Mapping[str, Table], rows: int, date_order: str | None
) -> tuple[str, list[str]]:
    """A column's table may have only a sample of the `rows`."""
    sections, warnings = [_PREAMBLE], []
    for storage in layout.columns:
        bare = re.fullmatch("[A-Za-z0-9_-]+", storage.name)
        name = storage.name if bare else _quoted(storage.name)
        if storage.family == "opaque":
            sections.append(f'[columns.{name}]\ntype = "drop"  # Its type is not supported.\n')
            continue
        seen = int((table := tables[storage.name]).counts(storage.name).sum())
        sketch = forms.sketch(storage, Spec(), seen, ExactAsker(table), date_order)
        lines = [
            f"[columns.{name}]",
            *_entry(table, sketch, rows),
            *(f"# {w}" for w in sketch.warnings),
        ]
        sections.append("\n".join(lines) + "\n")
        warnings += sketch.warnings
    return "\n".join(sections) + _RULES, warnings


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _entry(table: Table, sketch: Sketch, rows: int) -> list[str]:
    cells = table.cells[sketch.name]
    counts = table.counts(sketch.name)
    tally = dict(zip(cells.texts, counts.tolist(), strict=True))
    if sketch.kind == "category":
        return _category(sketch.storage, tally, table.levels.get(sketch.name, []))
    if sketch.kind == "real" and sketch.notation.step == 1:
        sketch.kind, sketch.notation = "integer", Notation()
    values = sketch.notation.read(cells)
    present = ~np.isnan(values)
    words = {text: tally[text] for text in cells.texts.filter(pl.Series(~present))}
    strange = [text for text in words if text.lower() not in numbers.MISSING_WORDS]
    if len(strange) > 8 and sketch.forms and sketch.forms.counts[Form.TEXT] > 0.01 * counts.sum():
        return _category(sketch.storage, tally, table.levels.get(sketch.name, []))
    if not present.any():
        return ["# Every cell is empty."]
    distinct, filled = np.unique(values[present]).size, counts[present].sum()
    if sketch.kind == "integer" and has_id_name(sketch.name) and filled < RARE * distinct:
        return ['type = "drop"  # Looks like an id.']
    if (
        sketch.kind == "integer"
        and distinct == filled > 20
        and np.ptp(values[present]) < 10 * filled * rows / counts.sum()
    ):
        return ['type = "drop"  # Looks like a row number.']
    low, high = values[present].min(), values[present].max()
    common_ends = min(counts[values == low].sum(), counts[values == high].sum()) >= RARE
    lines = [f'type = "{sketch.kind}"', *_range(sketch, low, high, common_ends)]
    absent = sorted(
        (t for t in words if t not in strange or words[t] >= RARE), key=lambda t: (-words[t], t)
    )
    if absent:
        lines.append(f"missing = [{', '.join(map(_quoted, absent))}]")
    if any(words[text] < RARE for text in strange):
        fate = "missing" if absent else "a middle value"
        lines.append(f"# A few cells hold rare text, which is not listed. They count as {fate}.")
    return lines


def _category(storage: Storage, tally: dict[str, int], levels: list[str]) -> list[str]:
    texts = [text for text in levels or sorted(tally) if text and text in tally]
    if not texts:
        return ["# Every cell is empty."]
    rare_rows = sum(tally[text] for text in texts if tally[text] < RARE)
    filled = sum(tally[text] for text in texts)
    if len(texts) > _MOST_VALUES or (
        len(texts) > 20 and 2 * len(texts) > filled and 2 * rare_rows > filled
    ):
        return ['type = "drop"  # Looks like an id or free text.']
    bare = storage.family in ("integer", "boolean")
    listed = [(text if bare else _quoted(text), tally[text] >= RARE) for text in texts]
    entries = [f"    {text}," if common else f"    # {text},  # rare" for text, common in listed]
    if rare_rows == filled:
        return ['type = "category"', "# values = [", *entries, "# ]"]
    lines = ['type = "category"', "values = [", *entries, "]"]
    lines += ["ordered = true"] * storage.ordered
    lines += ['missing = [""]'] * ("" in tally)
    return lines + ['other = "(other)"  # Takes the rare values.'] * (
        rare_rows > 0 and not bare and "(other)" not in tally
    )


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
        return lines + [f"format = {_quoted(notation.pattern)}"] * (
            sketch.storage.family not in TEMPORAL
        )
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
    lines += [f"unit = {_quoted(notation.pattern.removeprefix('{}'))}"] * bool(notation.unit)
    return lines + [f"decimals = {notation.decimals}"] * (sketch.kind == "real")
