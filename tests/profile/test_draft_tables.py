import contextlib
import sqlite3
import tomllib

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import tabveil
from support.clinic_tables import clinic
from tabveil.columns.schema import load_schema
from tabveil.columns.tree import tree_of
from tabveil.io.read.database import open_database

pytestmark = pytest.mark.filterwarnings("ignore::tabveil.TabveilWarning")
TABLES = clinic(150, 0)
SHAPE = {
    "patients": ("id", None, None),
    "visits": ("visit_id", "patients", "patient_id"),
    "labs": (None, "visits", "visit_id"),
}


def tree(data, edit=lambda text: text):
    schema = load_schema(tomllib.loads(edit(tabveil.draft_schema(data))))
    assert schema.drafted and not schema.reviewed
    return tree_of(schema, open_database(data).catalogue)


def shape(data):
    return {
        name: (", ".join(x.primary) or None, x.parent, ", ".join(x.inherited) or None)
        for name, x in tree(data).keys.items()
    }


def test_links_order_caps_and_columns_are_drafted():
    orphan = TABLES["visits"][:1].with_columns(visit_id=10**5, patient_id=5)
    data = {**TABLES, "visits": pl.concat([TABLES["visits"], orphan], how="vertical_relaxed")}
    assert shape(dict(reversed(data.items()))) == SHAPE
    visits = tree(data).tables["visits"]
    counts = TABLES["visits"]["patient_id"].unique_counts()
    assert visits.order == "day"
    assert counts.quantile(0.98) <= visits.max_rows <= 1.25 * counts.max()
    alone = tomllib.loads(tabveil.draft_schema(data["visits"].drop("visit_id", "patient_id")))
    assert visits.schema.columns == load_schema(alone).columns


def test_each_tables_own_id_is_no_link():
    people = pl.DataFrame({"id": range(1, 101), "age": np.arange(100) % 60 + 18})
    orders = pl.DataFrame({"id": range(1, 301), "owner_id": np.arange(300) % 100 + 1})
    orders = orders.with_columns(quantity=pl.col("id") % 30 + 1)
    details = pl.DataFrame({"PersonID": range(1, 81), "smokes": [True, False] * 40})
    assert shape({"details": details, "orders": orders, "persons": people}) == {
        "persons": ("id", None, None),
        "details": ("PersonID", "persons", "PersonID"),
        "orders": ("id", "persons", "owner_id"),
    }


def test_a_lookup_is_neither_public_nor_the_top_until_the_steward_says_so():
    data = TABLES | {
        "wards": pl.DataFrame({"ward": ["north", "south", "east"], "beds": [5, 9, 9]}),
        "sexes": pl.DataFrame({"code": ["f", "m"], "label": ["female", "male"]}),
        "stock": pl.DataFrame({"item": ["gauze", "gauze", "tape"]}),
    }
    assert (shape(data), tree(data).public) == (SHAPE, {})

    def published(text):
        return text.replace("\ndrop = true\n", "\npublic = true\n").replace("# lookups", "lookups")

    found = tree(data, published)
    lookups = [[(y.columns, y.table) for y in x.lookups] for x in found.keys.values()]
    assert lookups == [[(("sex",), "sexes")], [(("ward",), "wards")], []]


def test_each_table_gets_the_nearest_parent_that_its_rows_have(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.executescript("""
            CREATE TABLE "a b" (k INTEGER PRIMARY KEY, mother REFERENCES "a b", x);
            CREATE TABLE stays (n PRIMARY KEY, who REFERENCES "a b", seq, UNIQUE (who, seq));
            CREATE TABLE doses (of REFERENCES "a b", during REFERENCES stays, mg);
            CREATE TABLE notes (who REFERENCES "a b", seq,
                FOREIGN KEY (who, seq) REFERENCES stays (who, seq));
            INSERT INTO "a b" VALUES (1, NULL, 5), (2, 1, 5);
            INSERT INTO stays VALUES (7, 1, 1), (8, 1, 2);
            INSERT INTO doses VALUES (1, 7, 20);
        """)
    assert shape(path) == {
        "a b": ("k", None, None),
        "stays": ("n", "a b", "who"),
        "notes": (None, "stays", "who, seq"),
        "doses": (None, "stays", "during"),
    }


def test_a_folder_or_a_workbook_is_several_tables_only_if_it_must_be(tmp_path):
    for name in ("parts", "db"):
        (tmp_path / name).mkdir()
    for i, (name, table) in enumerate(TABLES.items()):
        table.write_parquet(tmp_path / "db" / f"{name}.parquet")
        TABLES["labs"].write_parquet(tmp_path / "parts" / f"{i}.parquet")
    with xlsxwriter.Workbook(book := tmp_path / "db.xlsx") as workbook:
        workbook.add_worksheet("Sheet1")
        for name, table in {"Read me": TABLES["labs"], **TABLES}.items():
            table.write_excel(workbook, name)
    assert shape(tmp_path / "db") == shape(book) == SHAPE
    assert "[columns.value]" in tabveil.draft_schema(tmp_path / "parts")
    assert "[columns.age]" in tabveil.draft_schema(book, dialect=tabveil.Dialect(sheet="patients"))
    tabveil.draft_schema(tmp_path / "db", tmp_path / "db" / "schema.toml")
    with pytest.raises(tabveil.TabveilError, match="overwrite an input"):
        tabveil.draft_schema(tmp_path / "db", tmp_path / "db" / "labs.parquet")


def rentals(customers="customer", **columns):
    """More films than customers, and a longer chain of tables below them."""
    rng = np.random.default_rng(0)
    return {
        "film": pl.DataFrame({"film_id": range(500), "length": rng.integers(60, 180, 500)}),
        "copy": pl.DataFrame({"copy_id": range(1000), "film_id": np.arange(1000) % 500}),
        customers: pl.DataFrame({f"{customers}_id": range(300), **columns}),
        "rental": pl.DataFrame(
            {"copy_id": np.arange(2000) % 1000, f"{customers}_id": np.arange(2000) % 300}
        ),
    }


@pytest.mark.parametrize(
    ("top", "columns"),
    [("customer", {"n": 1}), ("t7", {"reach": [f"n{i}@example.org" for i in range(300)]})],
    ids=["by name", "by content"],
)
def test_the_people_are_found_and_not_the_things_that_they_rent(top, columns):
    assert list(shape(rentals(top, **columns))) == [top, "rental"]


def test_in_doubt_it_asks_and_never_offers_people_as_a_lookup():
    data = {
        name.replace("film", "t1"): x.rename({"film_id": "t1_id"}, strict=False)
        for name, x in rentals("t2", n=np.arange(300) % 70).items()
    }
    with pytest.raises(tabveil.TabveilError, match=r"--people TABLE: perhaps 't1' or 't2'"):
        tabveil.draft_schema(data)
    data["t2"] = data["t2"].with_columns(surname=pl.lit("x"))
    text = tabveil.draft_schema(data, people="t1")
    assert '[tables.t2]\ndrop = true  # It identifies people, by "surname"' in text


def test_a_lower_tables_values_are_rare_by_the_people_at_the_top():
    labs = TABLES["labs"].join(TABLES["visits"], on="visit_id")
    own = pl.col("patient_id") == labs["patient_id"].mode().min()
    labs = labs.select("visit_id", test=pl.when(own).then(pl.lit("own")).otherwise(pl.lit("usual")))
    found = tree(TABLES | {"labs": pl.concat([labs] * 5)}).tables["labs"]
    assert found.schema.columns["test"].values == ("usual",)
