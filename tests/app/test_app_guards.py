"""Who gets in, what is served, and that no order of clicks spends twice or forgets a budget."""

import errno
import io
import shutil
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import tabveil
from support.app import TOKEN, serving, work_here
from support.runs import clinic
from tabveil.app import records, wording
from tabveil.app.projects import Workspace
from tabveil.app.runs import Run, Status
from tabveil.runtime import limits

BATCH = "/uploads/" + "a" * 32


@pytest.fixture
def launched(steward, monkeypatch):
    """The runs that were started. None of them does anything."""
    found = []
    monkeypatch.setattr(Run, "launch", lambda run, passwords: found.append(run))
    return found


def ledger_of(steward, url):
    return steward.workspace.project(url.rpartition("/")[2]).ledger


def test_only_the_token_at_the_apps_own_address_gets_in(steward):
    for path in ("/", "/new", "/static/app.css", "/?token=wrong", "/?token=%C3%A9"):
        assert steward.send("GET", path, Cookie=None).status == 403
    assert steward.send("GET", "/", Cookie=f"tabveil-{steward.port}=x").status == 403
    entry = steward.send("GET", f"/?token={TOKEN}", Cookie=None, Origin=None)
    assert (entry.status, entry.headers["location"]) == (303, "/")
    assert all(x in entry.headers["set-cookie"] for x in (TOKEN, "HttpOnly", "SameSite=lax"))
    for host in ("example.test", f"example.test:{steward.port}", "127.0.0.1:1", "127.0.0.1"):
        assert steward.send("GET", f"/?token={TOKEN}", Host=host, Origin=None).status == 403
    assert steward.send("GET", "/", Host=f"localhost:{steward.port}", Origin=None).status == 200


@pytest.mark.parametrize("origin", [None, "null", "http://example.test", "http://127.0.0.1:1"])
def test_another_site_can_send_no_form_and_no_file(steward, origin):
    assert steward.send("POST", "/", "example=adult", Origin=origin).status == 403
    assert steward.send("PUT", f"{BATCH}?name=a.csv", "a", Origin=origin).status == 403
    assert steward.send("GET", "/", Origin=origin).status == (403 if origin else 200)
    assert [x for x in steward.workspace.folder.rglob("*") if x.is_file()] == []


def test_every_answer_has_the_strict_policy(steward):
    refused = steward.send("GET", "/", Cookie=None)
    for reply in (steward.get("/"), steward.get("/nothing"), refused):
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and reply.headers["cache-control"] == "no-store"


def test_an_upload_stays_in_its_folder_and_within_its_limit(steward, monkeypatch):
    for name in ("", "..", "..%2Fa.csv", "%2Fa.csv", "a%5Cb.csv", "a%00.csv", "c:a.csv"):
        assert steward.send("PUT", f"{BATCH}?name={name}", "a").status == 400
    assert steward.send("PUT", "/uploads/..?name=a.csv", "a").status == 400
    assert steward.post("/new", where="upload", batch="..").problem[0] is None
    assert "Choose a file" in steward.post("/new", where="upload", batch="..").problem[1]
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 10)
    assert steward.send("PUT", f"{BATCH}?name=a.csv", "a" * 6).status == 204
    refused = steward.send("PUT", f"{BATCH}?name=b.csv", "a" * 6)
    assert (refused.status, refused.content.decode()) == (413, wording.TOO_LARGE)
    assert [x for x in steward.workspace.folder.rglob("*") if x.is_file()] == []


def test_nothing_outside_a_runs_downloads_is_served_and_the_two_kinds_stay_apart(steward, table):
    run = steward.release(url := steward.ready(table, holdout="yes")).path
    more = steward.post(f"{run}/rows", rows=5).path

    def names(kind):
        return zipfile.ZipFile(io.BytesIO(steward.get(f"{run}/download/{kind}").content)).namelist()

    folder = steward.workspace.folder / "clinic/runs/1"
    (folder / "publish/more.csv").symlink_to(table)
    assert names("publish") == ["card.html", "release.tvl", "synthetic.csv"]
    assert names("confidential") == ["audit.html", "audit.json"]
    for path in (
        *(f"{run}/{x}" for x in ("download/..", "download/.", "job.json", "log.txt", "job.html")),
        *(f"{run}/download/..%2F..%2Fledger.json", f"{url}/ledger.json", f"{url}/runs/3"),
        *("/projects/../people", "/projects/..%2Fprojects%2Fclinic/people", "/static/../guard.py"),
    ):
        assert steward.get(path).status == 404, path

    private = (str(table.parent).encode(), table.name.encode())
    saved = zipfile.ZipFile(folder / "publish/release.tvl").read("release.json")
    assert not any(x in saved + steward.get(f"{run}/card.html").content for x in private)
    aside = steward.post(f"{url}/prior", where="path", path=folder / "confidential/holdout.csv")
    assert "belongs to a project" in aside.problem[1]

    assert "Fit to publish" in steward.get(more).words and steward.workspace.releases()
    found = records.read(folder / "audit.json", dict)
    found["verdict"]["risk"] = "leak"
    records.write(folder / "audit.json", found)
    for page in ("download/publish", "card.html", "rows", "estimate", "sign-off"):
        assert steward.get(f"{run}/{page}").status == 404, page
    assert "Fit to publish" not in steward.get(more).words and not steward.workspace.releases()
    assert "not offered for download" in steward.get(run).words


