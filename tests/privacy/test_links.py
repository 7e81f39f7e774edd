"""Take one unit from a small tangled database: what is held of everyone else stays the same."""

import itertools
from collections import Counter
from dataclasses import replace
from typing import get_args
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support.clinic_tables import LINKS
from support.replay import Leak, private
from tabveil import Dialect, TabveilError
from tabveil.columns.encode import window
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.encode.window import Feature, Kind, Rows
from tabveil.columns.schema import load_schema
from tabveil.columns.tree import tree_of
from tabveil.io.read.cells import joined
from tabveil.io.read.keys import Catalogue, Keys, Link
from tabveil.io.read.parts import Held, Stream
from tabveil.io.read.source import Source, open_source
from tabveil.privacy import linked, links
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.runtime import limits

CAP, ACCOUNTANT = 3, Accountant(Budget(1, 1e-9, 1, 0))
KEY, LINK = ("key",), ("link",)
BRANCHES = {
    "patients": Keys(KEY),
    "visits": Keys(KEY, Link(LINK, "patients", KEY)),
    "labs": Keys((), Link(LINK, "visits", KEY)),
    "calls": Keys((), Link(LINK, "patients", KEY)),
}
LONG = {"patients": Keys(LINK), "visits": Keys((), Link(LINK, "patients", LINK))}
COLUMNS = [
    Column("ward", "category", (), (Label("a", 0), Label("b", 1))),
    Column("day", "integer", tuple(Bin(x, x, x) for x in range(3)), (Label("", 3, 1, "missing"),)),
]
WARD, DAY, EDGES = Feature("column", 2), Feature("column", 4, 3, number=1), (0, 1, 2, 3)
VALUE = Feature("value", 5, edges=EDGES, column="day")
OF_TIMES = [
    Feature("move", 6),
    *(Feature(x, 5, edges=EDGES) for x in ("time", "step", "pace", "left")),
    Feature("since", 5, of=Feature("above", 5, of=VALUE), edges=EDGES),
]
OF_OTHERS = [
    Feature(kind, 5, of=of, child=child, edges=EDGES, reach=reach)
    for kind, of, child in (
        ("beside", None, "visits"),
        *(("near", WARD, x) for x in ("visits", "labs")),
    )
    for reach in ((0, 0), (-9, -1), (1, 9))
]


def changed_from(base):
    return Feature("linear", 6, edges=(-2, -1, 0, 1, 2), terms=((1, VALUE), (-1, base)))


OF_SIBLINGS = [
    changed_from(Feature("signed", 0, of=VALUE, edges=(1, -1))),
    *(changed_from(Feature(x, 0, of=VALUE)) for x in ("back", "first", "above")),
    Feature("within", 3, of=WARD, reach=(-1, 0)),
    Feature("within", 2, of=DAY, reach=(-1, 0)),  # Its size is too small for its codes.
    *(WARD, DAY, *(Feature(x, 5, edges=EDGES) for x in ("step", "place", "left", "pace"))),
    *(Feature(x, 5, of=DAY) for x in ("first", "alike", "usual")),
    *(Feature("back", 5, of=DAY, number=x) for x in (1, 2, -1)),
    *(Feature("repeat", 2, of=WARD, edges=x) for x in ((0, 1), (0, 2))),
]
OF_PERSON = [replace(x, by_person=True) for x in OF_SIBLINGS]


def of_children(child):
    ends = (Feature(x, 5, of=DAY, number=1, child=child) for x in ("opening", "closing", "has"))
    numbers = (Feature(x, 5, child=child, edges=EDGES) for x in ("count", "start", "end", "span"))
    totals = (Feature(x, 0, of=VALUE, child=child) for x in ("sum", "min", "max", "count"))
    return [WARD, VALUE, *numbers, *ends, *map(changed_from, totals)]


def above(features):
    return [Feature("above", x.size, of=x) for x in features]


