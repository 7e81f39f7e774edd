"""How many rows a column's rare codes have, and which of the pieces that nobody saw are real.

Those are the guessed values, the ranges beyond and between the known values, and the spare label.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.encode.questions import Pieces
from tabveil.columns.forms import Sketch
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, threshold
from tabveil.synth.discover import guesses
from tabveil.synth.discover.grouping import FILLER, seen_bins
from tabveil.synth.discover.rare import Counts, Wanted

_COMMON = 0.08
"""The marginals know a code with a larger share of the rows well enough."""
_TALL = 2.5
"""A heap has at least so many times the rows that its bin would give it."""
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


def has_shape(column: Column) -> bool:
    """Whether some code stands for several values."""
    bins = column.regular_bins
    several = len(bins) > len({b.code for b in bins}) or any(b.low < b.high for b in bins)
    return several and not column.formula


class PieceCounts:
    """A class for each code, and after them one for each unseen piece, which its code's lacks."""

    def __init__(
        self, columns: Mapping[str, Column], name: str, evidence: Evidence, blanks: bool = True
    ) -> None:
        """Without `blanks`, no word for a missing cell is guessed."""
        self.column = column = columns[name]
        self._rows, self._usual = evidence.rows, guesses.ticks(column)
        self._runs = [b for b in column.bins if b.code == column.spare]
        spare, texts = column.spare or 0, guesses.texts(column, blanks)
        guessed = [Label(x, spare, role="value" if x else "missing") for x in texts]
        own = [x for x in column.labels if x.code == column.spare]
        self._unseen: list[Bin | Label] = [*self._runs, *own, *guessed]
        classes = {piece: i for i, piece in enumerate(self._unseen, column.size)}
        cut = [(x, classes.get(b, b.code)) for b in column.bins for x in _cut(b, self._usual)]
        points = [b for b, _ in cut if b.low in self._usual]
        classes |= {b: i for i, b in enumerate(points, column.size + len(self._unseen))}
        self._unseen += points
        fine = replace(column, bins=tuple(b for b, _ in cut), labels=(*column.labels, *guessed))
        sets = [classes.get(b, host) for b, host in cut]
        sets += [classes.get(x, x.code) for x in fine.labels]
        size = column.size + len(self._unseen)
        self._question = replace(Pieces.of(fine, columns), sets=tuple(sets), size=size)

        estimate = evidence.estimate((list(columns).index(name),))
        rows, sigma = (estimate.counts, estimate.sigma) if estimate else ([self._rows], 1.0)
        self._marginal = Counts(np.array(rows, float), np.full(column.size, sigma))
        self._counts = Counts(np.zeros(self._question.size), np.full(self._question.size, np.inf))
        usual = [self._usual.get(x.low, 0) if isinstance(x, Bin) else 0 for x in self._unseen]
        self._expected = np.append(self._marginal.rows, usual)
        self._wanted = np.append(self._marginal.rows, np.zeros(len(usual))) < _COMMON * self._rows
        self._wanted[[x.code for x in self._unseen if x.code == column.spare]] = False
        if has_shape(column):
            self._wanted[[b.code for b in column.bins]] = False

    def wanted(self) -> Wanted | None:
        # A label needs less weight than a tail, whose error is that of several classes.
        shares = np.where(self._wanted, 2 * self._expected / self._rows, np.inf)
        return Wanted(self._question, shares) if self._wanted.any() else None

    def observe(self, counts: Counts) -> None:
        self._counts = self._counts.pooled(counts)
        self._expected = np.where(self._wanted, self._counts.rows, self._expected)

    def bins(self) -> tuple[list[Bin], dict[Bin, tuple[float, float]]]:
        """The column's, with the guesses and ranges that may have rows; and the counts of those.

        If they have a shape, its counts take over from these.
        """
        rows, sigmas = self._unseen_rows()
        scores = dict(zip(self._unseen, zip(rows, sigmas, strict=True), strict=True))
        seen = seen_bins(self.column)
        ends = {x for b in seen if b.low == b.high for x in (b.low - 1, b.low + 1)}
        counted, alone = {}, zip(*(x[self.column.size :] for x in self._counts), strict=True)
        for piece, own in zip(self._unseen, alone, strict=True):
            if isinstance(piece, Bin) and piece.low == piece.high and piece.low in self._usual:
                usual = self._usual[piece.low]
                is_next = piece.low in ends and not usual
                count, sigma = scores[piece] if is_next else own
                bar = threshold(sigma, HINT if is_next else LIKELY / len(self._usual))
                # A column of 0s is expected to have 1s, so all of the later counts decide that.
                is_flag = len(seen) == 1 and {seen[0].low, seen[0].high, piece.low} == {0, 1}
                if is_flag or count > max(usual + bar, _TALL * usual):
                    counted[replace(piece, weight=max(count, sigma))] = own
        heaps = {b.low: b.weight for b in counted}
        # Rows that are spread thinly over the guesses show only in their code's count.
        left, sigma = (x[self.column.spare or 0] for x in self._marginal)
        is_lost = left - sum(self.labels().values()) > threshold(sigma, LIKELY)
        runs = [
            b
            for b in self._runs
            if is_lost
            or scores[b][0] > threshold(scores[b][1], HINT)
            or any(b.low <= x <= b.high for x in heaps)
        ]
        if runs or has_shape(self.column):
            self._wanted[[b.code for b in self.column.bins]] = False
            unseen = enumerate(self._unseen, self.column.size)
            self._wanted[[i for i, x in unseen if isinstance(x, Bin)]] = False
        hosts = sorted([*self.column.regular_bins, *runs], key=lambda b: b.low)
        return [x for b in hosts for x in with_heaps(b, heaps)], counted

    def labels(self) -> dict[Label, float]:
        """The unseen labels that stand out, with their rows."""
        found = {}
        counts = (x for x in zip(self._unseen, *self._unseen_rows(), strict=True))
        for piece, rows, sigma in counts:
            is_guess = piece not in self.column.labels
            if isinstance(piece, Label) and rows > threshold(sigma, CLEAR, 1 + 3 * is_guess):
                found[piece] = float(rows)
        return found

    def result(self, sketch: Sketch) -> tuple[Column, dict[int, float], str]:
        """The column with no spare ranges, the rows of the counted codes, and a note's end."""
        column, size, spare = self.column, self.column.size, self.column.spare
        rows, sigmas = self._marginal.pooled(Counts(*(x[:size] for x in self._counts)))
        # A label passed a threshold, so it has rows. A small whole number may have been noise.
        is_faint = (rows < sigmas * threshold(1, LIKELY)) & (np.arange(size) < column.ordered_codes)
        rows = np.where(is_faint & bool(column.bins), 0, np.maximum(rows, sigmas / 2))
        counted = {i: float(rows[i]) for i in np.flatnonzero(self._wanted[:size]).tolist()}
        if spare is None:
            return column, counted, ""
        found = self.labels()
        labels = [x for x in column.labels if x.code != spare]
        own = sorted(found, key=lambda label: label.role in ("other", "omitted"))
        if not own and not column.bins:
            column = _without_strangers(column, sketch)
        added = [replace(x, weight=round(found[x], 3)) for x in own]
        # A code that nothing has stays in the model, and is never drawn.
        labels += added or [Label("", spare, role="omitted")]
        column = replace(column, bins=tuple(column.regular_bins), labels=tuple(labels))
        return column, counted | {spare: sum(found.values())}, _note(added, self._rows)

    def other_rows(self, counted: Mapping[int, float]) -> float | None:
        """Of the codes that are neither blank nor `counted`, if there are any."""
        free = [i for i in range(self.column.size) if i not in counted and i != self.column.blank]
        return max(float(self._marginal.rows[free].sum()), 0) if free else None

    def _unseen_rows(self) -> Counts:
        """Each were it to hold all of the spare code's rows that no other piece clearly does."""
        size, spare = self.column.size, self.column.spare
        rows, sigmas = (x[size:] for x in self._counts)
        if spare is None:
            return Counts(rows, sigmas)
        inside = np.array([x.code == spare for x in self._unseen], bool)
        clear = inside & (rows > sigmas * threshold(1, LIKELY))
        left = self._marginal.rows[spare] - rows[clear].sum() + rows * clear
        spread = np.sqrt(self._marginal.sigmas[spare] ** 2 + (sigmas[clear] ** 2).sum())
        # Many rows left do not vouch for a piece that was counted as empty.
        left = np.minimum(left, np.maximum(rows, 0) + sigmas * threshold(1, HINT))
        is_known = left > rows + spread * threshold(1, HINT)
        return Counts(rows, sigmas).pooled(
            Counts(left, np.where(inside, np.where(is_known, sigmas, spread), np.inf))
        )


