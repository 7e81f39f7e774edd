"""The evidence sorted by column, so that a question about each column does not search all of it."""

from dataclasses import dataclass

from tabveil.measurements.evidence import Evidence


@dataclass
class _Excerpt(Evidence):
    whole_total: tuple[float, float] = (0.0, 0.0)

    def total(self) -> tuple[float, float]:
        return self.whole_total


def by_column(evidence: Evidence) -> list[Evidence]:
    """For each column the marginals that have it, as they are now. The total is that of all."""
    total = evidence.total()
    excerpts: list[Evidence] = [
        _Excerpt(evidence.domain, whole_total=total) for _ in evidence.domain.sizes
    ]
    for marginal in evidence.marginals:
        for view in marginal.query:
            excerpts[view.column].marginals.append(marginal)
    return excerpts
