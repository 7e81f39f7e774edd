"""The manual's links lead somewhere, and it names all that a program may rely on."""

import re
from pathlib import Path

from support.surface import surface
from tabveil.auditing.figures import FIGURES

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))


def read(path):
    return path.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings}


def test_every_link_has_its_file_and_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *MANUAL, ROOT / "benchmarks/README.md"]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", read(page)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == []


def test_every_page_that_the_code_names_exists():
    code = "".join(read(x) for part in ("src", "benchmarks") for x in (ROOT / part).rglob("*.py"))
    assert set(re.findall(r"docs/([\w-]+\.md)", code)) <= {x.name for x in MANUAL}


def test_every_command_flag_function_and_figure_is_in_the_manual():
    words = set(re.findall(r"[\w-]+", " ".join(map(read, MANUAL))))
    names = {x for key in surface() for x in re.split(r"[. ]", key) if not x.isdigit()}
    assert (names | set(FIGURES)) - words == set()
