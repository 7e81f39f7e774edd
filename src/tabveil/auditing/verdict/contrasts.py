"""What the contrasts between large groups show."""

from collections.abc import Iterator, Sequence

from tabveil.auditing.results import Contrast, Contrasts, ContrastState, Finding, Level
from tabveil.auditing.verdict.words import EXAMPLES, counted, of_use

_STATES: dict[ContrastState, tuple[Level, str]] = {
    "reversed": ("bad", "reverses a contrast between large groups"),
    "invented": ("warn", "shows a contrast between large groups that the real rows do not"),
    "lost": ("warn", "loses a clear contrast between large groups"),
}


def of_contrasts(contrasts: Contrasts, use: str, where: str = "") -> Iterator[Finding]:
    for state, (level, fault) in _STATES.items():
        if found := contrasts.that_are(state):
            pairs = f"{counted(len(found), 'pair')} of columns{where}"
            examples = " ".join(map(_sentence, _varied(found)))
            lead = ", such as these." if len(found) > EXAMPLES else "."
            yield of_use(level, use, f"It {fault}, in {pairs}{lead} {examples}")
    if not contrasts.complete:
        text = f"There are so many columns{where} that only neighbours were searched for contrasts."
        yield Finding("unknown", "context", text, use)
    elif contrasts.compared and not contrasts.found + contrasts.lost:
        count = counted(contrasts.compared, "contrast")
        text = f"Of {count} between large groups{where}, none is reversed, invented or lost."
        yield of_use("ok", use, text)


def _varied(found: Sequence[Contrast]) -> list[Contrast]:
    """The worst few. One garbled column spoils many pairs, and must not hide another fault."""
    rest, chosen, seen = list(found), list[Contrast](), set[str]()
    while rest and len(chosen) < EXAMPLES:
        chosen.append(x := min(rest, key=lambda x: len(seen & {x.column, x.by})))
        rest.remove(x)
        seen |= {x.column, x.by}
    return chosen


def _sentence(x: Contrast) -> str:
    real, released = x.real.shown, x.released.shown
    return (
        f"The {x.subject} is {real[0]} for {x.by} = {x.groups[0]} and {real[1]} for "
        f"{x.groups[1]}, but {released[0]} and {released[1]} in the release."
    )
