"""From the text of a call, such as any(test) or min(x, test, otherwise), to a `Summary`."""

from collections.abc import Iterable

from sqlglot import exp

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.summaries import Place, Summary
from tabveil.columns.r_syntax import as_sql, call, unquoted
from tabveil.columns.summaries import arguments_of, summaries_in
from tabveil.rules.parse import Node, columns_of, parse_rule
from tabveil.rules.tables import Names
from tabveil.runtime.errors import SchemaError, TabveilError

_MOST_DEPTH = 4


def summaries_of(analyses: Iterable[Analysis], names: Names) -> list[Summary]:
    """Those that the analyses name."""
    texts = (text for x in analyses for text in (x.y, *x.x, x.where, x.time, x.by) if text)
    calls = (x for text in texts if text not in names.spellings for x in summaries_in(text))
    return summaries_named(calls, names)


def summaries_named(columns: Iterable[str], names: Names) -> list[Summary]:
    return [_summary(name, names, 1) for name in dict.fromkeys(columns) if names.is_summary(name)]


def _summary(name: str, names: Names, depth: int) -> Summary:
    try:
        if depth > _MOST_DEPTH:
            raise SchemaError(f"Calls may be nested {_MOST_DEPTH} deep.")
        return _parsed(name, names, depth)
    except TabveilError as refusal:
        if depth > 1:
            raise
        problem = str(refusal).replace("The rule", "Its argument", 1)
        raise SchemaError(f"{name[:200]} cannot be read. {problem}") from None


def _parsed(name: str, names: Names, depth: int) -> Summary:
    function, texts, tables = str(call(name)[0]).lower(), arguments_of(name), list[str]()
    if function in ("any", "count"):
        texts.insert(0, "1")
        if unquoted(texts[1]) in names.columns:
            tables, texts[1] = [unquoted(texts[1])], "TRUE"
    if len(texts) > (2 if function in ("any", "count", "sum") else 3) or not all(texts):
        raise SchemaError(
            "Write any(test), count(test), sum(x, test), or mean, min or max(x, test, otherwise)."
        )
    texts += ["TRUE", "NULL"][len(texts) - 1 :]
    value, where, otherwise = (_tree(x, names, at == 1) for at, x in enumerate(texts))
    inputs: dict[str, Place | Summary] = {
        x: _summary(x, names, depth + 1) if names.is_summary(x) else names.located(x)
        for tree in (value, where, otherwise)
        for x in columns_of(tree)
    }
    homes = {x: place[0] for x, place in inputs.items() if isinstance(place, tuple)}
    top = next(iter(names.columns))
    line = max(map(names.line, [top, *tables, *homes.values()]), key=len)
    if aside := set(homes.values()) - set(line):
        raise SchemaError(
            f"It names both {line[0]!r} and {min(aside)!r}. Name one table with its ancestors, and "
            "put another's column in a call of its own, such as min()."
        )
    if len(line) == 1:
        raise SchemaError(f"It names no column of a table below {top!r}. Name one.")
    if any(homes.get(x, top) != top for x in columns_of(otherwise)):
        raise SchemaError(f"Its third argument is one for each person. Name columns of {top!r}.")
    return Summary(name, function, tuple(line), value, where, otherwise, inputs)


def _tree(text: str, names: Names, is_test: bool) -> Node:
    known = [*names.spellings, *summaries_in(text)]
    tree = parse_rule(as_sql(text, lambda x: x if x in known else None), known, is_test).tree
    return exp.paren(tree)
