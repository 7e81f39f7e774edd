"""Calls such as any(drugs.name = 'aspirin') in an analysis. Each is a column named by its text."""

import re
from collections.abc import Iterator

from sqlglot import exp

from tabveil.columns.r_syntax import QUOTED, call, split, unquoted

FUNCTIONS = ("any", "count", "sum", "mean", "min", "max")
_TOKEN = re.compile(rf"{QUOTED}|(?P<call>(?<![\w.$])(?:{'|'.join(FUNCTIONS)})\()|[()]", re.I)


def is_summary(name: str) -> bool:
    return (call(name)[0] or "").lower() in FUNCTIONS


def summaries_in(text: str) -> list[str]:
    """The outermost calls, in quotes or not."""
    names = (x for x in re.findall(QUOTED, with_quotes(text)) if x[0] != "'")
    return [name for name in map(unquoted, names) if is_summary(name)]


def with_quotes(text: str) -> str:
    """Each outermost call becomes a quoted name."""
    for start, end in reversed(list(_spans(text))):
        name = exp.to_identifier(text[start:end], quoted=True).sql("duckdb")
        text = f"{text[:start]}{name}{text[end:]}"
    return text


def arguments_of(name: str) -> list[str]:
    return [with_quotes(text) for text in split(call(name)[1], ",")]


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = depth = 0
    for token in _TOKEN.finditer(text):
        if token["call"] and not depth:
            start, depth = token.start(), 1
        elif depth:
            depth += (token[0][-1] == "(") - (token[0] == ")")
            if not depth:
                yield start, token.end()
