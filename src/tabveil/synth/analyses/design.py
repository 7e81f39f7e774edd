"""From a declared analysis to its terms. Texts are parsed as rules are, and never executed."""

import itertools
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from sqlglot import exp

from tabveil.columns.analysis import Analysis, ModelName, Variable
from tabveil.columns.encode.expressions import FUNCTIONS, numbers_of
from tabveil.columns.encode.fields import Field, Terms
from tabveil.columns.formula import MOST_TERMS
from tabveil.columns.slips import slip_in
from tabveil.rules.parse import Node, columns_of, parse_rule
from tabveil.rules.spell import literal, quoted
from tabveil.runtime.errors import SettingError, TabveilError, suggest
from tabveil.synth.analyses.results import INTERCEPT, Design

MOST_GROUPS = 8
_LARGEST_BOUND = 1e9
"""A wider one is that of the column's storage, and is not worth a note."""
_SUPPORTS = {"logistic": "binary", "survival": "binary", "poisson": "count"}
CONDITIONS = (exp.Predicate, exp.And, exp.Or, exp.Not)
_NUMERIC = (exp.Mul, exp.Div, exp.Mod, exp.Add, exp.Sub, exp.Neg, exp.Abs, exp.Connector, exp.Not)

Named = tuple[str, str]
"""A term's name and its expression."""


def trees_of(analysis: Analysis, names: Collection[str]) -> list[Node]:
    """Raises if any text is no expression of the columns `names`."""
    if len(analysis.x) > MOST_TERMS:
        raise _too_many(analysis, len(analysis.x))
    texts = [analysis.y, *analysis.x, analysis.time, analysis.by]
    trees = [_tree(analysis, text, names) for text in texts if text is not None]
    y, *x = map(_sql, trees[: 1 + len(analysis.x)])
    if y in x:
        raise refusal(analysis, f"{analysis.y!r} stands on both sides. Take it out of x.")
    for text, tree in zip((text for text in texts if text is not None), trees, strict=True):
        if not columns_of(tree):
            problem = f'{text!r} names no column. Put a name in "double" quotes, or in none.'
            raise refusal(analysis, problem)
    if repeated := [text for at, text in enumerate(analysis.x) if x[at] in x[:at]]:
        raise refusal(analysis, f"{repeated[0]!r} stands twice in x. Keep one.")
    if analysis.time and isinstance(trees[1 + len(analysis.x)], CONDITIONS):
        raise refusal(analysis, "time is a condition. Give the length of follow-up.")
    return trees + [_tree(analysis, text, names, True) for text in [analysis.where] if text]


def design_of(analysis: Analysis, fields: Mapping[str, Field]) -> Design:
    """Raises if the analysis does not suit the columns' types."""
    for tree in trees_of(analysis, fields):
        for column in tree.find_all(exp.Column):
            _check(analysis, column, fields[column.name])
    model, y, is_binary, notes = _outcome(analysis, fields)
    conditions = [_sql(_tree(analysis, analysis.where or "TRUE", fields))]
    variables = dict.fromkeys(x for product in analysis.products for x in product)
    groups = {x: _categories(analysis, x, fields, model == "mean") for x in variables}
    for variable, own in groups.items():
        if own and not isinstance(_tree(analysis, analysis.x[variable.index], fields), CONDITIONS):
            conditions.append(" OR ".join(f"({test})" for _, test in own))
            notes += [] if model == "mean" else [f"the reference is {own[0][0]}"]
    if model == "mean" and groups:
        terms = _crossed(analysis, list(groups.values()))
    else:
        terms = [] if model == "survival" else [(INTERCEPT, "1")]
        for product in analysis.products:
            terms += _columns(analysis, product, groups, fields)
    if len(terms) > MOST_TERMS:
        raise _too_many(analysis, len(terms))
    time = _tree(analysis, analysis.time or "1", fields)
    if isinstance(time, exp.Column) and not _is_duration(fields[time.name]):
        raise refusal(
            analysis,
            f"{time.name!r} is no length of time. Give a number, or end - start.",
        )
    curves = _curve_groups(analysis, list(variables), fields) if model == "survival" else []
    if model == "poisson" and analysis.time:
        conditions.append(f"({_sql(time)}) > 0")
        is_binary = False
    condition = " AND ".join(f"({text})" for text in conditions)
    return Design(
        model, y, tuple(terms), condition, _sql(time), tuple(curves), is_binary, tuple(notes)
    )


def terms_of(design: Design, fields: Mapping[str, Field], x: Iterable[Named]) -> Terms:
    """With the design's terms as `x`, or its groups."""
    texts = [design.y, design.where, design.time, *(text for _, text in x)]
    y, where, time, *trees = parsed = [parse_rule(text, fields, False).tree for text in texts]
    used = dict.fromkeys(name for tree in parsed for name in columns_of(tree))
    support = _SUPPORTS.get(design.model, "any")
    return Terms(tuple(fields[name] for name in used), y, tuple(trees), where, time, support)