FEATURES = {
    "patients": of_children("visits"),
    "visits": [*OF_SIBLINGS, *above(of_children("visits"))],
    "labs": [*OF_SIBLINGS, *OF_PERSON, *above([*of_children("labs"), *OF_SIBLINGS, *above([DAY])])],
    "calls": [*OF_TIMES, *OF_OTHERS],
    "timeline": [*OF_TIMES, Feature("due", 4, number=1, edges=(0, 0.3, 0.6, 1))],
}


def table(rng, rows, keys, links):
    """Among its keys and links are blanks, repeats, strangers and other spellings."""

    def spelt(numbers):
        shapes = rng.choice(["{}", "{}.0", " {}", "NA"], rows, p=[0.8, 0.07, 0.07, 0.06])
        return [shape.format(x) for shape, x in zip(shapes, numbers, strict=True)]

    return pl.DataFrame(
        {
            "key": spelt(
                np.where(rng.random(rows) < 0.1, rng.integers(keys, size=rows), range(rows))
            ),
            "link": spelt(rng.integers(links + 1, size=rows)),
            "ward": rng.choice(["a", "b", "c"], rows, p=[0.45, 0.45, 0.1]),
            "day": rng.choice(["0", "1", "2", ""], rows),
        }
    )


def plain(column):
    return pl.col(column).str.strip_chars().str.strip_suffix(".0").replace("NA", None)


def without(tables, row):
    """A top row, and all that link to it at any depth."""
    left, keys = {}, {}
    for name, rows in tables.items():
        gone = pl.int_range(pl.len()) == row
        if parent := BRANCHES[name].parent:
            gone = plain("link").is_in(keys[parent].implode()).fill_null(False)
        left[name], keys[name] = rows.filter(~gone), rows.filter(gone).select(plain("key"))["key"]
    return left


def by_person(columns, owners):
    rows = np.array(columns).T
    return {x: tuple(map(tuple, rows[owners == x].tolist())) for x in np.unique(owners)}


def people_in(sources, branches):
    """For each person, all rows that the windows and tables are given."""
    views = []
    with mock.patch.object(links, "_check"):
        curator = linked.LinkedCurator(sources, branches, ACCOUNTANT, None)
    curator.sample_windows(1)
    for name, branch in branches.items():
        curator.encode(name, COLUMNS, ["ward"], COLUMNS[1] if branch.parent else None, COLUMNS[1:])
    if shared := ["timeline"] if "calls" in branches else []:
        curator.merge("timeline", {"visits": 1, "calls": 2})
    for name in [*branches, *shared]:
        with mock.patch.object(linked, "Contributions") as held:
            curator.window(name, FEATURES[name], CAP, ACCOUNTANT)
        ((codes, owners),), _ = held.call_args.args
        private((np.diff(owners) >= 0).all(), "a person's rows do not stand together")
        views.append(by_person(codes, curator._coded["patients"].lineage["row"].to_numpy()[owners]))
        if name in shared:
            continue
        joins = [("patients", "day")] if branches[name].parent else []
        own = curator.table(name, ["ward", "day"], CAP, ACCOUNTANT, joins)
        cells = [x.texts.gather(x.index) for x in joined([*own._source.tables()]).cells.values()]
        views.append(by_person(cells, np.concatenate([*own._owners()])))
    private(all(len(x) <= CAP for view in views for x in view.values()), "over the cap")
    people = {x for view in views for x in view}
    return Counter(tuple(view.get(x) for view in views) for x in people)


def search(pair, examples):
    sizes = []

    @settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)
    @given(st.integers(0, 10**6))
    def check(seed):
        first, second = pair(np.random.default_rng(seed))
        private((first - second).total() + (second - first).total() <= 1, "others changed too")
        sizes.append(second.total())

    check()
    return np.mean(sizes)


