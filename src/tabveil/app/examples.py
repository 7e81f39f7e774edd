"""Public tables to try the app on. examples/README.md has their full credits."""

import shutil
import tomllib
from pathlib import Path
from typing import NamedTuple

from tabveil.app.choices import Choices, Source


class Example(NamedTuple):
    title: str
    about: str
    credit: str
    data: str
    people: int
    cap: float = 3.0
    rows_each: tuple[tuple[str, float], ...] = ()

    def copied(self, project: Path) -> Source:
        (project / "data-1").mkdir()
        copy = shutil.copytree if (_folder() / self.data).is_dir() else shutil.copyfile
        copy(_folder() / self.data, project / "data-1" / self.data)
        return Source(f"data-1/{self.data}")

    def choices(self) -> Choices:
        text = (_folder() / f"{self.data.partition('.')[0]}.toml").read_text(encoding="utf-8")
        return Choices(self.people, dict(self.rows_each), schema=tomllib.loads(text))


EXAMPLES = {
    "nhanes": Example(
        "A health survey",
        "20,000 people and 14 columns, with two analyses declared.",
        "NHANES, by the US National Center for Health Statistics",
        "nhanes.csv.gz",
        20_000,
    ),
    "adult": Example(
        "A census extract",
        "49,000 people and 15 columns, with a full code book.",
        "Adult, by Barry Becker and Ronny Kohavi",
        "adult.csv.gz",
        49_000,
    ),
    "omop": Example(
        "A hospital's database",
        "2,700 simulated patients, with their visits, conditions and drugs.",
        "OHDSI's Eunomia, simulated by Synthea. Apache License 2.0",
        "omop",
        2_700,
        30.0,
        (("condition_era", 25), ("drug_era", 20), ("visit_occurrence", 0.4)),
    ),
}


def _folder() -> Path:
    """A wheel has them beside this file, and a clone at its top."""
    own = Path(__file__).with_name("example-data")
    return own if own.is_dir() else Path(__file__).parents[3] / "examples"
