"""A column's type and spelling, by noisy votes among its cells."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from tabveil.columns import clocks, declared
from tabveil.columns.asking import Answer, Asker
from tabveil.columns.encode.column import MAX_DECIMALS, Kind, Notation
from tabveil.columns.encode.questions import SEPARATORS, Facet, Form, Keys, Order
from tabveil.columns.schema import TEMPORAL, Spec
from tabveil.io.read import dates
from tabveil.io.read.cells import Storage
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, SURE, threshold

_NUMBERS = [Form.PACKED_DATE, Form.INTEGER, Form.DECIMAL, Form.AMOUNT, Form.POINT_ZERO]


@dataclass
class Sketch:
    """What is known of a column so far."""

    storage: Storage
    spec: Spec
    kind: Kind
    present: float
    """Rows with a value of the column's kind."""
    notation: Notation = field(default_factory=Notation)
    forms: Answer | None = None
    as_text: bool = False
    """Whether a typed output keeps the cells as strings."""
    keys: dict[str, float] = field(default_factory=dict)
    """The frequent cells, with their noisy counts."""
    rest: Answer | None = None
    """The rows that have none of them."""
    blank: str = ""
    """How a missing cell is spelled, if no frequent cell says so."""
    separator: str = ""
    """If many cells look like lists, what parts them."""
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.storage.name


def sketch(
    storage: Storage,
    spec: Spec,
    rows: float,
    asker: Asker,
    date_order: str | None,
    ruled: bool = False,
) -> Sketch:
    """Uses at most one and a half allowances. A column in a rule keeps its plain type."""
    declared.check_supported(storage)
    kind, family, unit = _known_kind(storage, spec), storage.family, spec.unit or ""
    result = Sketch(storage, spec, kind or "category", rows, as_text=bool(unit))
    if family == "object" and spec.type is None:
        strings, others = asker.histogram(Facet(storage.name, "object"), 0.1).counts
        result.as_text = bool(strings > others)
    if kind != "category" and not spec.is_full:
        forms = asker.histogram(Facet(storage.name, "form", unit.strip()), 0.45)
        wordy = forms.counts[Form.TEXT] > max(forms.counts[_NUMBERS].sum(), forms.threshold(SURE))
        if wordy and not unit and kind not in TEMPORAL and (unit := _shape(result, asker, ruled)):
            forms = asker.histogram(Facet(storage.name, "form", unit.strip()), 0.2)
            result.as_text = True
        result.forms, result.kind = forms, kind or _vote(forms)
        result.present = max(rows - max(forms.counts[Form.MISSING], 0), forms.sigma)
        if "Int" in storage.dtype and spec.type is None:
            if forms.counts[Form.PADDED] > max(result.present / 2, forms.threshold(SURE)):
                result.kind = "category"  # Codes with more digits than a float holds.
            elif not ruled and _vote(forms) == "datetime":
                result.kind = "datetime"
    if result.kind == "category" and not spec.derived:
        return result
    result.kind = "real" if result.kind == "category" else result.kind
    result.notation = declared.finest_notation(
        storage, replace(spec, unit=unit), date_order, result.kind
    )
    if result.kind in TEMPORAL:
        _spell_timestamps(result, asker, date_order)
    else:
        _spell_numbers(result, asker)
    return result


def _shape(column: Sketch, asker: Asker, ruled: bool) -> str:
    """The unit, if all numbers have the same one. It also notes a list's separator."""
    answer = asker.histogram(Facet(column.name, "shape"), 0.1)
    counts = np.where(answer.stands_out(), answer.counts, 0)
    if counts[:-2].max() > 0.1 * counts.sum() and not ruled and column.spec.type is None:
        column.separator = SEPARATORS[int(counts[:-2].argmax())]
    if counts[-2] <= 0.9 * counts.sum():
        return ""
    units = asker.frequent(Keys(column.name, units=True), 0.25)
    unit = max(units, key=units.__getitem__, default="")
    return unit if unit and units[unit] > 0.95 * counts[-2] - answer.threshold(HINT) else ""


def _known_kind(storage: Storage, spec: Spec) -> Kind | None:
    if spec.type not in (None, "drop"):
        return spec.type
    if storage.categorical or storage.family in ("boolean", "opaque"):
        return "category"
    return None if storage.family in ("free", "object", "text") else storage.family


def _vote(forms: Answer) -> Kind:
    counts = np.where(forms.stands_out(HINT), forms.counts, 0)
    number, dated = counts[_NUMBERS].sum(), counts[[Form.MOMENT, Form.PACKED_DATE]].sum()
    words = counts[Form.TEXT] + counts[Form.PADDED]
    if max(number, dated) <= max(words, forms.threshold(LIKELY, len(_NUMBERS))):
        return "category"
    if dated > 0.9 * number:
        return "datetime"
    if forms.stands_out()[Form.PADDED] and counts[Form.PADDED] > 0.002 * number:
        return "category"
    pointed = forms.counts[[Form.DECIMAL, Form.POINT_ZERO]].max()
    decimals = pointed > (forms.threshold(LIKELY, 2) if counts[Form.INTEGER] else 0)
    return "real" if decimals or counts[Form.AMOUNT] > number / 2 else "integer"


