"""What the user asks for. Nothing here needs a heavy package."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tabveil.io.read.dialect import Dialect
from tabveil.runtime.errors import SettingError, about, suggest

METHODS = ("auto", "exact", "adversarial", "transport")
OBSERVATIONS = ("full", "useful")

Names = str | Iterable[str]
Cost = Callable[[Any, Any], Any]
"""From two arrays that broadcast, the values before and after, to the cost of each change."""


@dataclass(frozen=True)
class Training:
    """How the adversarial method trains. What is left as None suits the table."""

    loss: Callable[[Any], Any] | None = None
    """Replaces the leakage measure: from the probability that the adversary gives the truth (a JAX
    array) to its loss. The adversary minimises the mean, and the privatizer maximises it."""
    penalty: float | None = None
    """Trains by the thesis's objective with this fixed lambda: a quadratic penalty on each record's
    distortion, one adversary step for each of the privatizer's, and a constant learning rate."""
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float | None = None
    weight_decay: float = 0.0
    steps: int | None = None
    batch: int | None = None

    @about("training")
    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, ("adam", "sgd"))
        for name in ("penalty", "learning_rate", "weight_decay"):
            if getattr(self, name) is not None:
                check_amount(name, getattr(self, name))
        for name in ("steps", "batch"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Integral) and int(value) > 0):
                raise SettingError(f"{name} must be a whole number from 1 up, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class HideRequest:
    """The arguments that `tabveil.hide` and `tabveil.tradeoff` make a problem from."""

    sensitive: tuple[str, ...]
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    schema: Any = None
    method: str = "auto"
    leakage: str = "mi"
    alpha: float | None = None
    observe: str = "useful"
    keep_shares: bool | None = None
    even: bool = False
    dialect: Dialect | None = None
    costs: Mapping[str, Cost] | None = None
    training: Training | None = None
    retain_bits: float | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("observe", self.observe, OBSERVATIONS)
        if not self.sensitive:
            raise SettingError(
                "No column is sensitive. Name at least one with --sensitive.", "sensitive"
            )
        if self.retain_bits is not None:
            check_amount("retain_bits", self.retain_bits)
            if self.keep_shares or self.even:
                raise SettingError(
                    "retain_bits goes with neither keep_shares nor even. Give a distortion.",
                    "retain_bits",
                )
        if self.method not in ("auto", self.solver):
            raise SettingError(
                f"The method {self.method!r} takes neither training nor retain_bits. "
                "Use method='adversarial'.",
                "method",
            )

    @property
    def keeps_shares(self) -> bool:
        """By default they are kept, but for the privacy funnel, which cannot keep them."""
        return self.retain_bits is None if self.keep_shares is None else bool(self.keep_shares)

    @property
    def solver(self) -> str:
        """`method`, unless an argument asks for what only one method can do."""
        return self.method if self.training is None and self.retain_bits is None else "adversarial"


def names_of(names: Names | None) -> tuple[str, ...]:
    """One column or several. A pandas label may be an integer."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    listed: Any = names if several else [] if names is None else [names]
    return tuple(dict.fromkeys(map(str, listed)))


def check_choice(setting: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        what = "observation" if setting == "observe" else setting
        hint = suggest(str(value), choices)
        raise SettingError(f"The {what} {value!r} is unknown. {hint}", setting)


def check_amount(setting: str, value: object) -> float:
    what = "The distortion" if setting == "distortion" else setting
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise SettingError(f"{what} must be a number, not {value!r}.", setting)
    if not 0 <= float(value) < math.inf:
        raise SettingError(f"{what} must be a finite number from 0 up, not {value!r}.", setting)
    return float(value)
