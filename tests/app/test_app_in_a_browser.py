"""Each main job, through the real pages in Chromium."""

import io
import zipfile

import polars as pl
import pytest

import tabveil
from support import clinic_tables
from support.app import TOKEN
from support.runs import clinic

NAME, LABEL = "<script>alert(1)</script> {{ 7*7 }}", "\"><img src=x onerror=alert(2)>'"
CHECKS = """[
    [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
        .filter((x) => !x.labels.length && !x.ariaLabel).map((x) => x.outerHTML),
    document.querySelectorAll("h1, .marking, main :is(img, script)").length,
    document.documentElement.scrollWidth <= innerWidth,
    document.body.innerText,
]"""
UNFOLDED = "x => { for (let y = x; y; y = y.parentElement) y.open = true; return x.type; }"


class Tab:
    """After each step it checks what every page must have."""

    def __init__(self, page, origin):
        self.page, self.origin, self.complaints = page, origin, []
        page.set_default_timeout(120_000)
        page.on("console", lambda x: "422" in x.text or self.complaints.append(x.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("request", lambda x: x.url.startswith(origin) or self.complaints.append(x.url))
        page.on("dialog", self._answer)

    def open(self, path):
        self.page.goto(self.origin + path)
        return self.text

    def _answer(self, dialog):
        self.complaints.append(dialog.message or dialog.type)
        dialog.accept() if dialog.type == "beforeunload" else dialog.dismiss()

    def click(self, text):
        places = f'main :is(a, button):text-is("{text}"), .side a:text("{text}")'
        with self.page.expect_navigation():
            self.page.locator(places).first.click(force=True)  # Nothing moves, so it need not wait.
        return self.text

    @property
    def text(self):
        unlabelled, marks, fits, text = self.page.evaluate(CHECKS)
        assert (self.complaints, unlabelled, marks, fits) == ([], [], 2, True)
        return " ".join(text.split())

    def fill(self, **fields):
        for name, value in fields.items():
            field = self.page.locator(f'[name="{name}"]:not([type=hidden])')
            kind = field.first.evaluate(UNFOLDED)
            if kind in ("radio", "checkbox"):
                field.and_(self.page.locator(f'[value="{value}"]')).check(force=True)
            elif kind == "select-one":
                field.select_option(value)
            else:
                field.fill(value)

    def upload(self, *files):
        self.open("/new")
        self.page.set_input_files("#files", files)
        return self.click("Continue")

    def download(self, kind):
        with self.page.expect_download() as started:
            self.page.click(f'a[href$="/download/{kind}"]')
        return zipfile.ZipFile(io.BytesIO(started.value.path().read_bytes()))


@pytest.fixture(scope="module")
def window(browser):
    with browser.new_context(viewport={"width": 1024, "height": 640}) as window:
        window.new_page()  # Without one it closes, and opening it takes seconds.
        yield window


@pytest.fixture
def tab(window, steward):
    window.add_cookies([{"name": f"tabveil-{steward.port}", "value": TOKEN, "url": steward.origin}])
    with window.new_page() as page:
        yield Tab(page, steward.origin)


def test_from_a_raw_file_to_a_signed_off_release_and_its_estimates(tab, steward, tmp_path):
    rows = clinic(2000).with_columns(pl.col("ward").replace("north", LABEL)).rename({"ward": NAME})
    rows.write_csv(path := tmp_path / "ward's <b>.csv", separator=";")
    assert "ε 3 left" in tab.upload(path)
    tab.fill(people="2,000")
    assert NAME in tab.click("Describe the columns first")
    tab.click("Describe")
    tab.fill(type="category", values=f"{LABEL}\nsouth\nsouth")
    assert "stands twice" in tab.click("Save")
    assert tab.page.evaluate("document.activeElement.name") == "values"
    tab.fill(values=f"{LABEL}\nsouth\neast")
    assert LABEL in tab.click("Save")
    tab.click("Continue")
    tab.fill(y="smoker", x="age", name="smoking", **{"y-value": "yes"})
    tab.page.click("button.primary")  # It would lose the analysis.
    assert "not saved" in tab.complaints.pop()
    tab.click("Add the analysis")
    assert "54.3% of the time" in tab.click("Privacy level")
    tab.fill(choice="1")
    tab.click("Continue")

    tab.page.focus("#confirm")
    tab.page.keyboard.press("Space")
    tab.page.keyboard.press("Enter")  # In the box, it must not spend.
    assert steward.workspace.projects()[0][0].runs() == []
    tab.page.dblclick("text=Make the release")
    tab.page.wait_for_selector(".gallery")
    assert all(x in tab.text for x in ("Confidential", "VERDICT", "1 spent", NAME, LABEL))
    tab.page.reload()
    tab.page.go_back()
    assert "You have a release already" in tab.text and not tab.page.is_checked("#confirm")
    assert "Tick the box" in tab.click("Make the release")
    (project,) = steward.workspace.projects()[0]
    assert len(tabveil.ledger(project.ledger).runs) == 1

    tab.click("run 1")
    made = pl.read_csv(tab.download("publish").read("synthetic.csv"))
    assert made.columns == rows.columns and abs(made["age"].mean() - rows["age"].mean()) < 1
    assert tab.download("confidential").namelist() == ["audit.html", "audit.json"]
    assert "Fit to publish" in tab.click("Card")
    assert LABEL in tab.page.frame_locator("iframe").locator("body").inner_text()
    assert "SHA-256" in tab.click("Sign-off")
    assert "Odds ratio" in steward.post(f"{project.url}/runs/1/estimate", what="declared").words
    tab.click("Estimates")
    tab.fill(what="model", formula="visits ~ age", epsilon="0,5", confirm="yes")
    assert "for ε = 0.5" in tab.click("Verify the model")
    tab.open(f"{project.url}/runs/1/rows")
    tab.fill(rows="30", given="smoker", value="yes")
    tab.click("Draw the rows")
    more = pl.read_csv(tab.download("publish").read("synthetic.csv"))
    assert more["smoker"].to_list() == ["yes"] * 30


def test_a_database_from_its_files(tab, steward, tmp_path):
    for name, table in clinic_tables.clinic(400, 0).items():
        table.write_csv(tmp_path / f"{name}.csv")
    tab.upload(*sorted(tmp_path.glob("*.csv")))
    assert tab.page.locator(".diagram .people title").text_content() == "patients"
    assert tab.page.locator(".diagram path.parent").count() == 2
    tab.fill(people="400", **{"2-link": "patient"})
    assert "Did you mean 'patient_id'" in tab.click("Continue")
    tab.fill(**{"2-link": "patient_id"})
    tab.click("Continue")
    steward.post("/projects/database/budget", choice=3, delta="1e-9")
    assert "Real beside synthetic" in tab.open(steward.release("/projects/database").path)
    made = tab.download("publish")
    patients, visits = (
        pl.read_csv(made.read(f"synthetic/{x}.csv")) for x in ("patients", "visits")
    )
    assert visits.height and visits["patient_id"].is_in(patients[:, 0].implode()).all()


def test_hiding_a_column_from_its_curve(tab, steward, tmp_path):
    clinic(600).select("ward", "smoker", old=pl.col("age") > 22).write_csv(
        path := tmp_path / "a.csv"
    )
    assert "not differential privacy" in tab.open(f"{steward.project(path)}/hide")
    tab.fill(sensitive="ward", keep="smoker", method="exact")
    tab.click("Draw the trade-off curve")
    assert tab.page.locator(".curve circle").count() > 2
    with tab.page.expect_navigation():
        tab.page.get_by_text("Use this").last.click()
    assert "Tick the box" in tab.click("Change the rows")
    tab.fill(confirm="yes")
    text = tab.click("Change the rows")
    assert "How well attackers guess" in text and "Fit to publish" not in text
    hidden = pl.read_csv(tab.download("changed-rows").read("hidden.csv"))
    assert (hidden.columns, hidden.height) == (["smoker", "old"], 600)
    tab.fill(where="path", path=str(path))
    assert "released already" in tab.click("Change the new rows")
    tab.click("Audit another release")
    tab.page.set_input_files("#files", path)
    assert "Real beside released" in tab.click("Audit it")


def test_an_example_with_a_prior(tab, tmp_path, request):
    tab.page.context.clear_cookies()
    assert "Start with your own data" in tab.open(f"/?token={TOKEN}")
    with tab.page.expect_navigation():
        tab.page.click("text=A health survey")
    public = pl.read_csv(request.config.rootpath / "examples/nhanes.csv.gz", infer_schema=False)
    public.head(500).write_csv(path := tmp_path / "public.csv")
    tab.click("Public prior")
    tab.page.set_input_files("#files", path)
    assert "not protected" in tab.click("Use this prior")
    tab.fill(is_public="yes")  # The file that was sent is still there.
    assert "public.csv" in tab.click("Use this prior")