def notes_of(fields: Iterable[Field], used: float) -> list[str]:
    """On the clamped ones among `fields`, and on the share of the rows that is `used`."""
    notes = []
    for field in (x for x in fields if x.notation and not (x.levels or x.notation.temporal)):
        ends = (("at least", field.low), ("at most", field.high))
        said = [f"{word} {x:g}" for word, x in ends if x is not None and abs(x) < _LARGEST_BOUND]
        if said:
            notes.append(f"{field.name} is clamped to {' and '.join(said)}")
    if 0.005 < used < 0.98:
        notes.append(f"about {used:.0%} of the rows are complete and used")
    return notes


def _tree(analysis: Analysis, text: str, names: Collection[str], condition: bool = False) -> Node:
    text = quoted(text) if text in names else text
    try:
        tree = parse_rule(text, names, condition).tree.unnest()
    except TabveilError as error:
        raise refusal(analysis, str(error).replace("The rule", "the term", 1)) from None
    if slip := slip_in(text):
        raise refusal(analysis, f"the term {text[:200]!r} {slip}")
    return tree


def _sql(tree: Node) -> str:
    return tree.sql("duckdb", identify=True)


def _check(analysis: Analysis, column: exp.Column, field: Field) -> None:
    """Whether the column's type suits the place where it stands."""
    name, use = field.name, column.parent
    while isinstance(use, exp.Paren):
        use = use.parent
    if not (field.notation or field.levels):
        raise refusal(
            analysis,
            f"the column {name!r} is a list, or has too few rows to be learnt. "
            "Declare its values or bounds.",
        )
    is_comparison = isinstance(use, exp.Predicate) and not isinstance(use, exp.Is)
    constants = [x for x in use.iter_expressions() if x.is_number] if use and is_comparison else []
    if field.notation and field.notation.temporal and not field.notation.elapsed and constants:
        problem = f"{name!r} is a date or time, and no number. Write one as in DATE '2020-01-31'."
        raise refusal(analysis, problem)
    if field.notation or field.holds != "text":
        return
    is_where = use is None and column.name == (analysis.where or "").strip('" ')
    is_read_as_number = isinstance(use, (*_NUMERIC, *FUNCTIONS)) or bool(constants) or is_where
    if is_read_as_number and _has_only_words(field):
        raise refusal(
            analysis,
            f"{name!r} is a category, and is used as a number or a condition. Compare it with a "
            f"value, as in ({_level(field, name, field.levels[-1])[0]}).",
        )
    for text in (x.name for x in use.iter_expressions() if x.is_string) if use else ():
        alike = [x for x in field.levels if x.lower() == text.lower()]
        if alike and text not in alike:
            raise refusal(analysis, f"{name!r} has no value {text!r}. Did you mean {alike[0]!r}?")


def _is_number(field: Field) -> bool:
    """A category of numbers that has too many for a term each is one too, as it would be in R."""
    is_long = len(field.levels) > MOST_TERMS
    return bool(field.notation) or (is_long and not np.isnan(numbers_of(*field.levels)).any())


def _has_only_words(field: Field) -> bool:
    """A value with a digit may be a number with a decimal comma, or a date."""
    has_digits = any(character.isdigit() for character in "".join(field.levels))
    return not has_digits and bool(np.isnan(numbers_of(*field.levels)).all())


def _outcome(
    analysis: Analysis, fields: Mapping[str, Field]
) -> tuple[ModelName, str, bool, list[str]]:
    """The model, y's expression, whether that is 0 or 1, and what to say of it."""
    tree, model = _tree(analysis, analysis.y, fields), analysis.model
    y, is_binary, notes = _sql(tree), isinstance(tree, CONDITIONS), []
    field = fields[tree.name] if isinstance(tree, exp.Column) else None
    wants_event = model in (None, "logistic", "survival")
    if field and field.notation and set(field.levels) == {"0", "1"}:
        is_binary, notes = model != "poisson", [] if model else ["y is taken to be 0 or 1"]
    elif field and len(field.levels) == 2 and (wants_event or not field.notation):
        first, (name, y) = _groups(analysis, analysis.y, fields, analysis.y)
        y, is_binary, notes = f"({y}) / (({y}) OR ({first[1]}))", True, [f"y is {name}"]
    elif field and (not _is_number(field) or (model and wants_event and len(field.levels) > 2)):
        example = _level(field, field.name, field.levels[-1])[0]
        raise refusal(
            analysis,
            f"y must be a number or have two values, and {field.name!r} has "
            f"{len(field.levels)}. Give a condition as y, such as ({example}).",
        )
    model = model or ("logistic" if is_binary else "linear")
    return model, y, is_binary or model in ("logistic", "survival"), notes


