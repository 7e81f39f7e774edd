"""The schema's `derived`, `asked_if` and rules, for the columns that are released."""

from collections.abc import Sequence

from tabveil.columns.schema import Schema
from tabveil.hiding.field import RealColumn
from tabveil.hiding.logic.relations import Asked, Derived, Relation, admits, in_order
from tabveil.rules import formulas
from tabveil.rules.parse import Rule, parse_rule
from tabveil.rules.spell import quoted, skip_rule
from tabveil.runtime.events import warn


def declared_logic(
    schema: Schema, names: Sequence[str], kept: Sequence[RealColumn], useful: Sequence[RealColumn]
) -> tuple[tuple[Relation, ...], tuple[Rule, ...]]:
    """The relations that work a column out, and the rules that rows are mended to meet.

    A relation whose column cannot be worked out, such as a kept one, becomes a rule. One that tied
    the release to a secret would give the secret away, so it is set aside.
    """
    released = {f.name: f for f in (*kept, *useful)}
    specs = {name: schema.spec(name) for name in released}
    formulas.ordered({name: spec.derived for name, spec in specs.items() if spec.derived}, names)

    def applies(rule: Rule, what: str) -> bool:
        if absent := [name for name in rule.columns if name not in released]:
            warn(
                f"{what} {rule.text!r} is not applied, as {absent[0]!r} is not released.", "setting"
            )
        return not absent

    relations: list[Relation] = []
    texts = [text for text in schema.rules if applies(parse_rule(text, names), "The rule")]
    for name, spec in ((n, spec) for n, spec in specs.items() if spec.derived or spec.asked_if):
        rule = parse_rule(spec.derived or spec.asked_if or "", names, condition=not spec.derived)
        if not applies(rule, f"For {name!r}, {'derived' if spec.derived else 'asked_if'} ="):
            continue
        field, inputs = released[name], tuple(released[other] for other in rule.columns)
        relation = (Derived if spec.derived else Asked)(field, rule, inputs)
        workable = field in useful and bool(spec.derived or field.blank >= 0)
        if workable := workable and admits(relations, relation):
            relations.append(relation)
        if not workable or (spec.derived and not len(field.values)):  # It may lack the label.
            texts.append(_as_rule(relation))
    return in_order(relations), tuple(parse_rule(text, list(released)) for text in texts)


def _as_rule(relation: Derived | Asked) -> str:
    name, text = quoted(relation.field.name), relation.expression.text
    if isinstance(relation, Asked):
        return skip_rule(relation.field.name, text)
    notation = relation.field.reading.notation
    if notation is None or notation.temporal:
        return f"{name} = ({text})"
    return f"ABS({name} - ({text})) <= {0.501 * notation.step:.18f}"
