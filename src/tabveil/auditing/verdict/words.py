"""What the findings of every topic are made with."""

from collections.abc import Iterable

from tabveil.auditing.results import Finding, Level

EXAMPLES = 3  # That a sentence lists. A judgement.


def of_use(level: Level, use: str, text: str) -> Finding:
    """A finding that counts towards the grade for utility."""
    return Finding(level, "utility", text, use)


def graded(error: float, bars: tuple[float, float]) -> Level:
    return "bad" if error > bars[1] else "warn" if error > bars[0] else "ok"


def listed(names: Iterable[str], most: int = 6, last: str = "and") -> str:
    texts = list(names)
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
