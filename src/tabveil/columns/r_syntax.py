"""R's spelling of calls and expressions, turned into the rules' SQL. Nothing is executed."""

import re
from collections.abc import Callable, Iterator, Sequence

import sqlglot
from sqlglot import exp

QUOTED = r"""(?:"[^"]*")+|`[^`]*`|(?<!\w)(?:'[^']*')+"""
_TOKEN = re.compile(
    rf"{QUOTED}|%in%\s*c\b|%in%|%%|[=!]=|&&|\|\||\d*\.?\d+(?:[eE][-+]?\d+)?|[^\W\d][\w.$]*|.", re.S
)
_OPERATORS = {"==": "=", "&": " AND ", "&&": " AND ", "|": " OR ", "||": " OR ", "!": " NOT "}
_OPERATORS |= {"%%": "%", "%in%": " IN ", "%in%c": " IN "}
_FUNCTIONS = {"log": "LN", "is.na": "IS_NA", "i": "", "as.numeric": "", "as.date": "AS_DATE"}


def split(text: str, marks: str) -> list[str]:
    """At each of `marks` that is outside all quotes and parentheses."""
    cuts = [at for at, mark, depth in _depths(text) if not depth and mark in marks]
    return [text[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _depths(text: str) -> Iterator[tuple[int, str, int]]:
    depth = 0
    for token in re.finditer(f"{QUOTED}|.", text, re.S):
        depth += (token[0] == "(") - (token[0] == ")")
        yield token.start(), token[0], depth


def call(text: str) -> tuple[str | None, str]:
    """The function and what is in its parentheses, if `text` is one call. (x) has no name."""
    found = re.fullmatch(r"([\w.]*)\s*\((.*)\)", text, re.S)
    if found and all(depth >= 0 for *_, depth in _depths(found[2])):
        return found[1], found[2].strip()
    return None, text


def arguments(text: str, keywords: Sequence[str]) -> dict[str, str] | None:
    """A call's arguments by keyword or position, or None if there are too many."""
    named, plain = {}, []
    for part in split(text, ","):
        found = re.fullmatch(r"(\w+)\s*=(?!=)\s*(.+)", part, re.S)
        # In SQL's spelling, `event = 1` compares a column that is called event.
        if found and found[1] in keywords and not (found[1] == "event" and found[2][0] in "0123'"):
            named[found[1]] = found[2]
        else:
            plain.append(part)
    free = [key for key in keywords if key not in named]
    return named | dict(zip(free, plain, strict=False)) if len(plain) <= len(free) else None


def unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if re.fullmatch(QUOTED, text) else text


def as_sql(text: str, column: Callable[[str], str | None]) -> str:
    """`column` gives the exact name of a known column. What does not parse is left to be refused.

    R's "text" is SQL's "name". It is read as text after ==, != and %in%, unless a column has it.
    """
    parts, wants_value = [], False
    for found in _TOKEN.finditer(text):
        token, is_call = found[0], text[found.end() :].lstrip().startswith("(")
        name = unquoted(token)
        if token[0] == '"' and wants_value and not column(name):
            token = exp.Literal.string(name).sql("duckdb")
        elif is_call and token.lower() in _FUNCTIONS:
            token = _FUNCTIONS[token.lower()]
        elif len(token) > 1 and (token[0] in '"`' or _is_odd_name(token, is_call, column)):
            token = exp.to_identifier(column(name) or name, quoted=True).sql("duckdb")
        if token.strip() and token not in "(,'" and token[0] not in "'0123456789":
            wants_value = token in ("==", "!=", "AS_DATE") or token.startswith("%in%")
        parts.append(_OPERATORS.get("".join(token.split()), token))
    try:
        (tree,) = sqlglot.parse(sql := "".join(parts), read="duckdb")
    except (sqlglot.errors.SqlglotError, ValueError):
        return "".join(parts)
    nodes = list(tree.walk()) if tree else []
    if not tree or not any(isinstance(node, exp.Anonymous | exp.Pow) for node in nodes):
        return sql.strip()
    tree = exp.Paren(this=tree)
    for node in reversed(nodes):
        if (meant := _as_r_means(node)) is not None:
            node.replace(exp.Paren(this=meant))
    return tree.unnest().sql("duckdb")


def _is_odd_name(token: str, is_call: bool, column: Callable[[str], str | None]) -> bool:
    """One with a dot, as sample.yr, or one that SQL has reserved, as end."""
    is_word = token[0].isalpha() or token[0] == "_"
    is_keyword = token.upper() in ("DATE", "TIME", "AND", "OR", "NOT", "IN", "IS")
    return is_word and not is_call and not is_keyword and bool("." in token or column(token))


def _as_r_means(node: exp.Expr) -> exp.Expr | None:
    if isinstance(node, exp.Pow) and isinstance(node.this, exp.Neg):  # -x^2 is -(x^2).
        return exp.Neg(this=exp.Pow(this=node.this.this, expression=node.expression))
    if not isinstance(node, exp.Anonymous) or len(node.expressions) != 1:
        return None
    inner = node.expressions[0]
    return {
        "log1p": lambda: exp.Ln(this=exp.paren(inner) + 1),
        "is_na": lambda: exp.paren(inner).is_(exp.null()),
        "as_date": lambda: exp.cast(inner, "DATE"),
    }.get(node.name.lower(), lambda: None)()