def test_a_form_that_is_sent_many_times_starts_one_run(steward, table, launched):
    page = f"{steward.ready(table)}/review"
    ticket = steward.get(page).ticket
    assert steward.post(page, ticket=ticket).problem == ("confirm", "Tick the box to confirm.")
    assert steward.post(page, confirm="yes").status == 422 and launched == []
    with ThreadPoolExecutor(6) as pool:
        sent = pool.map(lambda _: steward.post(page, ticket=ticket, confirm="yes"), range(6))
        assert {reply.path for reply in sent} == {launched[0].url}
    assert len(launched) == 1 and "You have a release already" in steward.get(page).words


def test_a_page_that_is_out_of_date_spends_nothing(steward, table, launched):
    url = steward.ready(table, epsilon=0.1)
    ticket = steward.get(f"{url}/review").ticket
    steward.post(f"{url}/budget", choice=3, delta="1e-9")
    assert "has changed" in steward.post(f"{url}/review", ticket=ticket, confirm="yes").problem[1]
    assert launched == []


def test_a_run_spends_once_even_if_it_is_started_again(steward, table, unmeasured):
    steward.release(url := steward.ready(table))
    run = steward.workspace.project("clinic").run(1)
    run.store(Status())
    work_here(run, {})
    assert "had its turn" in steward.get(run.url).words
    steward.post(run.url, action="finish")
    assert len(tabveil.ledger(ledger_of(steward, url)).runs) == 1


def test_a_process_that_comes_after_its_run_was_given_up_spends_nothing(steward, table, launched):
    steward.release(url := steward.ready(table))
    launched[0].store(Status(started=0))
    assert "It spent Nothing" in steward.get(launched[0].url).words
    work_here(launched[0], {})
    assert not tabveil.ledger(ledger_of(steward, url)).runs


def test_the_budget_outlives_its_project_and_follows_a_copy(steward, table, tmp_path, unmeasured):
    url = steward.ready(table, epsilon=3)
    assert "cap 4" in steward.post(f"{url}/ledger", cap=4, cap_delta="1e-8").words
    steward.release(url)
    assert steward.post(f"{url}/ledger", cap=5, cap_delta="1e-8").problem[0] == "cap"
    assert steward.post(f"{url}/delete").problem[0] == "confirm"
    steward.post(f"{url}/delete", confirm="yes")
    kept = {x.name for x in (steward.workspace.folder / "clinic").iterdir()}
    assert kept == {"ledger.json", "project.json"} and steward.get(url).status == 404

    again = steward.project(shutil.copy(table, tmp_path / "copy.csv"))
    assert "ε 2.64 left 3 spent" in steward.post(f"{again}/people", people=1000).words
    assert "would pass the cap" in steward.post(f"{again}/budget", choice=3, delta=1e-9).problem[1]
    clinic(900, seed=1).write_csv(later := tmp_path / "later.csv")
    assert steward.post("/new", where="path", path=later).problem[0] == "same"
    assert "3 spent" in steward.get(steward.project(later, same="clinic")).words
    clinic(900, seed=2).write_csv(others := tmp_path / "others.csv")
    assert "0 spent" in steward.get(steward.project(others)).words
    twice = steward.post("/new", where="path", path=others, same="clinic")
    assert "cannot have two" in twice.problem[1]


def test_a_folder_that_is_renamed_or_copied_keeps_its_one_budget(steward, table, unmeasured):
    steward.release(steward.ready(table))
    folder = steward.workspace.folder
    shutil.copytree(folder / "clinic", folder / "copy")
    assert ledger_of(steward, "copy") == folder / "clinic/ledger.json"
    shutil.rmtree(folder / "copy")
    (folder / "clinic").rename(folder / "Old clinic")
    assert all("Rename that folder" in steward.get(x).words for x in ("/", "/new"))
    (folder / "Old clinic").rename(folder / "old")
    assert "1 spent" in steward.get("/projects/old").words
    assert "1 spent" in steward.get(steward.project(table)).words


