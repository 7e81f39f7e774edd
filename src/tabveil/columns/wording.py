"""What a column's codes count, in words.

The bins say which values are drawn. More than that was counted: a value beyond the last bin was
clamped to it, or lay in a tail that was then too thin to keep.
"""

from collections.abc import Collection

from tabveil.columns.encode.column import Bin, Column, Label

_RUN = 6
"""The fewest exact values of which the last may take those beyond it, as in `grouping.py`."""


def counted(column: Column, codes: Collection[int], clamped: bool = False) -> str:
    """Where each declared value has a bin, they keep their spelling, unless `clamped` is set."""
    texts = [_span(column, run, clamped) for run in _runs(column, codes)]
    texts += [_label(column, label) for label in column.labels if label.code in codes]
    return " | ".join(texts[:20]) + (f" | {len(texts) - 20} more" if texts[20:] else "")


def _runs(column: Column, codes: Collection[int]) -> list[list[Bin]]:
    """The bins of `codes` that follow one another."""
    runs: list[list[Bin]] = []
    for i, b in enumerate(column.bins):
        if b.code not in codes:
            continue
        if runs and runs[-1][-1] is column.bins[i - 1]:
            runs[-1].append(b)
        else:
            runs.append([b])
    return runs


def _span(column: Column, run: list[Bin], clamped: bool) -> str:
    low, high = run[0].low, run[-1].high
    below, above = (_is_open(column, run, end, clamped) for end in (0, -1))
    if below and above:
        return "any value"
    if not (below or above):
        earlier = [b for b in column.bins if b.low < low]
        # Of what lies below a range, the spare code has only the negative values.
        if 0 < low < high and earlier and all(b.code == column.spare for b in earlier):
            low = 0 if earlier[-1].high < 0 else low
        return column.span(low, high)
    is_dated = column.notation.temporal and not (column.anchor or column.notation.elapsed)
    word = (("less", "more"), ("earlier", "later"))[is_dated][above]
    edge, bound = (high, column.high) if above else (low, column.low)
    if low < high and edge == bound and not column.anchor:
        return f"{column.span(low, high)}, or {word}"
    inner = low if above else high
    return f"{column.span(inner, inner)} or {word}"


def _is_open(column: Column, run: list[Bin], end: int, clamped: bool) -> bool:
    """Whether the values beyond the run's first (0) or last (-1) bin are counted in it."""
    bins, low, high = column.bins, run[0].low, run[-1].high
    if run[end] is not bins[end]:
        return False
    edge, bound = (high, column.high) if end else (low, column.low)
    if column.anchor:
        bound = None if end else column.anchor.least
    if not end and edge == 0 and (column.spare is not None or (bound == 0 and not clamped)):
        return False
    if low < high:
        return True
    if edge == bound or column.spare is None:
        is_list = edge == bound and all(b.low == b.high for b in bins)
        return len(bins) > 2 and (clamped or not is_list)
    # The spare code has what lies beyond an exact value, unless a run of values ends there.
    if len(bins) < _RUN or run[end].code == column.spare or 0 < edge <= column.unit:
        return False
    return (low - bins[-2].high if end else bins[1].low - high) <= column.unit


def _label(column: Column, label: Label) -> str:
    if label.role == "loose" and column.anchor:
        return f"(no {column.anchor.column})"
    return label.text or ("(anything else)" if label.role == "omitted" else "")