def _cut(host: Bin, ticks: Sequence[float] | Mapping[float, float]) -> Iterator[Bin]:
    """Each of the ascending `ticks` in a bin of its own, with the code that it had."""
    start = host.low
    for tick in (x for x in ticks if host.low <= x <= host.high):
        if start < tick:
            yield replace(host, low=start, high=tick - 1)
        yield replace(host, low=tick, high=tick)
        start = tick + 1
    if start <= host.high:
        yield replace(host, low=start)


def with_heaps(host: Bin, heaps: Mapping[float, float]) -> list[Bin]:
    parts = list(_cut(host, heaps))
    taken = sum(heaps.get(b.low, 0) for b in parts)
    height = max(host.weight - taken, host.weight / 10) / (host.high - host.low + 1)
    weights = (heaps.get(b.low) or max(height * (b.high - b.low + 1), FILLER) for b in parts)
    return [replace(b, weight=x) for b, x in zip(parts, weights, strict=True)] if taken else parts


def _without_strangers(column: Column, sketch: Sketch) -> Column:
    """Labels that are all whole numbers can be written as such, once no other text can come."""
    whole = all(_WHOLE.fullmatch(x.text) for x in column.labels if x.role == "value")
    untyped = sketch.storage.family in ("free", "object") and not sketch.as_text
    return replace(column, holds="integer") if whole and untyped else column


def _note(labels: Sequence[Label], rows: float) -> str:
    for label in (x for x in labels if x.role in ("other", "omitted")):
        fate = f"become {label.text!r}" if label.role == "other" else "are left out"
        share = min(label.weight / rows, 1)
        amount = "under 1%" if share < 0.01 else f"about {share:.0%}"
        return f"; rarer ones ({amount} of rows) {fate}"
    return ""