def test_a_project_cannot_turn_to_a_table_that_has_another_budget(steward, tmp_path):
    with sqlite3.connect(path := tmp_path / "all.sqlite") as database:
        database.executescript("".join(f"CREATE TABLE {x} (age INTEGER);" for x in "abc"))
    first, _ = (steward.project(path, table=x) for x in "ab")
    assert "cannot have two" in steward.post(f"{first}/data", table="b").problem[1]
    steward.post(f"{first}/data", table="c")
    assert ledger_of(steward, steward.project(path, table="c")) == ledger_of(steward, first)


def test_a_file_that_has_changed_or_moved_is_read_again_first(steward, table, launched):
    url = steward.ready(table)
    ticket = steward.get(f"{url}/review").ticket
    pl.read_csv(table).with_columns(name=pl.lit("Ann")).write_csv(table)
    assert "has changed" in steward.post(f"{url}/review", ticket=ticket, confirm="y").problem[1]
    moved = table.rename(table.with_name("moved.csv"))
    assert "no longer there" in steward.get(f"{url}/review").problem[1] and launched == []
    steward.post(f"{url}/data", path=moved)
    assert "5 are released: ward, age, smoker, visits, name" in steward.get(f"{url}/review").words


def test_a_full_disk_gets_a_message_and_the_form_back(steward, table, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Workspace, "new_folder", full)
    reply = steward.post("/new", where="path", path=table, name="Ward 7")
    assert "Free some space" in reply.problem[1] and b'value="Ward 7"' in reply.content


def test_a_lost_ledger_is_not_replaced_by_an_empty_one(steward, table, launched):
    url = steward.ready(table)
    ticket = steward.get(f"{url}/review").ticket
    ledger_of(steward, url).unlink()
    assert "Nothing can be spent" in steward.post(f"{url}/review", ticket=ticket, confirm="y").words
    assert steward.post(f"{url}/ledger", cap=3, cap_delta="1e-8").status == 422
    assert launched == [] and not ledger_of(steward, url).exists()


def test_deleting_a_project_takes_its_copy_and_leaves_a_file_that_was_named(steward, table):
    steward.send("PUT", f"{BATCH}?name=sent.csv", clinic(50, seed=3).write_csv())
    assert steward.post("/new", where="upload", batch="a" * 32).path == "/projects/sent/people"
    for url in ("/projects/sent", steward.project(table)):
        steward.post(f"{url}/delete", confirm="yes")
    assert [x for x in steward.workspace.folder.rglob("*") if x.is_file()] == [] and table.exists()


def test_no_page_before_a_run_and_no_stored_choice_holds_a_cell(steward, tmp_path):
    cells = {"ward": ["Zanzibar", "Quito"] * 50, "fee": [77123, 77124] * 50}
    pl.DataFrame(cells).write_csv(path := tmp_path / "rows.csv")
    url = steward.ready(path)
    pages = ("data", "people", "columns", "column?column=ward", "column?column=fee", "analyses")
    shown = [steward.get(f"{url}/{x}") for x in (*pages, "prior", "budget", "review", "hide")]
    assert {reply.status for reply in shown} == {200}
    stored = (steward.workspace.folder / "rows/project.json").read_text().partition('"source"')[2]
    text = stored + "".join(x.content.decode().replace(shown[-2].ticket, "") for x in shown)
    assert "ward" in text and not any(x in text for x in ("Zanzibar", "Quito", "77123"))


def test_private_data_is_refused_as_a_prior_and_any_other_needs_a_word(steward, table, tmp_path):
    page, copy = f"{steward.project(table)}/prior", shutil.copy(table, tmp_path / "copy.csv")
    assert "private data" in steward.post(page, where="path", path=copy, is_public="y").problem[1]
    clinic(900, seed=1).write_csv(public := tmp_path / "public.csv")
    assert steward.post(page, where="path", path=public).problem[0] == "is_public"


def test_a_damaged_project_is_named_and_the_others_open(steward, table):
    steward.project(table)
    (steward.workspace.folder / "other").mkdir()
    (steward.workspace.folder / "other/project.json").write_text("{")
    assert all(x in steward.get("/").words for x in ("project.json is damaged", "4 columns"))
    assert steward.get("/projects/other/people").status == 409


def test_a_project_of_the_first_format_opens(tmp_path, request):
    shutil.copytree(request.path.parents[1] / "stored/project-1", tmp_path / "clinic")
    with serving(tmp_path) as steward:
        assert "ε = 1 , δ = 1e-09" in steward.get("/projects/clinic/review").words
        assert "Whole number from 0 up to 110" in steward.get("/projects/clinic/columns").words
        assert "Real beside synthetic" in steward.get("/projects/clinic/runs/1").words