def database(rng):
    tables = {"patients": table(rng, 6, 6, 0), "visits": table(rng, 24, 24, 6)}
    tables["labs"] = table(rng, 70, 1, 24)
    for parent, child in itertools.pairwise(tables):  # Children of a shared key are refused.
        repeated = tables[parent].select(plain("key").filter(plain("key").is_duplicated()))
        linked = plain("link").is_in(repeated.to_series().implode()).fill_null(False)
        tables[child] = tables[child].filter(~linked)
    tables["calls"] = tables["visits"].select("key", "link", pl.col("ward", "day").reverse())
    return tables


def databases(rng):
    for rows in (tables := database(rng), without(tables, rng.integers(6))):
        yield people_in({name: open_source(x) for name, x in rows.items()}, BRANCHES)


def long_tables(rng):
    whole = table(rng, 30, 1, 5)
    for rows in (whole, whole.filter(plain("link").ne_missing("2"))):
        yield people_in(dict.fromkeys(LONG, open_source(rows)), LONG)


@pytest.mark.parametrize("pair", [databases, long_tables])
def test_what_is_held_of_a_person_follows_from_their_own_rows(pair):
    assert search(pair, 25) > 3, "a curator that holds no one would pass too"


def in_parts(rows):
    parts = [Held(open_source(x).table) for x in rows.iter_slices(5)]
    return Source(Stream("The table", parts[0].table.layout, lambda: parts))


@pytest.mark.parametrize("branches", [BRANCHES, LONG], ids=["database", "long table"])
def test_nothing_depends_on_the_piles_that_rows_are_dealt_into(branches, monkeypatch):
    """One person can decide how many there are."""
    tables = database(np.random.default_rng(0))

    def seen(opened):
        sources = {name: opened(x) for name, x in tables.items()}
        sources = dict.fromkeys(LONG, sources["labs"]) if branches is LONG else sources
        with mock.patch.object(links, "_check"):
            curator = linked.LinkedCurator(sources, branches, ACCOUNTANT, None)
        lineage, source = curator._lineage["visits"], sources["visits"]
        counts = [*lineage.sizes([0, 2, 4]), *lineage.varying(["ward", "day"])]
        counts += [links.spans(source, x, lineage.parts()) for x in ("link", "ward")]
        return people_in(sources, branches), curator.confidential_remarks(), counts

    held = seen(open_source)
    monkeypatch.setattr(limits, "PART_CELLS", 80)
    assert in_parts(tables["visits"]).piles() > 2
    assert seen(in_parts) == held and held[0]


@pytest.mark.parametrize(
    ("patients", "owners", "refused"),
    [("aab", "ab", "visits"), ("ab", "ab", "labs"), ("ab", "a?", "labs"), ("ab", "aa", None)],
    ids=["two patients", "two patients' visits", "an orphan's visit", "one patient's visits"],
)
def test_children_of_a_key_that_people_share_are_refused(patients, owners, refused):
    tables = {
        "patients": {"key": [*patients, *"cdefgh"]},
        "visits": {"key": [*"vvwxyz"], "link": [*owners, *"cdef"]},
        "labs": {"link": [*"vwxyz"]},
        "calls": {"link": [*"cdef"]},
    }
    sources = {name: open_source(pl.DataFrame(x)) for name, x in tables.items()}
    if refused:
        with pytest.raises(TabveilError, match=f"Rows of '{refused}' link to a 'key' that several"):
            links.of_tree(sources, BRANCHES)
    else:
        assert links.of_tree(sources, BRANCHES)[0]["labs"].whole("person").tolist() == [
            -1,
            2,
            3,
            4,
            5,
        ]


def test_a_person_whose_linked_key_repeats_at_the_top_never_counts_twice():
    """SQLite and MySQL let a link name a column that is neither primary nor unique."""
    patients = pl.DataFrame({"row": range(9), "key": [*"aaabcdef", ""]})
    sources = {"patients": patients, "calls": pl.DataFrame({"link": [*"bcdef"]})}
    sources = {name: open_source(x) for name, x in sources.items()}
    top = links.of_tree(sources, {"patients": Keys(), "calls": BRANCHES["calls"]})[0]["patients"]
    assert top.whole("person").tolist() == [-1, -1, -1, 3, 4, 5, 6, 7, -1]
    assert len({*top.whole("lot")[3:8]}) == 5, "a sample of the people is drawn by these"
    with pytest.raises(TabveilError, match="by 'key', which repeats"):
        links.of_tree(sources, {"patients": Keys(("row",)), "calls": BRANCHES["calls"]})


