"""One more person in a database whose rows name other people's, by keys of several columns."""

import pytest

from support.quick import quick_fits, token_fits
from support.replay import Leak, check_neighbour, record
from support.runs import request
from support.school_tables import BOOKS, PUBLIC, saved, school
from tabveil.privacy import links

OPTIONS = request(200.0, 1e-6, {"tables": PUBLIC["tables"] | {"marks": {"drop": True}}}, seed=3)
NEW, VISIT = ("north", 777), 9000


def usual():
    """Many people's rows name the newcomer and a visit of theirs, who are not there yet."""
    rows = school(120)
    rows["notes"] = [x if i % 4 else (*x[:3], VISIT) for i, x in enumerate(rows["notes"])]
    rows["loans"] = [x if i % 4 else (*x[:2], *NEW, *x[4:]) for i, x in enumerate(rows["loans"])]
    rows["visits"] += [
        (8000, None, 3, "2020-01-01", VISIT),
        (8001, "north7", 77, "2020-01-01", None),
    ]
    return rows


def neighbour():
    """The newcomer's rows name other people's, and books that no one else has."""
    rows = usual()
    rows["pupils"].insert(0, (*NEW, "new", "F"))
    rows["visits"] += [(VISIT + i, *NEW, "2020-02-02", 1 + i % 3) for i in range(9)]
    rows["notes"] += [(*NEW, "2020-02-02", i) for i in range(1, 20)]
    rows["loans"] += [(VISIT, i, "south", 0, x[0], 0.5, "odd") for i, x in enumerate(BOOKS[-20:])]
    return rows


@pytest.fixture(autouse=True)
def short_fits():
    with quick_fits(200, 1), token_fits(2):
        yield


def test_one_more_person_moves_no_one_elses_rows(tmp_path):
    first = record(saved(tmp_path / "in.db", usual()), OPTIONS, tmp_path)
    asked = {type(x).__name__ for call in first.calls if call[0] == "best_kept" for x in call[1]}
    assert "Copy" in asked and any("long lists" in call for call in first.calls)
    check_neighbour(first, saved(tmp_path / "in.db", neighbour()), OPTIONS, tmp_path)


def test_a_row_that_counts_as_the_person_whom_it_looks_up_is_caught(monkeypatch, tmp_path):
    def planted(name, lineage, lookup, index):
        if name == "notes":
            (own,) = lineage.parts()
            (named,) = index.named_by(links._keyed(lineage.source, lookup.columns))
            theirs = own.update(named, on="row")["person"]
            lineage._parts[0] = lambda: own.with_columns(person=theirs)
        return {}

    monkeypatch.setattr(links, "_strangers", planted)
    first = record(saved(tmp_path / "in.db", usual()), OPTIONS, tmp_path)
    with pytest.raises(Leak, match="moved too far"):
        check_neighbour(first, saved(tmp_path / "in.db", neighbour()), OPTIONS, tmp_path)
