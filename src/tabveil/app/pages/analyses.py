"""The analyses that get their own measurements, the rules of every row, and the card's words."""

from collections.abc import Iterator
from itertools import count

from starlette.responses import Response

from tabveil.app import formulas
from tabveil.app.choices import Choices, Entry, listed
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError, about

_CARD = ("title", "publisher", "contact")


def analyses(visit: Visit) -> Response:
    choices = visit.project.choices
    return visit.page(
        "analyses.html",
        choices.schema.get("card", {}),
        analyses={name: _described(own[name]) for own, name in analyses_of(choices)},
        rules=[rule for _, rule in rules_of(choices)],
        names=list(visit.project.names()),
        comparisons=formulas.COMPARISONS,
    )


def analyses_of(choices: Choices) -> Iterator[tuple[Entry, str]]:
    for entry in (choices.schema, *choices.tables.values()):
        yield from ((entry["analyses"], name) for name in list(entry.get("analyses", ())))


def rules_of(choices: Choices) -> Iterator[tuple[Entry, str]]:
    for entry in (choices.schema, *choices.tables.values()):
        rules = entry.get("rules", {})
        yield from ((rules, rule) for rule in listed(rules.get("always")))


def _described(entry: Entry) -> str:
    text = entry.get("formula") or f"{entry['y']} ~ {' + '.join(listed(entry.get('x'))) or 1}"
    return " ".join([text, *(f"{x} {entry[x]}" for x in ("time", "where") if x in entry)])


def change(visit: Visit) -> Response:
    project, choices, part = visit.project, visit.project.choices, visit.text("add")
    if part == "analysis":
        _add_analysis(visit)
    elif part == "rule":
        rules = choices.schema.setdefault("rules", {})
        rules["always"] = [*dict.fromkeys([*listed(rules.get("always")), formulas.rule(visit)])]
        with about("rule" if visit.text("rule") else "then-value"):
            project.check()
    elif "title" in visit.form:
        card = choices.schema.get("card", {}) | {key: visit.text(key) for key in _CARD}
        choices.schema["card"] = {key: text for key, text in card.items() if text}
    for own, name in analyses_of(choices):
        if visit.picked("remove-analysis", [x for _, x in analyses_of(choices)]) == name:
            del own[name]
            break
    for own, rule in rules_of(choices):
        if visit.picked("remove-rule", [x for _, x in rules_of(choices)]) == rule:
            own["always"] = [x for x in listed(own["always"]) if x != rule]
            break
    project.save()
    return visit.go("prior" if "title" in visit.form else "analyses")


def _add_analysis(visit: Visit) -> None:
    choices, formula = visit.project.choices, formulas.formula(visit, visit.project.names())
    taken = {name for _, name in analyses_of(choices)}
    name = visit.text("name") or next(x for n in count(1) if (x := f"analysis {n}") not in taken)
    if name in taken:
        raise SettingError("Another analysis has that name. Choose another.", "name")
    choices.schema.setdefault("analyses", {})[name] = {"formula": formula}
    with about("formula" if visit.text("formula") else "y"):
        visit.project.check()
