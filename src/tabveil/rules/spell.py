"""Names, values and relations as the text of a rule."""

import numpy as np
from sqlglot import exp

from tabveil.columns.encode.column import Column
from tabveil.columns.encode.relations import Among, Never


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql()


def literal(text: str) -> str:
    return exp.Literal.string(text).sql()


def skip_rule(name: str, asked_if: str) -> str:
    """The column is missing unless the condition is true."""
    return f"({asked_if}) IS TRUE OR {quoted(name)} IS NULL"


def number(column: Column, tick: float) -> str:
    return np.format_float_positional(float(column.notation.values(np.array(tick))), trim="-")


def rule_of(relation: Never) -> str:
    """Where one value is left to the second column, the rule names it."""
    first, second, column = _condition(relation.first), relation.second, relation.second.column
    name, blank = quoted(column.name), column.piece("missing")
    labels = enumerate(column.labels, len(column.bins))
    words = [i for i, x in labels if i not in second.pieces and x.code != column.spare]
    outside = [b for b in column.regular_bins if not any(x <= b.low <= y for x, y in second.ranges)]
    is_whole = (
        column.bins or column.spare is None or column.piece("other", "omitted") in second.pieces
    )
    if not is_whole or len(words) + len(outside) != 1 or any(b.low < b.high for b in outside):
        return f"NOT ({first} AND {_condition(second)})"
    if words == [blank]:
        return f"NOT ({first}) OR {name} IS NULL"
    value = number(column, outside[0].low) if outside else literal(column.pieces[words[0]].text)  # type: ignore[union-attr]
    equal = f"{name} = {value}"
    return f"NOT ({first}) OR " + (f"({equal}) IS TRUE" if blank in second.pieces else equal)


def _condition(among: Among) -> str:
    column, name, terms = among.column, quoted(among.column.name), []
    labels = dict(enumerate(column.labels, len(column.bins)))
    points = [number(column, low) for low, high in among.ranges if low == high]
    for low, high in (ends for ends in among.ranges if ends[0] < ends[1]):
        if np.isinf([low, high]).all():
            terms.append(
                f"{name} IS NOT NULL" if column.holds != "text" else f"{name} - {name} = 0"
            )
        elif np.isinf([low, high]).any():
            sign, end = ("<=", high) if np.isinf(low) else (">=", low)
            terms.append(f"{name} {sign} {number(column, end)}")
        else:
            terms.append(f"{name} BETWEEN {number(column, low)} AND {number(column, high)}")
    # Rare labels may be found later, so a side that has them names those that it lacks.
    negated = column.piece("other", "omitted") in among.pieces
    named = (x for i, x in labels.items() if (i in among.pieces) != negated and x.role == "value")
    points += [literal(label.text) for label in named]
    if len(points) > 1:
        terms.append(f"{name} {'NOT IN' if negated else 'IN'} ({', '.join(points)})")
    elif points or negated:
        terms.append(
            f"{name} {'<>' if negated else '='} {points[0]}" if points else f"{name} IS NOT NULL"
        )
    if column.piece("missing") in among.pieces:
        terms.append(f"{name} IS NULL")
    return terms[0] if len(terms) == 1 else f"({' OR '.join(terms or ['FALSE'])})"
