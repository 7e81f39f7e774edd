"""Stop a run whose unit of privacy looks smaller than a person. It comes before any spending."""

import shlex

from tabveil.columns import names
from tabveil.columns.dropped import Said
from tabveil.columns.tree import Tree
from tabveil.privacy.inspection import Inspector, Sign
from tabveil.runtime.errors import SettingError
from tabveil.synth.request import Request


def check_table(inspector: Inspector, request: Request) -> None:
    if request.unit is not None:
        return
    if request.person is not None:
        coarser = inspector.coarser_id(request.person, _sign_of(request.person))
        _refuse_coarser(coarser, request.person)
    elif found := inspector.repeated_id():
        raise SettingError(
            f"Column {found!r} looks like a person's id, and it repeats: a person with several "
            f"rows would not be protected. If it is one, give --person {shlex.quote(found)} with "
            "--max-rows K or --order COLUMN. If each row is a person of its own, give --unit row.",
            "person",
        )


def check_tree(tree: Tree, inspector: Inspector, said: Said) -> None:
    """No id of people may stand under several top rows."""
    table, key = tree.protected
    top, sign = tree.tables[tree.top], max(map(_sign_of, key or [""]))
    if said.unit is not None or (said.person is not None and sign is Sign.NAMED):
        return
    is_vouched = said.person is None and tree.children(tree.top) and names.is_unit(tree.top)
    sign = Sign.NAMED if is_vouched else sign
    doubtful = {x: [y for y in tree.doubtful[x] if y in inspector.names(x)] for x in tree.tables}
    found = None
    if not top.drop:
        # In (site, patient_no) the number may repeat. In a table of (patient_no, day) it may not.
        but = [x for y in top.keys.candidates if is_vouched or len(y) == 1 for x in y]
        but += [x for link in top.keys.lookups for x in link.columns]
        above = Sign.LIKELY if sign is Sign.NAMED else Sign.NONE
        column = inspector.repeated_id(but, doubtful[table], above)
        found, sign = (table, column) if column else None, max(sign, Sign.LIKELY)
    if not (found := found or inspector.shared_id(doubtful, sign)):
        return
    if said.person is not None:
        _refuse_coarser(found[1], said.person)
    remedy = (
        f"give --person {shlex.quote(found[1])}"
        if found[0] == table
        else "put the table of those people at the top, as `tabveil schema --people TABLE` does"
    )
    raise SettingError(
        f"Column {found[1]!r} of {found[0]!r} looks like a person's id, and it repeats across "
        f"the rows of {tree.top!r}: such a person would not be protected. If it is one, {remedy}. "
        f"If each row of {tree.top!r} is a person of its own, give --unit row.",
        "unit",
    )


def _sign_of(person: str) -> Sign:
    """Only a column with a stronger sign is held against the steward's choice."""
    if names.is_person_id(person) or names.is_person(person):
        return Sign.NAMED
    return Sign.NONE if names.is_event(person) else Sign.LIKELY


def _refuse_coarser(found: str | None, person: str) -> None:
    if found is not None:
        raise SettingError(
            f"Column {found!r} looks like a person's id, and one of its values has several of "
            f"{person!r}: such a person would not be protected. If it is one, give --person "
            f"{shlex.quote(found)}. If {person!r} does name the people, add --unit person.",
            "person",
        )
