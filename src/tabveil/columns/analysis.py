"""An analysis as it is declared: by a table of the schema, or by a formula."""

from dataclasses import dataclass
from typing import Literal

ModelName = Literal["mean", "linear", "logistic", "poisson", "survival"]


@dataclass(frozen=True)
class Variable:
    """One of an analysis's `x`, as a term uses it."""

    index: int
    label: str
    """As the user wrote it."""
    reference: str | None = None
    """If set, it is a category even if it is a number. An empty one means the first value."""


@dataclass(frozen=True)
class Analysis:
    """Its texts are in the language of the rules, or are the bare names of columns."""

    name: str
    y: str
    x: tuple[str, ...] = ()
    model: ModelName | None = None
    """None: it follows from the type of `y`."""
    where: str | None = None
    time: str | None = None
    """The length of follow-up, or a Poisson model's exposure."""
    by: str | None = None
    """The groups of the survival curves. By default, the first of `x` that has groups."""
    terms: tuple[tuple[Variable, ...], ...] = ()
    """Each is a product. By default each of `x` is a term of its own."""

    @property
    def products(self) -> tuple[tuple[Variable, ...], ...]:
        return self.terms or tuple((Variable(j, text),) for j, text in enumerate(self.x))