def _groups(analysis: Analysis, text: str, fields: Mapping[str, Field], label: str) -> list[Named]:
    """Empty for a number that has many values."""
    tree = _tree(analysis, text, fields)
    if isinstance(tree, CONDITIONS):
        return [(f"NOT ({label})", f"NOT ({_sql(tree)})"), (label, _sql(tree))]
    field = fields[tree.name] if isinstance(tree, exp.Column) else None
    return [_level(field, label, level) for level in field.levels] if field else []


def _categories(
    analysis: Analysis, variable: Variable, fields: Mapping[str, Field], is_wanted: bool
) -> list[Named]:
    """Its groups, the reference first. A number has none unless they are wanted."""
    text, label, reference = analysis.x[variable.index], variable.label, variable.reference
    tree, groups = _tree(analysis, text, fields), _groups(analysis, text, fields, label)
    field = fields[tree.name] if isinstance(tree, exp.Column) else None
    if not is_wanted and reference is None and (_is_number(field) if field else not groups):
        return []
    if not groups:
        advice = "Give a condition, as in (age >= 65)."
        raise refusal(analysis, f"{label!r} has too many values for groups. {advice}")
    levels = field.levels if field else ("FALSE", "TRUE")
    if reference and reference not in levels:
        raise refusal(
            analysis, f"{label!r} has no value {reference!r}. {suggest(reference, levels)}"
        )
    return [groups.pop(levels.index(reference) if reference else 0), *groups]


def _columns(
    analysis: Analysis,
    product: tuple[Variable, ...],
    groups: Mapping[Variable, list[Named]],
    fields: Mapping[str, Field],
) -> list[Named]:
    """As in R, a category loses its reference if the product without it is in the model too."""
    present, sides = [set(), *map(set, analysis.products)], []
    for variable in product:
        tree = _tree(analysis, analysis.x[variable.index], fields)
        notation = fields[tree.name].notation if isinstance(tree, exp.Column) else None
        in_days = " - DATE '1970-01-01'" if notation and notation.temporal and product[1:] else ""
        own = groups[variable][int(set(product) - {variable} in present) :]
        sides.append(own if groups[variable] else [(variable.label, _sql(tree) + in_days)])
    if len(sides) == 1:
        return sides[0]
    return [
        (
            ":".join(f"({name})" if " " in name else name for name, _ in cell),
            " * ".join(sorted(f"({text})" for _, text in cell)),
        )
        for cell in _cells(analysis, sides)
    ]


def _level(field: Field, spelt: str, level: str) -> Named:
    value = level if field.notation else literal(level)
    return f"{spelt} = {value}", f"{quoted(field.name)} = {value}"


def _cells(analysis: Analysis, sides: list[list[Named]]) -> list[tuple[Named, ...]]:
    cells = list(itertools.islice(itertools.product(*sides), MOST_TERMS + 1))
    if len(cells) > MOST_TERMS:
        raise _too_many(analysis, None)
    return cells


def _crossed(analysis: Analysis, grouped: list[list[Named]]) -> list[Named]:
    return [
        (" AND ".join(name for name, _ in cell), " AND ".join(f"({test})" for _, test in cell))
        for cell in _cells(analysis, grouped)
    ]


def _curve_groups(
    analysis: Analysis, variables: list[Variable], fields: Mapping[str, Field]
) -> list[Named]:
    if analysis.by is None:
        grouped = (_groups(analysis, analysis.x[x.index], fields, x.label) for x in variables)
        return next((x for x in grouped if 1 < len(x) <= MOST_GROUPS), [("all", "TRUE")])
    return groups_of(analysis, analysis.by, fields)


def groups_of(analysis: Analysis, by: str, fields: Mapping[str, Field]) -> list[Named]:
    """Of a column with a few values, or of a condition."""
    groups = _groups(analysis, by, fields, by)
    if not 0 < len(groups) <= MOST_GROUPS:
        raise refusal(analysis, f"by must have at most {MOST_GROUPS} groups. Give a condition.")
    return groups


def _is_duration(field: Field) -> bool:
    return bool(field.notation and (field.notation.elapsed or not field.notation.temporal))


def _too_many(analysis: Analysis, count: int | None) -> TabveilError:
    found = f"it has {count} terms" if count else "it has too many groups"
    return refusal(analysis, f"{found}, and the limit is {MOST_TERMS}. Use fewer, or conditions.")


def refusal(analysis: Analysis, problem: str) -> TabveilError:
    return SettingError(f"In the analysis {analysis.name!r}, {problem}", "analyses")