def _spell_numbers(column: Sketch, asker: Asker) -> None:
    storage, spec, forms = column.storage, column.spec, column.forms
    if forms and forms.counts[Form.AMOUNT] > max(column.present / 2, forms.threshold(CLEAR)):
        patterns = asker.frequent(Keys(column.name, spelling=column.notation), 0.25)
        column.notation = replace(
            column.notation, pattern=max(patterns, key=patterns.__getitem__, default="{}")
        )
    if column.kind != "real" or spec.decimals is not None or storage.family == "integer":
        return
    most = least = storage.scale and min(storage.scale, MAX_DECIMALS)
    if most is None or least is None:
        places = asker.histogram(Facet(column.name, "places", column.notation.unit), 0.2)
        seen = np.flatnonzero(places.stands_out())
        if not seen.size:  # Two places are the commonest, and noise would favour many.
            seen = 1 + np.argmax([places.counts[1:5] + np.array([0, places.sigma, 0, 0])], axis=1)
        most, least = int(seen[-1]), int(seen[0])
    whole = (
        forms and forms.stands_out()[Form.POINT_ZERO] and not forms.stands_out(LIKELY)[Form.DECIMAL]
    )
    step = 1.0 if whole else 10.0**-most
    column.notation = replace(column.notation, step=step, decimals=most, min_decimals=least)
    if most == 0 and spec.type is None and storage.family != "real":
        column.kind = "integer"


def _spell_timestamps(column: Sketch, asker: Asker, date_order: str | None) -> None:
    spec, family = column.spec, column.storage.family
    if family in TEMPORAL:
        if not spec.format and family != "date":
            pattern = column.notation.pattern + ("Z" if column.storage.zone else "")
            column.notation = replace(column.notation, pattern=pattern.replace("T", " "))
        return
    if spec.format or spec.is_full:
        return
    unsure = False
    if date_order is None:
        order = asker.histogram(Facet(column.name, "order"), 0.12)
        lead = order.counts[Order.DAY_FIRST] - order.counts[Order.MONTH_FIRST]
        unsure = abs(lead) < threshold(2**0.5 * order.sigma, LIKELY, 2)
        month_first = -lead > threshold(2**0.5 * order.sigma, HINT)
        column.notation = replace(column.notation, day_first=not month_first)
    found = asker.frequent(Keys(column.name, spelling=column.notation), 0.33)
    pattern, zone = _common_spelling(found) if found else ("", "")
    if not (dates.has_date(pattern) or zone or "%p" in pattern.lower()):
        pattern = clocks.pattern_of(column.name, found, asker.scaled(0.5)) or pattern
    if not pattern:
        pattern = dates.ISO_DATE
        column.warnings.append(
            f"Column {column.name!r} has too few rows to learn how its dates are spelled, so they "
            "are written as ISO dates. Declare its format in the schema."
        )
    step = declared.step_of(pattern)
    if spec.type is None:
        column.kind = (
            "time" if not dates.has_date(pattern) else "date" if step == dates.DAY else "datetime"
        )
    step = dates.DAY if column.kind == "date" else step
    column.notation = replace(column.notation, step=step, pattern=pattern, zone=zone)
    # Nothing in 1:45 says whether it is hours or minutes, so no type of duration can hold it.
    column.as_text |= column.notation.elapsed and "%S" not in pattern and family != "object"
    if unsure and re.match("%-?[dm][-/. ]+%-?[dm]", pattern):
        first = "day" if column.notation.day_first else "month"
        column.warnings.append(
            f"The dates in column {column.name!r} are ambiguous: the day or the month could come "
            f"first. They were read with the {first} first. Settle it with --date-order dmy or "
            "mdy, or with a format in the schema."
        )


def _common_spelling(found: dict[str, int]) -> tuple[str, str]:
    """The commonest layout. A field is unpadded, or a month in full, if any spelling has it so."""

    def layout(key: str) -> str:
        plain = re.sub(r"%\.[12]f", "%.3f", key.partition("|")[0])
        return plain.replace("%-", "%").replace("%B", "%b").replace("[H]", "H")

    totals: dict[str, int] = {}
    for key, count in found.items():
        totals[layout(key)] = totals.get(layout(key), 0) + count
    pattern = max(totals, key=totals.__getitem__)
    # Midnight is often written as the bare date, and a whole second without its fraction.
    pattern = max((p for p in totals if p.startswith(pattern)), key=len)
    alike = {key: count for key, count in found.items() if pattern.startswith(layout(key))}
    for code in ("%-d", "%-m", "%-I", "%B", "%-H"):
        if any(code in key for key in alike):
            pattern = pattern.replace(layout(code), code)
    longest = {key: count for key, count in alike.items() if layout(key) == layout(pattern)}
    return pattern, max(longest, key=longest.__getitem__).partition("|")[2]
