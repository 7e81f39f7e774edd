"""Who gets in, what is served, and that no order of clicks spends twice or forgets a budget."""

import io
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import tabveil
from support.app import TOKEN, serving, work_here
from support.runs import clinic
from tabveil.app import records, wording
from tabveil.app.runs import Run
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

    def names(kind):
        return zipfile.ZipFile(io.BytesIO(steward.get(f"{run}/download/{kind}").content)).namelist()

    folder = steward.workspace.folder / "clinic/runs/1"
    (folder / "publish/more.csv").symlink_to(table)
    assert names("publish") == ["card.html", "release.tvl", "synthetic.csv"]
    assert names("confidential") == ["audit.html", "audit.json"]
    for path in (
        *(f"{run}/{x}" for x in ("download/..", "download/.", "job.json", "log.txt", "job.html")),
        *(f"{run}/download/..%2F..%2Fledger.json", f"{url}/ledger.json", f"{url}/runs/2"),
        *("/projects/../people", "/projects/..%2Fprojects%2Fclinic/people", "/static/../guard.py"),
    ):
        assert steward.get(path).status == 404, path

    found = records.read(folder / "audit.json", dict)
    found["verdict"]["risk"] = "leak"
    records.write(folder / "audit.json", found)
    assert steward.get(f"{run}/download/publish").status == 404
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


def test_a_run_spends_once_even_if_it_is_started_again(steward, table):
    steward.release(url := steward.ready(table))
    run = steward.workspace.project("clinic").run(1)
    (run.folder / "publish/release.tvl").unlink()
    run.store(type(run.status)())
    work_here(run, {})
    assert "had its turn" in steward.get(run.url).words
    steward.post(run.url, action="finish")
    assert len(tabveil.ledger(ledger_of(steward, url)).runs) == 1


def test_the_budget_outlives_its_project_and_follows_a_copy_of_the_data(steward, table, tmp_path):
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
    assert "3 spent" in steward.get(steward.project(later, same="clinic")).words
    clinic(900, seed=2).write_csv(others := tmp_path / "others.csv")
    assert "0 spent" in steward.get(steward.project(others)).words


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
