"""Whether cells such as 1:45 are readings of a clock or durations, and how they are spelled."""

import re
from collections.abc import Mapping

import numpy as np

from tabveil.columns.asking import Asker
from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.column import Notation
from tabveil.columns.encode.questions import Facet, Ranges
from tabveil.io.read import dates, durations
from tabveil.measurements.significance import LIKELY

_NIGHT, _EVENING, _BELOW_ZERO = (0, 6 * 3600), (18 * 3600, dates.DAY), (-np.inf, -1)


def pattern_of(name: str, spellings: Mapping[str, int], asker: Asker) -> str | None:
    """None for a clock whose `spellings` say it all, or for neither. Uses up to one allowance."""
    answer = asker.histogram(Facet(name, "clock"), 0.6)
    counts, noise = answer.counts.reshape(2, -1), answer.threshold(LIKELY, answer.counts.size)
    if not (spellings or answer.stands_out().any()):
        return None
    (two, three), long = counts, bool(counts[1].sum() > counts[0].sum())
    digits = max((int(x) for key in spellings for x in re.findall(r"%\.(\d)f", key)), default=0)
    # Times that pass from 59:59 to 1:00:00. Where 24:00:00 is passed too, both start with hours.
    mixed = two[3] > noise and three[:2].max() > noise and three[3] < noise
    if mixed or any(map(durations.is_in_minutes, spellings)):
        pattern = durations.pattern_of(False, True, two[1] > noise, digits)
        return (
            f"{pattern};{durations.pattern_of(True, True, three[1] > noise, digits)}"
            if (three.max() > noise)
            else pattern
        )
    one_digit, zero_first, _, beyond = counts[int(long)]
    padded = bool(zero_first > max(one_digit, noise))
    passes = beyond > noise or any(key.startswith(durations.START) for key in spellings)
    if passes or _seems_elapsed(name, padded, asker):
        long = long or any("%S" in key for key in spellings)
        return durations.pattern_of(True, long, padded, digits)
    if spellings:
        return None
    return ("%-H" if one_digit > noise else "%H") + (":%M:%S" if long else ":%M")


def _seems_elapsed(name: str, padded: bool, asker: Asker) -> bool:
    """Short durations may have a tail past 24:00 that is too thin to see.

    Read as a clock, they would fill the night and not the evening, as few clocks do.
    """
    notation = Notation(True, pattern=durations.pattern_of(True, True, padded))
    ranges = (_BELOW_ZERO, *((low, high - 1) for low, high in (_NIGHT, _EVENING)))
    answer = asker.histogram(Ranges(Values(name, notation), ranges), 0.4)
    (negative, night, evening), noise = answer.counts, answer.threshold(LIKELY, len(ranges))
    return bool(negative > noise or (not padded and night > 2 * max(evening, 0) + noise))
