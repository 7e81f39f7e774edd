"""What the forms declare, and where their mistakes are shown. Nothing is spent here."""

import sqlite3
import tomllib

import polars as pl
import pytest
import tomli_w
import xlsxwriter

from tabveil.api.outline import Outline
from tabveil.app import wording


def declared(steward, url):
    return steward.workspace.project(url.rpartition("/")[2]).choices.declared()


MISTAKES = [
    ("people", {"each": "one"}, "people", "round figure"),
    ("people", {"each": "one", "people": "lots"}, "people", "whole number"),
    ("people", {"each": "several", "person": "ward", "people": 5}, "max_rows", "how many"),
    (
        "people",
        {"each": "history", "person": "age", "order": "age", "people": 5},
        "order",
        "another",
    ),
    ("column?column=age", {"type": "integer", "min": 9, "max": 1}, "min", "Swap them"),
    ("column?column=age", {"type": "real", "max": "1,500"}, "max", "thousands"),
    ("column?column=age", {"type": "date", "min": "3/4/20"}, "min", "2020-12-31"),
    ("column?column=ward", {"type": "category", "values": "a\na"}, "values", "twice"),
    ("column?column=age", {"derived": "vists + 1"}, "derived", "'visits'"),
    ("columns", {"kept": ""}, None, "column"),
    ("columns", {"schema": "[columns"}, "schema", "not valid TOML"),
    ("columns", {"schema": "[draft]\nreviewed = false"}, "schema", "nobody has reviewed"),
    ("columns", {"schema": "columns.ward.'values_file' = 'a'"}, "schema", "List the values"),
    ("analyses", {"add": "rule", "rule": "agee > 3"}, "rule", "'age'"),
    ("analyses", {"add": "rule", "then": "age", "then-is": "<"}, "then-value", "either"),
    ("analyses", {"add": "analysis", "formula": "age ~ wart"}, "formula", "'ward'"),
    ("budget", {"epsilon": "-1", "delta": "1e-9"}, "epsilon", "psilon"),
    ("budget", {"epsilon": "4", "delta": "1e-9"}, "epsilon", "raise the cap"),
    ("budget", {"choice": "1", "delta": "0.5"}, "delta", "promise fails"),
    ("budget", {"choice": 1, "delta": 1e-9, "method": "mst", "target": "age"}, "method", "steered"),
    ("ledger", {"cap": "0", "cap_delta": "1e-8"}, "cap", "psilon"),
    ("data", {"separator": "ab"}, None, "one character"),
]


def test_a_mistake_stands_beside_its_field_and_changes_nothing(steward, table):
    url = steward.ready(table)
    stored = steward.workspace.folder / "clinic/project.json"
    before = stored.read_bytes()
    for page, fields, field, words in MISTAKES:
        reply = steward.post(f"{url}/{page}", **fields)
        assert (reply.status, reply.problem[0]) == (422, field), (fields, reply.problem)
        assert words in reply.problem[1] and "--" not in reply.problem[1], reply.problem
        assert stored.read_bytes() == before


def test_the_forms_write_the_schema_that_they_show(steward, table):
    url = steward.project(table)
    age = {"type": "integer", "min": "0", "max": "110", "cuts": "18\r\n65", "blank": "yes"}
    steward.post(f"{url}/column?column=age", **age, missing="-9")
    steward.post(f"{url}/column?column=ward", type="category", values="north\r\n it's \r\n")
    steward.post(f"{url}/columns", kept=["0", "1", "2"])
    rule = {"when": "ward", "when-value": "it's", "then": "age", "then-is": ">=", "then-value": 18}
    steward.post(f"{url}/analyses", add="rule", **rule)
    steward.post(f"{url}/analyses", add="analysis", y="smoker", x=["age"], **{"y-value": "yes"})
    whole = {
        "columns": {
            "age": {
                "type": "integer",
                "min": 0,
                "max": 110,
                "cuts": [18, 65],
                "missing": ["", "-9"],
            },
            "ward": {"type": "category", "values": ["north", "it's"]},
            "visits": {"type": "drop"},
        },
        "rules": {"always": ["NOT (\"ward\" = 'it''s') OR \"age\" >= 18"]},
        "analyses": {"analysis 1": {"formula": '("smoker" = \'yes\') ~ "age"'}},
    }
    assert declared(steward, url) == whole
    assert steward.post(f"{url}/columns", kept=["0", "2"]).status == 422  # The rule needs age.
    steward.post(f"{url}/analyses", **{"remove-analysis": "analysis 1"})
    steward.post(f"{url}/analyses", **{"remove-rule": whole["rules"]["always"][0]})
    assert (declared(steward, url)["analyses"], declared(steward, url)["rules"]) == (
        {},
        {"always": []},
    )
    steward.post(f"{url}/columns", schema=tomli_w.dumps(whole))
    assert declared(steward, url) == whole