def test_every_kind_of_feature_is_searched():
    features = [x for own in FEATURES.values() for x in own]
    features += [term for x in features for _, term in x.terms]
    assert {x.kind for x in features} == set(get_args(Kind))


def siblings_counted_across_parents(patch):
    patch.setattr(Rows, "left", property(lambda self: np.arange(len(self))[::-1]))


def lots_drawn_by_place(patch):
    patch.setattr(links, "_LOT", pl.col("row"))


def other_peoples_rows_seen_nearby(patch):
    near = window._near
    patch.setattr(window, "_near", lambda up, *rest: near(0 * up, *rest))


@pytest.mark.parametrize(
    "plant", [siblings_counted_across_parents, lots_drawn_by_place, other_peoples_rows_seen_nearby]
)
def test_the_search_finds_a_planted_fault(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(Leak, match="others changed too"):
        search(databases, 40)


@pytest.mark.parametrize("marks", [(".", ","), (",", ".")])
def test_an_ancestors_column_keeps_its_decimal_mark_when_the_child_is_streamed(
    marks, small_parts, tmp_path
):
    """One person can decide whether a file is held, so that must not change how others are read."""

    def weights(rows):
        pl.DataFrame({"link": range(rows), "dose": "1,500"}).write_csv(tmp_path / "visits.csv")
        patients = pl.DataFrame({"key": range(rows), "weight": "2,500"})
        sources = {
            "patients": open_source(patients),
            "visits": open_source(tmp_path / "visits.csv"),
        }
        assert (sources["visits"].table is None) == (rows > 10)
        branches = {"patients": Keys(KEY), "visits": Keys((), Link(LINK, "patients", KEY))}
        curator = linked.LinkedCurator(sources, branches, ACCOUNTANT, None)
        for name, mark in zip(branches, marks, strict=True):
            curator.read_with(name, mark)
        own = curator.table("visits", ["dose"], 1, ACCOUNTANT, [("patients", "weight")])
        return {x.numbers[0] for part in own._source.tables() for x in part.cells.values()}

    assert weights(10) == weights(9000) == ({2500, 1.5} if marks[0] == "." else {2.5, 1500})


@pytest.mark.parametrize(
    ("name", "links"), [("labs", ["v1", "v2"]), ("visits", ["7", "7.0"])], ids=["labs", "visits"]
)
@pytest.mark.parametrize("top", ["visit_id,patient_id,\n", ""], ids=["nameless", "no header"])
def test_one_person_under_several_links_cannot_add_a_column(name, links, top, tmp_path):
    tree = tree_of(load_schema(LINKS), Catalogue("The folder", tuple(LINKS["tables"])))
    expected, dialect = tree.expected(name), Dialect(separator=",", header_row=len(top[:1]))
    expected = expected if top else replace(expected, person="column_1")

    def names(first):
        (tmp_path / "t.csv").write_text(top + first + "".join(f"{i},{i}\n" for i in range(50)))
        return open_source(tmp_path / "t.csv", dialect, expected).layout.names

    assert (name, top) == ("labs", "") or len(names("")) == 2
    with pytest.raises(TabveilError, match="one person must not decide"):
        names("".join(f"{x},{x},rare\n" for x in links) * 250)


@pytest.mark.parametrize("reach", [(0, np.inf), (-np.inf, 0), (np.nan, 0)])
def test_no_feature_reaches_without_end(reach):
    with pytest.raises(ValueError, match="must be finite"):
        replace(OF_OTHERS[0], reach=reach)
