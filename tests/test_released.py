"""Programs that were written for a released version keep working."""

import json
from pathlib import Path

import pytest

from support.shell import command
from support.surface import surface

RELEASED = json.loads((Path(__file__).parent / "stored/surface-0.1.0.json").read_text())

NOW_USEFUL = {  # Defaults that changed. The changelog gives the upgrade step.
    "observe KEYWORD_ONLY 'full'": ("tabveil.hide", "tabveil.tradeoff"),
    "'full'": ("hide --observe", "tradeoff --observe"),
}
REMOVED = {"tradeoff --shuffle"}  # It had no effect. The changelog says to leave it out.


def test_every_name_argument_and_flag_is_still_there():
    now = surface()
    assert RELEASED.keys() - now.keys() == REMOVED
    for name in RELEASED.keys() - REMOVED:
        released = RELEASED[name]
        before = [
            x.replace("full", "useful") if name in NOW_USEFUL.get(x, ()) else x for x in released
        ]
        in_order = [argument for argument in before if "KEYWORD_ONLY" not in argument]
        assert now[name][: len(in_order)] == in_order, name
        assert set(before) <= set(now[name]), name
        assert not [x for x in now[name] if x not in before and x.endswith("required")], name


@pytest.mark.parametrize("name", sorted({key.split()[0] for key in RELEASED if " " in key}))
def test_help_groups_the_flags_and_shows_no_bool(name, capsys):
    assert command(name, "--help") == 0
    shown = capsys.readouterr().out
    assert "What to write" in shown and "<bool>" not in shown