def test_a_wide_table_is_shown_a_page_at_a_time(steward, tmp_path):
    pl.DataFrame({f"q{i}": [1, 2] * 20 for i in range(500)}).write_csv(path := tmp_path / "w.csv")
    url = steward.project(path)
    assert steward.get(f"{url}/columns").content.count(b'name="describe"') == 50
    assert "Page 3 of 10" in steward.post(f"{url}/columns?page=2", kept=range(50, 99), page=3).words
    assert declared(steward, url) == {"columns": {"q99": {"type": "drop"}}}
    found = steward.post(f"{url}/columns", kept=range(1, 50), find="Q49", finding="yes")
    assert found.content.count(b'name="describe"') == 11
    assert declared(steward, url)["columns"].keys() == {"q0", "q99"}


def test_a_list_of_columns_that_is_out_of_date_leaves_out_the_right_one(steward, table):
    url = steward.project(table)
    steward.post(f"{url}/people", each="several", person="ward", max_rows=2, people=9)
    steward.post(f"{url}/columns", kept=[0, 1, 3])
    assert declared(steward, url) == {"columns": {"smoker": {"type": "drop"}}}


def test_a_column_that_a_pasted_schema_drops_is_asked_of_no_audit(steward, table):
    url = steward.ready(table, sensitive=["ward", "age"], target="ward")
    steward.post(f"{url}/columns", schema="columns.ward.type = 'drop'")
    assert "3 are released" in steward.get(f"{url}/review").words
    choices = steward.workspace.project("clinic").choices
    assert (choices.sensitive, choices.target) == (["age"], None)


def test_links_are_proposed_from_names_and_no_table_is_made_public():
    outline = Outline(
        {
            "codes": ["code_id", "text"],
            "labs": ["visit_id", "first_code_id", "value"],
            "visits": ["id", "patient_id", "day"],
            "patients": ["id", "age"],
        }
    )
    assert outline.proposed_tables() == tomllib.loads("""
        patients = { key = ["id"] }
        visits = { key = ["id"], parent = "patients", link = ["patient_id"] }
        codes = { key = ["code_id"], drop = true }
        [labs]
        parent = "visits"
        link = ["visit_id"]
        lookups.first_code_id = { table = "codes", by = ["first_code_id"] }
    """)
    assert outline.proposed_tables("visits")["patients"]["drop"]


def test_a_workbook_with_a_sheet_of_notes_is_taken_as_one_table(steward, table, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        pl.DataFrame({"note": ["Exported in May"]}).write_excel(book, "Notes")
        pl.read_csv(table, n_rows=20).write_excel(book, "Ward 7")
    url = steward.project(path)
    assert f"{url}/data?alone=Ward%207" in steward.get(f"{url}/people").content.decode()
    assert b'value="Ward 7"' in steward.get(f"{url}/data?alone=Ward%207").content
    assert "Your table has 4 columns" in steward.post(f"{url}/data", sheet="Ward 7").words


def test_a_database_brings_its_declared_keys(steward, tmp_path):
    with sqlite3.connect(path := tmp_path / "clinic.sqlite") as database:
        database.executescript("""
            CREATE TABLE wards (code TEXT PRIMARY KEY);
            CREATE TABLE patients (no INTEGER PRIMARY KEY, age INTEGER);
            CREATE TABLE stays (whose REFERENCES patients, place REFERENCES wards, days INTEGER);
        """)
    tables = declared(steward, steward.project(path))["tables"]
    assert tables["stays"] == {"parent": "patients", "link": ["whose"], "lookups": {}}
    public = {"0-role": "public", "0-key": "code", "1-key": "no", "2-role": "child"}
    public |= {"2-parent": "patients", "2-link": "whose", "2-by-0": "place", "2-to-0": "wards"}
    steward.post("/projects/clinic/people", people=900, **public)
    shown = steward.post("/projects/clinic/budget", choice=1, delta=1e-9).words
    assert "Released whole, with no noise: wards" in shown

    schema = declared(steward, "clinic")
    place = {"ward": {"table": "wards", "by": ["place"]}}
    schema["tables"]["stays"] |= {"public": False, "lookups": place}
    steward.post("/projects/clinic/columns", schema=tomli_w.dumps(schema))
    assert "no noise: wards." in steward.get("/projects/clinic/review").words
    steward.post("/projects/clinic/people", people=900, **public)
    assert declared(steward, "clinic")["tables"]["stays"]["lookups"] == place


@pytest.mark.parametrize(
    ("text", "whole", "number"),
    [
        ("20,000", 20_000, None),
        ("20 000", 20_000, None),
        ("0,5", None, 0.5),
        ("0,125", None, 0.125),
        ("1e-9", None, 1e-9),
        ("0", None, 0),
    ],
)
def test_numbers_are_read_as_people_type_them(text, whole, number):
    assert (wording.whole_number(text), wording.number(text)) == (whole, number)
