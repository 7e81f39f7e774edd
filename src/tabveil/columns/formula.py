"""A model's formula, as R writes it, to an `Analysis`. It is parsed, and never executed.

The operators are those of Wilkinson and Rogers: a:b is a product, a*b is a + b + a:b, (a + b)^2
crosses a sum with itself, and - takes a term out.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from sqlglot import exp

from tabveil.columns.analysis import Analysis, ModelName, Variable
from tabveil.columns.r_syntax import QUOTED, arguments, as_sql, call, split, unquoted
from tabveil.columns.summaries import is_summary, with_quotes
from tabveil.runtime.errors import SettingError, suggest

MOST_TERMS = 40
"""The information matrix has half their square in entries, each with its own noise."""
_MOST_CHARACTERS = 5000
_FITTERS = {"lm": "gaussian", "glm": "gaussian", "coxph": ""}
_FAMILIES: dict[str, ModelName] = {
    "gaussian": "linear",
    "binomial": "logistic",
    "poisson": "poisson",
}
_FACTORS = ("factor", "as.factor", "C")
_FUNCTIONS = ("", "I", "log", "ln", "log2", "log10", "log1p", "exp", "sqrt", "abs", "is.na")
_BARE_NAME = re.compile(r"""(?!.*(\s-|-\s|-1$))[^-+*:^|()"'`=<>][^+*:^|("`=<>]*( \([^()]*\))?""")
"""What is taken for one name when the columns are not known."""


@dataclass(frozen=True)
class _Factor:
    text: str
    label: str
    reference: str | None = None


Terms = list[tuple[_Factor, ...]]


class _Problem(Exception):
    pass


def from_formula(formula: str, names: Sequence[str] | None = None) -> Analysis:
    """Without the columns' `names`, they are checked later, and an odd one needs quotes."""
    text = " ".join(str(formula).split())
    try:
        if len(text) > _MOST_CHARACTERS:
            raise RecursionError
        is_linked = names is None or any(map(is_summary, names))
        given = with_quotes(str(formula)) if is_linked else str(formula)
        return _Parser(names).analysis(text, given.strip())
    except RecursionError:
        problem = "is too long, or nested too deeply. Use fewer terms."
    except _Problem as found:
        problem = str(found)
    raise SettingError(f"The analysis {text[:200]!r} {problem}", "analyses")


def all_analyses(
    declared: Iterable[Analysis], formulas: str | Iterable[str], names: Sequence[str]
) -> list[Analysis]:
    """The schema's, then the formulas', each once."""
    texts = [formulas] if isinstance(formulas, str) else formulas
    return list(dict.fromkeys([*declared, *(from_formula(text, names) for text in texts)]))


class _Parser:
    def __init__(self, names: Sequence[str] | None) -> None:
        self._names, self._others = names, list[str]()
        self._has_intercept, self._exposure = True, ""

    def analysis(self, name: str, text: str) -> Analysis:
        text, model, where = self._unwrapped(text)
        sides = split(text, "~")
        if len(sides) != 2 or not all(sides):
            raise _Problem('is no formula. Write one such as "died ~ age + sex".')
        y, time = self._outcome(sides[0])
        self._others = [x for x in self._names or () if not _mentions(sides[0], x)]
        terms = self._sum(sides[1])
        if self._exposure and (time or model not in (None, "poisson")):
            raise _Problem("has an offset, which only a Poisson model takes. Remove it.")
        if time or self._exposure:
            model = "survival" if time else "poisson"
        elif model in (None, "linear") and len(terms) <= (not self._has_intercept):
            model, terms = "mean", [(factor,) for term in terms for factor in term]
        if not self._has_intercept and model not in ("mean", "survival"):
            raise _Problem("has no intercept. That is only for groups' means, as in y ~ 0 + a:b.")
        x = list(dict.fromkeys(factor.text for term in terms for factor in term))
        products = tuple(
            tuple(Variable(x.index(f.text), f.label, f.reference) for f in term) for term in terms
        )
        time = time or self._exposure or None
        return Analysis(name, y, tuple(x), model, where, time, terms=products)

    def _unwrapped(self, text: str) -> tuple[str, ModelName | None, str | None]:
        """The formula, model and rows of a call such as glm(y ~ x, poisson, subset = x > 0)."""
        fitter, inside = call(text)
        if fitter not in _FITTERS:
            return text, None, None
        keys = ["formula", *(["family"] if fitter == "glm" else []), "data", "subset"]
        given = arguments(inside, keys) or {}
        if "formula" not in given or "=" in given.get("family", "") + given.get("data", ""):
            raise _Problem(f"has an argument that is not supported. Give {', '.join(keys)}.")
        family = unquoted(given.get("family", _FITTERS[fitter])).removesuffix("()")
        if family and family.removeprefix("quasi") not in _FAMILIES:
            raise _Problem(f"has the family {family}. Give one of {', '.join(_FAMILIES)}.")
        where = self._expression(given["subset"]) if "subset" in given else None
        return given["formula"], _FAMILIES.get(family.removeprefix("quasi")), where

    def _outcome(self, text: str) -> tuple[str, str | None]:
        """y, and the time of a survival model."""
        function, inside = call(text)
        if function != "Surv":
            return self._expression(inside if function in _FACTORS else text), None
        given = arguments(inside, ["time", "event"]) or {}
        if len(given) != 2:
            raise _Problem("needs Surv(time, event), with one time. Give end - start for it.")
        return self._expression(given["event"]), self._expression(given["time"])

    def _sum(self, text: str) -> Terms:
        terms: Terms = []
        for part in split(text, "+"):
            added, *removed = [part] if self._is_name(part) else split(part, "-")
            terms = _distinct(terms + (self._added(added) if added or not removed else []))
            for own in removed:
                self._has_intercept &= own != "1"
                gone = [set(term) for term in ([] if own == "1" else self._product(own))]
                if gone and not any(set(term) in gone for term in terms):
                    raise _Problem(f"takes out {own}, which is no term. For a difference use I().")
                terms = [term for term in terms if set(term) not in gone]
        return terms

    def _added(self, text: str) -> Terms:
        function, inside = call(text)
        if text in ("0", "1"):
            self._has_intercept = text == "1"
        elif function == "offset":
            if call(inside)[0] != "log" or self._exposure:
                raise _Problem("has an offset that is not one offset(log(time)). Write it so.")
            self._exposure = self._expression(call(inside)[1])
        else:
            return self._product(text)
        return []

    def _product(self, text: str, is_operand: bool = False) -> Terms:
        if self._column(text):
            return [(self._factor(text),)]
        for mark in "*:":
            if len(parts := split(text, mark)) > 1:
                sides = [self._product(part, True) for part in parts]
                return reduce(_crossed if mark == "*" else _multiplied, sides)
        base, *power = split(text, "^")
        if power:
            terms = self._product(base, True)
            if len(terms) < 2 or len(power) > 1 or not re.fullmatch("[1-9]", power[0]):
                raise _Problem(f"has {text}, where ^ crosses terms. For a power write I({text}).")
            return reduce(_crossed, [terms] * int(power[0]))
        if text == "." and self._names is not None:
            return [(_Factor(name, name),) for name in self._others]
        function, inside = call(text)
        if function == "" and _is_group(inside, is_operand):
            return self._sum(inside)
        return [(self._factor(text),)]

    def _factor(self, text: str) -> _Factor:
        function, inside = call(text)
        if self._is_name(text) or function is None:
            name = self._name(text)
            return _Factor(name, self._column(text) or unquoted(text))
        if function in _FACTORS and len(split(inside, ",")) == 1:
            return _Factor(self._expression(inside), unquoted(inside), "")
        if function == "relevel" and len(given := arguments(inside, ["x", "ref"]) or {}) == 2:
            return replace(self._factor(given["x"]), reference=unquoted(given["ref"]))
        if function.lower() not in map(str.lower, _FUNCTIONS):
            raise _Problem(
                f"uses {text[:60]}, which is not supported. A term may use factor(x), "
                f"relevel(x, ref), offset(log(time)), {', '.join(_FUNCTIONS[1:])}."
            )
        return _Factor(self._expression(text if function else inside), text if function else inside)

    def _expression(self, text: str) -> str:
        while not self._is_name(text) and call(text)[0] in ("", "I"):
            text = call(text)[1]
        is_name = self._column(text) or re.fullmatch(rf"{QUOTED}|[\w.$]+", text)
        if is_name or (self._names is None and not re.search("[-+*/%^=<>!(]| [A-Z]{2,} ", text)):
            return self._name(text)
        return as_sql(text, self._column)

    def _name(self, text: str) -> str:
        if name := self._column(text):
            return name
        if self._names is None and self._is_name(text) and text != ".":
            return text if text.isidentifier() else _quoted(unquoted(text))
        if not text:
            raise _Problem("has an operator with nothing on one side. Complete or remove it.")
        raise _Problem(
            f"names {unquoted(text)!r}, which is not a released column. "
            f"{suggest(unquoted(text), self._names) if self._names else ''} "
            "Put a condition or a calculation in parentheses, as in (age >= 65)."
        )

    def _is_name(self, text: str) -> bool:
        if self._names is None:
            return bool(re.fullmatch(QUOTED, text) or _BARE_NAME.fullmatch(text))
        return bool(self._column(text))

    def _column(self, text: str) -> str | None:
        """The known column that `text` names, in any case if only one fits."""
        names = self._names or ()
        name = text if text in names else unquoted(text)
        alike = [name] if name in names else [x for x in names if x.lower() == name.lower()]
        return alike[0] if len(alike) == 1 else None


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", text, re.I))


def _is_group(inside: str, is_operand: bool) -> bool:
    """(a + b) is one term, the sum, unless it stands beside *, : or ^, as in (a + b)*c."""
    is_arithmetic = any(part[:1].isdigit() for part in split(inside, "+*"))
    is_expression = is_arithmetic or len(split(inside, "=<>!&|/%-")) > 1
    return not is_expression and (
        len(split(inside, "+*:" if is_operand else ":")) > 1 or inside == "."
    )


def _multiplied(first: Terms, second: Terms) -> Terms:
    return _distinct([tuple(dict.fromkeys(a + b)) for b, a in itertools.product(second, first)])


def _crossed(first: Terms, second: Terms) -> Terms:
    return _distinct([*first, *second, *_multiplied(first, second)])


def _distinct(terms: Terms) -> Terms:
    found: dict[frozenset[_Factor], tuple[_Factor, ...]] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    if len(found) > 5 * MOST_TERMS:
        raise _Problem(f"has too many terms: the limit is {MOST_TERMS}. Use fewer.")
    return list(found.values())
