"""Columns of numbers and moments: their frequent values, their ranges."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns import declared
from tabveil.columns.asking import Answer, Asker
from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.column import Column, Label
from tabveil.columns.encode.questions import Form, Keys, Listed, Ranges
from tabveil.columns.forms import Sketch
from tabveil.columns.names import is_id
from tabveil.columns.schema import TEMPORAL
from tabveil.io.read import numbers
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, stands_out, threshold
from tabveil.synth.discover import habits
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.categories import withheld
from tabveil.synth.discover.grouping import SMALL, Resolution, binned
from tabveil.synth.discover.ranges import Span, find_spans

_MAX_SPIKES = 1000
_MAX_WORDS = 8
_FAR_OFF, _MOST_LISTED = 5, 120
"""Judgements: a gap beside the range of the other values, and the longest list of whole numbers."""


def values_of(column: Sketch) -> Values:
    low, high = declared.bounds(column.storage, column.spec, column.notation)
    return Values(column.name, column.notation, column.spec.missing or (), (), low, high)


def spikes_of(column: Sketch) -> dict[float, float]:
    found = sorted((-count, float(key[1:])) for key, count in column.keys.items() if key[0] == "#")
    return {tick: -count for count, tick in sorted(found[:_MAX_SPIKES], key=lambda pair: pair[1])}


def words_of(column: Sketch) -> dict[str, float]:
    """The frequent cells that are no values, commonest first."""
    words = {key[1:]: count for key, count in column.keys.items() if key[0] == "'"}
    return dict(sorted(words.items(), key=lambda item: -item[1]))


def unexplained(column: Sketch, rows: float) -> float:
    """About how many rows have a value that is not a frequent one."""
    return max(
        min(column.present - sum(spikes_of(column).values()), rows - sum(column.keys.values())), 0
    )


def has_unspelled_gaps(column: Sketch) -> bool:
    """Whether cells are missing, though no spelling of them was frequent enough to be released."""
    spelled = any(word.lower() in numbers.MISSING_WORDS for word in words_of(column))
    forms, is_text = column.forms, column.storage.family in ("free", "text")
    if spelled or column.spec.missing is not None or not (forms and is_text):
        return False
    return bool(forms.counts[Form.MISSING] > forms.threshold(HINT))


def common_blank(columns: list[Sketch]) -> str:
    """How most of these columns spell a missing cell."""
    words = (word for column in columns for word in words_of(column))
    spellings = Counter(word for word in words if word.lower() in numbers.MISSING_WORDS)
    return max(spellings, key=spellings.__getitem__, default="")


def usual_blank(column: Sketch, asker: Asker) -> str:
    """A vote among public spellings needs no threshold. A close one changes nothing."""
    votes = asker.histogram(Listed(column.name, numbers.USUAL_BLANKS), 1)
    best = int(votes.counts[:-1].argmax())
    return numbers.USUAL_BLANKS[best] if votes.stands_out(HINT)[best] else column.blank


def is_gappy(column: Sketch) -> bool:
    """Whether the frequent values are many, and most numbers between them are not among them."""
    ticks = list(spikes_of(column))
    return (
        len(ticks) >= 6
        and column.kind not in TEMPORAL
        and len(ticks) < 0.4 * (ticks[-1] - ticks[0])
    )


def are_small_numbers(column: Sketch, rows: float, asker: PrivateAsker) -> bool:
    """Whether a public list of whole numbers holds all the rows. It needs no threshold."""
    values, forms = values_of(column), column.forms
    if column.kind not in ("integer", "real") or column.notation.step != 1 or not forms:
        return False
    ranges = ((-np.inf, -1), *((x, x) for x in range(SMALL)), (SMALL, np.inf))
    answer = asker.histogram(Ranges(values, ranges), 1)
    seen = np.flatnonzero(answer.stands_out()[1:-1])
    others = np.delete(answer.counts[1:-1], seen), answer.counts[[0, -1]]
    if (
        not seen.size
        or answer.sigma > rows / 60
        or any(stands_out(counts, answer.sigma, HINT).any() for counts in others)
        or stands_out(forms.counts[[Form.MISSING, Form.TEXT]], forms.sigma, HINT).any()
    ):
        return False
    column.keys = {f"#{float(x)}": float(answer.counts[x + 1]) for x in seen}
    column.present = sum(column.keys.values())
    return True


def found_quantity(
    column: Sketch, asker: PrivateAsker, rows: float, resolution: Resolution, cuts: Sequence[float]
) -> tuple[Column, str]:
    """Uses about one allowance. Also returns what to tell the steward."""
    spec, spikes, notation = column.spec, spikes_of(column), column.notation
    if asker.clips and is_gappy(column):
        column.keys |= _faint_codes(column, spikes, asker.scaled(0.6))
        spikes = spikes_of(column)
    values, spans = replace(values_of(column), spikes=tuple(spikes)), list[Span]()
    listed = _small_numbers(column, spikes, asker.scaled(0.85))
    if listed:
        spikes, spans = listed
    elif not spikes or column.present > sum(spikes.values()):
        spans = find_spans(values, asker.scaled(0.85), column.kind in ("date", "datetime"))
    spans = [s for s in spans if sum(s.low <= x <= s.high for x in spikes) <= s.high - s.low]
    rest, common = sum(span.count for span in spans), sum(spikes.values())
    named, undeclared = is_id(column.name), spec.type is None
    if (
        column.kind == "integer"
        and undeclared
        and rest > common
        and (named or _is_unique(column, spans, unexplained(column, rows), asker))
    ):
        note = "left empty: it looks like an id. If it is a quantity, declare its type"
        return withheld(column.name), note
    if not spans and not spikes:
        if not spec.is_full:
            note = "left empty: too few rows have a value to learn its range"
            return withheld(column.name, common_blank([column])), note
        assert values.low is not None and values.high is not None
        spans = [Span(values.low, values.high, rows)]
    note = "duration" if notation.elapsed else column.kind
    if spikes:
        note += f", with {len(spikes)} frequent value{'s' if len(spikes) > 1 else ''} kept exact"
    snapped = False
    if undeclared and not listed and (is_gappy(column) or (named and spikes and spans)):
        first, last = (-math.inf, math.inf) if named else _body(spikes)
        inside = [span for span in spans if span.high >= first and span.low <= last]
        odds = 3 if notation.step >= 1 else 20
        # Codes, or heaped amounts. A number drawn between two of them might mean nothing.
        heaped = common if named else common - max(spikes.values())
        if snapped := heaped >= odds * sum(s.count for s in inside):
            spans, spikes = _snapped(spans, spikes, first, last)
            if inside:
                note += "; rarer values between them take the nearest"
    shaped = Column(column.name, column.kind, notation=notation, low=values.low, high=values.high)
    if spans:
        part = float(np.clip((35 * asker.sigma(1) / max(rest, 1)) ** 2, 0.08, 0.4))
        shaped = replace(shaped, roundness=habits.roundness(values, spans, asker.scaled(part)))
    labels, blank, further = _words(column)
    as_text = column.as_text or any(x.role == "value" for x in labels)
    shaped = replace(shaped, missing=further, holds="text" if as_text else "value")
    ticks = sorted({math.ceil(round(cut / notation.step, 6)) for cut in cuts})
    return binned(shaped, spans, spikes, labels, blank, resolution, ticks, snapped), note


def fall_back_to_words(column: Sketch, rows: float) -> None:
    """Noise can make a flag of N and Y look like numbers that are nearly all missing."""
    words = words_of(column)
    if column.forms and not column.spec.type and {x.lower() for x in words} - numbers.NO_ANSWER:
        column.kind, column.keys = "category", words
        column.rest = Answer(np.array([rows - sum(words.values())]), column.forms.sigma)


def _small_numbers(
    column: Sketch, spikes: dict[float, float], asker: PrivateAsker
) -> tuple[dict[float, float], list[Span]] | None:
    """If the frequent values are small whole numbers, the faint ones get codes too."""
    values = replace(values_of(column), spikes=tuple(spikes))
    rest = column.present - sum(spikes.values())
    whole = column.notation.step == 1 and not column.notation.temporal
    if not (whole and spikes and 0 <= min(spikes) <= max(spikes) < SMALL - 3):
        return None
    if len(spikes) < 2 and rest > 0.2 * column.present:  # An amount that is often nothing.
        return None
    ticks = [float(x) for x in range(SMALL) if x not in spikes]
    ranges = ((-np.inf, -1), *((x, x) for x in ticks), (SMALL, np.inf))
    answer = asker.histogram(Ranges(values, ranges), 0.6)
    counts = zip(ticks, answer.counts[1:-1].tolist(), strict=True)
    near = answer.threshold(HINT if len(spikes) > 2 else LIKELY)  # A flag seldom has a third value.
    far = answer.threshold(LIKELY, len(ticks))
    faint = {x: n for x, n in counts if n > (near if x <= max(spikes) + 2 else far)}
    spikes = dict(sorted((spikes | faint).items()))
    if not answer.stands_out()[[0, -1]].any():
        return spikes, []
    halved = replace(values, spikes=tuple(spikes))
    return spikes, find_spans(halved, asker.scaled(0.4), calendar=False)


def _body(spikes: dict[float, float]) -> tuple[float, float]:
    """The least and the greatest, but for one that lies far off, as 999 does from hours of work."""
    ticks = list(spikes)
    reach = _FAR_OFF * (ticks[-2] - ticks[1])
    return ticks[ticks[1] - ticks[0] > reach], ticks[-1 - (ticks[-1] - ticks[-2] > reach)]


def _faint_codes(
    column: Sketch, spikes: dict[float, float], asker: PrivateAsker
) -> dict[str, float]:
    """The whole numbers between frequent ones are a public list, which needs no threshold."""
    first, last = _body(spikes)
    if column.notation.step != 1 or last - first > _MOST_LISTED:
        return {}
    ticks = [float(x) for x in range(int(first), int(last)) if x not in spikes]
    if not ticks:
        return {}
    answer = asker.fine_histogram(Ranges(values_of(column), tuple((x, x) for x in ticks)), 1)
    return {f"#{ticks[i]}": float(answer.counts[i]) for i in np.flatnonzero(answer.stands_out())}


def _is_unique(column: Sketch, spans: list[Span], filled: float, asker: Asker) -> bool:
    """Whether values repeat far less than chance would have them, or are long and never repeat."""
    rows = sum(span.count for span in spans)
    by_chance = sum(w * -math.expm1(-s.count / w) for s in spans for w in [s.high - s.low + 1])
    lengths = [len(str(int(x))) for span in spans for x in (span.low, span.high)]
    serial = min(lengths) == max(lengths) >= 8 and column.storage.dtype != "Duration"
    if not serial and by_chance > 0.97 * rows:
        return False
    present = min(column.present, rows + 2 * math.hypot(*(span.sigma for span in spans)))

    # Repeats are counted from `filled`, as the ranges' sum is noisier and may miss a tail.
    repeats = rows - by_chance

    def seems_so(part: float) -> bool:
        sigma = asker.sigma(part)
        most = repeats - max(threshold(sigma, CLEAR), repeats / 2)
        distinct = asker.variety(Keys(column.name), column.present, part)
        is_varied = distinct > 0.9 * present - threshold(sigma, HINT)
        return is_varied and (serial or filled - distinct < most)

    # A column that is left empty needs no more budget, so it can pay for a finer count.
    return seems_so(0.07) and (serial or seems_so(0.4))


def _snapped(
    spans: list[Span], spikes: dict[float, float], first: float, last: float
) -> tuple[list[Span], dict[float, float]]:
    """Move the rows of the spans between `first` and `last` to the spikes in or nearest to them."""
    ticks, counts = np.array(list(spikes)), np.array(list(spikes.values()), dtype=float)
    outside = []
    for span in spans:
        if span.high < first or span.low > last:
            outside.append(span)
            continue
        distances = np.maximum(np.maximum(span.low - ticks, ticks - span.high), 0)
        nearest = distances == distances.min()
        counts[nearest] += span.count / nearest.sum()
    return outside, dict(zip(ticks.tolist(), counts.tolist(), strict=True))


def _words(column: Sketch) -> tuple[list[Label], list[Label], tuple[str, ...]]:
    """The missing cells and other frequent texts, such as "<5"; the spare's; further spellings."""
    spec = column.spec
    words = {} if spec.is_full else words_of(column)
    absent = [word for word in words if word.lower() in numbers.MISSING_WORDS]
    texts = [word for word in words if word not in absent and word not in (spec.missing or ())]
    if spec.missing is not None:
        absent = [*spec.missing, *(word for word in absent if spec.missing)]
    forms = column.forms
    seen = spec.asked_if or (forms and spec.missing is None and forms.stands_out()[Form.MISSING])
    absent = absent or ([column.blank] if seen else [])
    labels = [Label(text, 0, role="missing") for text in absent[:1]]
    if column.storage.family in ("free", "object", "text", "real"):
        labels += [Label(text, 0) for text in texts[:_MAX_WORDS]]
    possible = not absent and spec.missing is None and not spec.is_full
    spare = [Label(column.blank, 0, role="missing")] if possible else []
    return labels, spare, tuple(dict.fromkeys(absent[1:]))
